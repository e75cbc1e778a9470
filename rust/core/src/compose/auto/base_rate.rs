//! The frequency of each class, or the mean of a quantity: where the blends start from.

use super::backlog;
use crate::learn::link::Link;
use crate::learn::merge::reorder;
use crate::learn::prelude::*;

/// It is a mean over at most about this many rows.
const BASE_ROWS: f64 = 1e6;
/// A member's score counts as no further from the base rate's than this.
const FURTHEST: f64 = 1e3;

/// Each unit's score for the base rate alone.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BaseScores(Vec<f64>);

impl BaseScores {
    #[inline(always)]
    pub fn score(&self, unit: usize) -> f64 {
        self.0[unit]
    }

    /// A member's score as a term: its distance from the base rate's, in the target's deviations.
    #[inline(always)]
    pub fn term(&self, unit: usize, score: f64, per_deviation: f64) -> f64 {
        ((score - self.0[unit]) * per_deviation).clamp(-FURTHEST, FURTHEST)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BaseRate {
    sums: Vec<f64>,
    weight: f64,
    /// As of the last multiple of 16 rows or new class.
    #[serde(rename = "scores")]
    pub latest: BaseScores,
    /// While there is a backlog, the scores from about its start and those that will follow them.
    #[serde(default)]
    earlier: Option<[BaseScores; 2]>,
    #[serde(default)]
    next_turn: u64,
}

impl BaseRate {
    pub fn new(link: &Link) -> Self {
        let sums = vec![0.0; link.classes().max(1)];
        Self { sums, weight: 0.0, latest: BaseScores(vec![0.0]), earlier: None, next_turn: 0 }
    }

    /// As old as the steady members. A fresher one would beat them in each run of one class, which
    /// that of a shipped model cannot.
    #[inline(always)]
    pub fn stale(&self) -> &BaseScores {
        self.earlier.as_ref().map_or(&self.latest, |[stale, _]| stale)
    }

    #[inline(always)]
    pub fn learn(&mut self, target: f64, weight: f64, link: &Link) {
        self.weight += weight;
        match link.classes() {
            0 => self.sums[0] += weight * target,
            _ => self.sums[target as usize] += weight,
        }
        if link.rows() < 64 || link.rows().is_multiple_of(16) {
            self.score_sums(link);
            self.age(link.rows());
        }
    }

    /// The stale scores are one to two turns old, so a turn is two thirds of the backlog.
    #[inline(never)]
    fn age(&mut self, rows: u64) {
        let turn = backlog::length_after(rows) * 2 / 3;
        if turn > 0 && rows >= self.next_turn {
            let next = self.earlier.take().map_or_else(|| self.latest.clone(), |[_, next]| next);
            self.earlier = Some([next, self.latest.clone()]);
            self.next_turn = rows + turn;
        }
    }

    /// Brings the stale scores up to the latest, as when the backlog is cleared.
    pub fn catch_up(&mut self) {
        self.earlier = None;
    }

    /// Brings both up to date after a change of the classes or the sums.
    pub fn refresh(&mut self, link: &Link) {
        self.score_sums(link);
        self.catch_up();
    }

    #[inline(never)]
    fn score_sums(&mut self, link: &Link) {
        let kept = (BASE_ROWS / self.weight).min(1.0);
        self.sums.resize(link.classes().max(1), 0.0);
        self.sums.iter_mut().chain([&mut self.weight]).for_each(|sum| *sum *= kept);
        let log_count = |sum: &f64| (sum + 0.5).ln();
        let BaseScores(scores) = &mut self.latest;
        scores.clear();
        match &self.sums[..] {
            [sum] => scores.push(sum / self.weight.max(1e-300)),
            [first, second] => scores.push(log_count(second) - log_count(first)),
            sums => scores.extend(sums.iter().map(|sum| log_count(sum) - log_count(&self.weight))),
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>, link: &Link) {
        let own = self.sums.iter_mut().chain([&mut self.weight]);
        for (own, other) in own.zip(merge.other.sums.iter().chain([&merge.other.weight])) {
            *own = merge.mean(*own, *other);
        }
        self.refresh(link);
    }

    pub fn reorder_classes(&mut self, order: &[usize], link: &Link) {
        reorder(&mut self.sums, order, 1, order.len());
        self.refresh(link);
    }
}
