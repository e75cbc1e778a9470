//! One round of boosting: the old trees fade, and a new one is fitted to what is left to explain.

use super::grow::{Grower, Limits};
use super::sample::{Sample, Totals};
use super::settings::BoostingParameters;
use super::tree::{STRIDE, Unit};
use super::window::{Derivatives, Window};
use crate::base::random::Random;
use crate::dispatch;
use crate::learn::link::Link;
use crate::learn::prelude::*;

/// A tree's weight has fallen by the exponential of this when it is dropped.
const FADING: f64 = 2.56;
/// While the window is filled once, each unit grows this many times its number of trees.
const TURNOVER: f64 = 1.25;
/// A unit grows at most one tree in so many rows.
const FEWEST_ROWS_PER_TREE: f64 = 4.0;
/// A split must gain this many times the dispersion, or the window would be learned by heart.
const LEAST_GAIN: f32 = 2.0;
/// How far a tree moves the merit of its inputs.
const MERIT_RATE: f32 = 0.1;

/// All that only learning needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Booster {
    parameters: BoostingParameters,
    seed: u64,
    pub window: Window,
    /// How much each input has lately gained, where 1 is its fair share.
    merits: Vec<f32>,
    grown: u64,
    /// The part of a tree that the rows have earned and not yet grown.
    due: f64,
    #[serde(skip)]
    buffers: Box<(Derivatives, Sample, Grower)>,
}

impl Booster {
    pub fn new(parameters: BoostingParameters, rows: usize, seed: u64) -> Self {
        let window = Window::new(rows);
        Self {
            parameters,
            seed,
            window,
            merits: Vec::new(),
            grown: 0,
            due: 0.0,
            buffers: Box::default(),
        }
    }

    /// Grows the trees that the last [`STRIDE`] rows have earned, taking the units in turn.
    pub fn catch_up(&mut self, units: &mut [Unit], link: &Link) {
        let count = units.len() as f64;
        let paced = self.window.len() as f64 / (TURNOVER * self.parameters.n_estimators as f64);
        self.due += STRIDE as f64 * count / paced.max(FEWEST_ROWS_PER_TREE).max(count / 2.0);
        if self.due >= 1.0 {
            self.window.score_new_rows(units);
        }
        while self.due >= 1.0 {
            let at = (self.grown % units.len() as u64) as usize;
            if link.is_softmax() {
                self.window.leave_softmax(at, units);
            }
            self.fade(at, &mut units[at]);
            self.fit(at, &mut units[at], link);
            if link.is_softmax() {
                self.window.join_softmax(at, &units[at]);
            }
            self.grown += 1;
            self.due -= 1.0;
        }
    }

    /// Fading averages away the noise of single trees, and lets the oldest go without a jolt.
    fn fade(&mut self, at: usize, unit: &mut Unit) {
        let count = self.parameters.n_estimators;
        if unit.trees.len() >= count
            && let Some(oldest) = unit.trees.pop_front()
        {
            self.window.add_tree(at, &oldest, -1.0);
        }
        let factor = (-FADING / count as f64).exp() as f32;
        unit.trees.iter_mut().for_each(|tree| tree.weight *= factor);
        let sums = &mut self.window.sums[at][..];
        // Adding and taking away 1e-30 keeps a sum that no tree renews from turning subnormal.
        dispatch!(_ => for sum in sums { *sum = *sum * factor + 1e-30 - 1e-30 });
    }

    fn fit(&mut self, at: usize, unit: &mut Unit, link: &Link) {
        let (derivatives, sample, grower) = &mut *self.buffers;
        let (_, deviation) = link.scale();
        let is_quantity = link.is_standardised();
        self.window.derive(at, unit, link, derivatives);
        let Totals { slope, curvature, dispersion } = Totals::of(derivatives);
        // The curvature of odds or of a rate changes with the score, so a whole step could overshoot.
        let shift = -slope / (curvature + 1.0);
        let shift = if is_quantity { shift } else { (shift / 2.0).clamp(-2.0, 2.0) };
        unit.intercept += f64::from(shift) * deviation;

        let mut random = Random::new(self.seed, self.grown);
        let noise = if is_quantity { dispersion.sqrt() } else { 1.0 };
        sample.draw_rows(derivatives, shift, noise, link.units(), &mut random);
        if sample.derivatives.is_empty() {
            return unit.trees.push_back(Default::default());
        }
        self.merits.resize(self.window.inputs.len(), 1.0);
        sample.draw_inputs(&self.merits, &mut random);
        sample.bin(&self.window, link.rows(), &mut random);
        let limits = Limits {
            leaves: self.parameters.max_leaf_nodes,
            ridge: self.parameters.l2_regularization as f32
                * if is_quantity { 1.0 } else { dispersion.max(1e-3) },
            least_gain: LEAST_GAIN * dispersion,
        };
        let (mut tree, gains) = grower.grow(sample, limits);
        tree.weight = (self.parameters.rate(link.classes() == 0) * deviation) as f32;
        self.window.add_tree(at, &tree, 1.0);
        unit.trees.push_back(tree);

        let fair = gains.iter().sum::<f32>() / sample.inputs.len() as f32;
        let rate = MERIT_RATE / (link.units() as f32).sqrt();
        for (&input, gain) in sample.inputs.iter().zip(gains).filter(|_| fair > 0.0) {
            self.merits[input] += rate * ((gain / fair).sqrt() - self.merits[input]);
        }
    }
}
