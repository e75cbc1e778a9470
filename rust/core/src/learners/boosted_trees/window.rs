//! The latest rows, with what the trees now make of them.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::tile::{TILE_ROWS, Tile};
use super::tree::{STRIDE, Tree, Unit, add_scores};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, LANES, Select, Simd, SimdBase, exp};
use crate::base::store::packed;
use crate::dispatch;
use crate::learn::link::Link;
use crate::learn::loss::Loss;
use crate::learn::prelude::*;

/// A class's score is kept within this in a softmax, so that sums of exponentials can be undone.
const SCORE_LIMIT: f64 = 16.0;
/// A slope is clipped here, so that sums of its squares fit in an `f32`.
const STEEPEST: f64 = 1e4;

/// A value per row, saved as bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Column<T: Pod>(#[serde(with = "packed")] Vec<T>);

impl<T: Pod> Deref for Column<T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Pod> DerefMut for Column<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T: Pod> Column<T> {
    /// Writes `values` from `start` on, which may be the end.
    #[inline(always)]
    fn put(&mut self, start: usize, values: &[T]) {
        match self.0.get_mut(start..start + values.len()) {
            Some(old) => old.copy_from_slice(values),
            None => self.0.extend_from_slice(values),
        }
    }
}

/// A ring of rows. Trees are grown on it only when its length is a multiple of [`STRIDE`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Window {
    pub capacity: usize,
    /// Where the next row goes.
    pub head: usize,
    pub inputs: Vec<Column<f32>>,
    targets: Column<f64>,
    weights: Column<f32>,
    /// For each unit, the sum of its trees.
    pub sums: Vec<Column<f32>>,
    /// The latest rows, which lack those sums until [`Self::score_new_rows`].
    #[serde(default)]
    unscored: usize,
    /// In a softmax, the sum of each row's exponentials. It is empty until it is needed.
    totals: Column<f64>,
}

/// The first two derivatives of each row's weighted loss.
#[derive(Clone, Default)]
pub struct Derivatives {
    pub slopes: Vec<f32>,
    pub curvatures: Vec<f32>,
    /// What the other classes take off each score.
    offsets: Vec<f64>,
}

impl Window {
    pub fn new(rows: usize) -> Self {
        let capacity = rows.next_multiple_of(STRIDE);
        Self { capacity, sums: vec![Column::default()], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.targets.len()
    }

    /// The memory that it takes when it has so many `rows`, `inputs` and `units`.
    pub fn bytes_for(rows: usize, inputs: usize, units: usize) -> usize {
        rows * (4 * (inputs + units) + 20)
    }

    /// Takes the rows of `tile`, which must not run past the end of the ring.
    pub fn push(&mut self, tile: &Tile, blanks: &[f32], labels: &[(f64, f64)]) {
        let start = self.head;
        let len = self.len();
        self.inputs.extend(blanks[self.inputs.len()..].iter().map(|&x| Column(vec![x; len])));
        for (input, column) in self.inputs.iter_mut().enumerate() {
            column.put(start, tile.column(input));
        }
        for (row, &(target, weight)) in (start..).zip(labels) {
            self.targets.put(row, &[target]);
            self.weights.put(row, &[weight as f32]);
        }
        self.head = (start + labels.len()) % self.capacity;
        self.unscored += labels.len();
    }

    /// Scores the rows that came since the trees last changed. Many at once are much quicker.
    pub fn score_new_rows(&mut self, units: &[Unit]) {
        let len = self.len();
        let count = std::mem::take(&mut self.unscored).next_multiple_of(STRIDE).min(len);
        let wrapped = count.saturating_sub(self.head);
        for rows in [len - wrapped..len, self.head + wrapped - count..self.head] {
            for (sums, unit) in self.sums.iter_mut().zip(units) {
                sums.resize(len, 0.0);
                sums[rows.clone()].fill(0.0);
                let column = |input: usize| &self.inputs[input][rows.start..];
                add_scores(unit.trees.iter(), 1.0, column, &mut sums[rows.clone()]);
            }
            if !self.totals.is_empty() {
                self.totals.resize(len, 0.0);
                self.totals[rows.clone()].fill(0.0);
                for (at, unit) in units.iter().enumerate() {
                    self.count_exponentials(at, unit, rows.clone(), 1.0);
                }
            }
        }
    }

    /// Follows [`Link::add_class`].
    pub fn add_class(&mut self, slot: usize) {
        let blank = Column(vec![0.0; self.len()]);
        if slot == 2 {
            self.sums.insert(0, blank.clone());
        }
        self.sums.push(blank);
        self.totals.clear();
    }

    /// Adds `sign` times a tree to the sums of a unit.
    pub fn add_tree(&mut self, unit: usize, tree: &Tree, sign: f32) {
        add_scores([tree].into_iter(), sign, |input| &self.inputs[input], &mut self.sums[unit]);
    }

    /// Takes a unit out of the softmax, before it changes.
    pub fn leave_softmax(&mut self, at: usize, units: &[Unit]) {
        if self.totals.is_empty() {
            self.totals = Column(vec![0.0; self.len()]);
            for (at, unit) in units.iter().enumerate() {
                self.join_softmax(at, unit);
            }
        }
        self.count_exponentials(at, &units[at], 0..self.len(), -1.0);
    }

    pub fn join_softmax(&mut self, at: usize, unit: &Unit) {
        self.count_exponentials(at, unit, 0..self.len(), 1.0);
    }

    fn count_exponentials(
        &mut self,
        at: usize,
        unit: &Unit,
        rows: std::ops::Range<usize>,
        sign: f64,
    ) {
        let sums = self.sums[at][rows.clone()].chunks(TILE_ROWS);
        dispatch!(simd => for (totals, sums) in self.totals[rows].chunks_mut(TILE_ROWS).zip(sums) {
            let scores = &mut [0.0; TILE_ROWS][..sums.len()];
            for (score, &sum) in scores.iter_mut().zip(sums) {
                *score = (unit.intercept + f64::from(sum)).clamp(-SCORE_LIMIT, SCORE_LIMIT);
            }
            simd::map_in_place(simd, scores, #[inline(always)] |score| exp(simd, score));
            for (total, exponential) in totals.iter_mut().zip(scores) {
                *total += sign * *exponential;
            }
        });
    }

    /// The derivatives in the score of one unit, which has left any softmax. A quantity is
    /// measured in its standard deviations.
    pub fn derive(&mut self, at: usize, unit: &Unit, link: &Link, out: &mut Derivatives) {
        let len = self.len();
        out.slopes.resize(len, 0.0);
        out.curvatures.resize(len, 0.0);
        out.offsets.clear();
        if link.is_softmax() {
            // A class against the log of the others' total is a choice between two.
            out.offsets.extend(self.totals.iter().map(|total| total.max(1e-9)));
            simd::take_logarithms(&mut out.offsets);
        }
        out.offsets.resize(len, 0.0);
        dispatch!(simd => self.derive_rows(simd, at, unit.intercept, link, out));
    }

    #[inline(always)]
    fn derive_rows<S: Simd>(
        &mut self,
        simd: S,
        at: usize,
        intercept: f64,
        link: &Link,
        out: &mut Derivatives,
    ) {
        let (mean, deviation) = link.scale();
        let per_deviation = if deviation > 0.0 { deviation.recip() } else { 0.0 };
        // Only a wild one of the first targets can lie further out.
        let reach = deviation * (link.rows() as f64).sqrt();
        let class = link.class_of(at) as f64;
        let doubles = |values: &[f32]| std::array::from_fn(|lane| f64::from(values[lane]));
        let lacks_curvature = link.is_standardised() && link.loss.curvature().is_none();
        let mut losses = 0.0;
        let mut squared_slopes = f64::MIN_POSITIVE;
        for first in (0..self.len()).step_by(LANES) {
            let rows = first..first + LANES;
            let targets = f64x8::from_slice(simd, &self.targets[rows.clone()]);
            let y = if link.loss.name.has_log_link() {
                targets
            } else if link.classes() == 0 {
                let targets = targets.max(mean - reach).min(mean + reach);
                targets.store_slice(&mut self.targets[rows.clone()]);
                (targets - mean) * per_deviation
            } else {
                targets.simd_eq(class).select(f64x8::splat(simd, 1.0), f64x8::splat(simd, -1.0))
            };
            let sums = f64x8::load_array(simd, doubles(&self.sums[at][rows.clone()]));
            let offsets = f64x8::from_slice(simd, &out.offsets[rows.clone()]);
            let p = (sums + (intercept - mean)) * per_deviation - offsets;
            let slopes = simd::within(link.loss.slopes(simd, p, y), STEEPEST);
            let curvatures = link.loss.curvatures(simd, slopes, y);
            let weights = f64x8::load_array(simd, doubles(&self.weights[rows.clone()]));
            for (out, values) in [(&mut out.slopes, slopes), (&mut out.curvatures, curvatures)] {
                out[rows.clone()].copy_from_slice(&(values * weights).to_array().map(|x| x as f32));
            }
            if lacks_curvature {
                losses += (link.loss.values(simd, p, y) * weights).reduce_sum();
                squared_slopes += (slopes * slopes * weights).reduce_sum();
            }
        }
        if lacks_curvature {
            // Polyak's step, which is 1 for the squared error, gives slopes the size of residuals.
            let step = (2.0 * losses / squared_slopes).min(STEEPEST) as f32;
            out.slopes.iter_mut().for_each(|slope| *slope *= step);
        }
    }
}
