//! Bandits and their frozen policies.

use std::path::PathBuf;

use numpy::PyArray1;
use onepass_core::base::store::Stored;
use onepass_core::model::bandit::{Bandit, BanditSettings, MAX_ACTIONS, Span, Workspace};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyList, PyString, PyTuple};

use crate::dicts::DictReader;
use crate::errors::OrRaise;
use crate::shared::{Shared, TryClone, UnderGil, detached};
use crate::values::to_json;

type Object<'py> = Bound<'py, PyAny>;

/// Copies a context and its actions out of Python. That may run Python code, so do it outside any
/// lock.
#[derive(Default)]
pub struct EventReader {
    pub context: DictReader,
    pub actions: DictReader,
}

impl EventReader {
    /// A bare value among the `actions` goes in the `action_column`.
    pub fn read(
        &mut self,
        context: &Object,
        actions: &Object,
        action_column: &str,
    ) -> PyResult<()> {
        self.begin(context)?;
        let is_plain =
            actions.is_exact_instance_of::<PyList>() || actions.is_exact_instance_of::<PyTuple>();
        let listed = match is_plain {
            true => actions.clone(),
            false => helpers(actions.py())?.call_method1("listed", (actions,))?,
        };
        // One more than the limit is enough to be refused.
        for (index, action) in listed.try_iter()?.take(MAX_ACTIONS + 1).enumerate() {
            self.push_action(&action?, action_column, format_args!("action {index}"))?;
        }
        Ok(())
    }

    fn begin(&mut self, context: &Object) -> PyResult<()> {
        self.context.clear();
        self.actions.clear();
        if context.is_none() {
            self.context.list.end_record();
            return Ok(());
        }
        self.context.push_at(context, format_args!("the context"))
    }

    fn push_action(
        &mut self,
        action: &Object,
        column: &str,
        place: std::fmt::Arguments,
    ) -> PyResult<()> {
        if action.is_none() {
            return Err(PyTypeError::new_err(format!("{place} is None; give a dict or a value")));
        }
        let is_bare = !action.is_instance_of::<PyDict>()
            && (action.is_instance_of::<PyString>()
                || action.is_instance_of::<PyInt>()
                || helpers(action.py())?.call_method1("is_bare", (action,))?.is_truthy()?);
        match is_bare {
            true => self.actions.push_value(column, action),
            false => self.actions.push_at(action, place),
        }
    }

    /// The context and the actions.
    pub fn spans(&self) -> (Span<'_>, Span<'_>) {
        (Span::all(&self.context.list), Span::all(&self.actions.list))
    }

    /// About the number of features to score.
    fn size(&self) -> usize {
        (self.context.list.cells() + 1) * self.actions.list.cells()
    }
}

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("onepass.inputs.actions")
}

#[derive(Default)]
struct Scratch {
    reader: EventReader,
    work: Workspace,
}

#[pyclass(frozen, module = "onepass._core")]
pub struct BanditCore {
    pub state: Shared<Bandit>,
    /// It never changes, so actions can be read before the lock is taken.
    pub action_column: String,
    /// Taken out during a call, because another may begin before that ends.
    scratch: UnderGil<Box<Scratch>>,
}

impl TryClone for Bandit {
    fn try_clone(&self) -> onepass_core::Result<Self> {
        Bandit::try_clone(self)
    }
}

impl From<Bandit> for BanditCore {
    fn from(bandit: Bandit) -> Self {
        let action_column = bandit.action_column().to_owned();
        Self { state: Shared::new(bandit), action_column, scratch: UnderGil::empty() }
    }
}

impl BanditCore {
    fn with_scratch<T>(
        &self,
        py: Python,
        call: impl FnOnce(&mut Scratch) -> PyResult<T>,
    ) -> PyResult<T> {
        let mut scratch = self.scratch.replace(py, None).unwrap_or_default();
        let outcome = call(&mut scratch);
        self.scratch.replace(py, Some(scratch));
        outcome
    }

    /// Reads an event, and has `answer` look at it.
    fn asking<T: Send>(
        &self,
        context: &Object,
        actions: &Object,
        answer: fn(&Bandit, Span, Span, &mut Workspace) -> onepass_core::Result<T>,
    ) -> PyResult<T> {
        self.with_scratch(context.py(), |Scratch { reader, work }| {
            reader.read(context, actions, &self.action_column)?;
            let (own, actions) = reader.spans();
            self.state
                .reading(context.py(), reader.size(), |state, _| answer(state, own, actions, work))
        })
    }
}

#[pymethods]
impl BanditCore {
    #[classattr]
    const SIGNATURE: &'static [u8] = &Bandit::SIGNATURE;

    #[new]
    fn new(settings: &str, seed: u64) -> PyResult<Self> {
        let bandit = BanditSettings::from_json(settings).and_then(|own| Bandit::new(own, seed));
        bandit.map(Self::from).or_raise()
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, |_| Bandit::load(&path)).map(Self::from)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        detached(py, |_| Bandit::from_bytes(data)).map(Self::from)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.state.copying(py, |state| state.save(&path))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (Bound<'py, PyBytes>,))> {
        let bytes = self.state.copying(py, |state| state.to_bytes())?;
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }

    fn copy(&self, py: Python) -> PyResult<Self> {
        self.state.copying(py, |state| state.try_clone().map(Self::from))
    }

    fn freeze(&self, py: Python) -> PyResult<Self> {
        self.state.copying(py, |state| state.freeze().map(Self::from))
    }

    fn retune(&self, py: Python, settings: &str) -> PyResult<()> {
        let settings = BanditSettings::from_json(settings).or_raise()?;
        self.state.write(py)?.retune(settings).or_raise()
    }

    fn choose(&self, context: &Object, actions: &Object) -> PyResult<(usize, f64)> {
        let choice = self.asking(context, actions, Bandit::choose)?;
        Ok((choice.index, choice.probability))
    }

    /// Each action's probability, or else its predicted reward.
    fn assess<'py>(
        &self,
        context: &Object<'py>,
        actions: &Object,
        rewards: bool,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let both = self.asking(context, actions, |state, context, actions, work| {
            state.probabilities(context, actions, work)?;
            Ok((work.probabilities().to_vec(), work.rewards().to_vec()))
        })?;
        Ok(PyArray1::from_vec(context.py(), if rewards { both.1 } else { both.0 }))
    }

    fn learn_one(
        &self,
        context: &Object,
        action: &Object,
        reward: f64,
        probability: f64,
    ) -> PyResult<()> {
        self.with_scratch(context.py(), |Scratch { reader, work }| {
            reader.begin(context)?;
            reader.push_action(action, &self.action_column, format_args!("the action"))?;
            let mut state = self.state.write(context.py())?;
            let (context, action) = reader.spans();
            state.learn_one(context, action, reward, probability, work).or_raise()
        })
    }

    /// Its parameters, as JSON.
    #[getter]
    fn settings(&self, py: Python) -> PyResult<String> {
        to_json(self.state.read(py)?.settings())
    }

    /// That of the learner that predicts the reward, as JSON.
    #[getter]
    fn spec(&self, py: Python) -> PyResult<String> {
        to_json(self.state.read(py)?.model().spec())
    }

    /// What is known of each column of the contexts and of the actions, as JSON.
    #[getter]
    fn columns(&self, py: Python) -> PyResult<String> {
        to_json(&self.state.read(py)?.columns())
    }

    /// The label, action and propensity columns of its last replay, as JSON.
    #[getter]
    fn log_columns(&self, py: Python) -> PyResult<String> {
        to_json(&self.state.read(py)?.log_columns)
    }

    #[getter]
    fn rows_learned(&self, py: Python) -> PyResult<u64> {
        Ok(self.state.read(py)?.rows_learned())
    }

    #[getter]
    fn nbytes(&self, py: Python) -> PyResult<usize> {
        Ok(self.state.read(py)?.bytes())
    }

    #[getter]
    fn frozen(&self, py: Python) -> PyResult<bool> {
        Ok(self.state.read(py)?.is_frozen())
    }
}
