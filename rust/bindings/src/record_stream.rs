//! The records of one call, block by block. Reading them may run Python code, so it is never done
//! under a model's lock: a short call reads all first, and a long one works on a snapshot or a copy.

use std::collections::VecDeque;

use onepass_core::base::parallel;
use onepass_core::data::dataset::Interrupt;
use onepass_core::encode::Encoded;
use onepass_core::model::pipeline::{AnyRecords, Pipeline, RecordStream};
use onepass_core::model::{Answer, Scorer};
use onepass_core::{Error, Result};
use onepass_replay::source::{Block, Source, Step};
use onepass_replay::with_records;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::dicts::DictReader;
use crate::model::Core;
use crate::shared::{HEAVY, detached};
use crate::sources;

/// A list of up to this many records is read at once, which spares small calls a source's set-up.
const SHORT_LIST: usize = 256;
/// Enough blocks to be worth starting a thread for.
const BLOCKS_PER_THREAD: usize = 8;
/// About what a block takes in memory.
const BLOCK_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct CallRecords {
    /// A short list, and whether it has been handed on.
    short: Option<(Box<DictReader>, bool)>,
    /// Absent once it has ended or failed.
    source: Option<Box<Source>>,
    /// The blocks that have been read.
    blocks: Vec<Block>,
    /// Those of them that are still to be handed on.
    ahead: VecDeque<usize>,
    /// A fault in reading, which comes after any in the blocks before it.
    fault: Option<Error>,
}

impl CallRecords {
    /// `x` is a list of records, or a tuple of the inputs that `onepass.inputs.sources` describes.
    /// Reads up to so many `blocks` ahead.
    pub fn open(x: &Bound<PyAny>, blocks: usize) -> PyResult<Self> {
        let inputs = match x.cast::<PyList>() {
            Ok(list) if list.len() <= SHORT_LIST => return Self::short(list),
            Ok(_) => PyList::new(x.py(), [("dicts", x)])?.into_any(),
            Err(_) => x.clone(),
        };
        let source = Some(Box::new(sources::open(&inputs, "{}")?));
        let mut records = Self { source, ..Self::default() };
        detached(x.py(), |_| {
            records.read_ahead(blocks);
            Ok(())
        })?;
        Ok(records)
    }

    fn short(list: &Bound<PyList>) -> PyResult<Self> {
        let mut reader = Box::<DictReader>::default();
        for (row, record) in list.iter().enumerate() {
            reader.push_at(&record, format_args!("row {row}"))?;
        }
        Ok(Self { short: Some((reader, list.is_empty())), ..Self::default() })
    }

    /// The number of values, if all the records have been read.
    fn size(&self) -> Option<usize> {
        let size = self.short.as_ref().map_or(HEAVY, |(reader, _)| reader.list.cells());
        self.source.is_none().then_some(size)
    }

    /// Reads up to `count` blocks, unless some are still waiting.
    fn read_ahead(&mut self, count: usize) {
        if !self.ahead.is_empty() {
            return;
        }
        while self.ahead.len() < count
            && let Some(source) = &mut self.source
        {
            let next = self.ahead.len();
            self.blocks.resize_with(self.blocks.len().max(next + 1), Block::default);
            match source.read(&mut self.blocks[next]) {
                Ok(Step::Idle) => {}
                Ok(Step::Chunk) => self.ahead.push_back(next),
                ending => (self.source, self.fault) = (None, ending.err()),
            }
        }
    }

    /// Scores the records. Several threads share the blocks that the caller's thread has read.
    pub fn score<T: Answer>(
        &mut self,
        pipeline: &Pipeline,
        scorer: &Scorer<T>,
        interrupt: Interrupt,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        if let Some((reader, _)) = &self.short {
            let mut encoded = Encoded::default();
            pipeline.encode_checked(&reader.list, 0, &mut encoded)?;
            return scorer.append(encoded.rows(), &mut all).map(|()| all);
        }
        let (threads, mut buffers) = (parallel::threads(), Vec::new());
        while !self.ahead.is_empty() {
            let count = self.ahead.drain(..).count();
            let parts = self.blocks[..count].chunks_mut(count.div_ceil(threads));
            buffers.resize_with(buffers.len().max(parts.len()), <(Encoded, Vec<T>)>::default);
            parallel::each(parts.zip(&mut buffers), |(blocks, (encoded, out))| {
                blocks.iter_mut().try_for_each(|block| {
                    interrupt()?;
                    parse(block)?;
                    let first = block.place(0).number as usize;
                    with_records!(block, records => pipeline.encode_checked(records, first, encoded))?;
                    scorer.append(encoded.rows(), out)
                })
            })?;
            buffers.iter_mut().for_each(|(_, out)| all.append(out));
            self.read_ahead(threads * BLOCKS_PER_THREAD);
        }
        self.fault.take().map_or(Ok(all), Err)
    }
}

impl RecordStream for CallRecords {
    fn next(&mut self) -> Result<Option<&dyn AnyRecords>> {
        self.read_ahead(1);
        if let Some((reader, is_used)) = &mut self.short {
            return Ok((!std::mem::replace(is_used, true)).then_some(&reader.list));
        }
        let Some(next) = self.ahead.pop_front() else {
            return self.fault.take().map_or(Ok(None), Err);
        };
        let block = &mut self.blocks[next];
        parse(block)?;
        Ok(Some(with_records!(block, records => records)))
    }
}

fn parse(block: &mut Block) -> Result<()> {
    block.parse()?;
    block.bad_rows().first().map_or(Ok(()), |bad| Err(Error::Input(bad.to_string())))
}

impl Core {
    /// Hands `work` the pipeline and the records `x`.
    pub fn reading_records<T: Send>(
        &self,
        x: &Bound<PyAny>,
        work: impl FnOnce(&Pipeline, &mut CallRecords, Interrupt) -> Result<T> + Send,
    ) -> PyResult<T> {
        let mut records = CallRecords::open(x, parallel::threads() * BLOCKS_PER_THREAD)?;
        let (py, records) = (x.py(), &mut records);
        match records.size() {
            Some(size) => self.state.reading(py, size, |state, stop| work(state, records, stop)),
            None => {
                let snapshot = self.state.read(py)?;
                detached(py, |interrupt| work(&snapshot, records, interrupt))
            }
        }
    }

    /// The same to change the pipeline. `work` is also told whether it has a copy.
    pub fn writing_records(
        &self,
        x: &Bound<PyAny>,
        work: impl FnOnce(&mut Pipeline, &mut CallRecords, Interrupt, bool) -> Result<()> + Send,
    ) -> PyResult<()> {
        // Past this, copying the model costs less than holding the records.
        let blocks = BLOCKS_PER_THREAD.max(self.state.read(x.py())?.bytes() / BLOCK_BYTES);
        let mut records = CallRecords::open(x, blocks)?;
        let (py, records) = (x.py(), &mut records);
        match records.size() {
            Some(size) => {
                self.state.writing(py, size, |state, stop| work(state, records, stop, false))
            }
            None => self.state.replacing(py, |copy, stop| work(copy, records, stop, true)),
        }
    }
}
