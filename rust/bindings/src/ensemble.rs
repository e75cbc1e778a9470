//! The members of an ensemble.

use onepass_core::model::pipeline::Pipeline;
use pyo3::prelude::*;

use crate::model::Core;

#[pymethods]
impl Core {
    /// A copy of each member, as a model of its own.
    fn members(&self, py: Python) -> PyResult<Vec<Self>> {
        let members = self.state.copying(py, |state| state.model.members())?;
        Ok(members.into_iter().map(|model| Pipeline::bare(model).into()).collect())
    }
}
