//! Weights for a sum of scores, learned by an extended Kalman filter (Singhal and Wu 1989).

use serde::{Deserialize, Serialize};

/// No weight grows past this in size.
const LARGEST_WEIGHT: f64 = 8.0;
/// A class that is less likely than this adds nothing to the curvature.
const NEGLIGIBLE: f64 = 0.003;
/// The residuals' variance is a mean over about this many rows.
const VARIANCE_ROWS: f64 = 1000.0;

/// A row's prediction beside its label.
#[derive(Clone, Copy)]
pub struct Judged<'a> {
    /// For each unit, a probability or a z-score.
    pub predictions: &'a [f64],
    pub outcomes: &'a [f64],
    pub is_quantity: bool,
    pub weight: f64,
}

/// The score of each unit is its `N` terms times the weights.
#[derive(Clone, Serialize, Deserialize)]
#[serde(
    bound = "[f64; N]: Serialize + serde::de::DeserializeOwned, [[f64; N]; N]: Serialize + serde::de::DeserializeOwned"
)]
pub struct Blend<const N: usize> {
    pub weights: [f64; N],
    /// `P`: how uncertain the weights are.
    covariance: [[f64; N]; N],
    /// The first variance of a weight, and what each row adds to it.
    prior: f64,
    drift: f64,
    lowest_weight: f64,
    /// Of the residuals of a quantity.
    variance: f64,
    rows: f64,
}

#[inline(always)]
fn dot<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl<const N: usize> Blend<N> {
    pub fn new(weights: [f64; N], prior: f64, drift: f64, allows_negative: bool) -> Self {
        let covariance =
            std::array::from_fn(|i| std::array::from_fn(|j| if i == j { prior } else { 0.0 }));
        let lowest_weight = if allows_negative { -LARGEST_WEIGHT } else { 0.0 };
        Self { weights, covariance, prior, drift, lowest_weight, variance: 1.0, rows: 1.0 }
    }

    #[inline(always)]
    pub fn score(&self, terms: &[f64; N]) -> f64 {
        dot(&self.weights, terms)
    }

    /// `P·u`. `P` is symmetric, so this adds up its rows.
    #[inline(always)]
    fn spread(&self, u: &[f64; N]) -> [f64; N] {
        let mut sum = [0.0; N];
        for (row, factor) in self.covariance.iter().zip(u) {
            sum = std::array::from_fn(|j| sum[j] + factor * row[j]);
        }
        sum
    }

    /// What a row's slope and curvature are multiplied by, to be those of a log-likelihood.
    #[inline(always)]
    fn precision(&self, row: Judged) -> f64 {
        if row.is_quantity { row.weight / self.variance } else { row.weight }
    }

    /// Visits each unit's curvature, with its terms less their expectation in a softmax.
    #[inline(always)]
    fn each_curvature(terms: &[[f64; N]], row: Judged, mut visit: impl FnMut(f64, [f64; N])) {
        if let ([terms], &[p]) = (terms, row.predictions) {
            return visit(if row.is_quantity { 1.0 } else { p * (1.0 - p) }, *terms);
        }
        let mut mean = [0.0; N];
        for (terms, p) in terms.iter().zip(row.predictions) {
            mean = std::array::from_fn(|j| mean[j] + p * terms[j]);
        }
        for ((terms, &p), &outcome) in terms.iter().zip(row.predictions).zip(row.outcomes) {
            if p + outcome > NEGLIGIBLE {
                visit(p, std::array::from_fn(|j| terms[j] - mean[j]));
            }
        }
    }

    #[inline(always)]
    fn gradient(&self, terms: &[[f64; N]], row: Judged) -> [f64; N] {
        let precision = self.precision(row);
        let mut gradient = [0.0; N];
        for ((terms, p), outcome) in terms.iter().zip(row.predictions).zip(row.outcomes) {
            gradient = std::array::from_fn(|j| gradient[j] + precision * (p - outcome) * terms[j]);
        }
        gradient
    }

    /// The slope of a row's loss as all weights grow in proportion.
    #[inline(always)]
    pub fn slope(&self, terms: &[[f64; N]], row: Judged) -> f64 {
        dot(&self.weights, &self.gradient(terms, row))
    }

    /// Takes a Newton step on a row that was predicted from these `terms`.
    #[inline(always)]
    pub fn learn(&mut self, terms: &[[f64; N]], row: Judged) {
        if row.is_quantity {
            let residual = row.predictions[0] - row.outcomes[0];
            self.rows = (self.rows + 1.0).min(VARIANCE_ROWS);
            self.variance =
                (self.variance + (residual * residual - self.variance) / self.rows).max(1e-8);
        }
        let precision = self.precision(row);
        Self::each_curvature(
            terms,
            row,
            #[inline(always)]
            |curvature, u| {
                let spread = self.spread(&u);
                let h = precision * curvature;
                let gain = h / (1.0 + h * dot(&u, &spread).max(0.0));
                for (row, first) in self.covariance.iter_mut().zip(spread) {
                    *row = std::array::from_fn(|j| row[j] - gain * (first * spread[j]));
                }
            },
        );
        let step = self.spread(&self.gradient(terms, row));
        for (j, step) in step.into_iter().enumerate() {
            // One row moves a weight by at most 1, however sure and wrong its prediction was.
            self.weights[j] =
                (self.weights[j] - step.clamp(-1.0, 1.0)).clamp(self.lowest_weight, LARGEST_WEIGHT);
            self.covariance[j][j] +=
                if self.covariance[j][j] < self.prior { self.drift } else { 0.0 };
        }
    }

    /// Scales the weights down, if they sum to more than `most`.
    #[inline(always)]
    pub fn limit_sum(&mut self, most: f64) {
        let sum: f64 = self.weights.iter().sum();
        if sum > most {
            self.weights = self.weights.map(|weight| weight * most / sum);
        }
    }

    /// How the weights would change if term `j` were gone, and the others made up for it.
    #[inline(always)]
    fn shift_without(&self, j: usize) -> [f64; N] {
        let factor = -self.weights[j] / self.covariance[j][j].max(1e-300);
        self.covariance[j].map(|covariance| factor * covariance)
    }

    /// How much higher a row's loss would be without term `j`, to second order.
    #[inline(always)]
    pub fn worth(&self, j: usize, terms: &[[f64; N]], row: Judged) -> f64 {
        let shift = self.shift_without(j);
        let mut second = 0.0;
        Self::each_curvature(terms, row, |curvature, u| {
            second += curvature * dot(&shift, &u).powi(2)
        });
        dot(&shift, &self.gradient(terms, row)) + self.precision(row) * second / 2.0
    }

    /// Hands the weight of term `j` to the others, and forgets what was known of it.
    pub fn remove(&mut self, j: usize) {
        let shift = self.shift_without(j);
        for (i, shift) in shift.into_iter().enumerate() {
            self.weights[i] = (self.weights[i] + shift).clamp(self.lowest_weight, LARGEST_WEIGHT);
            self.covariance[i][j] = 0.0;
            self.covariance[j][i] = 0.0;
        }
        self.weights[j] = 0.0;
        self.covariance[j][j] = self.prior;
    }

    /// Moves the weights toward another blend's by its `share`.
    pub fn merge(&mut self, other: &Self, share: f64) {
        for (own, other) in self.weights.iter_mut().zip(other.weights) {
            *own += share * (other - *own);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Random;

    #[test]
    fn it_finds_the_least_squares_weights_with_and_without_a_term() {
        let mut random = Random::new(1, 0);
        let mut blend = Blend::new([0.0; 2], 1.0, 0.0, true);
        for _ in 0..20_000 {
            let first = random.normal();
            let terms = [[first, 0.5 * first + random.normal()]];
            let outcomes = &[0.3 * terms[0][0] + 0.8 * terms[0][1] + 0.1 * random.normal()];
            let predictions = &[blend.score(&terms[0])];
            blend.learn(&terms, Judged { predictions, outcomes, is_quantity: true, weight: 1.0 });
        }
        assert!((blend.weights[0] - 0.3).abs() + (blend.weights[1] - 0.8).abs() < 0.01);
        blend.remove(1);
        assert!((blend.weights[0] - 0.7).abs() < 0.03 && blend.weights[1] == 0.0);
    }
}
