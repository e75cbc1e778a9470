//! Parquet files.
//!
//! A row group may be far too large to hold decoded, and its columns can only be read from front
//! to back. So the columns are dealt into lanes, each with its own reader. A block is a ticket
//! for one batch of every lane, and threads decode different lanes at the same time.

use std::fs::File;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use onepass_core::data::records::Origin;
use onepass_core::{Error, Result};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowStringType, ProjectionMask};
use rustc_hash::FxHashMap;

use super::parquet_types::{with_dictionaries, with_faithful_types};
use super::{Columns, block_rows, columns};
use crate::source::block::{Block, Place, Work};
use crate::source::origin::{Start, WholeInput};
use crate::source::{Context, Step};

/// Each batch of each column has a fixed cost, so blocks are larger than those of a frame.
const BLOCK_CELLS: usize = 160 << 10;
/// A block of long rows ends at about this size.
const BLOCK_BYTES: usize = 8 << 20;
const MAX_LANES: usize = 16;

type Failure = Box<dyn std::error::Error>;

/// Runs the Parquet library, which panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err("it is damaged".into()));
    outcome.map_err(|cause| format!("the Parquet file cannot be read: {cause}"))
}

pub struct ParquetReader {
    path: PathBuf,
    name: Arc<str>,
    metadata: ArrowReaderMetadata,
    /// The first row of each row group, and of one more.
    firsts: Vec<u64>,
    /// The rows to read.
    rows: Range<u64>,
    next: u64,
    columns: Option<Arc<Columns>>,
    group: Option<Arc<Group>>,
    size: u64,
    pub origin: Option<Arc<dyn Origin>>,
}

impl ParquetReader {
    /// Opens the whole file, or one row group.
    pub fn open(path: &Path, row_group: Option<usize>) -> Result<Self> {
        let file = File::open(path).map_err(Error::at(path))?;
        let size = file.metadata().map_err(Error::at(path))?.len();
        let name: Arc<str> = path.to_string_lossy().into();
        let refuse = |cause| Error::Input(format!("{name}: {cause}"));
        let options =
            ArrowReaderOptions::new().with_arrow_string_type(Some(ArrowStringType::Utf8View));
        let load = || Ok(with_faithful_types(ArrowReaderMetadata::load(&file, options)?));
        let metadata = guarded(load).map_err(refuse)?;
        let mut firsts = vec![0u64];
        for group in metadata.metadata().row_groups() {
            firsts.push(firsts[firsts.len() - 1].saturating_add(group.num_rows().max(0) as u64));
        }
        let rows = match row_group {
            None => 0..firsts[firsts.len() - 1],
            Some(group) if group < firsts.len() - 1 => firsts[group]..firsts[group + 1],
            Some(group) => return Err(refuse(format!("there is no row group {group}"))),
        };
        let path = path.to_owned();
        let next = rows.start;
        Ok(Self {
            path,
            name,
            metadata,
            firsts,
            rows,
            next,
            columns: None,
            group: None,
            size,
            origin: None,
        })
    }

    pub fn row_groups(&self) -> usize {
        self.firsts.len() - 1
    }

    pub fn offset(&self) -> u64 {
        self.next - self.rows.start
    }

    /// The share of the file's bytes that matches the share of rows read.
    pub fn done(&self) -> u64 {
        let share = self.offset() as f64 / (self.rows.end - self.rows.start).max(1) as f64;
        (share * self.size as f64) as u64
    }

    pub(in crate::source) fn read(
        &mut self,
        block: &mut Block,
        context: &mut Context,
        until: u64,
    ) -> Result<Step> {
        if self.next == self.rows.end {
            return Ok(Step::End);
        }
        let place = Place { input: self.name.clone(), unit: "row", number: self.next };
        if until != u64::MAX {
            // A resumed run passes over rows without decoding them.
            self.next = self.rows.start.saturating_add(until).min(self.rows.end);
            block.begin(place, Work::None);
            return Ok(Step::Chunk);
        }
        self.origin.get_or_insert_with(|| {
            let index = columns::index(self.metadata.schema());
            WholeInput::origin(Start::File(self.path.clone()), index, context)
        });
        let columns = match self.columns.take() {
            Some(known) if known.describes(self.metadata.schema(), context) => known,
            _ => {
                Columns::new(self.metadata.schema().clone(), context.selection.clone(), &self.name)?
            }
        };
        let group = match self.group.take() {
            Some(group) if group.columns.needed == columns.needed && self.next < group.rows.end => {
                group
            }
            _ => Arc::new(self.open_group(columns.clone())),
        };
        let len = (group.rows.end - self.next).min(group.batch_rows as u64);
        let batch = (self.next - group.rows.start) / group.batch_rows as u64;
        block
            .begin(place, Work::Parquet(Ticket { group: group.clone(), batch, len: len as usize }));
        self.next += len;
        (self.columns, self.group) = (Some(columns), Some(group));
        Ok(Step::Chunk)
    }

    fn open_group(&self, columns: Arc<Columns>) -> Group {
        let index = self.firsts.partition_point(|&first| first <= self.next) - 1;
        let roots: Vec<_> = columns.roots.iter().map(|&(root, _)| root).collect();
        let lanes = (4 * onepass_core::base::parallel::threads()).min(MAX_LANES);
        let lane = |roots: &[usize]| Mutex::new(Lane { roots: roots.to_vec(), ..Lane::default() });
        let stored = self.metadata.metadata().row_group(index);
        let row_bytes = (stored.total_byte_size() / stored.num_rows().max(1)).max(1) as usize;
        Group {
            path: self.path.clone(),
            metadata: guarded(|| Ok(with_dictionaries(self.metadata.clone(), index)))
                .unwrap_or_else(|_| self.metadata.clone()),
            index,
            skipped: (self.next - self.firsts[index]) as usize,
            rows: self.next..self.firsts[index + 1],
            batch_rows: block_rows(BLOCK_CELLS, roots.len()).min(BLOCK_BYTES.div_ceil(row_bytes)),
            lanes: roots.chunks(roots.len().div_ceil(lanes).max(1)).map(lane).collect(),
            columns,
        }
    }
}

/// What is left to read of one row group.
struct Group {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    index: usize,
    /// How many of its rows lie before `rows`.
    skipped: usize,
    rows: Range<u64>,
    batch_rows: usize,
    columns: Arc<Columns>,
    lanes: Vec<Mutex<Lane>>,
}

#[derive(Default)]
struct Lane {
    roots: Vec<usize>,
    reader: Option<ParquetRecordBatchReader>,
    decoded: u64,
    /// Batches that were decoded on the way to a later one, and wait for their ticket.
    waiting: FxHashMap<u64, RecordBatch>,
    failure: Option<String>,
}

impl Lane {
    fn take(&mut self, group: &Group, batch: u64) -> Result<RecordBatch, String> {
        while self.decoded <= batch && self.failure.is_none() {
            self.failure = guarded(|| self.decode(group)).err();
        }
        self.waiting.remove(&batch).ok_or_else(|| self.failure.clone().unwrap_or_default())
    }

    fn decode(&mut self, group: &Group) -> Result<(), Failure> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                // Each lane needs a file position of its own.
                let (file, metadata) = (File::open(&group.path)?, group.metadata.clone());
                let mask = ProjectionMask::roots(metadata.parquet_schema(), self.roots.clone());
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
                    .with_row_groups(vec![group.index])
                    .with_projection(mask)
                    .with_batch_size(group.batch_rows);
                if group.skipped > 0 { builder.with_offset(group.skipped) } else { builder }
                    .build()?
            }
        };
        let left = group.rows.end - group.rows.start - self.decoded * group.batch_rows as u64;
        let whole =
            |batch: &RecordBatch| batch.num_rows() as u64 == left.min(group.batch_rows as u64);
        let batch = reader.next().transpose()?.filter(whole).ok_or("rows are missing")?;
        self.waiting.insert(self.decoded, batch);
        self.decoded += 1;
        self.reader = (left > group.batch_rows as u64).then_some(reader);
        Ok(())
    }
}

/// The right to one batch of a row group.
pub struct Ticket {
    group: Arc<Group>,
    batch: u64,
    pub len: usize,
}

impl Ticket {
    pub fn columns(&self) -> &Arc<Columns> {
        &self.group.columns
    }

    /// The arrays of the needed columns.
    pub fn decode(&self) -> Result<Vec<ArrayRef>, String> {
        let lanes = &self.group.lanes;
        let mut batches = vec![None; lanes.len()];
        // Lanes that another thread holds are left for last.
        for patient in [false, true] {
            for (lane, batch) in lanes.iter().zip(&mut batches).filter(|(_, b)| b.is_none()) {
                if let Some(mut lane) = if patient { Some(lane.lock()) } else { lane.try_lock() } {
                    *batch = Some(lane.take(&self.group, self.batch)?);
                }
            }
        }
        Ok(batches.iter().flatten().flat_map(|batch| batch.columns().iter().cloned()).collect())
    }
}
