//! The files of one run: a claim on its checkpoint, and drafts that are put in place together.

use std::io::Write;
use std::path::PathBuf;

use onepass_core::Error;
use onepass_core::base::store::{AtomicFile, PathLock, Stored};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::model::Core;
use crate::shared::detached;

#[pyclass(frozen, module = "onepass._core")]
pub struct Outputs {
    lock: Mutex<Option<PathLock>>,
    drafts: Mutex<Vec<AtomicFile>>,
}

impl Outputs {
    pub fn add(&self, drafts: impl IntoIterator<Item = AtomicFile>) {
        self.drafts.lock().extend(drafts);
    }
}

#[pymethods]
impl Outputs {
    #[new]
    fn new(checkpoint: Option<PathBuf>) -> PyResult<Self> {
        let lock = checkpoint.as_deref().map(PathLock::acquire).transpose().or_raise()?;
        Ok(Self { lock: Mutex::new(lock), drafts: Mutex::default() })
    }

    /// Refuses a path that could not be written.
    #[staticmethod]
    fn check(path: PathBuf) -> PyResult<()> {
        AtomicFile::create(&path).map(drop).or_raise()
    }

    fn add_model(&self, py: Python, path: PathBuf, model: &Core) -> PyResult<()> {
        self.add([model.state.copying(py, |state| state.draft(&path))?]);
        Ok(())
    }

    fn add_bytes(&self, path: PathBuf, content: &[u8]) -> PyResult<()> {
        let mut draft = AtomicFile::create(&path).or_raise()?;
        draft
            .write_all(content)
            .map_err(Error::at(&path))
            .and_then(|()| draft.sync())
            .or_raise()?;
        self.add([draft]);
        Ok(())
    }

    fn commit(&self, py: Python) -> PyResult<()> {
        let drafts = std::mem::take(&mut *self.drafts.lock());
        detached(py, |_| AtomicFile::commit(drafts))
    }

    /// Deletes the drafts that were not committed, and gives up the checkpoint.
    fn close(&self) {
        self.drafts.lock().clear();
        self.lock.lock().take();
    }
}
