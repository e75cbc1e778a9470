//! Weighing the members of a model: for its next row, and for rows long after it stopped learning.
//!
//! A prediction is a weighted mean of the members' and of the base rate. A member that chases the
//! last few labels is the best while they keep coming, and can be the worst without them. So:
//!
//! - the *live* shares follow the latest labels, by a [`Tracker`];
//! - once labels come late, they are the shares that would have made the best served predictions;
//! - the *steady* shares, which a frozen model keeps, are the best for stale copies of the members.
//!
//! The last two are fitted by a [`Stack`] to a sample of the rows. For each row, the owner calls
//! [`Mixer::next_row`], does what that asks, and then calls one of the `track` methods.

mod stack;
mod tracker;

use serde::{Deserialize, Serialize};

use crate::base::random::evenly_spread;
use crate::base::simd::Simd;
use crate::learn::merge::Merge;
use stack::Stack;
pub use stack::{Sample, likelihood_slope};
use tracker::Tracker;

/// Members come in *banks* of this many, which fill a vector.
pub const LANES: usize = 4;
/// The most banks.
pub const MAX_BANKS: usize = 4;
/// A number for each member.
pub type PerMember = [[f64; LANES]; MAX_BANKS];

/// The rows before the first snapshot.
const FIRST_SNAPSHOT: u64 = 512;
/// A snapshot serves for a tenth of the rows before it, within these limits. Where the rows
/// that matter are rare, it may serve until it has met a fair number of them.
const SNAPSHOT_ROWS: (u64, u64) = (128, 1 << 15);
/// About so many rows are sampled for each snapshot, and at most one in eight.
const SAMPLES_PER_SNAPSHOT: f64 = 128.0;
/// With fewer samples, the steady shares are the live ones.
const FEWEST_SAMPLES: u64 = 64;
/// The shares for late labels take a step after this many samples.
const REFIT_EVERY: u64 = 64;
/// The most steps from the live shares to the steady ones.
const STEADY_STEPS: usize = 24;

/// Each member's share in a prediction. With the base rate's, they sum to 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shares {
    members: PerMember,
    count: usize,
    /// The share of the base rate: the frequency of a class, or the mean of a target.
    pub base: f64,
}

impl Shares {
    fn new(members: &[f64], base: f64) -> Self {
        let mut padded = PerMember::default();
        padded.as_flattened_mut().iter_mut().zip(members).for_each(|(out, share)| *out = *share);
        Self { members: padded, count: members.len().min(MAX_BANKS * LANES), base }
    }

    /// The share of each member.
    #[inline(always)]
    pub fn members(&self) -> &[f64] {
        &self.members.as_flattened()[..self.count]
    }

    /// The members' shares, and then the base rate's.
    pub fn with_base(&self) -> Vec<f64> {
        self.members().iter().copied().chain([self.base]).collect()
    }

    /// The members' part of a prediction, from their own in `banks`.
    #[inline(always)]
    pub fn mix(&self, banks: &[[f32; LANES]]) -> f64 {
        // Adding to -0 costs nothing.
        let mut sum = -0.0;
        for (bank, &[w, x, y, z]) in banks.iter().enumerate() {
            let [a, b, c, d] = self.members[bank];
            sum += (a * f64::from(w) + b * f64::from(x)) + (c * f64::from(y) + d * f64::from(z));
        }
        sum
    }
}

/// What the mixer asks of its owner for one labelled row.
#[derive(Clone, Copy)]
pub struct Request {
    /// To replace the stale copy of the members by the present ones, before the row is learned.
    pub snapshot: bool,
    /// To judge the row, as a [`Sample`] of this many times its weight.
    pub sample: Option<f64>,
}

/// The shares of up to 16 members and the base rate.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mixer {
    tracker: Tracker,
    /// Over the members, the base rate and the tracker's mix, from the first late label on.
    served: Option<Stack>,
    /// Over the members and the base rate.
    stale: Stack,
    /// The live shares, where they are not the tracker's.
    blended: Option<Shares>,
    rows: u64,
    next_snapshot: u64,
    /// The chance that a usual row is sampled.
    sampling: f64,
    /// The largest importance of late.
    rarest: f64,
}

impl Mixer {
    /// Equal shares for so many members.
    pub fn new(members: usize) -> Self {
        Self::around(Tracker::new(members))
    }

    /// A mixer of format 1, which tracks as it did then and takes every label as prompt.
    pub fn of_format_1(shares: &[f64], recent_loss: f64, weight: f64) -> Self {
        Self::around(Tracker::of_format_1(shares, recent_loss, weight))
    }

    fn around(tracker: Tracker) -> Self {
        Self {
            stale: Stack::new(tracker.shares.with_base()),
            tracker,
            served: None,
            blended: None,
            rows: 0,
            next_snapshot: FIRST_SNAPSHOT,
            sampling: 1.0,
            rarest: 1.0,
        }
    }

    /// The shares for the next row.
    #[inline(always)]
    pub fn live(&self) -> &Shares {
        self.blended.as_ref().unwrap_or(&self.tracker.shares)
    }

    /// The shares that follow the latest labels. Their mix is the last prediction of a served sample.
    pub fn tracking(&self) -> &Shares {
        &self.tracker.shares
    }

    /// The number of members.
    #[inline(always)]
    pub fn members(&self) -> usize {
        self.tracker.shares.count
    }

    /// Whether there is more than one member to weigh.
    #[inline(always)]
    pub fn mixes(&self) -> bool {
        self.members() > 1
    }

    /// The banks that the members fill.
    #[inline(always)]
    pub fn banks(&self) -> usize {
        self.members().div_ceil(LANES)
    }

    /// Whether served predictions are worth keeping until their labels come.
    pub fn takes_late_labels(&self) -> bool {
        self.mixes() && !self.tracker.is_of_format_1()
    }

    /// Whether a label has come late. From then on, it wants every sample as served.
    pub fn has_late_labels(&self) -> bool {
        self.served.is_some()
    }

    /// Counts a labelled row. It is `importance` times as likely to be sampled as a usual one.
    #[inline(always)]
    pub fn next_row(&mut self, importance: f64) -> Request {
        let snapshot = self.rows >= self.next_snapshot;
        if snapshot {
            let longest = SNAPSHOT_ROWS.1.max((SAMPLES_PER_SNAPSHOT * self.rarest) as u64);
            let span = (self.rows / 10).clamp(SNAPSHOT_ROWS.0, longest);
            self.rarest *= 0.5;
            self.next_snapshot = self.rows + span;
            self.sampling = (SAMPLES_PER_SNAPSHOT / span as f64).min(0.125);
        }
        self.rows += 1;
        self.rarest = self.rarest.max(importance);
        let chance = (importance * self.sampling).min(1.0);
        Request { snapshot, sample: (evenly_spread(self.rows) < chance).then(|| chance.recip()) }
    }

    /// Takes the predictions that stale members and a stale base rate made, in that order.
    pub fn judge_stale(&mut self, sample: Sample) {
        self.stale.push(sample);
    }

    /// Takes the predictions that the members, the base rate and [`Self::tracking`] made when a row
    /// was served. `slope` is that of the loss, at a prediction and a target.
    pub fn judge_served(&mut self, sample: Sample, slope: impl Fn(f64, f64) -> f64) {
        let tracker_alone = || [vec![0.0; self.tracker.shares.count + 1], vec![1.0]].concat();
        let served = self.served.get_or_insert_with(|| Stack::new(tracker_alone()));
        served.push(sample);
        if served.count().is_multiple_of(REFIT_EVERY) {
            served.improve(&slope);
        }
    }

    /// Follows the `likelihoods` that the members gave the class of a row, bank by bank.
    #[inline(always)]
    pub fn track_likelihoods<S: Simd>(
        &mut self,
        simd: S,
        likelihoods: &[[f32; LANES]],
        weight: f64,
    ) {
        self.tracker.weigh_by_likelihood(simd, likelihoods, weight);
        self.blend();
    }

    /// Follows the members' `losses` on a row, bank by bank, beside that of their mix.
    #[inline(always)]
    pub fn track_losses<S: Simd>(
        &mut self,
        simd: S,
        losses: &mut [[f64; LANES]],
        mixed_loss: f64,
        weight: f64,
    ) {
        self.tracker.weigh_by_loss(simd, losses, mixed_loss, weight);
        self.blend();
    }

    #[inline(always)]
    fn blend(&mut self) {
        let Some(served) = &self.served else { return };
        let &[ref members @ .., base, tracked] = served.shares() else { return };
        let mut shares = Shares { base, ..self.tracker.shares };
        for (share, own) in shares.members.as_flattened_mut().iter_mut().zip(members) {
            *share = own + tracked * *share;
        }
        self.blended = Some(shares);
    }

    /// A mixer for a frozen model, whose live shares are the steady ones.
    pub fn frozen(&self, slope: impl Fn(f64, f64) -> f64) -> Self {
        let mut steady = *self.live();
        if self.stale.count() >= FEWEST_SAMPLES {
            let mut stack = self.stale.starting_from(steady.with_base());
            (0..STEADY_STEPS).all(|_| stack.improve(&slope));
            let (members, base) = stack.shares().split_at(self.members());
            steady = Shares::new(members, base[0]);
        }
        Self { blended: Some(steady), ..Self::around(self.tracker) }
    }

    /// Takes in what the other has learned since their common start.
    pub fn merge(&mut self, merge: &Merge<Self>) {
        self.tracker.merge(&merge.part(|mixer| &mixer.tracker));
        self.stale.merge(&merge.part(|mixer| &mixer.stale));
        self.served = self.served.take().or_else(|| merge.other.served.clone());
        merge.add(&mut self.rows, |mixer| mixer.rows);
        self.blend();
    }
}
