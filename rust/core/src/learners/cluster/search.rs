//! Distances from rows to the centres, by the way that suits the rows.

use super::centres::{Centres, GROUPS_AT_ONCE, squared_distance};
use super::frame::Frame;
use super::prefilter::{Prefilter, assign_short};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{Simd, SimdBase, SimdFloat};
use crate::data::rows::Real;
use crate::dispatch;
use crate::learn::prelude::*;

/// Fewer dense rows do not repay the making of a [`Prefilter`] or [`Frame`].
const MANY_ROWS: usize = 6;

impl Centres {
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
