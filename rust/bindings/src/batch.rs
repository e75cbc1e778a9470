//! Learning from and scoring whole matrices.

use std::collections::HashMap;

use numpy::{PyArray2, PyReadonlyArrayDyn, PyUntypedArray};
use onepass_core::data::dataset::{Dataset, Targets};
use onepass_core::data::label::Label;
use onepass_core::data::rows::{Array, Precision};
use onepass_core::learn::settings::{Call, Task};
use onepass_core::model::Predictions;
use pyo3::prelude::*;

use crate::arrays::{self, MatrixArgument, NumPy};
use crate::errors::OrRaise;
use crate::model::{Core, output};
use crate::shared::{HEAVY, holding};
use crate::values;

type Objects<'py> = Vec<Bound<'py, PyAny>>;

impl Core {
    /// `y` as targets. Labels that are no numbers are kept in `coded`.
    pub fn targets<'a>(
        &self,
        y: Option<&'a Bound<PyAny>>,
        coded: &'a mut (Vec<Label>, Vec<f32>),
    ) -> PyResult<Targets<'a>> {
        let Some(y) = y else { return Ok(Targets::Absent) };
        Ok(match y.cast::<PyUntypedArray>().ok().and_then(arrays::try_view) {
            Some(numbers) => Targets::Numbers(numbers),
            None if self.state.read(y.py())?.model.task() == Task::Classification => {
                *coded = values::code_labels(y)?;
                Targets::Coded(Array::of(&coded.1, 1), &coded.0)
            }
            None => Targets::Numbers(arrays::view("y", y.cast()?)?),
        })
    }
}

#[pymethods]
impl Core {
    /// `call` is the Python method's name. Only `progressive` returns predictions.
    #[allow(clippy::too_many_arguments)]
    #[pyo3(signature = (call, x, y, weights, classes, names, given = None))]
    fn learn<'py>(
        &self,
        py: Python<'py>,
        call: &str,
        x: MatrixArgument,
        y: Option<Bound<PyAny>>,
        weights: Option<NumPy>,
        classes: Option<Bound<PyAny>>,
        names: Option<Vec<String>>,
        given: Option<HashMap<String, PyReadonlyArrayDyn<f64>>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let matrix = x.matrix()?;
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let declared = classes.map(|labels| values::code_labels(&labels)).transpose()?;
        let declared = declared.unwrap_or_default().0;
        let given: Vec<(String, Vec<f64>)> = (given.into_iter().flatten())
            .map(|(name, values)| (name, values.as_array().iter().copied().collect()))
            .collect();
        let mut coded = Default::default();
        let targets = self.targets(y.as_ref(), &mut coded)?;
        let mut before = (call == "progressive").then(Predictions::default);
        let (call, size) =
            if call == "fit" { (Call::Fit, HEAVY) } else { (Call::PartialFit, matrix.entries()) };
        self.state.writing(py, size, |state, interrupt| {
            let (model, mut data) =
                (&mut state.model, Dataset::new(&matrix, targets, weights, interrupt)?);
            data.given = &given;
            let first = model.shape().is_none();
            model.learn(call, data, &declared, before.as_mut())?;
            if first {
                model.feature_names = names;
            }
            Ok(())
        })?;
        before.map(|p| arrays::shaped(py, p.values, vec![matrix.len(), p.columns])).transpose()
    }

    /// One row of the output called `name` for each row of `x`.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        x: MatrixArgument,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (matrix, output) = (x.matrix()?, output(name)?);
        // One guard from sizing the result to filling it, because learning can add a column.
        let state = self.state.read(py)?;
        let model = &state.model;
        let columns = model.columns(output, model.classes().labels().len()).or_raise()?;
        arrays::filled(py, [matrix.len(), columns], |out| {
            holding(py, matrix.entries(), |interrupt| {
                model.predict(output, &matrix, interrupt, out)
            })
        })
    }

    /// The new features of each row of `x`, in the precision of `x`.
    fn transform<'py>(&self, py: Python<'py>, x: MatrixArgument) -> PyResult<Bound<'py, PyAny>> {
        let matrix = x.matrix()?;
        if matrix.precision() == Precision::Double {
            return self.predict(py, "transform", x).map(Bound::into_any);
        }
        let model = &self.state.read(py)?.model;
        let columns = model.columns(output("transform")?, 0).or_raise()?;
        let features = arrays::filled(py, [matrix.len(), columns], |out| {
            holding(py, out.len(), |interrupt| model.transform_singles(&matrix, interrupt, out))
        });
        features.map(Bound::into_any)
    }

    /// The classes, and each row's position among them.
    fn classify<'py>(
        &self,
        py: Python<'py>,
        x: MatrixArgument,
    ) -> PyResult<(Objects<'py>, Bound<'py, PyArray2<i64>>)> {
        let (matrix, state) = (x.matrix()?, self.state.read(py)?);
        let model = &state.model;
        let positions = arrays::filled(py, [matrix.len(), 1], |out| {
            holding(py, matrix.entries(), |interrupt| model.classify(&matrix, interrupt, out))
        })?;
        let labels = model.classes().labels().iter().map(|label| values::label_object(py, label));
        Ok((labels.collect::<PyResult<_>>()?, positions))
    }
}
