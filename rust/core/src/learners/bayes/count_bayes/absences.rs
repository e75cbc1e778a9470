//! What the absent features of a row say about a class, in Bernoulli naive Bayes.
//!
//! With `A` the class's weight plus the smoothing, and `F` a feature's count, the sum of
//! `ln(1 - F/A)` over all features changes with every row. To keep its cost independent of the
//! width, rare features enter through the power sums of the series `-Σ (F/A)^k / k`, and only
//! the few frequent ones are visited.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::base::simd::vectors::f64x8;
use crate::base::simd::{Select, Simd, SimdBase};
use crate::data::rows::Row;
use crate::learners::columns::LogProduct;

/// A feature is frequent above this share. The series then errs by under 4e-15 per feature.
const FREQUENT: f64 = 1.0 / 32.0;
const TERMS: usize = 8;
/// The scale follows `A` once that has grown by this factor.
const RESCALE_AFTER: f64 = 1.125;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Absences {
    /// A recent value of `A`.
    scale: f64,
    /// The features whose counts are above `FREQUENT × scale`.
    frequent: Vec<u32>,
    /// `Σ (F/scale)^k` over the other features, from `k = 1`.
    power_sums: [f64; TERMS],
    #[serde(skip)]
    log_sum: OnceLock<f64>,
}

/// One class's column of a table by feature and class.
pub struct Column<T> {
    /// The table from the class's first count on.
    pub counts: T,
    pub pitch: usize,
    /// The class's weight.
    pub weight: f64,
    pub alpha: f64,
}

fn powers(x: f64) -> [f64; TERMS] {
    let mut power = 1.0;
    [(); TERMS].map(|()| {
        power *= x;
        power
    })
}

impl Absences {
    /// The state of a class with these counts.
    pub fn of(column: Column<&[f64]>) -> Self {
        let counts = (0..).zip(column.counts.iter().step_by(column.pitch));
        let frequent = counts.filter_map(|(feature, &count)| (count > 0.0).then_some(feature));
        let mut absences = Self { frequent: frequent.collect(), ..Self::default() };
        absences.rescale(column);
        absences.frequent.shrink_to_fit();
        absences
    }

    /// Counts the features of `row` that are above `threshold`. The class's weight includes it.
    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        column: Column<&mut [f64]>,
        row: Row,
        threshold: f64,
        row_weight: f64,
        buffer: &mut Vec<f64>,
    ) {
        let Column { counts, pitch, weight, alpha } = column;
        self.log_sum.take();
        if weight + alpha > RESCALE_AFTER * self.scale {
            self.rescale(Column { counts, pitch, weight, alpha });
        }
        let limit = FREQUENT * self.scale;
        let per_scale = 1.0 / self.scale;
        let padded = row.entries().next_multiple_of(8);
        buffer.clear();
        buffer.resize(2 * padded, 0.0);
        let (olds, news) = buffer.split_at_mut(padded);
        let mut changes = olds.iter_mut().zip(&mut *news);
        row.for_each(
            #[inline(always)]
            |feature, value| {
                let old = counts[feature * pitch];
                let raised = old + if value > threshold { row_weight } else { 0.0 };
                // Colliding hashes can repeat a feature within a row.
                let new = if raised < weight { raised } else { weight };
                counts[feature * pitch] = new;
                if (old <= limit) != (new <= limit) {
                    self.frequent.push(feature as u32);
                }
                if let Some(change) = changes.next() {
                    (*change.0, *change.1) = (old, new);
                }
            },
        );
        let zero = f64x8::splat(simd, 0.0);
        let mut sums = [zero; TERMS];
        for (old, new) in olds.as_chunks().0.iter().zip(news.as_chunks().0) {
            let (old, new) = (f64x8::load_array_ref(simd, old), f64x8::load_array_ref(simd, new));
            let old = old.simd_le(limit).select(old * per_scale, zero);
            let new = new.simd_le(limit).select(new * per_scale, zero);
            let mut lost = old;
            let mut gained = new;
            for sum in &mut sums {
                *sum += gained - lost;
                (lost, gained) = (lost * old, gained * new);
            }
        }
        for (total, sum) in self.power_sums.iter_mut().zip(sums) {
            *total += sum.reduce_sum();
        }
    }

    #[cold]
    fn rescale(&mut self, Column { counts, pitch, weight, alpha }: Column<&[f64]>) {
        let scale = weight + alpha;
        let sums = &mut self.power_sums;
        sums.iter_mut().zip(powers(self.scale / scale)).for_each(|(sum, ratio)| *sum *= ratio);
        self.scale = scale;
        self.frequent.retain(|&feature| {
            let count = counts[feature as usize * pitch];
            if count <= FREQUENT * scale {
                sums.iter_mut().zip(powers(count / scale)).for_each(|(sum, power)| *sum += power);
            }
            count > FREQUENT * scale
        });
    }

    /// `Σ ln(1 - F/A)` over all features.
    pub fn log_sum(&self, Column { counts, pitch, weight, alpha }: Column<&[f64]>) -> f64 {
        *self.log_sum.get_or_init(|| {
            let mut absent = LogProduct::ONE;
            let per_whole = 1.0 / (weight + alpha);
            for &feature in &self.frequent {
                absent.times(
                    ((weight - counts[feature as usize * pitch]).max(0.0) + alpha) * per_whole,
                );
            }
            let terms = self.power_sums.iter().zip(powers(self.scale * per_whole)).zip(1..);
            absent.ln() - terms.map(|((sum, ratio), k)| sum * ratio / f64::from(k)).sum::<f64>()
        })
    }
}
