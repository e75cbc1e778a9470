//! The weights as users see them.

use super::LANES;
use super::learner::Adaptive;
use super::objective::Target;
use crate::learn::loss::sigmoid;
use crate::learn::prelude::*;

/// Scores past this give probabilities too near 0 or 1 to tell apart.
const LIMIT: f64 = 300.0;

impl Adaptive {
    /// Visits the weight of `feature` for each column and rate, in that order.
    fn each_weight(&self, feature: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let rates = self.objective.mixture.shares().len();
        let mut states = self.states.of(feature);
        for column in 0..self.objective.columns() {
            let handicap =
                if feature == self.width { self.objective.handicaps.of(column) } else { 0.0 };
            for (first, state) in (0..rates).step_by(LANES).zip(&mut states) {
                for (rate, weight) in (first..rates).zip(self.rule.weights(state)) {
                    visit(column, rate, f64::from(weight) - handicap);
                }
            }
        }
    }

    /// The weights of `features`, a row per column.
    fn weights(&self, features: std::ops::Range<usize>) -> Result<Vec<f64>> {
        let len = features.len();
        let mut columns = vec![0.0; self.objective.columns()];
        let mut weights = memory::filled(0.0, columns.len() * len)?;
        for (at, feature) in features.enumerate() {
            self.feature_weights(feature, &mut columns);
            columns.iter().enumerate().for_each(|(column, &w)| weights[column * len + at] = w);
        }
        Ok(weights)
    }
}

impl Attributes for Adaptive {
    fn attribute(&self, name: &str) -> Result<Value> {
        let shape = match self.objective.target {
            Target::Classes(_) => vec![self.objective.columns(), self.width],
            _ => vec![self.width],
        };
        Ok(match name {
            "coef_" => Value::Doubles(self.weights(0..self.width)?, shape),
            "intercept_" => Value::vector(self.weights(self.width..self.width + 1)?),
            "mixture_" => Value::vector(self.objective.mixture.shares().to_vec()),
            _ => Value::Absent,
        })
    }
}

impl Explaining for Adaptive {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        let (factor, offset) = self.objective.target_scale();
        let shares = self.objective.mixture.shares();
        out.fill(if feature == self.width { offset } else { 0.0 });
        self.each_weight(feature, |column, rate, w| out[column] += factor * shares[rate] * w);
    }

    fn row_weights(&self, row: Row, features: &[usize], out: &mut [f64]) {
        let shares = self.objective.mixture.shares();
        let outs = features.iter().zip(out.chunks_mut(self.objective.columns()));
        if !self.objective.is_logistic() {
            return outs.for_each(|(&feature, out)| self.feature_weights(feature, out));
        }
        let rates = shares.len();
        let mut scores = vec![0.0; self.objective.columns() * rates];
        let mut add = |feature, x: f64| {
            self.each_weight(feature, |column, rate, w| scores[column * rates + rate] += x * w)
        };
        add(self.width, 1.0);
        row.for_each(add);
        let shares = shares_in_score(shares, &scores);
        for (&feature, out) in outs {
            out.fill(0.0);
            self.each_weight(feature, |column, rate, w| {
                out[column] += shares[column * rates + rate] * w
            });
        }
    }
}

/// For each column, each rate's share in its score. `scores` runs column by column.
///
/// Under the log loss a score is `g(p)` of the mixed probability `p = Σ aₖpₖ`, with `g` the logit
/// for two classes and the logarithm for more. Since `Σ aₖ(pₖ - p) = 0`, it is also the average of
/// the rates' own `g(pₖ)` under the shares `aₖ(pₖ - p) / (g(pₖ) - g(p))`.
fn shares_in_score(shares: &[f64], scores: &[f64]) -> Vec<f64> {
    let rates = shares.len();
    let binary = scores.len() == shares.len();
    // The logarithm of the sum that turns a rate's scores into probabilities.
    let normaliser = |rate: usize| {
        let own = scores[rate..].iter().step_by(rates);
        let top = own.clone().fold(f64::MIN, |top, &score| top.max(score));
        top + own.map(|score| (score - top).exp()).sum::<f64>().ln()
    };
    let normalisers: Vec<f64> =
        (0..rates).map(|rate| if binary { 0.0 } else { normaliser(rate) }).collect();
    let probability = |link: f64| if binary { sigmoid(link) } else { link.exp() };
    let mut all = Vec::new();
    for column in scores.chunks(rates) {
        let link = |(score, normaliser): (&f64, &f64)| (score - normaliser).clamp(-LIMIT, LIMIT);
        let mut links: Vec<f64> = column.iter().zip(&normalisers).map(link).collect();
        let mix = |links: &[f64]| links.iter().zip(shares).map(|(&g, a)| a * probability(g)).sum();
        // The shares are the same for the other class, whose small probabilities keep their digits.
        if binary && mix(&links) > 0.5 {
            links.iter_mut().for_each(|link| *link = -*link);
        }
        let p: f64 = mix(&links);
        let (mixed, slope) =
            if binary { ((p / (1.0 - p)).ln(), p * (1.0 - p)) } else { (p.ln(), p) };
        let share = |(&link, share): (&f64, &f64)| match link - mixed {
            -1e-6..1e-6 => share * slope,
            distance => share * (probability(link) - p) / distance,
        };
        let unscaled: Vec<f64> = links.iter().zip(shares).map(share).collect();
        let total: f64 = unscaled.iter().sum();
        all.extend(unscaled.iter().map(|share| share / total));
    }
    all
}
