//! The centres: running means that a sparse row moves in time proportional to its entries.

use std::sync::OnceLock;

use super::frame::Frame;
use super::prefilter::{Prefilter, assign_short};
use crate::base::linalg::dot;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Simd, SimdBase, SimdFloat};
use crate::data::rows::{Real, SparseRow};
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learners::minibatch::add_row;

/// A scale below this is multiplied into its centre.
const LEAST_SCALE: f64 = 1e-9;
/// Fewer dense rows do not repay the making of a [`Prefilter`] or [`Frame`].
const MANY_ROWS: usize = 6;
/// A sparse row meets this many groups of eight centres in one pass.
const GROUPS_AT_ONCE: usize = 4;

/// Centre `i` is `scales[i]` times row `i` of `unscaled`.
#[derive(Serialize, Deserialize)]
pub struct Centres {
    width: usize,
    unscaled: Table<f64>,
    scales: Vec<f64>,
    /// The squared norm of each row of `unscaled`.
    norms: Vec<f64>,
    /// The weight of the rows that each centre has taken.
    pub weights: Vec<f64>,
    /// `unscaled` transposed, for sparse rows, which keep it up to date.
    #[serde(skip)]
    by_feature: OnceLock<Table<[f64; 8]>>,
    #[serde(skip)]
    prefilter: OnceLock<Prefilter>,
    #[serde(skip)]
    frame: OnceLock<Frame>,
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

    pub fn count(&self) -> usize {
        self.scales.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn bytes(&self) -> usize {
        self.unscaled.bytes()
    }

    /// Refuses unless there is memory for the copies of the centres that searches make.
    pub fn require_copies(&self) -> Result<()> {
        memory::require(3 * self.bytes(), || "a working copy of the centres".into())
    }

    /// [`Self::require_copies`], if a search among `rows` may have to make one.
    pub fn prepare_for(&self, rows: Rows) -> Result<()> {
        let is_ready = match rows {
            Rows::Sparse32(_) | Rows::Sparse64(_) => self.by_feature.get().is_some(),
            _ => {
                !is_dense_run(rows) || self.prefilter.get().is_some() || self.frame.get().is_some()
            }
        };
        if is_ready { Ok(()) } else { self.require_copies() }
    }

    #[inline(always)]
    fn row(&self, centre: usize) -> &[f64] {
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

    /// The squared distance from a dense row to one centre.
    #[inline(always)]
    pub fn distance<S: Simd, T: Real>(&self, simd: S, row: &[T], centre: usize) -> f64 {
        squared_distance(simd, row, self.scales[centre], self.row(centre))
    }

    /// Visits each centre with its squared distance from `row`.
    #[inline(always)]
    fn each_distance<S: Simd>(&self, simd: S, row: Row, mut visit: impl FnMut(usize, f64)) {
        let count = self.count();
        match row {
            Row::Dense64(row) => {
                for i in 0..count {
                    visit(i, self.distance(simd, row, i))
                }
            }
            Row::Dense32(row) => {
                for i in 0..count {
                    visit(i, self.distance(simd, row, i))
                }
            }
            sparse => {
                let by_feature = self.by_feature();
                let groups = count.div_ceil(8);
                for first in (0..groups).step_by(GROUPS_AT_ONCE) {
                    let mut norm = 0.0;
                    let mut dots = [f64x8::splat(simd, 0.0); GROUPS_AT_ONCE];
                    let len = GROUPS_AT_ONCE.min(groups - first);
                    sparse.for_each(
                        #[inline(always)]
                        |column, x| {
                            let stored = &by_feature[column * groups + first..][..len];
                            norm += x * x;
                            for (group, dots) in dots.iter_mut().enumerate() {
                                if let Some(values) = stored.get(group) {
                                    *dots = f64x8::load_array(simd, *values).mul_add(x, *dots);
                                }
                            }
                        },
                    );
                    let dots = dots.map(
                        #[inline(always)]
                        |dots| *dots,
                    );
                    for (i, product) in (8 * first..count).zip(dots.as_flattened()) {
                        let scale = self.scales[i];
                        visit(i, (norm + scale * (scale * self.norms[i] - 2.0 * product)).max(0.0));
                    }
                }
            }
        }
    }

    /// Starts loading what a sparse row needs to move `centre`, or else to meet them all.
    fn prefetch(&self, row: Row, centre: Option<usize>) {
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

    fn by_feature(&self) -> &[[f64; 8]] {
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

    /// Writes the squared distance from `row` to each centre.
    pub fn distances(&self, row: Row, out: &mut [f64]) {
        dispatch!(simd => self.each_distance(simd, row, #[inline(always)] |i, d| out[i] = d));
    }

    /// [`Self::distances`] for each row.
    pub fn all_distances(&self, rows: Rows, out: &mut [f64]) {
        if is_dense_run(rows) {
            return self.frame.get_or_init(|| Frame::new(self)).distances(self, rows, out);
        }
        for (index, out) in out.chunks_exact_mut(self.count()).enumerate() {
            self.distances(rows.row(index), out);
        }
    }

    /// The nearest centre, the lowest on a tie, and its squared distance.
    pub fn nearest(&self, row: Row) -> (usize, f64) {
        let mut best = (0, f64::INFINITY);
        dispatch!(simd => self.each_distance(simd, row, #[inline(always)] |i, distance| {
            best = std::hint::select_unpredictable(distance < best.1, (i, distance), best);
        }));
        best
    }

    /// Writes the nearest centre of each row and, unless `distances` is empty, its squared distance.
    pub fn assign(&self, rows: Rows, labels: &mut [u32], distances: &mut [f64]) {
        if is_dense_run(rows) {
            return match rows {
                Rows::Dense32(rows) if rows.width < 8 => {
                    assign_short(self, rows, labels, distances)
                }
                Rows::Dense64(rows) if rows.width < 8 => {
                    assign_short(self, rows, labels, distances)
                }
                _ => self
                    .prefilter
                    .get_or_init(|| Prefilter::new(self))
                    .assign(self, rows, labels, distances),
            };
        }
        for (index, label) in labels.iter_mut().enumerate() {
            if index + 1 < rows.len() {
                self.prefetch(rows.row(index + 1), None);
            }
            let (centre, distance) = self.nearest(rows.row(index));
            *label = centre as u32;
            distances.get_mut(index).into_iter().for_each(|out| *out = distance);
        }
    }
}

fn is_dense_run(rows: Rows) -> bool {
    matches!(rows, Rows::Dense32(_) | Rows::Dense64(_)) && rows.len() >= MANY_ROWS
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
