//! Inputs that come as rows and not as text: Arrow streams, Parquet files and records in memory.

mod columns;
mod dictionary;
mod frame;
mod parquet;
mod parquet_types;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Origin, Records};
use onepass_core::encode::cells;
use onepass_core::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

pub(super) use self::parquet::{ParquetReader, Ticket};
use super::block::{Block, Place, Work};
use super::origin::{Start, WholeInput};
use super::{BLOCK_ROWS, Context, Step};
pub(super) use columns::Columns;
pub use frame::Frame;
pub use values::ticks_per_second;

/// The cells of a block of a frame.
const BLOCK_CELLS: usize = 32 << 10;

/// Arrow data, as the batches of one frame at a time. The columns may differ between frames.
pub type Batches = Box<dyn Iterator<Item = Result<Vec<RecordBatch>>> + Send>;

/// Records that the caller makes on demand.
pub trait Feed: Send {
    /// The next few records, at most `limit` of them. There are none only at the end.
    fn next(&mut self, limit: usize) -> Result<&RecordList>;
}

/// The rows in a block that should hold about `cells` cells.
fn block_rows(cells: usize, columns: usize) -> usize {
    (cells / columns.max(1)).clamp(32, BLOCK_ROWS)
}

pub(super) enum Supplier {
    /// With what is left of the latest frame.
    Arrow(Batches, VecDeque<RecordBatch>),
    Feed(Box<dyn Feed>),
}

/// Reads rows that are in memory.
pub(super) struct MemoryReader {
    supplier: Supplier,
    columns: Option<Arc<Columns>>,
    place: Place,
    pub origin: Option<Arc<dyn Origin>>,
    pub hash: Option<Box<Xxh3>>,
}

impl MemoryReader {
    pub fn new(supplier: Supplier, name: &str, tracked: bool) -> Self {
        let place = Place { input: name.into(), unit: "row", number: 0 };
        Self { supplier, columns: None, place, origin: None, hash: tracked.then(Box::default) }
    }

    pub fn offset(&self) -> u64 {
        self.place.number
    }

    pub fn read(&mut self, block: &mut Block, context: &mut Context, until: u64) -> Result<Step> {
        let limit = until.saturating_sub(self.place.number).try_into().unwrap_or(usize::MAX);
        let rows = match &mut self.supplier {
            Supplier::Feed(feed) => {
                let records = feed.next(limit)?;
                block.begin(self.place.clone(), Work::None);
                block.copy(records);
                if let Some(hash) = &mut self.hash {
                    digest(records, hash);
                }
                records.len()
            }
            Supplier::Arrow(batches, rest) => {
                let batch = loop {
                    if let Some(batch) = rest.pop_front() {
                        break batch;
                    }
                    let Some(frame) = batches.next().transpose()? else { return Ok(Step::End) };
                    rest.extend(frame.iter().filter(|batch| batch.num_rows() > 0).cloned());
                    let index = frame.first().map(|batch| columns::index(batch.schema_ref()));
                    let start = Start::Frame(frame);
                    self.origin =
                        Some(WholeInput::origin(start, index.unwrap_or_default(), context));
                };
                let columns = match self.columns.take() {
                    Some(known) if known.describes(batch.schema_ref(), context) => known,
                    _ => {
                        Columns::new(batch.schema(), context.selection.clone(), &self.place.input)?
                    }
                };
                let rows = block_rows(BLOCK_CELLS, batch.num_columns());
                let rows = rows.min(batch.num_rows()).min(limit);
                if rows < batch.num_rows() {
                    rest.push_front(batch.slice(rows, batch.num_rows() - rows));
                }
                let batch = batch.slice(0, rows);
                if let Some(hash) = &mut self.hash {
                    // Over every column, because the selection changes once the sample is taken.
                    let all = Columns::new(batch.schema(), None, &self.place.input)?;
                    let mut frame = Frame::default();
                    frame.load_batch(&all, &batch).map_err(Error::Input)?;
                    digest(&frame, hash);
                }
                let work = Work::Batch(batch, columns.clone());
                block.begin(self.place.clone(), work);
                self.columns = Some(columns);
                rows
            }
        };
        self.place.number += rows as u64;
        Ok(if rows == 0 { Step::End } else { Step::Chunk })
    }
}

/// Checkpoints hold this hash, so what goes into it must not change.
fn digest(records: &impl Records, hash: &mut Xxh3) {
    for record in 0..records.len() {
        records.visit(record, |field, cell| {
            if cell == Cell::Missing {
                return;
            }
            hash.update(records.fields()[field].as_bytes());
            let cell =
                if let Cell::Typed(kind, bytes) = cell { kind.in_format_1(bytes) } else { cell };
            match cell {
                Cell::Number(number) => hash.update(&number.to_le_bytes()),
                Cell::Integer(whole) => hash.update(&whole.to_le_bytes()),
                Cell::Time(time) => hash.update(&time.wall.to_le_bytes()),
                _ => hash.update(&cells::spell(cell)),
            }
        });
    }
}
