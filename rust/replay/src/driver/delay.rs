//! Late labels: a row is scored when it is logged, and learned when its label arrives.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use bytemuck::Pod;
use onepass_core::data::rows::{Dense, Row, Rows, Sparse};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most labels that wait at once.
pub const MAX_WAITING_LABELS: usize = 10_000_000;
/// The most memory that their encoded rows take.
pub const MAX_WAITING_BYTES: usize = 4 << 30;

/// A place on the [`Shelf`].
type Ticket = u32;

#[derive(Clone, Copy)]
enum Move {
    /// Score the block's next row, and keep it if its label is to come.
    Score(Option<Ticket>),
    Learn(Ticket),
}

/// A block's rows with the arriving ones between them. Those that are only scored weigh 0.
#[derive(Default)]
pub struct Steps {
    moves: Vec<Move>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Steps {
    pub fn clear(&mut self) {
        self.moves.clear();
        self.targets.clear();
        self.weights.clear();
    }

    pub fn len(&self) -> usize {
        self.moves.len()
    }

    /// Adds the block's next row, with no label to wait for.
    pub fn pass(&mut self, target: f64, weight: f64) {
        self.push(Move::Score(None), target, weight);
    }

    fn push(&mut self, step: Move, target: f64, weight: f64) {
        self.moves.push(step);
        self.targets.push(target);
        self.weights.push(weight);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Waiting {
    due: f64,
    row: u64,
    ticket: Ticket,
    target: f64,
    weight: f64,
}

/// The first to arrive is the greatest; on a tie, the first in the log.
impl Ord for Waiting {
    fn cmp(&self, other: &Self) -> Ordering {
        other.due.total_cmp(&self.due).then(other.row.cmp(&self.row))
    }
}

impl PartialOrd for Waiting {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Waiting {}

/// When a row happened, and when its label arrives.
#[derive(Clone, Copy)]
pub struct Times {
    pub now: f64,
    pub due: f64,
}

/// The labels that have not arrived.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Queue {
    waiting: BinaryHeap<Waiting>,
    free: Vec<Ticket>,
    /// When the latest label that was let through arrived.
    latest: Option<f64>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Whether a label that arrives after `now` has been let through.
    pub fn is_past(&self, now: f64) -> bool {
        self.latest.is_some_and(|latest| now < latest)
    }

    /// Adds the steps up to and including the scoring of the log's row number `row`.
    pub fn admit(
        &mut self,
        row: u64,
        times: Times,
        (target, weight): (f64, f64),
        steps: &mut Steps,
    ) -> Result<()> {
        self.release(times.now, usize::MAX, steps);
        if weight == 0.0 {
            steps.pass(0.0, 0.0);
            return Ok(());
        }
        if self.len() == MAX_WAITING_LABELS {
            return Err(too_many(format!("more than {MAX_WAITING_LABELS} labels")));
        }
        let ticket = self.free.pop().unwrap_or(self.len() as Ticket);
        self.waiting.push(Waiting { due: times.due, row, ticket, target, weight });
        steps.push(Move::Score(Some(ticket)), 0.0, 0.0);
        Ok(())
    }

    /// Adds a step for each label, up to `most`, that has arrived by `now`.
    pub fn release(&mut self, now: f64, most: usize, steps: &mut Steps) {
        for _ in 0..most {
            let first = self.waiting.peek_mut().filter(|first| first.due <= now);
            let Some(label) = first.map(std::collections::binary_heap::PeekMut::pop) else {
                return;
            };
            self.latest = Some(self.latest.map_or(label.due, |latest| latest.max(label.due)));
            self.free.push(label.ticket);
            steps.push(Move::Learn(label.ticket), label.target, label.weight);
        }
    }
}

fn too_many(what: String) -> Error {
    Error::TooLarge(format!("{what} would wait at once; shorten the delay, or check its unit"))
}

/// The encoded rows whose labels wait.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shelf {
    /// By ticket: a row's indices if it is sparse, then its values.
    rows: Vec<ByteBuf>,
    bytes: usize,
    /// The width of the rows, if they are dense.
    width: Option<usize>,
}

/// One row per step.
#[derive(Default)]
pub struct StepRows {
    width: Option<usize>,
    starts: Vec<u32>,
    indices: Vec<u32>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl StepRows {
    pub fn rows(&self) -> Rows<'_> {
        let (starts, indices) = (&self.starts, &self.indices);
        match self.width {
            Some(width) => Rows::Dense64(Dense { values: &self.doubles, width }),
            None => Rows::Sparse32(Sparse { starts, indices, values: &self.singles }),
        }
    }

    fn push(&mut self, indices: &[u8], values: &[u8]) {
        if self.width.is_some() {
            return append(&mut self.doubles, values);
        }
        append(&mut self.indices, indices);
        append(&mut self.singles, values);
        self.starts.push(self.indices.len() as u32);
    }
}

fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8]) {
    values.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
}

impl Shelf {
    /// Lays out the row of each step, from an encoder's `block` or from the shelf.
    pub fn arrange(
        &mut self,
        block: Option<Rows>,
        steps: &Steps,
        out: &mut StepRows,
    ) -> Result<()> {
        if let Some(Rows::Dense64(dense)) = block {
            self.width = Some(dense.width);
        }
        out.width = self.width;
        out.starts.splice(.., [0]);
        out.indices.clear();
        out.singles.clear();
        out.doubles.clear();
        let mut logged = block.iter().flat_map(|rows| (0..rows.len()).map(|index| rows.row(index)));
        for &step in &steps.moves {
            match step {
                Move::Learn(ticket) => {
                    let kept = &self.rows[ticket as usize];
                    let indices = if self.width.is_some() { 0 } else { kept.len() / 2 };
                    out.push(&kept[..indices], &kept[indices..]);
                }
                Move::Score(ticket) => {
                    let parts = bytes_of(logged.next())?;
                    out.push(parts[0], parts[1]);
                    ticket.map_or(Ok(()), |ticket| self.keep(ticket as usize, parts))?;
                }
            }
        }
        Ok(())
    }

    fn keep(&mut self, ticket: usize, parts: [&[u8]; 2]) -> Result<()> {
        if ticket == self.rows.len() {
            self.rows.push(ByteBuf::new());
        }
        let (kept, len) = (&mut self.rows[ticket], parts[0].len() + parts[1].len());
        self.bytes = self.bytes + len - kept.len();
        if self.bytes > MAX_WAITING_BYTES {
            return Err(too_many(format!("more than {} GiB of rows", MAX_WAITING_BYTES >> 30)));
        }
        kept.clear();
        kept.reserve_exact(len);
        parts.iter().for_each(|part| kept.extend_from_slice(part));
        Ok(())
    }
}

fn bytes_of(row: Option<Row<'_>>) -> Result<[&[u8]; 2]> {
    use bytemuck::cast_slice;
    match row {
        Some(Row::Sparse32(row)) => Ok([cast_slice(row.indices), cast_slice(row.values)]),
        Some(Row::Dense64(values)) => Ok([&[], cast_slice(values)]),
        _ => Err(Error::Unsupported("only an encoder's rows can wait for their labels".into())),
    }
}
