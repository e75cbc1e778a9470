//! The labelled rows that the steady members have yet to learn.
//!
//! Those members stay a share of the stream behind. So each of their predictions is as stale as one
//! from a model that has been shipped, and the blend that suits them is the one that holds up.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::store::packed;
use crate::data::rows::{Sparse, SparseRow};
use crate::data::views::Views;
use crate::learn::prelude::*;

/// The backlog is this share of the rows so far, up to so many rows and entries.
const SHARE: u64 = 32;
const MOST_ROWS: u64 = 1 << 14;
const MOST_ENTRIES: usize = 1 << 22;
/// There is none before this row. Until then, a model predicts the same when it is frozen.
pub const FIRST_LATE_ROW: u64 = 512;
/// Rows are learned in chunks of about a sixteenth of the backlog, within these limits.
const CHUNK_ROWS: (u64, u64) = (4, 256);

/// The most rows that wait after so many have been `seen`.
pub fn length_after(seen: u64) -> u64 {
    if seen <= FIRST_LATE_ROW { 0 } else { (seen / SHARE).min(MOST_ROWS) }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct RowList {
    #[serde(with = "packed")]
    starts: Vec<u32>,
    #[serde(with = "packed")]
    indices: Vec<u32>,
    #[serde(with = "packed")]
    values: Vec<f32>,
}

impl RowList {
    fn clear(&mut self) {
        self.starts.clear();
        self.starts.push(0);
        self.indices.clear();
        self.values.clear();
    }

    #[inline(always)]
    fn push(&mut self, row: Row) {
        match row {
            Row::Sparse32(SparseRow { indices, values }) => {
                self.indices.extend_from_slice(indices);
                self.values.extend_from_slice(values);
            }
            _ => row.for_each(|column, value| {
                if value != 0.0 {
                    self.indices.push(column as u32);
                    self.values.push(value as f32);
                }
            }),
        }
        self.starts.push(self.indices.len() as u32);
    }

    #[inline(always)]
    fn rows(&self) -> Rows<'_> {
        Rows::Sparse32(Sparse {
            starts: &self.starts,
            indices: &self.indices,
            values: &self.values,
        })
    }
}

/// Consecutive examples, in the two forms that members take.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Chunk {
    /// For a linear member; and for the others, unless plain rows serve all.
    hashed: RowList,
    viewed: Option<RowList>,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Chunk {
    pub fn reset(&mut self, views: Option<Views>) {
        self.hashed.clear();
        self.viewed = views.map(|_| self.viewed.take().unwrap_or_default());
        self.viewed.iter_mut().for_each(RowList::clear);
        self.targets.clear();
        self.weights.clear();
    }

    #[inline(always)]
    pub fn push_row(&mut self, row: Row, views: Option<Views>) {
        match (views.and_then(|views| views.divide(row)), &mut self.viewed) {
            (Some([hashed, others]), Some(viewed)) => {
                self.hashed.push(hashed);
                viewed.push(others);
            }
            _ => self.hashed.push(row),
        }
    }

    pub fn len(&self) -> usize {
        self.targets.len()
    }

    fn entries(&self) -> usize {
        self.hashed.indices.len() + self.viewed.as_ref().map_or(0, |viewed| viewed.indices.len())
    }

    #[inline(always)]
    pub fn rows(&self, is_linear: bool) -> Rows<'_> {
        self.viewed.as_ref().filter(|_| !is_linear).unwrap_or(&self.hashed).rows()
    }

    #[inline(always)]
    pub fn batch(&self, is_linear: bool) -> Batch<'_> {
        Batch {
            rows: self.rows(is_linear),
            targets: &self.targets,
            target_len: 1,
            weights: Some(&self.weights),
        }
    }
}

/// What a steady member does next. Chunks go by their position in the backlog.
#[derive(Clone)]
pub enum Job {
    /// Scores some new rows of a chunk.
    Score(usize, Range<usize>),
    Learn(usize),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub chunks: VecDeque<Chunk>,
    /// Whether the last chunk takes no more rows.
    is_closed: bool,
    /// The chunks at the front that a job has been given to learn, and the rows of the others.
    released: usize,
    rows: u64,
    entries: usize,
    #[serde(skip)]
    unused: Vec<Chunk>,
}

impl Backlog {
    /// Takes the examples that come after so many rows, and appends the jobs that they make.
    pub fn extend(
        &mut self,
        batch: Batch,
        mut seen: u64,
        views: Option<Views>,
        jobs: &mut Vec<Job>,
    ) {
        let mut examples = 0..batch.rows.len();
        while !examples.is_empty() {
            if self.chunks.len() == self.released || self.is_closed {
                let mut chunk = self.unused.pop().unwrap_or_default();
                chunk.reset(views);
                self.chunks.push_back(chunk);
            }
            let size =
                (seen / SHARE / 16 + 1).next_power_of_two().clamp(CHUNK_ROWS.0, CHUNK_ROWS.1);
            let size = if seen < FIRST_LATE_ROW { 1 } else { size };
            let last = self.chunks.len() - 1;
            let chunk = &mut self.chunks[last];
            let first = chunk.len();
            self.entries -= chunk.entries();
            for index in examples.by_ref().take((size - seen % size) as usize) {
                chunk.push_row(batch.rows.row(index), views);
                chunk.targets.push(batch.targets[index]);
                chunk.weights.push(batch.weight(index));
            }
            let added = (chunk.len() - first) as u64;
            jobs.push(Job::Score(last, first..chunk.len()));
            self.entries += chunk.entries();
            self.rows += added;
            seen += added;
            self.is_closed = seen.is_multiple_of(size);
            let wanted = length_after(seen);
            while self.is_closed && (self.rows > wanted || self.entries > MOST_ENTRIES) {
                jobs.push(self.release());
            }
        }
    }

    /// Starts a new chunk with the next row.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// The jobs of learning every row.
    pub fn release_all(&mut self) -> Vec<Job> {
        (self.released..self.chunks.len()).map(|_| self.release()).collect()
    }

    fn release(&mut self) -> Job {
        let chunk = &self.chunks[self.released];
        self.rows -= chunk.len() as u64;
        self.entries -= chunk.entries();
        self.released += 1;
        Job::Learn(self.released - 1)
    }

    /// Drops the chunks that have been learned, once their jobs are done.
    pub fn drop_released(&mut self) {
        self.unused.extend(self.chunks.drain(..std::mem::take(&mut self.released)));
    }

    pub fn bytes(&self) -> usize {
        8 * self.entries
    }
}
