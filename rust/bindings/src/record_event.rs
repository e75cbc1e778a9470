//! One raw record at a time. These calls keep the GIL, and reuse their buffers.

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use onepass_core::data::records::Records;
use onepass_core::data::rows::Row;
use onepass_core::encode::Encoded;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{Model, Target};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::dicts::{DictReader, InPlace, Items};
use crate::errors::OrRaise;
use crate::event::{Events, numbers, prediction, probabilities, with_target};
use crate::model::{Core, output};
use crate::rank::{self, Catalogue, RequestReader};
use crate::shared::UnderGil;

type Object<'py> = Bound<'py, PyAny>;

/// The record `x` with no fields but its own.
pub fn alone(x: &Object) -> PyResult<DictReader> {
    let mut reader = DictReader::default();
    reader.push(x).map(|()| reader)
}

/// The record `x`. One that is a row of values gets the names of the first table's columns.
#[inline]
pub fn named<'py>(core: &Core, x: &Object<'py>) -> PyResult<Object<'py>> {
    if x.is_instance_of::<PyDict>() {
        return Ok(x.clone());
    }
    let header = core.header(x.py())?;
    if header.0.is_empty() {
        let is_row = x.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() == 1);
        if is_row || x.is_exact_instance_of::<PyList>() || x.is_exact_instance_of::<PyTuple>() {
            core.check_width(x.py(), x.len()?)?;
        }
        return Ok(x.clone());
    }
    x.py().import("onepass.inputs.positions")?.call_method1("named", (x, header))
}

/// A dict of plain values is encoded where it lies. Any other record is copied first, outside
/// the model's lock, because reading it may run Python code.
#[derive(Default)]
struct Scratch {
    reader: DictReader,
    items: Items,
    block: Encoded,
    requests: RequestReader,
}

fn begin(state: &Pipeline, event: &impl Records, block: &mut Encoded) -> PyResult<()> {
    state.encoder().map(|encoder| encoder.encode(event, block)).or_raise()
}

impl Scratch {
    #[inline(always)]
    fn likely_plain<'a, 'py>(&self, x: &'a Object<'py>) -> Option<&'a Bound<'py, PyDict>> {
        x.cast_exact().ok().filter(|_| self.reader.expects_plain())
    }

    /// Begins the row of `dict` and has `complete` finish it, unless the dict must be copied.
    #[inline(always)]
    fn in_place<S: std::ops::Deref<Target = Pipeline>>(
        &mut self,
        state: S,
        dict: &Bound<PyDict>,
        complete: impl FnOnce(S, &InPlace, &mut Encoded) -> onepass_core::Result<()>,
    ) -> PyResult<bool> {
        let Some(encoder) = state.encoder.as_ref().filter(|_| state.is_started()) else {
            return Ok(false);
        };
        // SAFETY: this thread keeps the GIL, and `complete` calls only the core.
        let Some(event) = (unsafe { self.reader.in_place(dict, &mut self.items) }) else {
            return Ok(false);
        };
        encoder.encode(&event, &mut self.block);
        Ok(event.is_whole()
            && complete(state, &event, &mut self.block).map(|()| true).or_raise()?)
    }

    #[inline(always)]
    fn score<'py>(
        &mut self,
        core: &Core,
        x: &Object<'py>,
        answer: impl Fn(Python<'py>, &Model, Row) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        if let Some(dict) = self.likely_plain(x) {
            let state = core.state.read(x.py())?;
            if self
                .in_place(&*state, dict, |state, event, block| state.complete(event, None, block))?
            {
                return answer(x.py(), &state.model, self.block.rows().row(0));
            }
        }
        self.score_copy(core, x, &answer)
    }

    /// A pipeline that has seen nothing answers through a blank copy.
    #[inline(never)]
    fn score_copy<'py>(
        &mut self,
        core: &Core,
        x: &Object<'py>,
        answer: &dyn Fn(Python<'py>, &Model, Row) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let Self { reader, block, .. } = self;
        reader.clear();
        let x = &named(core, x)?;
        reader.push(x)?;
        let mut score = |state: &Pipeline, event| {
            begin(state, event, block)?;
            state.complete(event, None, block).or_raise()?;
            answer(x.py(), &state.model, block.rows().row(0))
        };
        let state = core.state.read(x.py())?;
        if state.is_started() {
            return score(&state, &reader.list);
        }
        let mut blank = Pipeline::clone(&state);
        let sample = alone(x)?.list;
        blank.start(&sample).or_raise()?;
        blank.prime(&sample).or_raise()?;
        score(&blank, &sample)
    }

    #[inline(always)]
    fn learn(&mut self, core: &Core, x: &Object, y: Option<&Object>, weight: f64) -> PyResult<()> {
        if let Some(dict) = self.likely_plain(x) {
            let learned = with_target(core.task, y, |target| {
                let state = &mut *core.state.write(x.py())?;
                self.in_place(state, dict, |state, event, block| {
                    state.learn_one(event, target, weight, block)
                })
            })?;
            if learned {
                return Ok(());
            }
        }
        self.learn_copy(core, x, y, weight)
    }

    #[inline(never)]
    fn learn_copy(
        &mut self,
        core: &Core,
        x: &Object,
        y: Option<&Object>,
        weight: f64,
    ) -> PyResult<()> {
        let Self { reader, block, .. } = self;
        reader.clear();
        let x = &named(core, x)?;
        reader.push(x)?;
        let mut learn = |state: &mut Pipeline, event, target: Target| {
            begin(state, event, block)?;
            state.learn_one(event, target, weight, block).or_raise()
        };
        let sample = (!core.state.read(x.py())?.is_started()).then(|| alone(x)).transpose()?;
        with_target(core.task, y, |target| {
            let mut state = core.state.write(x.py())?;
            let Some(DictReader { list: sample, .. }) =
                sample.as_ref().filter(|_| !state.is_started())
            else {
                return learn(&mut state, &reader.list, target);
            };
            let mut first = state.clone();
            first.start_with_targets(sample, target.columns()).or_raise()?;
            learn(&mut first, sample, target)?;
            if weight > 0.0 {
                *state = first;
            }
            Ok(())
        })
    }
}

/// The base of pipelines and their scorers. It has the methods for one record, because a Python
/// method around them would add a fifth to their time.
#[pyclass(frozen, subclass, extends = Events, module = "onepass._core")]
pub struct RecordEvents {
    /// Taken out during a call, because another may begin before that ends.
    scratch: UnderGil<Box<Scratch>>,
}

impl RecordEvents {
    /// Hands `work` the scratch and [`Events::core`].
    #[inline(always)]
    fn call<T>(
        this: &Bound<Self>,
        asked: &str,
        work: impl FnOnce(&mut Scratch, &Core) -> PyResult<T>,
    ) -> PyResult<T> {
        let (py, own) = (this.py(), this.get());
        let core = Events::core(this.as_super(), asked)?;
        let mut scratch = own.scratch.replace(py, None).unwrap_or_default();
        let outcome = work(&mut scratch, core.get());
        own.scratch.replace(py, Some(scratch));
        outcome
    }
}

#[pymethods]
impl RecordEvents {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Object, _kwargs: Option<&Object>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Events::blank()).add_subclass(Self { scratch: UnderGil::empty() })
    }

    /// The output called `name` of a learner that has no classes.
    #[pyo3(signature = (name, x, /))]
    fn _output_record<'py>(
        this: &Bound<'py, Self>,
        name: &str,
        x: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let output = output(name)?;
        Self::call(this, "_scoring", |scratch, core| {
            scratch.score(core, x, |py, model, row| numbers(py, model, output, row))
        })
    }

    /// Learn from one record with weight `w`.
    #[pyo3(signature = (x, y = None, w = 1.0))]
    fn learn_one(this: &Bound<Self>, x: &Object, y: Option<&Object>, w: f64) -> PyResult<()> {
        Self::call(this, "_learning", |scratch, core| scratch.learn(core, x, y, w))
    }

    /// The class or value of one record. Works before anything is learned.
    fn predict_one<'py>(this: &Bound<'py, Self>, x: &Object<'py>) -> PyResult<Object<'py>> {
        Self::call(this, "_scoring", |scratch, core| scratch.score(core, x, prediction))
    }

    /// The probability of each class, for one record. Works before anything is learned.
    fn predict_proba_one<'py>(this: &Bound<'py, Self>, x: &Object<'py>) -> PyResult<Object<'py>> {
        Self::call(this, "_scoring", |scratch, core| scratch.score(core, x, probabilities))
    }

    /// The indices and the scores of the best `k` candidates for a context, best first.
    ///
    /// Each score is that of the record ``{**context, **candidate}``: a regressor's value, or the
    /// probability of the class `label`, which by default is the positive one. `candidates` is a
    /// list of dicts, a data frame, or a catalogue from `prepare`, which is the quickest.
    /// `subset` holds the indices of those to choose among. Works before anything is learned.
    #[pyo3(signature = (context, candidates, k = None, *, subset = None, label = None))]
    fn rank<'py>(
        this: &Bound<'py, Self>,
        context: &Object,
        candidates: &Object,
        k: Option<i64>,
        subset: Option<&Object>,
        label: Option<&Object>,
    ) -> PyResult<Object<'py>> {
        let (py, k) = (this.py(), rank::count(k)?);
        Self::call(this, "_scoring", |Scratch { requests, .. }, core| {
            let request = requests.read(context, candidates, subset);
            let outcome = request.and_then(|request| core.rank(py, request, k, label));
            requests.release(py);
            outcome
        })
    }

    /// Read and encode a list or a frame of items once, as candidates for many calls of `rank`.
    ///
    /// The catalogue is a copy. It stays right as the model learns, and serves other models too.
    fn prepare(this: &Bound<Self>, items: &Object) -> PyResult<Catalogue> {
        Events::core(this.as_super(), "_scoring")?.get().prepare(items)
    }
}
