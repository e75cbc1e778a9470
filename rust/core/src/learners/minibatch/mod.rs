//! What the learners share for which a call is one batch.

mod given;
mod principal;

use std::ops::Range;

use crate::data::batch::Batch;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::data::rows::{Block, Matrix, Row, Rows};
use crate::{Error, Result};
pub use given::GivenRows;
pub use principal::{Axes, Stack, principal_axes};

/// Rows that can be read several times, a block at a time. Weights may be zero.
#[derive(Clone, Copy)]
pub enum Feed<'a> {
    /// A run of the rows of a call.
    Call(&'a Dataset<'a>, usize, usize),
    /// Rows that are at hand.
    Held(Batch<'a>),
}

impl<'a> Feed<'a> {
    /// All the rows of a call.
    pub fn whole(data: &'a Dataset<'a>) -> Result<Self> {
        match u32::try_from(data.matrix.len()) {
            Ok(len) => Ok(Self::Call(data, 0, len as usize)),
            Err(_) => Err(Error::TooLarge("one call takes up to 2^32 - 1 rows; split it".into())),
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Call(_, start, end) => end - start,
            Self::Held(batch) => batch.rows.len(),
        }
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A run of the rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        match *self {
            Self::Call(data, start, _) => Self::Call(data, start + rows.start, start + rows.end),
            Self::Held(batch) => Self::Held(batch.slice(rows)),
        }
    }

    /// Fails if the caller has asked to stop.
    pub fn check_interrupt(&self) -> Result<()> {
        match self {
            Self::Call(data, ..) => (data.interrupt)(),
            Self::Held(_) => Ok(()),
        }
    }

    /// Visits each block with its place among the rows.
    pub fn each(&self, visit: &mut dyn FnMut(Range<usize>, Batch)) -> Result<()> {
        match *self {
            Self::Held(batch) => visit(0..batch.rows.len(), batch),
            Self::Call(data, start, end) => {
                let mut scratch = DatasetBlock::default();
                // The call has been checked, but a check also sums a sparse row's repeated columns.
                let check = matches!(data.matrix, Matrix::Csr(_));
                for rows in data.matrix.blocks(start..end) {
                    self.check_interrupt()?;
                    visit(
                        rows.start - start..rows.end - start,
                        data.read(rows, &mut scratch, check)?,
                    );
                }
            }
        }
        Ok(())
    }

    /// The weight of each row, unless all are 1.
    pub fn weights(&self) -> Option<Vec<f64>> {
        match *self {
            Self::Held(batch) => batch.weights.map(<[f64]>::to_vec),
            Self::Call(data, start, end) => data.weights(start..end),
        }
    }

    /// The positions of the rows whose weight is above zero.
    pub fn weighted_rows(&self) -> Vec<u32> {
        let weights = self.weights();
        let counts = |&row: &u32| weights.as_ref().is_none_or(|all| all[row as usize] > 0.0);
        (0..self.len() as u32).filter(counts).collect()
    }

    /// Hands `read` one row.
    pub fn with_row(&self, row: u32, read: &mut dyn FnMut(Row)) -> Result<()> {
        self.slice(row as usize..row as usize + 1).each(&mut |_, batch| read(batch.rows.row(0)))
    }
}

/// Reused buffers for copies of some rows of a call.
#[derive(Default)]
pub struct Sample {
    rows: Block,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Sample {
    /// The examples at `positions`.
    pub fn take<'s>(&'s mut self, data: &'s Dataset, positions: &[u32]) -> Batch<'s> {
        let (targets, weights) = data.gather(positions, &mut self.targets, &mut self.weights);
        let rows = data.matrix.gather(positions, &mut self.rows);
        Batch { rows, targets, target_len: data.target_len(), weights }
    }
}

/// A row of a stream cannot be refused, so one whose factorisation fails is left out.
pub fn unless_diverged<T>(learned: Result<T>) -> Result<()> {
    match learned {
        Ok(_) | Err(Error::Input(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Appends each of `rows` less `centre`, which has their width, to `out`.
pub fn push_centred(rows: Rows, centre: &[f64], out: &mut Vec<f64>) {
    for row in (0..rows.len()).map(|index| rows.row(index)) {
        match row {
            Row::Dense64(row) => out.extend(row.iter().zip(centre).map(|(x, c)| x - c)),
            Row::Dense32(row) => out.extend(row.iter().zip(centre).map(|(&x, c)| f64::from(x) - c)),
            sparse => {
                let start = out.len();
                out.extend(centre.iter().map(|c| 0.0 - c));
                sparse.for_each(|column, value| out[start + column] += value);
            }
        }
    }
}

/// Watches a smoothed cost, to stop a fit that no longer improves.
pub struct Patience {
    /// The moving average of the costs so far.
    pub smoothed: Option<f64>,
    smoothing: f64,
    best: f64,
    strikes: u64,
    limit: Option<u64>,
}

impl Patience {
    /// Gives a new cost the share `smoothing`, and runs out after `limit` steps without a record.
    pub fn new(smoothing: f64, limit: Option<u64>) -> Self {
        Self {
            smoothed: None,
            smoothing: smoothing.min(1.0),
            best: f64::INFINITY,
            strikes: 0,
            limit,
        }
    }

    /// Takes the cost of one more step.
    pub fn runs_out(&mut self, cost: f64) -> bool {
        let smoothed = self.smoothed.map_or(cost, |old| old + self.smoothing * (cost - old));
        self.smoothed = Some(smoothed);
        self.strikes = if smoothed < self.best { 0 } else { self.strikes + 1 };
        self.best = self.best.min(smoothed);
        self.limit.is_some_and(|limit| self.strikes >= limit)
    }
}

/// The weight of a batch and the weighted mean of each column.
pub struct Centroid {
    /// The sum of the weights.
    pub weight: f64,
    /// The means; zeros without weight.
    pub mean: Vec<f64>,
}

impl Centroid {
    /// Measures `feed` in one pass.
    pub fn of(feed: Feed, width: usize) -> Result<Self> {
        let mut weight = 0.0;
        let mut mean = vec![0.0; width];
        feed.each(&mut |rows, batch| {
            crate::dispatch!(_ => for example in (0..rows.len()).map(|index| batch.example(index)) {
                weight += example.weight;
                add_row(example.weight, example.row, &mut mean);
            })
        })?;
        mean.iter_mut().filter(|_| weight > 0.0).for_each(|sum| *sum /= weight);
        Ok(Self { weight, mean })
    }
}

/// `out += factor · row`.
#[inline(always)]
pub fn add_row(factor: f64, row: Row, out: &mut [f64]) {
    match row {
        Row::Dense64(row) => out.iter_mut().zip(row).for_each(|(y, x)| *y += factor * x),
        Row::Dense32(row) => {
            out.iter_mut().zip(row).for_each(|(y, &x)| *y += factor * f64::from(x))
        }
        sparse => sparse.for_each(|column, value| out[column] += factor * value),
    }
}
