//! A user's inputs as a source.

use arrow_array::RecordBatch;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use onepass_core::data::record_list::RecordList;
use onepass_core::{Error, Result};
use onepass_replay::source::{Feed, Input, Options, Source};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use crate::dicts::DictReader;
use crate::errors::{OrRaise, carry};
use crate::values::from_json;

/// A block of dicts ends at this many records or cells, so that it stays in the cache, or at
/// this many bytes of text.
const BLOCK_RECORDS: usize = 1024;
const BLOCK_CELLS: usize = 1 << 14;
const BLOCK_BYTES: usize = 1 << 20;

/// Opens the list that `onepass.inputs.sources.resolve` made. `options` is JSON.
pub fn open(inputs: &Bound<PyAny>, options: &str) -> PyResult<Source> {
    let inputs = inputs.try_iter()?.map(|pair| input(&pair?)).collect::<PyResult<_>>()?;
    Source::open(inputs, from_json::<Options>(options)?).or_raise()
}

fn input(pair: &Bound<PyAny>) -> PyResult<Input> {
    let (kind, value): (String, Bound<PyAny>) = pair.extract()?;
    let items = || value.try_iter().map(Bound::unbind);
    Ok(match kind.as_str() {
        "stdin" => Input::Stdin,
        "shard" => Input::Shard(from_json(&value.extract::<String>()?)?),
        "arrow" => {
            Input::Arrow(Box::new(Frames { frames: items()?, stream: None, is_in_memory: false }))
        }
        "dicts" => {
            Input::Feed(Box::new(Dicts { dicts: items()?, reader: DictReader::default(), row: 0 }))
        }
        _ => Input::Path(value.extract()?),
    })
}

/// The batches of each of some frames.
struct Frames {
    frames: Py<PyIterator>,
    stream: Option<RecordBatchStreamReader>,
    /// Whether all the batches of the stream exist already, so that taking them costs nothing.
    is_in_memory: bool,
}

impl Iterator for Frames {
    type Item = Result<Vec<RecordBatch>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let batches = self.stream.iter_mut().flatten();
            match batches.take(if self.is_in_memory { usize::MAX } else { 1 }).collect() {
                Ok(batches) if Vec::is_empty(&batches) => {}
                read => return Some(read.map_err(|error| Error::Input(unreadable(error)))),
            }
            let open = |frame: Bound<PyAny>| PyResult::Ok((is_in_memory(&frame)?, stream(frame)?));
            let next = |py: Python| self.frames.bind(py).clone().next().map(|frame| open(frame?));
            match Python::attach(next)? {
                Ok((is_in_memory, stream)) => {
                    self.is_in_memory = is_in_memory;
                    self.stream = Some(stream);
                }
                Err(raised) => return Some(Err(carry(raised))),
            }
        }
    }
}

/// Whether this is the export of a pandas frame, a pyarrow table or a polars frame.
fn is_in_memory(frame: &Bound<PyAny>) -> PyResult<bool> {
    let kind = frame.get_type();
    Ok(frame.is_instance_of::<PyCapsule>()
        || kind.hasattr("num_rows")?
        || kind.hasattr("height")?)
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("the frame cannot be read: {error}")
}

/// The Arrow C stream of a frame, or of the capsule that a frame gave.
fn stream(frame: Bound<PyAny>) -> PyResult<RecordBatchStreamReader> {
    let exported = frame.is_instance_of::<PyCapsule>();
    let capsule = if exported { frame } else { frame.call_method0("__arrow_c_stream__")? };
    let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an `ArrowArrayStream`. `from_raw` moves it out and
    // leaves a released one, which the capsule's destructor expects.
    let stream = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) };
    stream.map_err(|error| PyValueError::new_err(unreadable(error)))
}

struct Dicts {
    dicts: Py<PyIterator>,
    reader: DictReader,
    row: u64,
}

impl Dicts {
    fn read(&mut self, py: Python, limit: usize) -> PyResult<()> {
        self.reader.clear();
        for record in self.dicts.bind(py).clone().take(limit.min(BLOCK_RECORDS)) {
            self.reader.push_at(&record?, format_args!("the records, row {}", self.row))?;
            self.row += 1;
            if self.reader.list.cells() >= BLOCK_CELLS || self.reader.list.size() >= BLOCK_BYTES {
                break;
            }
        }
        Ok(())
    }
}

impl Feed for Dicts {
    fn next(&mut self, limit: usize) -> Result<&RecordList> {
        Python::attach(|py| self.read(py, limit)).map_err(carry)?;
        Ok(&self.reader.list)
    }
}
