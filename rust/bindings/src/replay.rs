//! Replaying and scoring logs. Options and results cross as JSON.

use std::path::PathBuf;

use onepass_core::base::store::Stored;
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{LearnedFiles, Model};
use onepass_core::{Error, Result};
use onepass_replay::driver::{self, Controls, Monitor, Replay, Replayed};
use onepass_replay::source::Source;
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::OrRaise;
use crate::model::Core;
use crate::outputs::Outputs;
use crate::shared::detached;
use crate::sources;
use crate::values::{from_json, label_object, to_json};

/// What `onepass.inputs.sources.resolve` made, and the options for reading it.
pub type Log<'py> = (Bound<'py, PyAny>, String);
type Named<'py> = Vec<(String, Bound<'py, Core>)>;
/// Each model if it has learned before, and the function that names them all once it has the task.
type Models<'py> = (Vec<Option<Bound<'py, Core>>>, Bound<'py, PyAny>);
/// The models, how they did, and where to go on if the run stopped early.
type Returned = (Vec<Core>, Results, Option<String>);

pub fn task_name(task: Task) -> String {
    format!("{task:?}").to_lowercase()
}

/// The metrics and counts of a run.
#[pyclass(frozen, module = "onepass._core")]
pub struct Results(driver::Results);

#[pymethods]
impl Results {
    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        driver::Results::from_bytes(data).map(Self).or_raise()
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
        let mut results = self.0.clone();
        results.merge(&other.0).map(|()| Self(results)).or_raise()
    }

    /// Tells the `model` of a sharded run which class all its rows show to be the positive one.
    fn name_positive(&self, py: Python, model: &Core) -> PyResult<()> {
        self.0.name_positive(&mut model.state.write(py)?.model);
        Ok(())
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn curves(&self, model: usize) -> PyResult<String> {
        to_json(&self.0.curves(model))
    }

    #[getter]
    fn last_label_is_stronger(&self) -> bool {
        self.0.last_label_is_stronger()
    }

    fn options(&self) -> PyResult<String> {
        to_json(&self.0.options())
    }

    fn frozen(&self, model: usize) -> PyResult<String> {
        to_json(&self.0.frozen(model))
    }

    fn operating_points(&self, model: usize) -> PyResult<String> {
        to_json(&self.0.operating_points(model))
    }

    fn importance(&self, py: Python, model: usize, core: &Core) -> PyResult<String> {
        let pipeline = core.state.read(py)?;
        to_json(&detached(py, |interrupt| self.0.importance(model, &pipeline, interrupt))?)
    }

    fn jackknife(&self, model: usize) -> PyResult<String> {
        to_json(&self.0.jackknife(model))
    }

    fn times(&self) -> PyResult<String> {
        to_json(&self.0.times())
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
    #[pyo3(get)]
    task: String,
    state: Mutex<Option<driver::Checkpoint>>,
}

#[pymethods]
impl Checkpoint {
    #[classattr]
    const SIGNATURE: &'static [u8] = &driver::Checkpoint::SIGNATURE;

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        let state = detached(py, |_| driver::Checkpoint::load(&path))?;
        let (request, task) = (state.request.clone(), task_name(state.task()));
        Ok(Self { request, task, finished: state.finished, state: Mutex::new(Some(state)) })
    }

    fn resume(
        &self,
        log: Log,
        controls: &str,
        progress: Option<Py<PyAny>>,
        outputs: &Outputs,
    ) -> PyResult<Returned> {
        let state = self.state.lock().take();
        let state = state.ok_or_else(|| PyValueError::new_err("it has been resumed already"))?;
        let source = open(&log)?;
        let controls = from_json(controls)?;
        let work = |monitor: &mut Monitor| driver::resume(source, state, &controls, monitor);
        returned(monitored(log.0.py(), progress, work)?, Some(outputs))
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

    /// The weight, time and delay options of its last replay, as JSON.
    #[getter]
    fn log_options(&self, py: Python) -> PyResult<String> {
        let options = self.state.read(py)?.model.log_options.clone();
        to_json(&options)
    }

    /// How many labels had not arrived by the end of its last log.
    #[getter]
    fn waiting(&self, py: Python) -> PyResult<usize> {
        Ok(self.state.read(py)?.waiting.queue.waiting())
    }

    /// Of two classes, the one whose probability is written for a log.
    #[getter]
    fn positive<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let positive = self.state.read(py)?.model.positive_class().cloned();
        positive.map(|label| label_object(py, &label)).transpose()
    }
}

pub fn open(log: &Log) -> PyResult<Source> {
    sources::open(&log.0, &log.1)
}

/// Runs `work` without the GIL, calling `progress(rows, share)` now and then.
pub fn monitored<R: Send>(
    py: Python,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&mut Monitor) -> Result<R> + Send,
) -> PyResult<R> {
    let mut raised = None;
    let outcome = detached(py, |interrupt| {
        let mut show = |rows, share| {
            if let (Some(progress), None) = (&progress, &raised) {
                raised = Python::attach(|py| progress.call1(py, (rows, share)).err());
            }
            raised.as_ref().map_or(Ok(()), |_| Err(Error::Interrupted))
        };
        work(&mut Monitor::new(interrupt, &mut show))
    });
    raised.map_or(outcome, Err)
}

fn returned(replayed: Replayed, outputs: Option<&Outputs>) -> PyResult<Returned> {
    let Replayed { pipelines, results, rest, drafts } = replayed;
    if let Some(outputs) = outputs {
        outputs.add(drafts);
    }
    let rest = rest.as_ref().map(to_json).transpose()?;
    Ok((pipelines.into_iter().map(Core::from).collect(), Results(results), rest))
}

/// Looks at the log, and has `choose(task)` name the models. Their state is moved out of them.
fn begin(
    log: &Log,
    options: &str,
    resumable: bool,
    (started, choose): &Models,
) -> PyResult<(Replay, Vec<(String, Pipeline)>)> {
    let py = choose.py();
    let source = open(log)?;
    let options = from_json(options)?;
    let files = |core: &Option<Bound<Core>>| match core {
        Some(core) => Ok(core.get().state.read(py)?.files.clone()),
        None => Ok(LearnedFiles::default()),
    };
    let learned = started.iter().map(files).collect::<PyResult<Vec<_>>>()?;
    let open = |monitor: &mut Monitor| Replay::open(source, options, &learned, resumable, monitor);
    let replay = monitored(py, None, open)?;
    let named: Named = choose.call1((task_name(replay.task()),))?.extract()?;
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
    models: Models,
    progress: Option<Py<PyAny>>,
    outputs: &Outputs,
) -> PyResult<Returned> {
    let controls: Controls = from_json(controls)?;
    let (replay, pipelines) = begin(&log, options, controls.checkpoint.is_some(), &models)?;
    let work = |monitor: &mut Monitor| replay.run(pipelines, &controls, monitor);
    returned(monitored(log.0.py(), progress, work)?, Some(outputs))
}

/// The started models, the setup that every shard of the log then shares, and those shards.
#[pyfunction]
fn prepare_shards(
    log: Log,
    options: &str,
    models: Models,
    primed: bool,
) -> PyResult<(Vec<Core>, String, String)> {
    let (replay, pipelines) = begin(&log, options, false, &models)?;
    let shards = to_json(&replay.shards().or_raise()?)?;
    let prepare = |monitor: &mut Monitor| replay.prepare(pipelines, primed, monitor);
    let (pipelines, setup) = monitored(log.0.py(), None, prepare)?;
    Ok((pipelines.into_iter().map(Core::from).collect(), to_json(&setup)?, shards))
}

/// Goes on with copies of prepared models over one shard.
#[pyfunction]
fn replay_shard(log: Log, setup: &str, controls: &str, models: Named) -> PyResult<Returned> {
    let py = log.0.py();
    let source = open(&log)?;
    let setup = from_json(setup)?;
    let controls = from_json(controls)?;
    let copy = |(name, core): (String, Bound<Core>)| {
        Ok((name, core.get().state.copying(py, |state| Ok(state.clone()))?))
    };
    let pipelines = models.into_iter().map(copy).collect::<PyResult<_>>()?;
    let work =
        |monitor: &mut Monitor| driver::replay_shard(source, setup, pipelines, &controls, monitor);
    returned(monitored(py, None, work)?, None)
}

/// Writes a prediction for each row, and returns the summary. No other thread may use `model`.
#[pyfunction]
fn predict_log(
    model: &Core,
    log: Log,
    ids: Vec<String>,
    controls: &str,
    progress: Option<Py<PyAny>>,
) -> PyResult<String> {
    let py = log.0.py();
    let source = open(&log)?;
    let controls = from_json(controls)?;
    let pipeline = &*model.state.read(py)?;
    to_json(&monitored(py, progress, |monitor| {
        driver::predict(pipeline, source, &ids, &controls, monitor)
    })?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Results>()?;
    // The name under which the pickled reports of release 0.1 look for it.
    module.add("Tally", module.py().get_type::<Results>())?;
    module.add_class::<Checkpoint>()?;
    module.add_class::<Outputs>()?;
    module.add_function(wrap_pyfunction!(replay, module)?)?;
    module.add_function(wrap_pyfunction!(prepare_shards, module)?)?;
    module.add_function(wrap_pyfunction!(replay_shard, module)?)?;
    module.add_function(wrap_pyfunction!(predict_log, module)?)
}
