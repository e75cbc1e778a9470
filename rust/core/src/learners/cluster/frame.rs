//! Distances from many dense rows to every centre, as a matrix product.
//!
//! Products are 1.4 to 2.1 times as fast but round badly, so each result that rounding could spoil
//! is measured again, directly.

use super::centres::{Centres, squared_distance, squared_norm};
use crate::base::linalg::{self, view};
use crate::base::simd;
use crate::data::rows::Rows;
use crate::dispatch;
use crate::learners::minibatch::push_centred;

/// The centres as seen from their mean, where products lose least.
pub struct Frame {
    pub origin: Vec<f64>,
    pub centres: Vec<f64>,
    pub norms: Vec<f64>,
}

impl Frame {
    pub fn new(centres: &Centres) -> Self {
        let width = centres.width();
        let mut all = centres.to_vec();
        let total = centres.weights.iter().sum::<f64>();
        let mut origin = vec![0.0; width];
        dispatch!(simd => {
            for (centre, weight) in all.chunks_exact(width).zip(&centres.weights) {
                let share = if total > 0.0 { weight / total } else { 1.0 / centres.count() as f64 };
                simd::axpy(simd, share, centre, &mut origin);
            }
            for centre in all.chunks_exact_mut(width) {
                simd::axpy(simd, -1.0, &origin, centre);
            }
        });
        Self { origin, norms: all.chunks_exact(width).map(squared_norm).collect(), centres: all }
    }

    /// Writes the squared distance from each row to each centre.
    pub fn distances(&self, centres: &Centres, rows: Rows, out: &mut [f64]) {
        let width = centres.width();
        let mut centred = Vec::new();
        push_centred(rows, &self.origin, &mut centred);
        linalg::multiply(view(&centred, width), view(&self.centres, width).transpose(), out);
        let pairs = centred.chunks_exact(width).zip(out.chunks_exact_mut(centres.count()));
        dispatch!(simd => for (row, out) in pairs {
            let norm = simd::dot(simd, row, row);
            let mut doubtful = false;
            for (out, centre_norm) in out.iter_mut().zip(&self.norms) {
                *out = norm + centre_norm - 2.0 * *out;
                doubtful |= *out < 1e-4 * norm;
            }
            if doubtful {
                for (out, centre) in out.iter_mut().zip(self.centres.chunks_exact(width)) {
                    if *out < 1e-4 * norm {
                        *out = squared_distance(simd, row, 1.0, centre);
                    }
                }
            }
        });
    }
}
