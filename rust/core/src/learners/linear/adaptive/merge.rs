//! How the states of two adaptive learners join.
//!
//! Two learners that have met a feature often have both moved its weight to where it belongs, so
//! their changes should be averaged; adding them overshoots. If they have met it rarely, each has
//! gone only part of the way, and their changes should add. With `g` for what a learner has added
//! to the feature's squared gradients, the merged change is
//!
//! `((rare + g₁)·change₁ + (rare + g₂)·change₂) / (rare + g₁ + g₂)`
//!
//! which adds well below `rare`, and is a mean weighted by `g` well above it.

use super::adagrad::{self, AdaGrad};
use super::features::Features;
use super::ftrl::{self, Ftrl};
use super::learner::Adaptive;
use super::rule::{AnyRule, UpdateRule, with_rule};
use super::scales::size_in;
use super::{LANES, Lanes, MAX_GRADIENT};
use crate::learn::prelude::*;

/// One row in this many is measured.
const SAMPLING: u64 = 127;
/// At a rate of 1, a weight has come most of its way after this many occurrences.
const RARE_OCCURRENCES: f64 = 10.0;
/// A feature in more than this share of the rows is never rare.
const RARE_SHARE: f64 = 0.01;

/// A sample of what one occurrence of a feature adds to its squared gradients.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Occurrences {
    pub rows: u64,
    count: f64,
    squares: f64,
}

impl Occurrences {
    /// Takes note of a row and the slopes of its units.
    #[inline(always)]
    pub fn observe(&mut self, row: &Features, slopes: &[Lanes]) {
        self.rows += 1;
        if self.rows.is_multiple_of(SAMPLING) {
            let square = |lanes: &Lanes| f64::from(lanes[0].abs().min(MAX_GRADIENT)).powi(2);
            let mut sum = 0.0;
            for lanes in slopes {
                sum += square(lanes);
            }
            self.measure(row, sum / slopes.len() as f64);
        }
    }

    #[cold]
    fn measure(&mut self, row: &Features, squared_slope: f64) {
        for (_, &[value]) in row.groups::<1>().filter(|(_, value)| value[0] != 0.0) {
            self.count += 1.0;
            // Capped, or one column of large numbers would make all the others seem rare.
            self.squares += squared_slope * f64::from(value).powi(2).min(1.0);
        }
    }

    /// Takes the other in. Returns the squared gradients of so many occurrences, within limits.
    fn merge(&mut self, merge: &Merge<Self>) -> impl Fn(f64) -> f32 + use<> {
        merge.add(&mut self.rows, |seen| seen.rows);
        merge.add(&mut self.count, |seen| seen.count);
        merge.add(&mut self.squares, |seen| seen.squares);
        let each = (self.squares - merge.start.squares) / (self.count - merge.start.count).max(1.0);
        let most = RARE_SHARE * self.rows.saturating_sub(merge.start.rows) as f64;
        move |occurrences| (each * occurrences.min(most)) as f32
    }
}

/// A rule whose states can be merged.
trait Joining: UpdateRule {
    /// After how many occurrences a weight of `bank` has come most of its way, in each lane.
    fn settling(&self, bank: usize) -> [f64; LANES];

    /// What adds to a state of `bank` what another has learned since their start, given the squared
    /// gradients up to which a weight is `rare`. Its last argument brings the three weights to the
    /// merged scales of the target and the feature.
    fn joining(
        &self,
        bank: usize,
        rare: Lanes,
    ) -> impl Fn(&mut Self::State, &Self::State, &Self::State, [f32; 3]);

    /// The state of the opposite weight. Zeros stay all zero bits, which a saved table leaves out.
    fn negated(&self, state: Self::State) -> Self::State;
}

impl Joining for AdaGrad {
    fn settling(&self, bank: usize) -> [f64; LANES] {
        // Slow lanes need not keep up, because the mixer turns to faster ones.
        self.rates[bank].map(|rate| (RARE_OCCURRENCES / f64::from(rate)).min(50.0))
    }

    fn joining(
        &self,
        bank: usize,
        rare: Lanes,
    ) -> impl Fn(&mut Self::State, &Self::State, &Self::State, [f32; 3]) {
        let (slowest, forgets) = self.forgetful_lanes(bank);
        #[inline(always)]
        move |own, other, start, scales| {
            let gains = [*own, *other].map(|now| -> Lanes {
                std::array::from_fn(|lane| (now.squares[lane] - start.squares[lane]).max(0.0))
            });
            for (lane, rare) in rare.into_iter().enumerate() {
                let weights = [own.weight[lane], other.weight[lane]];
                let first = start.weight[lane];
                // A lane that forgets no longer shows how much it has met the feature.
                let gained = gains.map(|gains| gains[if forgets[lane] { slowest } else { lane }]);
                let rescaled = scales[2] * first;
                let changes = [0, 1].map(|side| scales[side] * weights[side] - rescaled);
                let moved = weights.map(|weight| weight != first);
                own.weight[lane] =
                    rescaled + blend(changes, moved, gained, start.squares[lane], rare);
                own.squares[lane] += gains[1][lane];
            }
        }
    }

    fn negated(&self, state: Self::State) -> Self::State {
        adagrad::State { weight: state.weight.map(|weight| 0.0 - weight), ..state }
    }
}

impl Joining for Ftrl {
    fn settling(&self, _: usize) -> [f64; LANES] {
        [(RARE_OCCURRENCES / f64::from(self.alpha)).min(100.0); LANES]
    }

    /// Blends the weights as they are before the L1 penalty, and adds the changes in `n`.
    fn joining(
        &self,
        _: usize,
        rare: Lanes,
    ) -> impl Fn(&mut Self::State, &Self::State, &Self::State, [f32; 3]) {
        #[inline(always)]
        move |own, other, start, _| {
            if other == start {
                return;
            }
            let floor = (self.beta + self.alpha * self.l2).max(1e-20);
            let weight = |state: &Self::State| state.z / (floor + state.root_n);
            let gain = |state: &Self::State| {
                ((state.root_n - start.root_n) * (state.root_n + start.root_n)).max(0.0)
            };
            let changes = [weight(own) - weight(start), weight(other) - weight(start)];
            let gained = [gain(own), gain(other)];
            let change =
                blend(changes, [own != start, true], gained, start.root_n.powi(2), rare[0]);
            own.root_n = own.root_n.hypot(gained[1].sqrt());
            own.z = (weight(start) + change) * (floor + own.root_n);
        }
    }

    fn negated(&self, state: Self::State) -> Self::State {
        ftrl::State { z: 0.0 - state.z, ..state }
    }
}

/// The merged change of a weight whose squared gradients summed to `old` at the start.
#[inline(always)]
fn blend(changes: [f32; 2], moved: [bool; 2], gained: [f32; 2], old: f32, rare: f32) -> f32 {
    // A sum can be too large to grow in an f32 while its weight still moves.
    let unseen = f32::EPSILON * old + 1e-30;
    let own = gained[0].max(if moved[0] { unseen } else { 0.0 });
    let other = gained[1].max(if moved[1] { unseen } else { 0.0 });
    let total = (rare + own + other).max(1e-30);
    (rare + own) / total * changes[0] + (rare + other) / total * changes[1]
}

impl Merging for Adaptive {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let [of_own, of_other] = self.objective.merge(&merge.part(|learner| &learner.objective));
        // A change of the target's scale is common to both, so it counts once.
        let of_target = [of_own, of_other, 0.5 * (of_own + of_other)];
        let squares_of = self.occurrences.merge(&merge.part(|learner| &learner.occurrences));
        self.row_weights.merge(&merge.part(|learner| &learner.row_weights));
        self.snapshot = None;
        let old_scales = self.scales.clone();
        if let Some((scales, other)) = self.scales.as_mut().zip(merge.other.scales.as_ref()) {
            scales.merge(other);
        }
        let scales = [&old_scales, &merge.other.scales, &merge.start.scales];
        let banks = self.objective.mixer.banks();
        with_rule!(self.rule, rule => {
            let joining = |bank| rule.joining(bank, rule.settling(bank).map(&squares_of));
            let joins: Vec<_> = (0..banks).map(joining).collect();
            let states = merge.part(|learner| &learner.states);
            self.states.merge(&states, |(feature, unit), own, other, start| {
                let size = size_in(&self.scales, feature);
                let factors = [0, 1, 2].map(|k| of_target[k] * (size / size_in(scales[k], feature)).min(1e6));
                joins[if banks == 1 { 0 } else { unit % banks }](own, other, start, factors)
            })
        })
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        self.objective.target.reorder(order);
        self.row_weights.reorder(order);
        self.snapshot = None;
        if order.len() == 2 {
            return with_rule!(self.rule, rule => {
                self.states.unit_mut(0).iter_mut().for_each(|state| *state = rule.negated(*state));
                Ok(())
            });
        }
        self.states.reorder(order, self.objective.mixer.banks());
        self.objective.handicaps.reorder(order);
        Ok(())
    }
}

impl Adaptive {
    /// Gives class 0 the opposite weights of class 1.
    pub(super) fn oppose_first_class(&mut self) -> Result<()> {
        let banks = self.objective.mixer.banks();
        let stride = self.states.stride();
        with_rule!(self.rule, rule => {
            for units in self.states.unit_mut(0).chunks_exact_mut(stride) {
                (0..banks).for_each(|bank| units[bank] = rule.negated(units[banks + bank]));
            }
            Ok(())
        })
    }
}
