//! How the slots of two adaptive learners join.
//!
//! Two learners that have met a feature often have both moved its weight to where it belongs, so
//! their changes should be averaged; adding them overshoots. If they have met it rarely, each has
//! gone only part of the way, and their changes should add. With `g` for what a learner has added
//! to the feature's squared gradients, the merged change is
//!
//! `((rare + g₁)·change₁ + (rare + g₂)·change₂) / (rare + g₁ + g₂)`
//!
//! which adds well below `rare`, and is a mean weighted by `g` well above it.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::ftrl::Ftrl;
use super::rule::Rule;
use super::{LANES, Lanes, MAX_GRADIENT};
use crate::learn::merge::Merge;

/// One row in this many is measured.
const SAMPLING: u64 = 127;
/// At a rate of 1, a weight has come most of its way after this many occurrences.
const RARE_OCCURRENCES: f64 = 10.0;
/// A feature in more than this share of the rows is never rare.
const RARE_SHARE: f64 = 0.01;

/// A sample of what one occurrence of a feature adds to its squared gradients.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Occurrences {
    rows: u64,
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
            self.measure(row, slopes.iter().map(square).sum::<f64>() / slopes.len() as f64);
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

/// One merge's rule for slots.
pub struct Joining {
    ftrl: Option<Ftrl>,
    /// `rare` for each bank of lanes.
    rare: Vec<Lanes>,
    /// What brings the weights of the two learners to the scale of the merged target.
    scales: [f32; 2],
}

impl Joining {
    pub fn new(
        rule: &Rule,
        seen: &mut Occurrences,
        merge: &Merge<Occurrences>,
        scales: [f32; 2],
    ) -> Self {
        let squares_of = seen.merge(merge);
        let rare =
            |rate: f32, most: f64| squares_of((RARE_OCCURRENCES / f64::from(rate)).min(most));
        let (ftrl, rare) = match rule {
            // Slow lanes need not keep up, because the mixture turns to faster ones.
            Rule::AdaGrad(banks) => {
                (None, banks.iter().map(|rates| rates.map(|rate| rare(rate, 50.0))).collect())
            }
            Rule::Ftrl(rule) => (Some(*rule), vec![[rare(rule.alpha, 100.0); LANES]]),
            Rule::FrozenLanes | Rule::FrozenSingle => (None, vec![Lanes::default()]),
        };
        Self { ftrl, rare, scales }
    }

    /// Adds to `mine`, a slot of unit `unit`, what `other` has learned since `start`.
    #[inline(always)]
    pub fn join(&self, unit: usize, mine: &mut [f32], other: &[f32], start: &[f32]) {
        let rare = self.rare[if self.rare.len() == 1 { 0 } else { unit % self.rare.len() }];
        if let Some(rule) = self.ftrl {
            return join_ftrl(rule, rare[0], mine, other, start);
        }
        let slots = (mine.first_chunk_mut(), other.first_chunk(), start.first_chunk());
        let (Some(mine), Some(other), Some(start)) = slots else { return };
        let (own, other, start): ([f32; 2 * LANES], &[f32; 2 * LANES], &[f32; 2 * LANES]) =
            (*mine, other, start);
        for (weight, sum) in (0..LANES).map(|lane| (lane, LANES + lane)) {
            let gained = [own[sum] - start[sum], other[sum] - start[sum]].map(|gain| gain.max(0.0));
            let changes = [
                self.scales[0] * own[weight] - start[weight],
                self.scales[1] * other[weight] - start[weight],
            ];
            let moved = [own[weight] != start[weight], other[weight] != start[weight]];
            // A change of scale is common to both, so it counts once.
            let drift = (0.5 * (self.scales[0] + self.scales[1]) - 1.0) * start[weight];
            let changes = changes.map(|change| change - drift);
            mine[weight] =
                start[weight] + drift + blend(changes, moved, gained, start[sum], rare[weight]);
            mine[sum] += gained[1];
        }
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

/// Blends the weights as they are before the L1 penalty, and adds the changes in `n`.
#[inline(always)]
fn join_ftrl(rule: Ftrl, rare: f32, mine: &mut [f32], other: &[f32], start: &[f32]) {
    if other == start {
        return;
    }
    let floor = (rule.beta + rule.alpha * rule.l2).max(1e-20);
    let weight = |slot: &[f32]| slot[0] / (floor + slot[1]);
    let gain = |slot: &[f32]| ((slot[1] - start[1]) * (slot[1] + start[1])).max(0.0);
    let changes = [weight(mine) - weight(start), weight(other) - weight(start)];
    let (gained, old) = ([gain(mine), gain(other)], start[1] * start[1]);
    let merged = weight(start) + blend(changes, [mine != start, true], gained, old, rare);
    mine[1] = mine[1].hypot(gained[1].sqrt());
    mine[0] = merged * (floor + mine[1]);
}

/// Makes a slot score the other class of two.
pub fn negate(slot: &mut [f32]) {
    let half = slot.len() / 2;
    // Subtracting keeps an untouched slot all zero bits, which a saved table leaves out.
    slot[..half].iter_mut().for_each(|value| *value = 0.0 - *value);
}
