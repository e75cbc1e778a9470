//! Ranking candidates for a context: reading a request, and handing back the best.

use numpy::{PyArray1, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use onepass_core::data::label::Label;
use onepass_core::data::record_list::RecordList;
use onepass_core::model::pipeline::{self, Candidates, RecordStream, best};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyTuple};

use crate::dicts::DictReader;
use crate::errors::OrRaise;
use crate::model::Core;
use crate::record_stream::CallRecords;
use crate::shared::{HEAVY, detached};
use crate::values;

type Object<'py> = Bound<'py, PyAny>;

/// A reader keeps buffers for up to so many values between requests.
const KEPT_CELLS: usize = 1 << 16;
/// Ctrl-C is looked for after so many dicts of a list.
const READ_AT_ONCE: usize = 4096;
const PARTS: &str = "the context and each candidate";

/// Items that have been read and encoded once, to be ranked many times. Made by `prepare`.
#[pyclass(frozen, module = "onepass._core")]
pub struct Catalogue(pipeline::Catalogue);

impl Catalogue {
    /// One that no model has met.
    pub fn read(items: &Object) -> PyResult<Self> {
        Ok(Self(pipeline::Catalogue::new(read_items(items)?)))
    }
}

#[pymethods]
impl Catalogue {
    fn __len__(&self) -> usize {
        self.0.candidates().len()
    }

    fn __repr__(&self) -> String {
        format!("<Catalogue of {} items>", self.__len__())
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err(
            "a catalogue cannot be pickled; prepare its items in each process",
        ))
    }
}

/// One context and its candidates.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub context: &'a RecordList,
    pub candidates: Candidates<'a>,
}

impl Request<'_> {
    /// The number of values in the merged records.
    pub fn size(&self) -> usize {
        self.candidates.cells() + self.candidates.len() * self.context.cells()
    }
}

/// Copies requests into buffers that it reuses.
#[derive(Default)]
pub struct RequestReader {
    context: DictReader,
    dicts: DictReader,
    /// The records of a frame or a stream.
    streamed: RecordList,
    catalogue: Option<Py<Catalogue>>,
    subset: Vec<u32>,
    /// A bit for each candidate, which is clear between requests.
    marks: Vec<u64>,
}

impl RequestReader {
    /// Reading may run Python code, so it must not be done under a lock.
    pub fn read(
        &mut self,
        context: &Object,
        candidates: &Object,
        subset: Option<&Object>,
    ) -> PyResult<Request<'_>> {
        self.release(context.py());
        self.context.clear();
        if context.is_none() {
            self.context.list.end_record();
        } else {
            refuse_bare_row(PARTS, context)?;
            self.context.push_at(context, format_args!("context"))?;
        }
        let all = if let Ok(catalogue) = candidates.cast_exact::<Catalogue>() {
            self.catalogue.insert(catalogue.clone().unbind()).get().0.candidates()
        } else if let Ok(list) = candidates.cast_exact::<PyList>() {
            read_list(list, &mut self.dicts)?;
            Candidates::plain(&self.dicts.list)
        } else {
            self.streamed = read_items(candidates)?;
            Candidates::plain(&self.streamed)
        };
        let candidates = match subset {
            None => all,
            Some(subset) => {
                read_indices(subset, &mut self.subset)?;
                all.pick(&self.subset).or_raise()?;
                drop_repeats(&mut self.subset, all.len(), &mut self.marks);
                all.pick(&self.subset).or_raise()?
            }
        };
        Ok(Request { context: &self.context.list, candidates })
    }

    /// Lets go of the last request's catalogue, and of its records if they were many.
    pub fn release(&mut self, py: Python) {
        self.catalogue.take().into_iter().for_each(|catalogue| catalogue.drop_ref(py));
        if self.streamed.cells() > 0 || self.dicts.list.cells() > KEPT_CELLS {
            (self.streamed, self.dicts) = Default::default();
        }
    }
}

/// A row of values has no names, so nothing tells the context's columns from the candidate's.
pub fn refuse_bare_row(what: &str, record: &Object) -> PyResult<()> {
    let is_bare = !record.is_exact_instance_of::<PyDict>()
        && (record.is_exact_instance_of::<PyList>()
            || record.is_exact_instance_of::<PyTuple>()
            || record.cast::<PyUntypedArray>().is_ok());
    match is_bare {
        false => Ok(()),
        true => Err(PyTypeError::new_err(format!(
            "{what} must be a dict of columns and values; got {}",
            record.get_type().name()?
        ))),
    }
}

fn read_list(list: &Bound<PyList>, reader: &mut DictReader) -> PyResult<()> {
    reader.clear();
    list.iter().enumerate().try_for_each(|(index, record)| {
        if (index + 1) % READ_AT_ONCE == 0 {
            list.py().check_signals()?;
        }
        refuse_bare_row(PARTS, &record)?;
        reader.push_at(&record, format_args!("candidate {index}"))
    })
}

/// The records of a list, a frame or any iterable.
pub fn read_items(items: &Object) -> PyResult<RecordList> {
    let helpers = items.py().import("onepass.inputs.records")?;
    let inputs = helpers.call_method1("candidates", (items,))?;
    if let Ok(list) = inputs.cast_exact::<PyList>() {
        let mut reader = DictReader::default();
        return read_list(list, &mut reader).map(|()| reader.list);
    }
    let mut stream = CallRecords::open(&inputs, 1)?;
    detached(items.py(), |interrupt| {
        let mut records = RecordList::default();
        while let Some(block) = stream.next()? {
            block.copy_to(&mut records, 0..block.count());
            interrupt()?;
        }
        Ok(records)
    })
}

fn read_indices(subset: &Object, out: &mut Vec<u32>) -> PyResult<()> {
    let refusal = |found: &dyn std::fmt::Display| {
        format!("subset must hold indices of candidates, counted from 0; got {found}")
    };
    out.clear();
    let mut push = |index: i64| {
        let index = u32::try_from(index).map_err(|_| PyValueError::new_err(refusal(&index)))?;
        out.push(index);
        Ok(())
    };
    if let Ok(array) = subset.cast::<PyArray1<i64>>()
        && let Ok(array) = array.try_readonly()
        && let Ok(indices) = array.as_slice()
    {
        return indices.iter().try_for_each(|&index| push(index));
    }
    let listed = match subset.cast::<PyUntypedArray>() {
        Ok(array) if array.ndim() == 1 => &subset.call_method0("tolist")?,
        _ => subset,
    };
    listed.try_iter().map_err(|_| PyTypeError::new_err(refusal(subset)))?.try_for_each(|item| {
        let item = item?;
        // A mask would pass for the indices 0 and 1.
        let index = item.extract().ok().filter(|_| !item.is_instance_of::<PyBool>());
        push(index.ok_or_else(|| PyTypeError::new_err(refusal(&format_args!("{item:?}"))))?)
    })
}

/// Keeps the first of equal `indices`, which are below `count`, so that no item is shown twice.
fn drop_repeats(indices: &mut Vec<u32>, count: usize, marks: &mut Vec<u64>) {
    marks.resize(marks.len().max(count.div_ceil(64)), 0);
    indices.retain(|&index| {
        let (word, bit) = (&mut marks[index as usize / 64], 1 << (index % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    });
    indices.iter().for_each(|&index| marks[index as usize / 64] = 0);
}

/// The indices in the whole list and the scores of the candidates at the positions `best`.
pub fn ranked<'py>(
    py: Python<'py>,
    candidates: Candidates,
    scores: &[f64],
    best: &[u32],
) -> PyResult<Object<'py>> {
    let indices: Vec<_> = best.iter().map(|&at| candidates.index(at as usize) as i64).collect();
    let scores: Vec<_> = best.iter().map(|&at| scores[at as usize]).collect();
    (PyArray1::from_slice(py, &indices), PyArray1::from_slice(py, &scores)).into_bound_py_any(py)
}

/// How many candidates are asked for.
pub fn count(k: Option<i64>) -> PyResult<usize> {
    let refusal = |k| PyValueError::new_err(format!("k must be 0 or more, or None; got {k}"));
    k.map_or(Ok(usize::MAX), |k| usize::try_from(k).map_err(|_| refusal(k)))
}

impl Core {
    pub fn rank<'py>(
        &self,
        py: Python<'py>,
        request: Request,
        k: usize,
        label: Option<&Object>,
    ) -> PyResult<Object<'py>> {
        let class = |label: &Object| {
            values::label(label, 0).map_err(|_| {
                PyValueError::new_err(format!("label must be one of the classes; got {label:?}"))
            })
        };
        let label: Option<Label> = label.map(class).transpose()?;
        let Request { context, candidates } = request;
        let is_light = self.state.read(py)?.ranks_by_candidate_alone();
        let size = if is_light { candidates.cells() + context.cells() } else { request.size() };
        let (scores, best) = self.state.reading(py, size, |state, interrupt| {
            let mut scores = Vec::new();
            state.score_candidates(context, candidates, label.as_ref(), &mut scores, interrupt)?;
            state.check_ties(candidates, &scores)?;
            let best = best(&scores, k);
            Ok((scores, best))
        })?;
        ranked(py, candidates, &scores, &best)
    }

    pub fn prepare(&self, items: &Object) -> PyResult<Catalogue> {
        let catalogue = Catalogue::read(items)?;
        self.state.reading(items.py(), HEAVY, |state, _| state.prepare(&catalogue.0))?;
        Ok(catalogue)
    }
}
