//! Learning from and scoring many rows at once: those of a matrix, or raw records.

use std::collections::HashMap;

use numpy::{Element, PyReadonlyArrayDyn, PyUntypedArray};
use onepass_core::data::label::Label;
use onepass_core::data::rows::{Array, Matrix, Precision};
use onepass_core::data::supervision::{Supervision, Targets};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::{Call, Task};
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{Answer, LearnCall, MatrixRows, Predictions, Scorer};
use pyo3::prelude::*;

use crate::arrays::{self, MatrixArgument, NumPy};
use crate::errors::OrRaise;
use crate::model::{Core, output};
use crate::shared::HEAVY;
use crate::values;

type Object<'py> = Bound<'py, PyAny>;

fn scorer<T: Answer>(
    state: &Pipeline,
    output: Option<Output>,
) -> onepass_core::Result<Scorer<'_, T>> {
    state.model.scorer(output, state.model.classes().labels())
}

impl Core {
    /// `y` as targets. Labels that are no numbers are kept in `coded`.
    pub fn targets<'a>(
        &self,
        y: Option<&'a Object>,
        coded: &'a mut (Vec<Label>, Vec<f32>),
    ) -> PyResult<Targets<'a>> {
        let Some(y) = y else { return Ok(Targets::Absent) };
        Ok(match y.cast::<PyUntypedArray>().ok().and_then(arrays::try_view) {
            Some(numbers) => Targets::Numbers(numbers),
            None if self.task == Task::Classification => {
                *coded = values::code_labels(y)?;
                Targets::Coded(Array::of(&coded.1, 1), &coded.0)
            }
            None => Targets::Numbers(arrays::view("y", y.cast()?)?),
        })
    }

    /// A row of answers for each row of `x`, and the classes if those are positions among them.
    fn answers<'py, T: Answer + Element>(
        &self,
        output: Option<Output>,
        x: &Object<'py>,
    ) -> PyResult<(Object<'py>, Vec<Label>)> {
        let labels = |state: &Pipeline| {
            if T::IS_CLASS { state.model.classes().labels().to_vec() } else { Vec::new() }
        };
        if !self.takes_records {
            return self.matrix_answers::<T>(
                x.py(),
                output,
                &x.extract::<MatrixArgument>()?.matrix()?,
                labels,
            );
        }
        let (values, columns, labels) = self.reading_records(x, |state, records, interrupt| {
            let scorer = scorer::<T>(state, output)?;
            Ok((records.score(state, &scorer, interrupt)?, scorer.columns(), labels(state)))
        })?;
        Ok((arrays::table(x.py(), values, columns)?, labels))
    }

    fn matrix_answers<'py, T: Answer + Element>(
        &self,
        py: Python<'py>,
        output: Option<Output>,
        matrix: &Matrix,
        labels: impl Fn(&Pipeline) -> Vec<Label> + Sync,
    ) -> PyResult<(Object<'py>, Vec<Label>)> {
        // The result is made outside the lock, so learning may add a column before it is filled.
        loop {
            let columns = scorer::<T>(&*self.state.read(py)?, output).or_raise()?.columns();
            let (size, mut found) = (matrix.entries().max(matrix.len() * columns), None);
            let array = arrays::filled(py, [matrix.len(), columns], |out: &mut [T]| {
                self.state.reading(py, size, |state, interrupt| {
                    let scorer = scorer(state, output)?;
                    if scorer.columns() == columns {
                        scorer.write_matrix(matrix, interrupt, out)?;
                        found = Some(labels(state));
                    }
                    Ok(())
                })
            })?;
            if let Some(labels) = found {
                return Ok((array.into_any(), labels));
            }
        }
    }
}

#[pymethods]
impl Core {
    /// `call` is the Python method's name. Only `progressive` returns predictions.
    #[allow(clippy::too_many_arguments)]
    #[pyo3(signature = (call, x, y, weights, classes, names = None, given = None))]
    fn learn<'py>(
        &self,
        call: &str,
        x: &Object<'py>,
        y: Option<Object>,
        weights: Option<NumPy>,
        classes: Option<Object>,
        names: Option<Vec<String>>,
        given: Option<HashMap<String, PyReadonlyArrayDyn<f64>>>,
    ) -> PyResult<Option<Object<'py>>> {
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let declared = classes.map(|labels| values::code_labels(&labels)).transpose()?;
        let declared = &declared.unwrap_or_default().0;
        let given: &Vec<(String, Vec<f64>)> = &(given.into_iter().flatten())
            .map(|(name, values)| (name, values.as_array().iter().copied().collect()))
            .collect();
        let mut coded = Default::default();
        let supervision =
            Supervision::new(self.targets(y.as_ref(), &mut coded)?, weights).or_raise()?;
        let mut predictions = (call == "progressive").then(Predictions::default);
        let call = if call == "fit" { Call::Fit } else { Call::PartialFit };
        let before = predictions.as_mut();
        let interrupt = &|| Ok(());
        let request =
            LearnCall { call, supervision, declared, before, given, interrupt, is_on_copy: false };
        if self.takes_records {
            self.writing_records(x, |state, records, interrupt, is_on_copy| {
                state.learn(records, LearnCall { interrupt, is_on_copy, ..request })
            })?;
        } else {
            let argument = x.extract::<MatrixArgument>()?;
            let matrix = argument.matrix()?;
            let size = if call == Call::Fit { HEAVY } else { matrix.entries() };
            self.state.writing(x.py(), size, |state, interrupt| {
                let is_first = state.model.shape().is_none();
                state
                    .model
                    .learn(&mut MatrixRows::new(&matrix), LearnCall { interrupt, ..request })?;
                if is_first {
                    state.model.feature_names = names;
                }
                Ok(())
            })?;
        }
        predictions.map(|all| arrays::table(x.py(), all.values, all.columns)).transpose()
    }

    /// One row of the output called `name` for each row of `x`.
    fn predict<'py>(&self, name: &str, x: &Object<'py>) -> PyResult<Object<'py>> {
        Ok(self.answers::<f64>(Some(output(name)?), x)?.0)
    }

    /// The new features of each row of the matrix `x`, in its precision.
    fn transform<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let (features, _) = match x.extract::<MatrixArgument>()?.matrix()?.precision() {
            Precision::Single => self.answers::<f32>(Some(Output::Transform), x)?,
            Precision::Double => self.answers::<f64>(Some(Output::Transform), x)?,
        };
        Ok(features)
    }

    /// The classes, and each row's position among them.
    fn classify<'py>(&self, x: &Object<'py>) -> PyResult<(Vec<Object<'py>>, Object<'py>)> {
        let (positions, labels) = self.answers::<i64>(None, x)?;
        let labels = labels.iter().map(|label| values::label_object(x.py(), label));
        Ok((labels.collect::<PyResult<_>>()?, positions))
    }
}
