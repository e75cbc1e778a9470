//! The records of one call, block by block.

use onepass_core::pipeline::{Stream, Visit};
use onepass_core::records::Records;
use onepass_core::{Error, Result};
use onepass_replay::source::{Block, Source, Step};
use onepass_replay::with_records;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::dicts::DictReader;
use crate::shared::HEAVY;
use crate::sources;

/// A list of up to this many records is read at once, which spares small calls a source's set-up.
const SHORT_LIST: usize = 256;

pub enum RecordStream {
    Short(DictReader),
    Source(Box<Source>),
}

impl RecordStream {
    /// `x` is a list of records, or a tuple of the inputs that `onepass._sources` describes.
    pub fn open(x: &Bound<PyAny>) -> PyResult<Self> {
        let source = |inputs| Ok(Self::Source(Box::new(sources::open(inputs, "{}")?)));
        let Ok(records) = x.cast::<PyList>() else { return source(x) };
        if records.len() > SHORT_LIST {
            return source(PyList::new(x.py(), [("dicts", x)])?.as_any());
        }
        let mut reader = DictReader::default();
        for (row, record) in records.iter().enumerate() {
            reader.push(&record).map_err(|error| {
                let message = format!("row {row}: {}", error.value(x.py()));
                PyErr::from_type(error.get_type(x.py()), message)
            })?;
        }
        Ok(Self::Short(reader))
    }

    /// The number of values, as far as it is known.
    pub fn size(&self) -> usize {
        if let Self::Short(reader) = self { reader.list.cells() } else { HEAVY }
    }

    fn each_block(&mut self, visit: Visit) -> Result<()> {
        let source = match self {
            Self::Short(reader) if reader.list.is_empty() => return Ok(()),
            Self::Short(reader) => return visit(&reader.list),
            Self::Source(source) => source,
        };
        let mut block = Block::default();
        loop {
            match source.read(&mut block)? {
                Step::Chunk => block.parse()?,
                Step::Idle => continue,
                Step::End => return Ok(()),
            }
            if let Some(bad) = block.bad_rows().first() {
                return Err(Error::Input(bad.to_string()));
            }
            with_records!(block, records => visit(records))?;
        }
    }

    /// Hands `work` the blocks.
    pub fn run<T>(&mut self, work: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        work(&mut |visit| self.each_block(visit))
    }
}
