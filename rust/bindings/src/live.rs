//! A model or a bandit that serves events and learns from their feedback.
//!
//! Scoring keeps the GIL, and whatever learns or waits for the learner gives it up. A thread that
//! has the ledger never asks for the GIL, so one that has the GIL may wait for the ledger.

use std::borrow::Cow;
use std::path::PathBuf;

use numpy::PyArray1;
use onepass_core::base::store::Stored;
use onepass_core::learn::settings::Task;
use onepass_replay::driver::live::{
    Choosing, EventId, Feedback, ItemId, Job, Live, Predicting, Prediction, Settings,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyString};

use crate::bandit::{BanditCore, EventReader};
use crate::dicts::DictReader;
use crate::errors::OrRaise;
use crate::model::Core;
use crate::rank::{self, RequestReader};
use crate::shared::{UnderGil, detached, without_gil};
use crate::values;

type Object<'py> = Bound<'py, PyAny>;

enum AnyLive {
    /// With the task of its model.
    Model(Box<Live<Predicting>>, Task),
    /// With the column of bare actions.
    Bandit(Box<Live<Choosing>>, String),
}

/// Runs the same code on either kind.
macro_rules! either {
    ($core:expr, $live:ident => $work:expr) => {
        match &$core.live {
            AnyLive::Model($live, _) => $work,
            AnyLive::Bandit($live, _) => $work,
        }
    };
}

#[derive(Default)]
struct Readers {
    record: DictReader,
    ranking: RequestReader,
    decision: EventReader,
}

#[pyclass(frozen, module = "onepass._core")]
pub struct LiveCore {
    live: AnyLive,
    /// Taken out during a call, because another may begin before that ends.
    readers: UnderGil<Box<Readers>>,
}

impl From<Live<Predicting>> for LiveCore {
    fn from(live: Live<Predicting>) -> Self {
        let task = live.task();
        Self { live: AnyLive::Model(live.into(), task), readers: UnderGil::empty() }
    }
}

impl From<Live<Choosing>> for LiveCore {
    fn from(live: Live<Choosing>) -> Self {
        let column = live.action_column();
        Self { live: AnyLive::Bandit(live.into(), column), readers: UnderGil::empty() }
    }
}

/// Ids are compared as text, so that 7 in a request is the "7" of a later URL.
fn spelling<'a>(id: &'a Object) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(text) = id.cast_exact::<PyString>() {
        Ok(text.to_str()?.as_bytes().into())
    } else if let Ok(bytes) = id.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if id.is_none() {
        Err(PyTypeError::new_err("the event's id is None; give a string or a number"))
    } else {
        Ok(id.str()?.to_str()?.as_bytes().to_vec().into())
    }
}

fn event_id(id: &Object) -> PyResult<EventId> {
    spelling(id).map(|spelling| EventId::new(&spelling))
}

fn feedback(task: Task, label: &Object) -> PyResult<Feedback> {
    let refuse = |kind| PyValueError::new_err(format!("a label must be {kind}; got {label:?}"));
    if task == Task::Regression {
        return label.extract().map(Feedback::Quantity).map_err(|_| refuse("a number"));
    }
    let class = values::label(label, 0).map(Feedback::Class);
    class.map_err(|_| refuse("a string or a whole number, unless the model is a regressor"))
}

fn settings(json: &str, task: Task, default_label: Option<Object>) -> PyResult<Settings> {
    let default_label = default_label.map(|label| feedback(task, &label)).transpose()?;
    Ok(Settings { default_label, ..values::from_json(json)? })
}

impl LiveCore {
    fn of_model(&self) -> PyResult<&Live<Predicting>> {
        let AnyLive::Model(live, _) = &self.live else {
            return Err(PyValueError::new_err("a bandit does not predict or rank; call choose"));
        };
        Ok(live)
    }

    fn with_readers<T>(&self, py: Python, call: impl FnOnce(&mut Readers) -> T) -> T {
        let mut readers = self.readers.replace(py, None).unwrap_or_default();
        let outcome = call(&mut readers);
        readers.ranking.release(py);
        self.readers.replace(py, Some(readers));
        outcome
    }

    /// An `item` is an index, or else a dict of the one column that is its key.
    fn item_id(&self, item: &Object) -> PyResult<ItemId> {
        let entry = item.cast::<PyDict>().ok().and_then(|keyed| keyed.iter().next());
        let Some((key, value)) = entry else { return item.extract().map(ItemId) };
        let id = self.with_readers(item.py(), |Readers { record, .. }| {
            record.clear();
            record.push(item)?;
            PyResult::Ok(ItemId::of_key(&record.list, 0, &key.extract::<String>()?))
        });
        let refusal = || format!("item must be the candidate's value of {key:?}; got {value:?}");
        id?.ok_or_else(|| PyValueError::new_err(refusal()))
    }

    fn catch_up(&self, py: Python, id: EventId, now: Option<f64>) -> PyResult<()> {
        either!(self, live => match live.is_behind(id, now) {
            true => without_gil(py, || live.catch_up()),
            false => Ok(()),
        })
    }
}

#[pymethods]
impl LiveCore {
    #[classattr]
    const MODEL_SIGNATURE: &'static [u8] = &Predicting::SIGNATURE;

    #[classattr]
    const BANDIT_SIGNATURE: &'static [u8] = &Choosing::SIGNATURE;

    #[new]
    fn new(
        py: Python,
        model: &Core,
        options: &str,
        default_label: Option<Object>,
        classes: Vec<Object>,
        positive: Option<Object>,
        sample: Option<Object>,
    ) -> PyResult<Self> {
        let settings = settings(options, model.task, default_label)?;
        let classes = classes.iter().enumerate().map(|(row, class)| values::label(class, row));
        let classes = classes.collect::<PyResult<Vec<_>>>()?;
        let positive = positive.map(|class| values::label(&class, 0)).transpose()?;
        let mut pipeline = model.state.copying(py, |state| state.try_clone())?;
        if let Some(sample) = sample.filter(|_| !pipeline.is_started()) {
            pipeline.start(&rank::read_items(&sample)?).or_raise()?;
        }
        detached(py, |_| Live::new(pipeline, settings, &classes, positive.as_ref())).map(Self::from)
    }

    #[staticmethod]
    fn of_bandit(
        py: Python,
        bandit: &BanditCore,
        options: &str,
        default_label: Option<Object>,
    ) -> PyResult<Self> {
        let settings = settings(options, Task::Regression, default_label)?;
        let bandit = bandit.state.copying(py, |state| state.try_clone())?;
        detached(py, |_| Live::of_bandit(bandit, settings)).map(Self::from)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, bandit: bool) -> PyResult<Self> {
        detached(py, |_| match bandit {
            true => Live::<Choosing>::load(&path).map(Self::from),
            false => Live::<Predicting>::load(&path).map(Self::from),
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        detached(py, |_| match data.starts_with(&Choosing::SIGNATURE) {
            true => Live::<Choosing>::from_bytes(data).map(Self::from),
            false => Live::<Predicting>::from_bytes(data).map(Self::from),
        })
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        without_gil(py, || either!(self, live => live.save(&path)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (Bound<'py, PyBytes>,))> {
        let bytes = without_gil(py, || either!(self, live => live.to_bytes()))?;
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }

    fn predict<'py>(
        &self,
        id: &Object,
        x: &Object<'py>,
        now: Option<f64>,
    ) -> PyResult<Object<'py>> {
        let (py, live, id) = (x.py(), self.of_model()?, event_id(id)?);
        let prediction = self.with_readers(py, |Readers { record, .. }| {
            rank::refuse_bare_row("a record", x)?;
            record.clear();
            record.push(x)?;
            self.catch_up(py, id, now)?;
            live.predict(id, &record.list, now).or_raise()
        });
        match prediction? {
            Prediction::Single(value) => Ok(PyFloat::new(py, value).into_any()),
            Prediction::ByClass(classes, values) => {
                let dict = PyDict::new(py);
                for (class, value) in classes.iter().zip(values) {
                    dict.set_item(values::label_object(py, class)?, value)?;
                }
                Ok(dict.into_any())
            }
        }
    }

    /// `request` is the context, the candidates and their subset.
    fn rank<'py>(
        &self,
        id: &Object<'py>,
        request: (Object, Object, Option<Object>),
        k: Option<i64>,
        label: Option<&Object>,
        now: Option<f64>,
    ) -> PyResult<Object<'py>> {
        let (py, live, id, k) = (id.py(), self.of_model()?, event_id(id)?, rank::count(k)?);
        let label = label.map(|label| values::label(label, 0)).transpose()?;
        let shown = self.with_readers(py, |Readers { ranking, .. }| {
            let (context, candidates, subset) = &request;
            let rank::Request { context, candidates } =
                ranking.read(context, candidates, subset.as_ref())?;
            self.catch_up(py, id, now)?;
            live.rank(id, (context, candidates), k, label.as_ref(), now).or_raise()
        })?;
        let items = PyArray1::from_iter(py, shown.iter().map(|&(item, _)| i64::from(item)));
        (items, PyArray1::from_iter(py, shown.iter().map(|shown| shown.1))).into_bound_py_any(py)
    }

    fn choose(
        &self,
        id: &Object,
        context: &Object,
        actions: &Object,
        now: Option<f64>,
    ) -> PyResult<(usize, f64)> {
        let AnyLive::Bandit(live, column) = &self.live else {
            return Err(PyValueError::new_err("only a Bandit chooses; call predict or rank"));
        };
        let (py, id) = (id.py(), spelling(id)?);
        self.with_readers(py, |Readers { decision, .. }| {
            decision.read(context, actions, column)?;
            self.catch_up(py, EventId::new(&id), now)?;
            let choice = live.choose(&id, decision.spans(), now).or_raise()?;
            Ok((choice.index, choice.probability))
        })
    }

    fn feedback(
        &self,
        id: &Object,
        label: &Object,
        item: Option<&Object>,
        weight: f64,
        now: Option<f64>,
    ) -> PyResult<bool> {
        let task = if let AnyLive::Model(_, task) = self.live { task } else { Task::Regression };
        let (py, id, label) = (id.py(), event_id(id)?, feedback(task, label)?);
        let item = item.map(|item| self.item_id(item)).transpose()?;
        without_gil(py, || either!(self, live => live.feedback(id, item, &label, weight, now)))
    }

    fn advance(&self, py: Python, now: Option<f64>) -> PyResult<()> {
        without_gil(py, || either!(self, live => live.advance(now)))
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        without_gil(py, || either!(self, live => live.flush()))
    }

    fn tick(&self, py: Python) -> PyResult<()> {
        match either!(self, live => live.is_overdue()) {
            true => self.advance(py, None),
            false => Ok(()),
        }
    }

    fn unlogged(&self) -> usize {
        either!(self, live => live.unlogged())
    }

    fn write_log(&self, py: Python) -> PyResult<()> {
        match self.unlogged() {
            0 => Ok(()),
            _ => without_gil(py, || either!(self, live => live.write_log())),
        }
    }

    /// Returns whether there was a log before.
    fn set_log(&self, path: Option<PathBuf>) -> PyResult<bool> {
        match (&self.live, path) {
            (AnyLive::Bandit(live, _), path) => live.set_log(path).or_raise(),
            (_, None) => Ok(false),
            _ => Err(PyValueError::new_err("log is for the decisions of a Bandit")),
        }
    }

    /// A `Core` or a `BanditCore`.
    fn model<'py>(&self, py: Python<'py>, frozen: bool) -> PyResult<Object<'py>> {
        match &self.live {
            AnyLive::Model(live, _) => {
                Core::from(without_gil(py, || live.pipeline(frozen))?).into_bound_py_any(py)
            }
            AnyLive::Bandit(live, _) => {
                BanditCore::from(without_gil(py, || live.bandit(frozen))?).into_bound_py_any(py)
            }
        }
    }

    fn evaluation(&self, py: Python) -> PyResult<String> {
        either!(self, live => values::to_json(&without_gil(py, || Ok(live.evaluation()))?))
    }

    fn counts(&self) -> PyResult<String> {
        values::to_json(&either!(self, live => live.counts()))
    }

    fn settings(&self) -> PyResult<String> {
        values::to_json(&either!(self, live => live.settings()))
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let classes = self.of_model().map(Live::classes).unwrap_or_default();
        classes.iter().map(|class| values::label_object(py, class)).collect()
    }

    fn prepare(&self, items: &Object) -> PyResult<rank::Catalogue> {
        self.of_model().and_then(|_| rank::Catalogue::read(items))
    }
}
