//! One raw record at a time. These calls keep the GIL, and reuse their room.

use std::cell::Cell;

use onepass_core::features::Encoded;
use onepass_core::model::Model;
use onepass_core::pipeline::Pipeline;
use onepass_core::rows::Row;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::dicts::DictReader;
use crate::errors::OrRaise;
use crate::event::{numbers, prediction, probabilities, with_target};
use crate::model::{Core, output};

#[derive(Default)]
struct Room {
    reader: DictReader,
    block: Encoded,
}

// Taken out during a call, because reading a value can run code that makes another.
thread_local!(static ROOM: Cell<Option<Box<Room>>> = const { Cell::new(None) });

/// Hands `work` the record `x`, read before any lock is taken.
#[inline(always)]
fn with_record<T>(x: &Bound<PyAny>, work: impl FnOnce(&mut Room) -> PyResult<T>) -> PyResult<T> {
    let mut room = ROOM.take().unwrap_or_default();
    room.reader.clear();
    let outcome = room.reader.push(x).and_then(|()| work(&mut room));
    ROOM.set(Some(room));
    outcome
}

/// The record `x` with no fields but its own.
pub fn alone(x: &Bound<PyAny>) -> PyResult<DictReader> {
    let mut reader = DictReader::default();
    reader.push(x).map(|()| reader)
}

impl Core {
    /// Scores one record. A pipeline that has seen nothing answers through a blank copy.
    #[inline]
    fn score_record<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        answer: impl FnOnce(Python<'py>, &Model, Row) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        with_record(x, |Room { reader, block }| {
            let state = self.state.read(x.py())?;
            if state.is_started() {
                state.encode_one(&reader.list, block).or_raise()?;
                return answer(x.py(), &state.model, block.rows().row(0));
            }
            let mut blank = Pipeline::clone(&state);
            drop(state);
            let sample = alone(x)?.list;
            blank.start(&sample).or_raise()?;
            blank.parts().or_raise()?.0.prime(&sample);
            blank.encode_one(&sample, block).or_raise()?;
            answer(x.py(), &blank.model, block.rows().row(0))
        })
    }

    #[cold]
    fn learn_first(&self, x: &Bound<PyAny>, y: Option<&Bound<PyAny>>, weight: f64) -> PyResult<()> {
        let (sample, mut state) = (alone(x)?.list, self.state.write(x.py())?);
        with_target(state.model.task(), y, |target| {
            let mut first = state.clone();
            first.start_with_targets(&sample, target.columns()).or_raise()?;
            first.learn_one(&sample, target, weight, &mut Encoded::default()).or_raise()?;
            if weight > 0.0 {
                *state = first;
            }
            Ok(())
        })
    }
}

#[pymethods]
impl Core {
    /// The output called `name` of a learner that has no classes.
    #[pyo3(signature = (name, x, /))]
    fn output_record<'py>(&self, name: &str, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let output = output(name)?;
        self.score_record(x, |py, model, row| numbers(py, model, output, row))
    }
}

/// The base of pipelines and their scorers. It has the methods for one record, because a Python
/// method around them would add a fifth to their time.
#[pyclass(frozen, subclass, module = "onepass._core")]
pub struct RecordEvents {
    /// The subclass's core, while that is known to be current.
    core: Mutex<Option<Py<Core>>>,
}

impl RecordEvents {
    /// The core, from the subclass's method `asked` unless it is remembered.
    #[inline(always)]
    fn core<'py>(this: &Bound<'py, Self>, asked: &str) -> PyResult<Bound<'py, Core>> {
        let known = this.get().core.lock().as_ref().map(|core| core.bind(this.py()).clone());
        known.map_or_else(|| Ok(this.call_method0(asked)?.cast_into()?), Ok)
    }
}

#[pymethods]
impl RecordEvents {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<PyAny>, _kwargs: Option<&Bound<PyAny>>) -> Self {
        Self { core: Mutex::new(None) }
    }

    #[pyo3(signature = (core, /))]
    fn _remember(&self, core: Option<Py<Core>>) {
        // Dropped after the lock is free.
        let _old = std::mem::replace(&mut *self.core.lock(), core);
    }

    /// Learn from one record with weight `w`.
    #[pyo3(signature = (x, y = None, w = 1.0))]
    fn learn_one(
        this: &Bound<Self>,
        x: &Bound<PyAny>,
        y: Option<&Bound<PyAny>>,
        w: f64,
    ) -> PyResult<()> {
        let core = Self::core(this, "_learning")?;
        with_record(x, |Room { reader, block }| {
            let mut state = core.get().state.write(x.py())?;
            if !state.is_started() {
                drop(state);
                return core.get().learn_first(x, y, w);
            }
            with_target(state.model.task(), y, |target| {
                state.learn_one(&reader.list, target, w, block).or_raise()
            })
        })
    }

    /// The class or value of one record. Works before anything is learned.
    fn predict_one<'py>(
        this: &Bound<'py, Self>,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::core(this, "_scoring")?.get().score_record(x, prediction)
    }

    /// The probability of each class, for one record. Works before anything is learned.
    fn predict_proba_one<'py>(
        this: &Bound<'py, Self>,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::core(this, "_scoring")?.get().score_record(x, probabilities)
    }
}
