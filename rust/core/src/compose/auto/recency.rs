//! What the latest labels say beyond the steady blend: overall, and for the keys of a row.

use bytemuck::{Pod, Zeroable};

use crate::base::random::scramble;
use crate::data::views::Event;
use crate::learn::prelude::*;

/// How fast the overall means follow a label.
const RATES: [f64; 2] = [0.6, 0.03];
/// How fast a key's mean follows a residual.
const KEY_RATE: f32 = 0.2;
/// There are `2^BITS` keys in memory, from so many fields.
const BITS: u32 = 16;
const MOST_FIELDS: usize = 32;
/// The rate of the fields' weights, and what is left of a squared gradient after a row.
const RATE: f32 = 0.03;
const FADING: f32 = 0.999;

/// Fast means of one unit's outcomes, and of the steady blend's residuals.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Overall {
    outcomes: [f64; 2],
    residuals: [f64; 2],
}

impl Overall {
    /// Those of the other of two classes.
    pub fn of_other_class(self) -> Self {
        Self {
            outcomes: self.outcomes.map(|mean| 1.0 - mean),
            residuals: self.residuals.map(|mean| -mean),
        }
    }

    /// How far each suggests that the steady `prediction` is off.
    #[inline(always)]
    pub fn gaps(&self, prediction: f64) -> [f64; 4] {
        let [fast, slow] = self.outcomes;
        [fast - prediction, slow - prediction, self.residuals[0], self.residuals[1]]
    }

    #[inline(always)]
    pub fn learn(&mut self, prediction: f64, outcome: f64) {
        for (at, rate) in RATES.into_iter().enumerate() {
            self.outcomes[at] += rate * (outcome - self.outcomes[at]);
            self.residuals[at] += rate * (outcome - prediction - self.residuals[at]);
            // Neither may fade into the slow subnormal numbers.
            self.outcomes[at] = self.outcomes[at] + 1e-100 - 1e-100;
        }
    }
}

/// The latest key to hash here.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Recent {
    /// One more than its id.
    tag: u32,
    outcome: f32,
    residual: f32,
}

/// For each field, how far its key's last outcome and its mean residual suggest a prediction is off.
pub type Gaps = [[f32; 2]; MOST_FIELDS];

/// A linear model of the steady blend's error, on the [`Gaps`] of a row.
#[derive(Clone, Serialize, Deserialize)]
pub struct ByKey {
    recent: Table<Recent>,
    weights: Gaps,
    squared_gradients: Gaps,
    squared_error: f32,
}

#[inline(always)]
fn each_key(event: Event<f32>, mut visit: impl FnMut(usize, usize, u32)) {
    for keyed in event.keys().filter(|keyed| (keyed.field as usize) < MOST_FIELDS) {
        let place = scramble(keyed.id().into()) >> (u64::BITS - BITS);
        visit(keyed.field as usize, place as usize, keyed.id() + 1);
    }
}

impl ByKey {
    pub fn new() -> Result<Self> {
        let blank = Gaps::default();
        Ok(Self {
            recent: Table::zeros(&[1 << BITS])?,
            weights: blank,
            squared_gradients: blank,
            squared_error: 1.0,
        })
    }

    /// Outcomes and residuals are in the target's units, and gaps in its deviations times `gain`.
    #[inline(always)]
    pub fn gaps(&self, event: Event<f32>, prediction: f64, gain: f64) -> Gaps {
        let mut gaps = Gaps::default();
        each_key(event, |field, place, tag| {
            let recent = self.recent[place];
            let gain = if recent.tag == tag { gain } else { 0.0 };
            let found = [f64::from(recent.outcome) - prediction, recent.residual.into()];
            gaps[field] = found.map(|gap| (gain * gap).clamp(-20.0, 20.0) as f32);
        });
        gaps
    }

    #[inline(always)]
    pub fn correction(&self, gaps: &Gaps) -> f64 {
        let mut sums = [0.0; 8];
        let weights = self.weights.as_flattened().as_chunks::<8>().0;
        for (weights, gaps) in weights.iter().zip(gaps.as_flattened().as_chunks::<8>().0) {
            sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * gaps[lane]);
        }
        sums.iter().sum::<f32>().into()
    }

    /// Takes a step of RMSprop on the `error` of the corrected prediction.
    #[inline(always)]
    pub fn step(&mut self, gaps: &Gaps, error: f64) {
        let error = error.clamp(-20.0, 20.0) as f32;
        self.squared_error += 0.01 * (error * error + 1e-9 - self.squared_error);
        let floor = 10.0 * self.squared_error * self.squared_error + 1e-20;
        let states = self
            .weights
            .as_flattened_mut()
            .iter_mut()
            .zip(self.squared_gradients.as_flattened_mut());
        for ((weight, squared), gap) in states.zip(gaps.as_flattened()) {
            let gradient = error * gap;
            *squared = FADING * *squared + gradient * gradient + 1e-25;
            *weight -= RATE * gradient / (*squared + floor).sqrt();
        }
    }

    #[inline(always)]
    pub fn remember(&mut self, event: Event<f32>, prediction: f64, outcome: f64) {
        each_key(event, |_, place, tag| {
            let recent = &mut self.recent[place];
            let residual = if recent.tag == tag { recent.residual } else { 0.0 };
            let residual = residual + KEY_RATE * ((outcome - prediction) as f32 - residual);
            *recent = Recent { tag, outcome: outcome as f32, residual };
        });
    }
}
