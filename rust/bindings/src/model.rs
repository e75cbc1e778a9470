//! The one class behind every learner, pipeline and frozen scorer: its life and its attributes.

use std::path::PathBuf;

use onepass_core::base::store::Stored;
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::OrRaise;
use crate::shared::{Shared, TryClone, detached};
use crate::values;

#[pyclass(frozen, module = "onepass._core")]
pub struct Core {
    pub state: Shared<Pipeline>,
    /// These two never change, so an argument can be read for them before the lock is taken.
    pub task: Task,
    pub takes_records: bool,
}

impl TryClone for Pipeline {
    fn try_clone(&self) -> onepass_core::Result<Self> {
        Pipeline::try_clone(self)
    }
}

impl From<Pipeline> for Core {
    fn from(pipeline: Pipeline) -> Self {
        let (task, takes_records) = (pipeline.model.task(), pipeline.encoder.is_some());
        Self { state: Shared::new(pipeline), task, takes_records }
    }
}

pub fn output(name: &str) -> PyResult<Output> {
    serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(name))
        .map_err(|error: serde::de::value::Error| PyValueError::new_err(error.to_string()))
}

#[pymethods]
impl Core {
    #[new]
    fn new(spec: &str, seed: u64) -> PyResult<Self> {
        Ok(Pipeline::bare(Model::new(values::spec(spec)?, seed).or_raise()?).into())
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, |_| Pipeline::load(&path)).map(Self::from)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        detached(py, |_| Pipeline::from_bytes(data)).map(Self::from)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.state.copying(py, |state| state.save(&path))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let bytes = self.state.copying(py, |state| state.to_bytes())?;
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }

    fn copy(&self, py: Python) -> PyResult<Self> {
        self.state.copying(py, |state| state.try_clone().map(Self::from))
    }

    fn freeze(&self, py: Python) -> PyResult<Self> {
        self.state.copying(py, |state| state.freeze().map(Self::from))
    }

    fn retune(&self, py: Python, spec: &str) -> PyResult<()> {
        let spec = values::spec(spec)?;
        self.state.write(py)?.model.retune(spec).or_raise()
    }

    fn offers(&self, py: Python, name: &str) -> PyResult<bool> {
        Ok(self.state.read(py)?.model.settings().offers(output(name)?))
    }

    /// The value of a fitted attribute or `None`, and the slot of each class at that moment.
    fn attribute<'py>(
        &self,
        py: Python<'py>,
        name: &str,
    ) -> PyResult<(Option<Bound<'py, PyAny>>, Vec<usize>)> {
        let state = self.state.read(py)?;
        let value =
            state.model.learner().map(|learner| learner.attribute(name)).transpose().or_raise()?;
        let slots = state.model.classes().slots().to_vec();
        drop(state);
        Ok((value.map(|value| values::value_object(py, value)).transpose()?, slots))
    }

    fn set_attribute(&self, py: Python, name: &str, value: &Bound<PyAny>) -> PyResult<()> {
        let value = values::value(value)?;
        self.state.write(py)?.model.set_attribute(name, value).or_raise()
    }

    #[getter]
    fn spec(&self, py: Python) -> PyResult<String> {
        values::to_json(self.state.read(py)?.model.spec())
    }

    #[getter]
    fn task(&self) -> String {
        crate::replay::task_name(self.task)
    }

    #[getter]
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let state = self.state.read(py)?;
        state.model.classes().labels().iter().map(|label| values::label_object(py, label)).collect()
    }

    /// The number of features, or `None` before the first rows.
    #[getter]
    fn width(&self, py: Python) -> PyResult<Option<usize>> {
        Ok(self.state.read(py)?.model.shape().map(|shape| shape.width))
    }

    #[getter]
    fn feature_names(&self, py: Python) -> PyResult<Option<Vec<String>>> {
        Ok(self.state.read(py)?.model.feature_names.clone())
    }

    #[getter]
    fn rows_learned(&self, py: Python) -> PyResult<u64> {
        Ok(self.state.read(py)?.model.rows_learned())
    }

    #[getter]
    fn nbytes(&self, py: Python) -> PyResult<usize> {
        Ok(self.state.read(py)?.bytes())
    }

    #[getter]
    fn frozen(&self, py: Python) -> PyResult<bool> {
        Ok(self.state.read(py)?.model.is_frozen())
    }
}
