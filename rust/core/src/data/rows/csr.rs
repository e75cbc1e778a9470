//! A borrowed CSR matrix, checked a block at a time.

use std::ops::Range;

use super::matrix::{bad_value, first_bad_value};
use super::{Array, Real, Sparse};
use crate::{Error, Result, dispatch};

/// The index arrays of a CSR matrix come in two widths.
#[derive(Clone, Copy, Debug)]
pub enum Indices<'a> {
    /// Read where they lie.
    Narrow(&'a [i32]),
    /// Narrowed a block at a time, so that each kernel exists once.
    Wide(&'a [i64]),
}

impl Indices<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Narrow(items) => items.len(),
            Self::Wide(items) => items.len(),
        }
    }

    #[inline]
    fn at(&self, index: usize) -> i64 {
        match self {
            Self::Narrow(items) => items[index].into(),
            Self::Wide(items) => items[index],
        }
    }
}

/// A matrix in SciPy's compressed sparse row form.
#[derive(Clone, Copy, Debug)]
pub struct Csr<'a> {
    starts: Indices<'a>,
    indices: Indices<'a>,
    pub(super) values: Array<'a>,
    pub(super) width: usize,
}

/// Reused buffers for the index arrays of a block.
#[derive(Default)]
pub(super) struct IndexScratch {
    starts: Vec<u32>,
    indices: Vec<u32>,
    stamps: Vec<u16>,
}

fn malformed(cause: String) -> Error {
    Error::Input(format!("X is not a valid CSR matrix: {cause}; rebuild it with scipy.sparse"))
}

impl<'a> Csr<'a> {
    /// Checks the lengths of the three arrays. Their contents are checked as they are read.
    pub fn new(
        starts: Indices<'a>,
        indices: Indices<'a>,
        values: Array<'a>,
        [len, width]: [usize; 2],
    ) -> Result<Self> {
        if starts.len() != len + 1 || starts.at(0) != 0 {
            return Err(malformed(format!("indptr must hold {} offsets, from 0", len + 1)));
        }
        if indices.len() != values.len {
            return Err(malformed(format!("{} indices for {} values", indices.len(), values.len)));
        }
        if width > i32::MAX as usize {
            return Err(Error::TooLarge(format!("X has {width} columns; the limit is 2^31 - 1")));
        }
        Ok(Self { starts, indices, values, width })
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The entries of `rows`, after writing each row's start within them to `starts`.
    fn entries(&self, rows: Range<usize>, starts: &mut Vec<u32>) -> Result<Range<usize>> {
        let ascends = match self.starts {
            Indices::Narrow(all) => rebase(&all[rows.start..=rows.end], starts),
            Indices::Wide(all) => rebase(&all[rows.start..=rows.end], starts),
        };
        let first = self.starts.at(rows.start);
        let count = self.indices.len() as i64;
        let span = |row| (self.starts.at(row), self.starts.at(row + 1));
        let fits = |(start, end)| {
            0 <= start && start <= end && end <= count && end - first <= u32::MAX.into()
        };
        let last = self.starts.at(rows.end);
        if ascends && fits((first, last)) {
            return Ok(first as usize..last as usize);
        }
        let row = rows.clone().find(|&row| !fits(span(row))).unwrap_or(rows.start);
        let (start, end) = span(row);
        Err(malformed(format!("indptr gives row {row} the entries {start} to {end}, of {count}")))
    }

    /// The given rows. If checked, the entries of any repeated column are summed.
    pub(super) fn block<T: Real>(
        &self,
        rows: Range<usize>,
        scratch: &'a mut IndexScratch,
        buffer: &'a mut Vec<T>,
        check: bool,
    ) -> Result<Sparse<'a, T>> {
        let entries = self.entries(rows.clone(), &mut scratch.starts)?;
        let narrow: Option<&[u32]> = match self.indices {
            Indices::Narrow(items) => Some(bytemuck::cast_slice(&items[entries.clone()])),
            Indices::Wide(items) => {
                scratch.indices.resize(entries.len(), 0);
                let wide = &items[entries.clone()];
                let narrow = &mut scratch.indices[..];
                dispatch!(_ => for (narrow, &wide) in narrow.iter_mut().zip(wide) {
                    *narrow = (wide as u64).min(u32::MAX.into()) as u32;
                });
                None
            }
        };
        let in_place = self.values.in_place::<T>(entries.clone());
        if in_place.is_none() {
            buffer.resize(entries.len(), T::default());
            self.values.copy_to(entries.clone(), buffer, 1);
        }
        let block = Sparse {
            starts: &scratch.starts,
            indices: narrow.unwrap_or(&scratch.indices),
            values: in_place.unwrap_or(buffer),
        };
        if check
            && !self.check(&block, rows.start)?
            && repeats_a_column(&block, &mut scratch.stamps)
        {
            (scratch.starts, scratch.indices, *buffer) = sum_repeats(&block);
            return Ok(Sparse {
                starts: &scratch.starts,
                indices: &scratch.indices,
                values: buffer,
            });
        }
        Ok(Sparse {
            starts: &scratch.starts,
            indices: narrow.unwrap_or(&scratch.indices),
            values: in_place.unwrap_or(buffer),
        })
    }

    /// Refuses a bad column or value. Says whether each row's columns ascend.
    fn check<T: Real>(&self, block: &Sparse<T>, first_row: usize) -> Result<bool> {
        let row_of =
            |entry: usize| first_row + block.starts.partition_point(|&s| s as usize <= entry) - 1;

        let (largest, descents) = dispatch!(_ => survey(block.indices));
        if largest as usize >= self.width
            && let Some(entry) = block.indices.iter().position(|&j| j as usize >= self.width)
        {
            return Err(malformed(format!(
                "row {} has column index {}, outside 0 to {}",
                row_of(entry),
                self.indices.at(self.starts.at(first_row) as usize + entry),
                self.width - 1
            )));
        }
        if let Some(entry) = first_bad_value(block.values) {
            let column = block.indices[entry] as usize;
            return Err(bad_value("X", row_of(entry), Some(column), block.values[entry].into()));
        }
        Ok(descents == descents_between_rows(block))
    }

    /// The whole of a checked matrix, if none of its `blocks` needs converting or summing.
    pub(super) fn in_place<T: Real>(
        &self,
        blocks: impl Iterator<Item = Range<usize>>,
    ) -> Result<Option<Sparse<'a, T>>> {
        let (Indices::Narrow(starts), Indices::Narrow(indices), Some(values)) =
            (self.starts, self.indices, self.values.in_place(0..self.values.len))
        else {
            return Ok(None);
        };
        let (starts, indices) = (bytemuck::cast_slice(starts), bytemuck::cast_slice(indices));
        let mut scratch = IndexScratch::default();
        for rows in blocks {
            let entries = self.entries(rows, &mut scratch.starts)?;
            let indices = &indices[entries.clone()];
            let values = &values[entries];
            if has_repeats(
                &Sparse { starts: &scratch.starts, indices, values },
                &mut scratch.stamps,
            ) {
                return Ok(None);
            }
        }
        Ok(Some(Sparse { starts, indices, values }))
    }

    /// Copies the rows at `positions` of a checked matrix.
    pub(super) fn gather<T: Real>(
        &self,
        positions: &[u32],
        scratch: &'a mut IndexScratch,
        values: &'a mut Vec<T>,
    ) -> Sparse<'a, T> {
        scratch.starts.clear();
        scratch.starts.push(0);
        scratch.indices.clear();
        values.clear();
        for row in positions.iter().map(|&row| row as usize) {
            let entries = self.starts.at(row) as usize..self.starts.at(row + 1) as usize;
            match self.indices {
                Indices::Narrow(all) => {
                    scratch.indices.extend_from_slice(bytemuck::cast_slice(&all[entries.clone()]))
                }
                Indices::Wide(all) => {
                    scratch.indices.extend(all[entries.clone()].iter().map(|&j| j as u32))
                }
            }
            let start = values.len();
            values.resize(scratch.indices.len(), T::default());
            self.values.copy_to(entries, &mut values[start..], 1);
            scratch.starts.push(values.len() as u32);
        }
        let block = Sparse { starts: &scratch.starts, indices: &scratch.indices, values };
        if has_repeats(&block, &mut scratch.stamps) {
            (scratch.starts, scratch.indices, *values) = sum_repeats(&block);
        }
        Sparse { starts: &scratch.starts, indices: &scratch.indices, values }
    }
}

/// Writes `offsets` less the first of them, and says whether they never fall.
fn rebase<I: Copy + Ord + Into<i64>>(offsets: &[I], out: &mut Vec<u32>) -> bool {
    let first = offsets[0].into() as u32;
    out.clear();
    out.extend(offsets.iter().map(|&offset| (offset.into() as u32).wrapping_sub(first)));
    offsets.iter().zip(&offsets[1..]).fold(true, |ascends, (a, b)| ascends & (a <= b))
}

fn has_repeats<T>(block: &Sparse<T>, stamps: &mut Vec<u16>) -> bool {
    let (_, descents) = dispatch!(_ => survey(block.indices));
    descents > descents_between_rows(block) && repeats_a_column(block, stamps)
}

/// The largest index, and how often an index fails to exceed the one before it.
#[inline(always)]
fn survey(indices: &[u32]) -> (u32, u32) {
    let mut largest = indices.first().copied().unwrap_or(0);
    let mut descents = 0;
    for (&before, &after) in indices.iter().zip(indices.get(1..).unwrap_or(&[])) {
        largest = largest.max(after);
        descents += u32::from(after <= before);
    }
    (largest, descents)
}

fn descents_between_rows<T>(block: &Sparse<T>) -> u32 {
    let descends = |row: &[u32]| {
        let start = row[0] as usize;
        start > 0 && row[1] > row[0] && block.indices[start] <= block.indices[start - 1]
    };
    block.starts.windows(2).map(|row| u32::from(descends(row))).sum()
}

/// Unsorted rows are common and repeats are rare, so rows are sorted only when a filter objects.
/// That is 2.1 times as fast as sorting them all.
fn repeats_a_column<T>(block: &Sparse<T>, stamps: &mut Vec<u16>) -> bool {
    const STAMPS: usize = 1 << 14;
    const LONGEST_FILTERED: usize = 1 << 10;
    stamps.resize(STAMPS, 0);
    let mut sorted = Vec::new();
    (0..block.starts.len() - 1).any(|row| {
        let indices = block.row(row).indices;
        if indices.len() > LONGEST_FILTERED {
            indices.clone_into(&mut sorted);
            sorted.sort_unstable();
            return sorted.windows(2).any(|pair| pair[0] == pair[1]);
        }
        indices.iter().enumerate().any(|(position, j)| {
            let stamp = &mut stamps[(j.wrapping_mul(0x9E37_79B1) >> 18) as usize % STAMPS];
            std::mem::replace(stamp, !row as u16) == !row as u16 && indices[..position].contains(j)
        })
    })
}

fn sum_repeats<T: Real>(block: &Sparse<T>) -> (Vec<u32>, Vec<u32>, Vec<T>) {
    let mut starts = vec![0];
    let mut indices = Vec::new();
    let mut values = Vec::new();
    let mut entries = Vec::new();
    for row in (0..block.starts.len() - 1).map(|row| block.row(row)) {
        entries.clear();
        entries.extend(row.indices.iter().copied().zip(row.values.iter().copied()));
        entries.sort_by_key(|entry| entry.0);
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            indices.push(same[0].0);
            values.push(same.iter().fold(T::default(), |sum, entry| sum + entry.1));
        }
        starts.push(indices.len() as u32);
    }
    (starts, indices, values)
}
