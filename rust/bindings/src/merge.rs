//! Merging models.

use pyo3::prelude::*;

use crate::model::Core;

#[pymethods]
impl Core {
    /// A new model that has learned the rows of this one, then those of each of `others`.
    fn merged(&self, py: Python, others: Vec<Py<Self>>, start: Option<Py<Self>>) -> PyResult<Self> {
        // Copies, so that only one lock is held at a time.
        let copy = |core: &Self| core.state.copying(py, |state| state.try_clone());
        let mut merged = copy(self)?;
        let start = start.map(|start| copy(start.get())).transpose()?;
        for other in others {
            other.get().state.copying(py, |other| merged.merge(other, start.as_ref()))?;
        }
        Ok(merged.into())
    }
}
