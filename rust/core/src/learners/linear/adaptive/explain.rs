//! The weights as users see them.

use rustc_hash::FxHashMap;

use super::LANES;
use super::learner::Adaptive;
use super::scales::size_in;
use super::target::Target;
use crate::learn::loss::sigmoid;
use crate::learn::prelude::*;

/// Scores past this give probabilities too near 0 or 1 to tell apart.
const LIMIT: f64 = 300.0;

impl Adaptive {
    /// Visits the weight of `feature` for each column and rate, per unit of its values. The base
    /// rate follows the others, and has only an intercept.
    fn each_weight(&self, feature: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let rates = self.objective.mixer.members();
        let size = f64::from(size_in(&self.scales, feature));
        let is_intercept = feature == self.width;
        let mut states = self.states.of(feature);
        for column in 0..self.objective.columns() {
            let handicap = if is_intercept { self.objective.handicaps.of(column) } else { 0.0 };
            for (first, state) in (0..rates).step_by(LANES).zip(&mut states) {
                for (rate, weight) in (first..rates).zip(self.rule.weights(state)) {
                    visit(column, rate, f64::from(weight) / size - handicap);
                }
            }
            if is_intercept && self.objective.is_logistic() {
                let frequency = |class| self.objective.target.frequency(class);
                let is_binary = self.objective.columns() == 1;
                let odds = if is_binary { frequency(1) / frequency(0) } else { frequency(column) };
                visit(column, rates, odds.ln());
            }
        }
    }

    /// The share of a value that counts in a score: below 1 if it is wild.
    fn counted_share(&self, feature: usize, value: f64) -> f64 {
        let Some(scales) = self.scales.as_ref().filter(|_| value != 0.0) else { return 1.0 };
        let magnitude = scales.all()[feature];
        f64::from(magnitude.scaled(value as f32)) * f64::from(magnitude.size()) / value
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
            "mixture_" => Value::vector(self.objective.mixer.live().members().to_vec()),
            _ => Value::Absent,
        })
    }
}

impl Explaining for Adaptive {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        let (factor, offset) = self.objective.target.scale();
        let shares = self.objective.mixer.live();
        let share = |rate| shares.members().get(rate).unwrap_or(&shares.base);
        out.fill(if feature == self.width { offset } else { 0.0 });
        self.each_weight(feature, |column, rate, w| out[column] += factor * share(rate) * w);
    }

    fn row_weights(&self, row: Row, features: &[usize], out: &mut [f64]) {
        let shares = self.objective.mixer.live().with_base();
        let rates = shares.len();
        let columns = self.objective.columns();
        let mut scores = vec![0.0; columns * rates];
        let mut add = |feature, x: f64| {
            self.each_weight(feature, |column, rate, w| scores[column * rates + rate] += x * w)
        };
        add(self.width, 1.0);
        let mut counted = FxHashMap::default();
        row.for_each(|feature, x| {
            let share = self.counted_share(feature, x);
            counted.insert(feature, share);
            add(feature, share * x);
        });
        let in_score = self.objective.is_logistic().then(|| shares_in_score(&shares, &scores));
        for (&feature, out) in features.iter().zip(out.chunks_mut(columns)) {
            if let Some(shares) = &in_score {
                out.fill(0.0);
                self.each_weight(feature, |column, rate, w| {
                    out[column] += shares[column * rates + rate] * w
                });
            } else {
                self.feature_weights(feature, out);
            }
            out.iter_mut().for_each(|weight| *weight *= counted.get(&feature).unwrap_or(&1.0));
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
