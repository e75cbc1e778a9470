//! The players of `onepass.oco`.

use numpy::PyArray1;
use onepass_core::base::store::Stored;
use onepass_core::data::dataset::Dataset;
use onepass_core::data::supervision::{Supervision, Targets};
use onepass_core::learners::oco::{self, Game};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{self, MatrixArgument, NumPy};
use crate::errors::OrRaise;
use crate::shared::{HEAVY, Shared, TryClone};
use crate::values::{from_json, to_json};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "onepass._core")]
pub struct Player(Shared<oco::Player>);

impl TryClone for oco::Player {
    fn try_clone(&self) -> onepass_core::Result<Self> {
        Ok(self.clone())
    }
}

#[pymethods]
impl Player {
    #[new]
    fn new(setup: &str) -> PyResult<Self> {
        Ok(Self(Shared::new(oco::Player::new(from_json(setup)?).or_raise()?)))
    }

    /// Checks a domain, and returns its diameter.
    #[staticmethod]
    fn diameter(dim: usize, domain: &str) -> PyResult<f64> {
        let domain: oco::Domain = from_json(domain)?;
        domain.check(dim).map(|()| domain.diameter()).or_raise()
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        Ok(Self(Shared::new(oco::Player::from_bytes(data).or_raise()?)))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let bytes = self.0.read(py)?.to_bytes().or_raise()?;
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }

    #[getter]
    fn rounds(&self, py: Python) -> PyResult<u64> {
        Ok(self.0.read(py)?.rounds())
    }

    fn point<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_slice(py, self.0.read(py)?.point()))
    }

    fn average<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_vec(py, self.0.read(py)?.average()))
    }

    #[pyo3(signature = (gradient, /))]
    fn update(&self, gradient: NumPy) -> PyResult<()> {
        let (values, mut spare) = (arrays::view("gradient", &gradient)?, Vec::new());
        self.0.write(gradient.py())?.update(values.read(0..values.len, &mut spare)).or_raise()
    }

    /// The losses, regret, average, comparator and points of a whole game.
    fn play<'py>(
        &self,
        py: Python<'py>,
        x: MatrixArgument,
        y: Option<NumPy>,
        loss: &str,
        comparator: Option<Vec<f64>>,
        keep_points: bool,
    ) -> PyResult<[Vector<'py>; 5]> {
        let (matrix, loss) = (x.matrix()?, from_json(&to_json(&loss)?)?);
        let y = y.as_ref().map(|y| arrays::view("y", y)).transpose()?;
        let outcome = self.0.writing(py, HEAVY, |player, interrupt| {
            let targets = y.map_or(Targets::Absent, Targets::Numbers);
            let supervision = Supervision::new(targets, None)?;
            let data = &Dataset::new(&matrix, &supervision, interrupt)?;
            Game { data, loss, comparator, keep_points }.play(player)
        })?;
        let oco::Outcome { losses, regret, average, comparator, points } = outcome;
        Ok([losses, regret, average, comparator, points].map(|part| PyArray1::from_vec(py, part)))
    }
}
