//! The records of one call, block by block.

use onepass_core::base::parallel;
use onepass_core::data::dataset::Interrupt;
use onepass_core::data::records::Records;
use onepass_core::data::rows::Rows;
use onepass_core::encode::{Encoded, Encoder};
use onepass_core::model::pipeline::{Stream, Visit};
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
/// Enough blocks to be worth starting a thread for.
const BLOCKS_PER_ROUND: usize = 8;

pub enum RecordStream {
    Short(Box<DictReader>),
    Source(Box<Source>),
}

impl RecordStream {
    /// `x` is a list of records, or a tuple of the inputs that `onepass.inputs.sources` describes.
    pub fn open(x: &Bound<PyAny>) -> PyResult<Self> {
        let source = |inputs| Ok(Self::Source(Box::new(sources::open(inputs, "{}")?)));
        let Ok(records) = x.cast::<PyList>() else { return source(x) };
        if records.len() > SHORT_LIST {
            return source(PyList::new(x.py(), [("dicts", x)])?.as_any());
        }
        let mut reader = DictReader::default();
        for (row, record) in records.iter().enumerate() {
            reader.push_at(&record, format_args!("row {row}"))?;
        }
        Ok(Self::Short(Box::new(reader)))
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
        while read(source, &mut block)? {
            parse(&mut block)?;
            with_records!(block, records => visit(records))?;
        }
        Ok(())
    }

    /// Encodes the records for prediction, and joins what `work` appends for each block of rows.
    /// The caller's thread reads some blocks at a time, which several threads then share.
    pub fn predict<T: Send>(
        &mut self,
        encoder: &Encoder,
        interrupt: Interrupt,
        work: impl Fn(Rows, &mut Vec<T>) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let Self::Source(source) = self else {
            self.run(|stream| encoder.each_block(stream, |rows| work(rows, &mut all)))?;
            return Ok(all);
        };
        let (threads, mut blocks, mut rooms) = (parallel::threads(), Vec::new(), Vec::new());
        loop {
            // A fault in reading comes after any in the blocks before it.
            let (mut count, mut more) = (0, Ok(true));
            while count < threads * BLOCKS_PER_ROUND && matches!(more, Ok(true)) {
                blocks.resize_with(blocks.len().max(count + 1), Block::default);
                more = read(source, &mut blocks[count]);
                count += usize::from(matches!(more, Ok(true)));
            }
            let parts = blocks[..count].chunks_mut(count.div_ceil(threads).max(1));
            rooms.resize_with(rooms.len().max(parts.len()), <(Encoded, Vec<T>)>::default);
            parallel::each(parts.zip(&mut rooms), |(blocks, (encoded, out))| {
                blocks.iter_mut().try_for_each(|block| {
                    interrupt()?;
                    parse(block)?;
                    with_records!(block, records => encoder.transform(records, encoded));
                    encoded.check(Some(block.place(0).number as usize))?;
                    work(encoded.rows(), out)
                })
            })?;
            rooms.iter_mut().for_each(|(_, out)| all.append(out));
            if !more? {
                return Ok(all);
            }
        }
    }

    /// Hands `work` the blocks.
    pub fn run<T>(&mut self, work: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        work(&mut |visit| self.each_block(visit))
    }
}

/// Fills `block`, unless the source has ended.
fn read(source: &mut Source, block: &mut Block) -> Result<bool> {
    loop {
        match source.read(block)? {
            Step::Idle => {}
            step => return Ok(step == Step::Chunk),
        }
    }
}

fn parse(block: &mut Block) -> Result<()> {
    block.parse()?;
    block.bad_rows().first().map_or(Ok(()), |bad| Err(Error::Input(bad.to_string())))
}
