//! Frozen models whose weights the processes of a machine share.

use std::path::PathBuf;

use onepass_core::Result;
use onepass_core::base::store::load_shared;
use onepass_core::model::bandit::Bandit;
use onepass_core::model::pipeline::Pipeline;
use onepass_replay::driver::live::{SavedBandit, SavedModel};
use pyo3::prelude::*;

use crate::bandit::BanditCore;
use crate::model::Core;
use crate::shared::detached;

fn frozen(pipeline: Pipeline) -> Result<Pipeline> {
    if pipeline.model.is_frozen() { Ok(pipeline) } else { pipeline.freeze() }
}

#[pymethods]
impl Core {
    /// The frozen form of a saved model, or of the model in the file of a `Live`.
    #[staticmethod]
    fn load_shared(
        py: Python,
        path: PathBuf,
        folder: Option<PathBuf>,
        live: bool,
    ) -> PyResult<Self> {
        let folder = folder.as_deref();
        let loaded = detached(py, |_| match live {
            true => load_shared(&path, folder, |saved: SavedModel| frozen(saved.into())),
            false => load_shared(&path, folder, frozen),
        });
        loaded.map(Self::from)
    }
}

#[pymethods]
impl BanditCore {
    /// The same for a bandit's policy.
    #[staticmethod]
    fn load_shared(
        py: Python,
        path: PathBuf,
        folder: Option<PathBuf>,
        live: bool,
    ) -> PyResult<Self> {
        let folder = folder.as_deref();
        let loaded = detached(py, |_| match live {
            true => load_shared(&path, folder, |saved: SavedBandit| saved.model.freeze()),
            false => load_shared(&path, folder, |bandit: Bandit| bandit.freeze()),
        });
        loaded.map(Self::from)
    }
}
