//! How a leaf predicts a quantity: by its mean, by linear models, or by a blend of them.

use serde::{Deserialize, Serialize};

use super::QuantityPrediction;
use crate::base::moments::Moments;
use crate::learners::trees::leaf::Summary;

/// The share of a row's error that each linear model removes. The first settles on a steady
/// relation, and the second follows one that moves.
const RATES: [f64; MODELS] = [0.03, 0.7];
const MODELS: usize = 2;
/// In a new leaf the rates are this much higher, and after so many rows, half as much.
const EARLY_RATES: [f64; MODELS] = [0.2, 0.0];
const EARLY_ROWS: f64 = 100.0;
/// In a step, the intercept counts as an input of this squared size.
const INTERCEPT: f64 = 4.0;
/// The share of the latest row in a leaf's errors, and the least in its centres.
const FADING: f64 = 0.02;

/// The mean's prediction for a row, and then each linear model's.
pub type Guesses = [f64; 1 + MODELS];

#[derive(Clone, Serialize, Deserialize)]
pub struct QuantitySummary {
    targets: Moments,
    intercepts: [f64; MODELS],
    /// For each input that it has met, its usual value in this leaf and each model's weight.
    inputs: Vec<Input>,
    /// The recent squared error of each guess.
    errors: Guesses,
    /// The rows since it was made.
    rows: f64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Input(f64, [f64; MODELS]);

impl QuantitySummary {
    /// A child with these `targets`, which goes on from this leaf's models.
    pub fn branch(&self, targets: Moments) -> Self {
        Self { targets, rows: 0.0, ..self.clone() }
    }

    /// The guesses for a row's scaled `inputs`.
    pub fn guesses(&self, inputs: &[f64]) -> Guesses {
        let mut sums = self.intercepts;
        for (Input(centre, weights), x) in self.inputs.iter().zip(inputs) {
            sums = std::array::from_fn(|model| sums[model] + weights[model] * (x - centre));
        }
        [self.targets.mean(), sums[0], sums[1]]
    }

    /// Guesses count by the inverse sixth power of their recent squared errors.
    pub fn predict(&self, mode: QuantityPrediction, guesses: Guesses) -> f64 {
        let skipped = match mode {
            QuantityPrediction::Mean => return guesses[0],
            QuantityPrediction::Model => 1,
            QuantityPrediction::Adaptive => 0,
        };
        let errors = self.errors[skipped..].iter().map(|error| error + f64::MIN_POSITIVE);
        let least = errors.clone().fold(f64::MAX, f64::min);
        let (mut sum, mut total) = (0.0, 0.0);
        for (error, guess) in errors.zip(&guesses[skipped..]) {
            let vote = (least / error).max(1e-30).powi(6);
            sum += vote * guess;
            total += vote;
        }
        sum / total
    }

    /// Learns a row that got these `guesses`. `in_rows` is its weight in average rows.
    pub fn learn(&mut self, inputs: &[f64], guesses: Guesses, y: f64, weight: f64, in_rows: f64) {
        let is_first = self.targets.weight() == 0.0;
        self.targets.add(y, weight);
        if is_first {
            self.intercepts = [y; MODELS];
            return;
        }
        let fading = (FADING * in_rows).min(1.0);
        for (error, guess) in self.errors.iter_mut().zip(guesses) {
            *error += fading * ((guess - y).powi(2) - *error);
        }
        self.inputs.resize(inputs.len(), Input::default());
        let gaps = self.inputs.iter().zip(inputs).map(|(Input(centre, _), x)| x - centre);
        let norm = INTERCEPT + gaps.map(|gap| gap * gap).sum::<f64>();
        let youth = EARLY_ROWS / (EARLY_ROWS + self.rows);
        self.rows += 1.0;
        let steps: [f64; MODELS] = std::array::from_fn(|model| {
            let rate = RATES[model] + youth * EARLY_RATES[model];
            (rate * in_rows).min(1.0) * (y - guesses[1 + model]) / norm
        });
        // Centres follow the leaf's rows, and the intercepts make up for each move.
        let pull = (weight / self.targets.weight()).max(FADING);
        let mut intercepts: [f64; MODELS] =
            std::array::from_fn(|model| self.intercepts[model] + INTERCEPT * steps[model]);
        for (Input(centre, weights), x) in self.inputs.iter_mut().zip(inputs) {
            let gap = x - *centre;
            *centre += pull * gap;
            for model in 0..MODELS {
                weights[model] += steps[model] * gap;
                intercepts[model] += weights[model] * pull * gap;
            }
        }
        self.intercepts = intercepts;
    }
}

impl Summary for QuantitySummary {
    fn new(_: usize) -> Self {
        let targets = Moments::default();
        Self {
            targets,
            intercepts: [0.0; MODELS],
            inputs: Vec::new(),
            errors: Guesses::default(),
            rows: 0.0,
        }
    }

    fn heap_bytes(width: usize, _: usize) -> usize {
        width * size_of::<Input>()
    }

    fn weight(&self) -> f64 {
        self.targets.weight()
    }

    fn promise(&self) -> f64 {
        self.targets.weight() * self.targets.variance()
    }

    fn lead_range(&self) -> f64 {
        f64::from(self.targets.variance() > 0.0)
    }
}
