//! Replaying and scoring logs. Options and results cross as JSON.

use std::io::Write;
use std::path::PathBuf;

use onepass_core::base::store::{AtomicFile, Stored};
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};
use onepass_replay::driver::{self, Controls, Outcome, Progress, Replay, Watch};
use onepass_replay::source::Source;
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::OrRaise;
use crate::model::Core;
use crate::shared::{HEAVY, detached};
use crate::sources;
use crate::values::{from_json, label_object, to_json};

/// What `onepass.inputs.sources.resolve` made, and the options for reading it.
pub type Log<'py> = (Bound<'py, PyAny>, String);
type Named<'py> = Vec<(String, Bound<'py, Core>)>;
/// The models, how they did, and where to go on if the run stopped early.
type Results = (Vec<Core>, Tally, Option<String>);

/// The metrics and counts of a run.
#[pyclass(frozen, module = "onepass._core")]
pub struct Tally(driver::Tally);

#[pymethods]
impl Tally {
    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        driver::Tally::from_bytes(data).map(Self).or_raise()
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let bytes = PyBytes::new(py, &self.0.to_bytes().or_raise()?);
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (bytes,)))
    }

    /// These results, followed by those of the same models on other rows.
    fn merged(&self, other: &Self) -> PyResult<Self> {
        let mut tally = self.0.clone();
        tally.merge(&other.0).map(|()| Self(tally)).or_raise()
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn curves(&self, model: usize) -> PyResult<String> {
        to_json(&self.0.curves(model))
    }

    fn summary(&self) -> PyResult<String> {
        to_json(&self.0.summary())
    }
}

/// A saved run, which can be resumed once.
#[pyclass(frozen, module = "onepass._core")]
pub struct Checkpoint {
    #[pyo3(get)]
    request: String,
    #[pyo3(get)]
    finished: bool,
    state: Mutex<Option<driver::Checkpoint>>,
}

#[pymethods]
impl Checkpoint {
    #[classattr]
    const SIGNATURE: &'static [u8] = &driver::Checkpoint::SIGNATURE;

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        let state = detached(py, |_| driver::Checkpoint::load(&path))?;
        let (request, finished) = (state.request.clone(), state.finished);
        Ok(Self { request, finished, state: Mutex::new(Some(state)) })
    }

    fn resume(&self, log: Log, controls: &str, progress: Option<Py<PyAny>>) -> PyResult<Results> {
        let state = self.state.lock().take();
        let state = state.ok_or_else(|| PyValueError::new_err("it has been resumed already"))?;
        let (source, controls) = (open(&log)?, from_json(controls)?);
        let work = |watch: &mut Watch| driver::resume(source, state, &controls, watch);
        results(watched(log.0.py(), progress, work)?)
    }
}

#[pymethods]
impl Core {
    /// The column that held the label, if the model has learned from a log.
    #[getter]
    fn label(&self, py: Python) -> PyResult<Option<String>> {
        let state = self.state.read(py)?;
        Ok(state.encoder.as_ref().and_then(|encoder| encoder.label()).map(str::to_owned))
    }

    /// The class that a replay took as the positive one.
    #[getter]
    fn positive<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let positive = self.state.read(py)?.model.positive.clone();
        positive.map(|label| label_object(py, &label)).transpose()
    }
}

pub fn open(log: &Log) -> PyResult<Source> {
    sources::open(&log.0, &log.1)
}

/// Runs `work` without the GIL, calling `progress(rows, share)` now and then.
pub fn watched<R: Send>(
    py: Python,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&mut Watch) -> Result<R> + Send,
) -> PyResult<R> {
    let mut raised = None;
    let outcome = detached(py, |interrupt| {
        let mut show = |Progress { rows, share }| {
            if let (Some(progress), None) = (&progress, &raised) {
                raised = Python::attach(|py| progress.call1(py, (rows, share)).err());
            }
            raised.as_ref().map_or(Ok(()), |_| Err(Error::Interrupted))
        };
        work(&mut Watch::new(interrupt, &mut show))
    });
    raised.map_or(outcome, Err)
}

fn results(outcome: Outcome) -> PyResult<Results> {
    let rest = outcome.rest.as_ref().map(to_json).transpose()?;
    Ok((outcome.pipelines.into_iter().map(Core::from).collect(), Tally(outcome.tally), rest))
}

/// Looks at the log, and has `choose(task)` name the models. Their state is moved out of them.
fn begin(
    log: &Log,
    options: &str,
    tracked: bool,
    choose: &Bound<PyAny>,
) -> PyResult<(Replay, Vec<(String, Pipeline)>)> {
    let (py, source, options) = (choose.py(), open(log)?, from_json(options)?);
    let replay = watched(py, None, |watch| Replay::open(source, options, tracked, watch))?;
    let named: Named = choose.call1((format!("{:?}", replay.task()).to_lowercase(),))?.extract()?;
    let take = |(name, core): (String, Bound<Core>)| {
        let mut state = core.get().state.write(py)?;
        let blank = Pipeline::bare(Model::new(state.model.spec().clone(), 0).or_raise()?);
        Ok((name, std::mem::replace(&mut *state, blank)))
    };
    Ok((replay, named.into_iter().map(take).collect::<PyResult<_>>()?))
}

#[pyfunction]
fn replay(
    log: Log,
    options: &str,
    controls: &str,
    choose: &Bound<PyAny>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Results> {
    let controls: Controls = from_json(controls)?;
    let (replay, pipelines) = begin(&log, options, controls.checkpoint.is_some(), choose)?;
    results(watched(choose.py(), progress, |watch| replay.run(pipelines, &controls, watch))?)
}

/// The started models and the setup that every shard of the log then shares.
#[pyfunction]
fn prepare_shards(
    log: Log,
    options: &str,
    choose: &Bound<PyAny>,
    primed: bool,
) -> PyResult<(Vec<Core>, String)> {
    let (replay, pipelines) = begin(&log, options, false, choose)?;
    let (pipelines, setup) = detached(choose.py(), |_| replay.prepare(pipelines, primed))?;
    Ok((pipelines.into_iter().map(Core::from).collect(), to_json(&setup)?))
}

/// Goes on with copies of prepared models over one shard.
#[pyfunction]
fn replay_shard(log: Log, setup: &str, controls: &str, models: Named) -> PyResult<Results> {
    let (py, source) = (log.0.py(), open(&log)?);
    let (setup, controls) = (from_json(setup)?, from_json(controls)?);
    let copy = |(name, core): (String, Bound<Core>)| {
        Ok((name, core.get().state.reading(py, HEAVY, |state, _| Ok(state.clone()))?))
    };
    let pipelines = models.into_iter().map(copy).collect::<PyResult<_>>()?;
    let work = |watch: &mut Watch| driver::replay_shard(source, setup, pipelines, &controls, watch);
    results(watched(py, None, work)?)
}

/// Writes a prediction for each row, and returns the counts. No other thread may use `model`.
#[pyfunction]
fn predict_log(
    model: &Core,
    log: Log,
    ids: Vec<String>,
    controls: &str,
    progress: Option<Py<PyAny>>,
) -> PyResult<String> {
    let (py, source, controls) = (log.0.py(), open(&log)?, from_json(controls)?);
    let pipeline = &*model.state.read(py)?;
    to_json(&watched(py, progress, |watch| {
        driver::predict(pipeline, source, &ids, &controls, watch)
    })?)
}

/// Writes a file whole or not at all. Without `content`, only checks that it could.
#[pyfunction]
fn write_file(path: PathBuf, content: Option<&[u8]>) -> PyResult<()> {
    let mut file = AtomicFile::create(&path).or_raise()?;
    let Some(content) = content else { return Ok(()) };
    file.write_all(content).map_err(Error::at(&path)).and_then(|()| file.sync()).or_raise()?;
    AtomicFile::commit([file]).or_raise()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Tally>()?;
    module.add_class::<Checkpoint>()?;
    module.add_function(wrap_pyfunction!(replay, module)?)?;
    module.add_function(wrap_pyfunction!(prepare_shards, module)?)?;
    module.add_function(wrap_pyfunction!(replay_shard, module)?)?;
    module.add_function(wrap_pyfunction!(predict_log, module)?)?;
    module.add_function(wrap_pyfunction!(write_file, module)?)
}
