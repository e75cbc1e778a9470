//! What follows the latest labels, on top of the steady blend. A frozen scorer has none of it.

use super::blend::{Blend, Judged};
use super::member::Member;
use super::recency::{ByKey, Gaps, Overall};
use super::redundancy::Redundancy;
use super::sleep::Sleep;
use crate::data::views::Event;
use crate::learn::prelude::*;

/// The steady blend, the live linear member, the correction by key, four overall gaps, and padding.
pub const TERMS: usize = 8;
pub type Terms = [f64; TERMS];
pub const STEADY: usize = 0;
pub const LINEAR: usize = 1;
pub const BY_KEY: usize = 2;

const PRIOR: f64 = 0.05;
const DRIFT: f64 = 2e-6;

#[derive(Clone, Serialize, Deserialize)]
pub struct Live {
    pub linear: Member,
    /// One for each unit.
    pub overall: Vec<Overall>,
    by_key: ByKey,
    pub by_key_sleep: Sleep,
    pub blend: Blend<TERMS>,
    pub redundancy: Redundancy,
}

impl Live {
    pub fn new(linear: Member) -> Result<Self> {
        let mut weights = [0.0; TERMS];
        weights[STEADY] = 0.5;
        weights[LINEAR] = 0.5;
        Ok(Self {
            linear,
            overall: vec![Overall::default()],
            by_key: ByKey::new()?,
            by_key_sleep: Sleep::default(),
            blend: Blend::new(weights, PRIOR, DRIFT, true),
            redundancy: Redundancy::default(),
        })
    }

    /// The event, if its keys are followed: only where there is one score.
    #[inline(always)]
    fn followed<'a>(&self, event: Option<Event<'a, f32>>) -> Option<Event<'a, f32>> {
        event.filter(|_| self.overall.len() == 1 && self.by_key_sleep.is_awake())
    }

    /// The gaps of a row's keys from its steady `prediction`, in scores by `gain`.
    #[inline(always)]
    pub fn gaps(&self, event: Option<Event<f32>>, prediction: f64, gain: f64) -> Option<Gaps> {
        Some(self.by_key.gaps(self.followed(event)?, prediction, gain))
    }

    /// The terms of a unit, from its `steady` and `linear` ones.
    #[inline(always)]
    pub fn terms(
        &self,
        unit: usize,
        [steady, linear]: [f64; 2],
        gaps: Option<&Gaps>,
        prediction: f64,
        gain: f64,
    ) -> Terms {
        let by_key = gaps.map_or(0.0, |gaps| self.by_key.correction(gaps));
        let [a, b, c, d] =
            self.overall[unit].gaps(prediction).map(|gap| (gain * gap).clamp(-1e3, 1e3));
        [steady, linear, by_key, a, b, c, d, 0.0]
    }

    /// Follows a label whose row had these steady `predictions`, both in the target's units.
    #[inline(always)]
    pub fn remember(&mut self, event: Option<Event<f32>>, predictions: &[f64], outcomes: &[f64]) {
        if let Some(event) = self.followed(event) {
            self.by_key.remember(event, predictions[0], outcomes[0]);
        }
        for ((overall, &prediction), &outcome) in
            self.overall.iter_mut().zip(predictions).zip(outcomes)
        {
            overall.learn(prediction, outcome);
        }
    }

    /// Learns from the `error` that the correction by key left.
    #[inline(always)]
    pub fn correct(&mut self, gaps: &Gaps, error: f64) {
        self.by_key.step(gaps, error);
    }

    #[inline(always)]
    pub fn credit(&mut self, terms: &[Terms], row: Judged) {
        if self.by_key_sleep.is_awake() {
            self.by_key_sleep.worth += self.blend.worth(BY_KEY, terms, row);
        }
    }

    pub fn review(&mut self, rows: u64, wanted: f64) {
        if self.by_key_sleep.review(rows, wanted) {
            self.blend.remove(BY_KEY);
        }
    }
}
