//! The members of an ensemble.

use onepass_core::model::pipeline::Pipeline;
use pyo3::prelude::*;

use crate::model::Core;
use crate::shared::HEAVY;

#[pymethods]
impl Core {
    /// A copy of each member, as a model of its own.
    fn members(&self, py: Python) -> PyResult<Vec<Self>> {
        let members = self.state.reading(py, HEAVY, |state, _| state.model.members())?;
        Ok(members.into_iter().map(|model| Pipeline::bare(model).into()).collect())
    }
}
