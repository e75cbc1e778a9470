//! The records of one call, block by block.

use onepass_core::pipeline::{Stream, Visit};
use onepass_core::records::Records;
use onepass_core::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::dicts::DictReader;
use crate::shared::HEAVY;

/// A block of dicts ends at this many records or cells, so that it stays in the cache.
const BLOCK_RECORDS: usize = 1024;
const BLOCK_CELLS: usize = 1 << 14;

/// An iterable of dicts. Its first block is read at once, and the rest only when asked.
pub struct RecordStream {
    reader: DictReader,
    rest: Option<Py<PyIterator>>,
    done: usize,
    raised: Option<PyErr>,
}

impl RecordStream {
    pub fn open(x: &Bound<PyAny>) -> PyResult<Self> {
        let rest = Some(x.try_iter()?.unbind());
        let mut stream = Self { reader: DictReader::default(), rest, done: 0, raised: None };
        stream.read_block(x.py())?;
        Ok(stream)
    }

    /// The number of values, as far as it is known.
    pub fn size(&self) -> usize {
        if self.rest.is_some() { HEAVY } else { self.reader.list.cells() }
    }

    fn read_block(&mut self, py: Python) -> PyResult<()> {
        self.reader.clear();
        let Some(mut rest) = self.rest.take().map(|rest| rest.into_bound(py)) else {
            return Ok(());
        };
        while self.reader.list.len() < BLOCK_RECORDS && self.reader.list.cells() < BLOCK_CELLS {
            let Some(record) = rest.next() else { return Ok(()) };
            self.reader.push(&record?).map_err(|error| {
                let message = format!("row {}: {}", self.done, error.value(py));
                PyErr::from_type(error.get_type(py), message)
            })?;
            self.done += 1;
        }
        self.rest = Some(rest.unbind());
        py.check_signals()
    }

    fn each_block(&mut self, visit: Visit) -> Result<()> {
        while !self.reader.list.is_empty() {
            visit(&self.reader.list)?;
            if self.rest.is_none() {
                break;
            }
            self.raised = Python::attach(|py| self.read_block(py)).err();
            if self.raised.is_some() {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Hands `work` the blocks. Pass its outcome through [`Self::settle`].
    pub fn run<T>(&mut self, work: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        work(&mut |visit| self.each_block(visit))
    }

    /// Raises what Python raised while the records were read, in place of the core's error.
    pub fn settle<T>(self, outcome: PyResult<T>) -> PyResult<T> {
        self.raised.map_or(outcome, Err)
    }
}
