//! What the absent features of a row say about a class, in Bernoulli naive Bayes.
//!
//! With `A` the class's weight plus the smoothing, and `F` a feature's count, the sum of
//! `ln(1 - F/A)` over all features changes with every row. To keep a step independent of the
//! width, rare features enter through the power sums of the series `-Σ (F/A)^k / k`, and only
//! the few frequent ones are visited.

use serde::{Deserialize, Serialize};

use super::LogProduct;

/// A feature is frequent above this share. The series then errs by under 4e-15 per feature.
const FREQUENT: f64 = 1.0 / 32.0;
const TERMS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Absences {
    frequent: Vec<u32>,
    /// `Σ (F/A)^k` over the other features, from `k = 1`.
    power_sums: [f64; TERMS],
    /// `Σ ln(1 - F/A)` over all features.
    pub log_sum: f64,
}

#[inline(always)]
fn powers(x: f64) -> [f64; TERMS] {
    let square = x * x;
    let (cube, fourth) = (square * x, square * square);
    [x, square, cube, fourth, fourth * x, fourth * square, fourth * cube, fourth * fourth]
}

impl Absences {
    /// Notes that a feature's count rose. `whole` is `A` as of the last [`Self::settle`].
    #[inline(always)]
    pub fn raise(&mut self, feature: usize, old: f64, new: f64, whole: f64) {
        if old > FREQUENT * whole {
            return;
        }
        let now_frequent = new > FREQUENT * whole;
        if now_frequent {
            self.frequent.push(feature as u32);
        }
        let (old, new) =
            (powers(old / whole), powers(if now_frequent { 0.0 } else { new / whole }));
        for term in 0..TERMS {
            self.power_sums[term] += new[term] - old[term];
        }
    }

    /// Ends a row, which took the class's weight from `old` to `new`.
    pub fn settle(&mut self, old: f64, new: f64, alpha: f64, count: impl Fn(usize) -> f64) {
        let (whole, sums) = (new + alpha, &mut self.power_sums);
        sums.iter_mut().zip(powers((old + alpha) / whole)).for_each(|(sum, ratio)| *sum *= ratio);
        let (mut absent, per_whole) = (LogProduct::ONE, 1.0 / whole);
        self.frequent.retain(|&feature| {
            let count = count(feature as usize);
            let frequent = count > FREQUENT * whole;
            if frequent {
                absent.times(((new - count).max(0.0) + alpha) * per_whole);
            } else {
                sums.iter_mut().zip(powers(count / whole)).for_each(|(sum, power)| *sum += power);
            }
            frequent
        });
        let series = (0..TERMS).map(|term| sums[term] * (1.0 / (term + 1) as f64));
        self.log_sum = absent.ln() - series.sum::<f64>();
    }

    /// The state of a class of `weight` with these counts.
    pub fn of(width: usize, weight: f64, alpha: f64, count: impl Fn(usize) -> f64) -> Self {
        let frequent = (0..width as u32).filter(|&feature| count(feature as usize) > 0.0).collect();
        let mut absences = Self { frequent, ..Self::default() };
        absences.settle(weight, weight, alpha, count);
        absences.frequent.shrink_to_fit();
        absences
    }
}
