//! The encoded rows whose labels wait, and a learner's notes on them.

use bytemuck::{Pod, cast_slice};
use serde_bytes::ByteBuf;

use super::{Action, PendingId, Steps, too_many};
use crate::base::paged::Paged;
use crate::data::rows::{Dense, Row, Rows, Sparse};
use crate::{Error, Result, stored_as};

/// The most memory that one encoder's waiting rows take, and one learner's notes.
pub const MAX_WAITING_BYTES: usize = 4 << 30;

/// Rows as they were when they were scored.
#[derive(Clone, Default)]
pub struct PendingRows {
    /// By id: a row's indices if it is sparse, then its values.
    rows: Paged<ByteBuf>,
    bytes: usize,
    /// The width of the rows, if they are dense.
    width: Option<usize>,
}

stored_as!(PendingRows { "rows" => rows, "bytes" => bytes, "width" => width });

impl PendingRows {
    /// Gathers the row of each step, from an encoder's `block` or from those that wait. A dense
    /// row that is narrower than the latest ones is padded with `blank`.
    pub fn gather(
        &mut self,
        block: Option<Rows>,
        steps: &Steps,
        blank: f64,
        out: &mut StepRows,
    ) -> Result<()> {
        if let Some(Rows::Dense64(dense)) = block {
            self.width = Some(dense.width);
        }
        out.reset(self.width);
        let mut logged = block.iter().flat_map(|rows| (0..rows.len()).map(|index| rows.row(index)));
        for &action in &steps.actions {
            match action {
                Action::Learn(id) => {
                    let row = &self.rows[id as usize];
                    let index_bytes = if self.width.is_some() { 0 } else { row.len() / 2 };
                    out.push(row.split_at(index_bytes).into());
                    let padded = out.dense_values.len().next_multiple_of(self.width.unwrap_or(1));
                    out.dense_values.resize(padded, blank);
                }
                Action::Score(id) => {
                    let row = bytes_of(logged.next())?;
                    out.push(row);
                    id.map_or(Ok(()), |id| self.store(id, row))?;
                }
            }
        }
        Ok(())
    }

    fn store(&mut self, id: PendingId, [indices, values]: [&[u8]; 2]) -> Result<()> {
        let row = &mut self.rows[id as usize];
        let len = indices.len() + values.len();
        self.bytes = self.bytes + len - row.len();
        if self.bytes > MAX_WAITING_BYTES {
            return Err(too_many(format!("more than {} GiB of rows", MAX_WAITING_BYTES >> 30)));
        }
        row.clear();
        row.reserve_exact(len);
        row.extend_from_slice(indices);
        row.extend_from_slice(values);
        Ok(())
    }

    /// Stores as `id` the row that `other` holds as `theirs`.
    pub fn copy(&mut self, id: PendingId, other: &Self, theirs: PendingId) -> Result<()> {
        self.width = other.width;
        self.store(id, [&[], other.of(theirs)])
    }

    fn of(&self, id: PendingId) -> &[u8] {
        self.rows.get(id as usize).map_or(&[], |row| row)
    }

    /// Frees a row that will not be gathered again.
    pub fn forget(&mut self, id: PendingId) {
        if self.rows.get(id as usize).is_some() {
            self.bytes -= std::mem::take(&mut self.rows[id as usize]).len();
        }
    }

    /// The memory that the rows take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// What a learner noted when it served each waiting row. It may be nothing.
#[derive(Clone, Default)]
pub struct PendingNotes {
    by_id: PendingRows,
}

stored_as!(PendingNotes { "notes" => by_id });

impl PendingNotes {
    /// Keeps the notes on a row.
    pub fn store(&mut self, id: PendingId, notes: &[f64]) -> Result<()> {
        self.by_id.store(id, [&[], cast_slice(notes)])
    }

    /// The number of notes on a row.
    pub fn count(&self, id: PendingId) -> usize {
        self.by_id.of(id).len() / size_of::<f64>()
    }

    /// Appends the notes on a row to `out`.
    pub fn recall(&self, id: PendingId, out: &mut Vec<f64>) {
        append(out, self.by_id.of(id));
    }

    /// Stores as `id` the notes that `other` holds as `theirs`.
    pub fn copy(&mut self, id: PendingId, other: &Self, theirs: PendingId) -> Result<()> {
        self.by_id.copy(id, &other.by_id, theirs)
    }

    /// Frees the notes on a row.
    pub fn forget(&mut self, id: PendingId) {
        self.by_id.forget(id);
    }

    /// The memory that the notes take.
    pub fn bytes(&self) -> usize {
        self.by_id.bytes
    }
}

fn bytes_of(row: Option<Row<'_>>) -> Result<[&[u8]; 2]> {
    match row {
        Some(Row::Sparse32(row)) => Ok([cast_slice(row.indices), cast_slice(row.values)]),
        Some(Row::Dense64(values)) => Ok([&[], cast_slice(values)]),
        _ => Err(Error::Unsupported("only an encoder's rows can wait for their labels".into())),
    }
}

/// One row per step.
#[derive(Default)]
pub struct StepRows {
    width: Option<usize>,
    starts: Vec<u32>,
    indices: Vec<u32>,
    sparse_values: Vec<f32>,
    dense_values: Vec<f64>,
}

impl StepRows {
    /// The rows, as a model takes them.
    pub fn rows(&self) -> Rows<'_> {
        let Self { starts, indices, sparse_values, dense_values, .. } = self;
        match self.width {
            Some(width) => Rows::Dense64(Dense { values: dense_values, width }),
            None => Rows::Sparse32(Sparse { starts, indices, values: sparse_values }),
        }
    }

    fn reset(&mut self, width: Option<usize>) {
        self.width = width;
        self.starts.splice(.., [0]);
        self.indices.clear();
        self.sparse_values.clear();
        self.dense_values.clear();
    }

    fn push(&mut self, [indices, values]: [&[u8]; 2]) {
        if self.width.is_some() {
            return append(&mut self.dense_values, values);
        }
        append(&mut self.indices, indices);
        append(&mut self.sparse_values, values);
        self.starts.push(self.indices.len() as u32);
    }
}

fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8]) {
    values.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
}
