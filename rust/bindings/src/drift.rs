//! The change detector.

use onepass_core::base::store::Stored;
use onepass_core::data::rows::check_values;
use onepass_core::learn::adwin::Adwin;
use onepass_core::learn::settings::require;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{self, NumPy};
use crate::errors::OrRaise;

/// ADWIN, and whether the last call found a change. No Python code runs under the lock.
#[pyclass(frozen, module = "onepass._core")]
pub struct Detector(Mutex<(Adwin, bool)>);

#[pymethods]
impl Detector {
    #[new]
    fn new(delta: f64) -> PyResult<Self> {
        require("delta", delta, 1e-300..1.0).or_raise()?;
        Ok(Self(Mutex::new((Adwin::new(delta), false))))
    }

    #[pyo3(signature = (value, /))]
    fn update(&self, value: f64) -> PyResult<bool> {
        check_values("x", &[value], 0, None).or_raise()?;
        let (adwin, changed) = &mut *self.0.lock();
        *changed = adwin.update(value).is_some();
        Ok(*changed)
    }

    /// The positions at which a change was found. A bad value leaves the detector as it was.
    fn update_many(&self, values: NumPy) -> PyResult<Vec<usize>> {
        let values = arrays::view("values", &values)?;
        let (mut state, mut spare, mut changes) = (self.0.lock(), Vec::new(), Vec::new());
        let mut adwin = state.0.clone();
        for start in (0..values.len).step_by(4096) {
            let block: &[f64] = values.read(start..values.len.min(start + 4096), &mut spare);
            check_values("values", block, start, None).or_raise()?;
            changes.extend((start..).zip(block).filter_map(|(at, &x)| adwin.update(x).map(|_| at)));
        }
        *state = (adwin, !changes.is_empty());
        Ok(changes)
    }

    #[getter]
    fn changed(&self) -> bool {
        self.0.lock().1
    }

    /// Delta, the window's width, mean and variance, and the number of changes.
    fn summary(&self) -> (f64, u64, f64, f64, u64) {
        let adwin = &self.0.lock().0;
        (adwin.delta(), adwin.width(), adwin.mean(), adwin.variance(), adwin.changes())
    }

    #[staticmethod]
    fn restore(data: &[u8], changed: bool) -> PyResult<Self> {
        Ok(Self(Mutex::new((Adwin::from_bytes(data).or_raise()?, changed))))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Saved<'py>)> {
        let (adwin, changed) = self.0.lock().clone();
        let bytes = PyBytes::new(py, &adwin.to_bytes().or_raise()?);
        Ok((py.get_type::<Self>().getattr("restore")?, (bytes, changed)))
    }
}

type Saved<'py> = (Bound<'py, PyBytes>, bool);
