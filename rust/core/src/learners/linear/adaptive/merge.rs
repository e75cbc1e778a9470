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

    /// Adds to `own` what `other` has learned since `start`. `scales` bring the weights of the two
    /// to the scale of the merged target.
    fn join(
        &self,
        own: &mut Self::State,
        other: &Self::State,
        start: &Self::State,
        rare: Lanes,
        scales: [f32; 2],
    );

    /// The state of the opposite weight. Zeros stay all zero bits, which a saved table leaves out.
    fn negated(&self, state: Self::State) -> Self::State;
}

impl Joining for AdaGrad {
    fn settling(&self, bank: usize) -> [f64; LANES] {
        // Slow lanes need not keep up, because the mixture turns to faster ones.
        self.rates[bank].map(|rate| (RARE_OCCURRENCES / f64::from(rate)).min(50.0))
    }

    #[inline(always)]
    fn join(
        &self,
        own: &mut Self::State,
        other: &Self::State,
        start: &Self::State,
        rare: Lanes,
        scales: [f32; 2],
    ) {
        for (lane, rare) in rare.into_iter().enumerate() {
            let weights = [own.weight[lane], other.weight[lane]];
            let first = start.weight[lane];
            let gained = [own.squares[lane], other.squares[lane]]
                .map(|now| (now - start.squares[lane]).max(0.0));
            // A change of scale is common to both, so it counts once.
            let rescaled = 0.5 * (scales[0] + scales[1]) * first;
            let changes = [0, 1].map(|side| scales[side] * weights[side] - rescaled);
            let moved = weights.map(|weight| weight != first);
            own.weight[lane] = rescaled + blend(changes, moved, gained, start.squares[lane], rare);
            own.squares[lane] += gained[1];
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
    #[inline(always)]
    fn join(
        &self,
        own: &mut Self::State,
        other: &Self::State,
        start: &Self::State,
        rare: Lanes,
        _: [f32; 2],
    ) {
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
        let change = blend(changes, [own != start, true], gained, start.root_n.powi(2), rare[0]);
        own.root_n = own.root_n.hypot(gained[1].sqrt());
        own.z = (weight(start) + change) * (floor + own.root_n);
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
        let scales = self.objective.merge(&merge.part(|learner| &learner.objective));
        let squares_of = self.occurrences.merge(&merge.part(|learner| &learner.occurrences));
        let banks = self.objective.mixture.banks();
        with_rule!(self.rule, rule => {
            let rare: Vec<_> = (0..banks).map(|bank| rule.settling(bank).map(&squares_of)).collect();
            self.states.merge(&merge.part(|learner| &learner.states), |unit, own, other, start| {
                let bank = if banks == 1 { 0 } else { unit % banks };
                rule.join(own, other, start, rare[bank], scales)
            })
        })
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        if order.len() == 2 {
            return with_rule!(self.rule, rule => {
                self.states.unit_mut(0).iter_mut().for_each(|state| *state = rule.negated(*state));
                Ok(())
            });
        }
        self.states.reorder(order, self.objective.mixture.banks());
        self.objective.handicaps.reorder(order);
        Ok(())
    }
}

impl Adaptive {
    /// Gives class 0 the opposite weights of class 1.
    pub(super) fn oppose_first_class(&mut self) -> Result<()> {
        let banks = self.objective.mixture.banks();
        let stride = self.states.stride();
        with_rule!(self.rule, rule => {
            for units in self.states.unit_mut(0).chunks_exact_mut(stride) {
                (0..banks).for_each(|bank| units[bank] = rule.negated(units[banks + bank]));
            }
            Ok(())
        })
    }
}
