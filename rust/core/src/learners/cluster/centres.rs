//! The centres: running means that a sparse row moves in time proportional to its entries.

use std::sync::OnceLock;

use super::frame::Frame;
use super::prefilter::Prefilter;
use crate::base::linalg::dot;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Simd, SimdBase, SimdFloat};
use crate::data::rows::{Real, SparseRow};
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learners::minibatch::add_row;

/// A scale below this is multiplied into its centre.
const LEAST_SCALE: f64 = 1e-9;
/// A sparse row meets this many groups of eight centres in one pass.
pub const GROUPS_AT_ONCE: usize = 4;

/// Centre `i` is `scales[i]` times row `i` of `unscaled`.
#[derive(Serialize, Deserialize)]
pub struct Centres {
    width: usize,
    unscaled: Table<f64>,
    pub(super) scales: Vec<f64>,
    /// The squared norm of each row of `unscaled`.
    pub(super) norms: Vec<f64>,
    /// The weight of the rows that each centre has taken.
    pub weights: Vec<f64>,
    /// `unscaled` transposed, for sparse rows, which keep it up to date.
    #[serde(skip)]
    pub(super) by_feature: OnceLock<Table<[f64; 8]>>,
    #[serde(skip)]
    pub(super) prefilter: OnceLock<Prefilter>,
    #[serde(skip)]
    pub(super) frame: OnceLock<Frame>,
}

impl Clone for Centres {
    fn clone(&self) -> Self {
        let scales = self.scales.clone();
        let norms = self.norms.clone();
        let weights = self.weights.clone();
        Self { scales, norms, weights, ..Self::around(self.unscaled.clone(), self.width) }
    }
}

impl Centres {
    pub fn zeros(count: usize, width: usize) -> Result<Self> {
        Ok(Self::around(Table::zeros(&[count, width])?, width))
    }

    fn around(unscaled: Table<f64>, width: usize) -> Self {
        let count = unscaled.len() / width;
        Self {
            width,
            unscaled,
            scales: vec![1.0; count],
            norms: vec![0.0; count],
            weights: vec![0.0; count],
            by_feature: OnceLock::new(),
            prefilter: OnceLock::new(),
            frame: OnceLock::new(),
        }
    }

    /// Gives every centre zeros up to `width` features.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        self.unscaled.widen(self.width, width)?;
        self.width = width;
        self.by_feature.take();
        self.prefilter.take();
        self.frame.take();
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.scales.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn bytes(&self) -> usize {
        self.unscaled.bytes()
    }

    #[inline(always)]
    pub(super) fn row(&self, centre: usize) -> &[f64] {
        &self.unscaled[centre * self.width..][..self.width]
    }

    /// The coordinates of one centre.
    pub fn centre(&self, centre: usize) -> impl Iterator<Item = f64> {
        let scale = self.scales[centre];
        self.row(centre).iter().map(move |value| scale * value)
    }

    /// The coordinates of all, a row each.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut all = Vec::with_capacity(self.unscaled.len());
        (0..self.count()).for_each(|centre| all.extend(self.centre(centre)));
        all
    }

    /// Moves a centre onto `row`, and leaves its weight.
    pub fn place(&mut self, centre: usize, row: Row) {
        self.rewrite(centre, |values| {
            values.fill(0.0);
            add_row(1.0, row, values);
        });
    }

    /// Changes a whole centre, whose scale becomes 1.
    fn rewrite(&mut self, centre: usize, change: impl FnOnce(&mut [f64])) {
        let groups = self.count().div_ceil(8);
        let values = &mut self.unscaled[centre * self.width..][..self.width];
        change(values);
        self.norms[centre] = squared_norm(values);
        self.scales[centre] = 1.0;
        if let Some(by_feature) = self.by_feature.get_mut() {
            let column = by_feature[centre / 8..].iter_mut().step_by(groups);
            column.zip(values).for_each(|(group, value)| group[centre % 8] = *value);
        }
        (self.prefilter, self.frame) = Default::default();
    }

    /// Moves each row's centre to the mean of all that it has taken.
    pub fn absorb(&mut self, batch: Batch, labels: &[u32]) {
        for (index, &label) in labels.iter().enumerate() {
            if let Some(&next) = labels.get(index + 1) {
                self.prefetch(batch.rows.row(index + 1), Some(next as usize));
            }
            self.absorb_one(batch.rows.row(index), batch.weight(index), label as usize);
        }
    }

    /// [`Self::absorb`] for one row.
    pub fn absorb_one(&mut self, row: Row, weight: f64, centre: usize) {
        self.prefilter.take();
        self.frame.take();
        let factor = self.admit(centre, weight);
        let groups = self.count().div_ceil(8);
        let values = &mut self.unscaled[centre * self.width..][..self.width];
        if matches!(row, Row::Dense32(_) | Row::Dense64(_)) {
            self.by_feature.take();
            self.norms[centre] = dispatch!(simd => {
                add_row(factor, row, values);
                simd::dot(simd, values, values)
            });
            return;
        }
        let mut by_feature = self.by_feature.get_mut().map(|t| &mut **t);
        let mut growth = 0.0;
        row.for_each(|column, x| {
            let old = values[column];
            let new = values[column] + factor * x;
            growth += (new - old) * (new + old);
            values[column] = new;
            if let Some(by_feature) = &mut by_feature {
                by_feature[column * groups + centre / 8][centre % 8] = new;
            }
        });
        self.norms[centre] += growth;
    }

    /// Shrinks a centre before a row is added. Returns the row's factor in `unscaled`.
    #[inline(always)]
    fn admit(&mut self, centre: usize, weight: f64) -> f64 {
        if weight == 0.0 {
            return 0.0;
        }
        let old = self.weights[centre];
        let total = old + weight;
        let scale = self.scales[centre];
        self.weights[centre] = total;
        self.scales[centre] = scale * (old / total);
        if self.scales[centre] < LEAST_SCALE {
            self.fold_scale(centre);
            return weight / total;
        }
        weight / old / scale
    }

    #[cold]
    fn fold_scale(&mut self, centre: usize) {
        let scale = self.scales[centre];
        self.rewrite(centre, |values| values.iter_mut().for_each(|value| *value *= scale));
    }

    /// Starts loading what a sparse row needs to move `centre`, or else to meet them all.
    pub(super) fn prefetch(&self, row: Row, centre: Option<usize>) {
        let (Row::Sparse32(SparseRow { indices, .. }) | Row::Sparse64(SparseRow { indices, .. })) =
            row
        else {
            return;
        };
        let by_feature = self.by_feature();
        let groups = self.count().div_ceil(8);
        let columns = indices.iter().map(|&column| column as usize);
        if let Some(centre) = centre {
            let values = self.row(centre);
            return columns.for_each(|column| {
                simd::prefetch(values, column);
                simd::prefetch(by_feature, column * groups + centre / 8);
            });
        }
        for column in columns {
            (0..groups.min(GROUPS_AT_ONCE))
                .for_each(|group| simd::prefetch(by_feature, column * groups + group));
        }
    }

    pub(super) fn by_feature(&self) -> &[[f64; 8]] {
        self.by_feature.get_or_init(|| {
            let groups = self.count().div_ceil(8);
            let mut table = Table::<[f64; 8]>::of_len(self.width * groups);
            for (group, rows) in self.unscaled.chunks(8 * self.width).enumerate() {
                for (column, out) in table[group..].iter_mut().step_by(groups).enumerate() {
                    let values = rows[column..].iter().step_by(self.width);
                    out.iter_mut().zip(values).for_each(|(out, value)| *out = *value);
                }
            }
            table
        })
    }
}

pub fn squared_norm(values: &[f64]) -> f64 {
    dot(values, values)
}

/// `|row - scale · centre|²`.
#[inline(always)]
pub fn squared_distance<S: Simd, T: Real>(simd: S, row: &[T], scale: f64, centre: &[f64]) -> f64 {
    let (xs, x_rest) = row.as_chunks::<8>();
    let (cs, c_rest) = centre.as_chunks::<8>();
    let mut sums = [f64x8::splat(simd, 0.0); 2];
    for (x, c) in xs.iter().zip(cs) {
        let x = f64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| x[lane].into(),
        );
        let gap = f64x8::from_slice(simd, c).mul_sub(scale, x);
        sums = [sums[1], gap.mul_add(gap, sums[0])];
    }
    let mut rest = 0.0;
    for (&x, c) in x_rest.iter().zip(c_rest) {
        let gap = scale * c - x.into();
        rest += gap * gap;
    }
    (sums[0] + sums[1]).reduce_sum() + rest
}
