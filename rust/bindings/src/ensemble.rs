//! The members of an ensemble.

use onepass_core::ensemble;
use onepass_core::pipeline::Pipeline;
use pyo3::prelude::*;

use crate::model::Core;
use crate::shared::HEAVY;

#[pymethods]
impl Core {
    /// A copy of each member, as a model of its own.
    fn members(&self, py: Python) -> PyResult<Vec<Self>> {
        let members = self.state.reading(py, HEAVY, |state, _| ensemble::members(&state.model))?;
        Ok(members.into_iter().map(|model| Pipeline::bare(model).into()).collect())
    }
}
