//! The members that learn late, and their blend. This is all that a frozen scorer keeps.

use super::blend::{Blend, Judged};
use super::hedge::Hedge;
use super::member::{Kind, Member};
use super::redundancy::Redundancy;
use super::sleep::Sleep;
use crate::learn::link::Link;
use crate::learn::merge::reorder;
use crate::learn::prelude::*;

/// One for each kind of member, and one that pads a vector.
pub const TERMS: usize = 4;
pub type Terms = [f64; TERMS];

const PRIOR: f64 = 0.1;
const DRIFT: f64 = 1e-8;
/// The base rate is a mean over at most about this many rows.
const BASE_ROWS: f64 = 1e6;
/// A member's score counts as no further from the base rate's than this.
const FURTHEST: f64 = 1e3;

/// The frequency of each class, or the mean of a quantity.
#[derive(Clone, Serialize, Deserialize)]
pub struct BaseRate {
    sums: Vec<f64>,
    weight: f64,
    /// Each unit's score for that alone, as of the last multiple of 16 rows or new class.
    scores: Vec<f64>,
}

impl BaseRate {
    fn new(link: &Link) -> Self {
        Self { sums: vec![0.0; link.classes().max(1)], weight: 0.0, scores: vec![0.0] }
    }

    #[inline(always)]
    pub fn score(&self, unit: usize) -> f64 {
        self.scores[unit]
    }

    #[inline(always)]
    pub fn learn(&mut self, target: f64, weight: f64, link: &Link) {
        self.weight += weight;
        match link.classes() {
            0 => self.sums[0] += weight * target,
            _ => self.sums[target as usize] += weight,
        }
        if link.rows() < 64 || link.rows().is_multiple_of(16) {
            self.refresh(link);
        }
    }

    #[inline(never)]
    pub fn refresh(&mut self, link: &Link) {
        let kept = (BASE_ROWS / self.weight).min(1.0);
        self.sums.resize(link.classes().max(1), 0.0);
        self.sums.iter_mut().chain([&mut self.weight]).for_each(|sum| *sum *= kept);
        let log_count = |sum: &f64| (sum + 0.5).ln();
        self.scores.clear();
        match &self.sums[..] {
            [sum] => self.scores.push(sum / self.weight.max(1e-300)),
            [first, second] => self.scores.push(log_count(second) - log_count(first)),
            sums => {
                self.scores.extend(sums.iter().map(|sum| log_count(sum) - log_count(&self.weight)))
            }
        }
    }

    /// A member's score as a term: its distance from the base rate's, in the target's deviations.
    #[inline(always)]
    pub fn term(&self, unit: usize, score: f64, per_deviation: f64) -> f64 {
        ((score - self.scores[unit]) * per_deviation).clamp(-FURTHEST, FURTHEST)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Steady {
    /// The first is linear, and never sleeps.
    pub members: Vec<Member>,
    /// By kind.
    pub sleep: [Sleep; TERMS],
    pub blend: Blend<TERMS>,
    pub base: BaseRate,
    pub hedge: Hedge,
    pub redundancy: Redundancy,
}

impl Steady {
    pub fn new(members: Vec<Member>, link: &Link) -> Self {
        let mut weights = [0.0; TERMS];
        members
            .iter()
            .for_each(|member| weights[member.kind as usize] = 1.0 / members.len() as f64);
        let blend = Blend::new(weights, PRIOR, DRIFT, false);
        Self {
            members,
            sleep: Default::default(),
            blend,
            base: BaseRate::new(link),
            hedge: Hedge::default(),
            redundancy: Redundancy::default(),
        }
    }

    #[inline(always)]
    pub fn awake(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| self.sleep[member.kind as usize].is_awake())
    }

    pub fn awake_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Member> {
        self.members.iter_mut().filter(|member| self.sleep[member.kind as usize].is_awake())
    }

    /// The terms of one unit, given each member's score for it.
    #[inline(always)]
    pub fn terms(&self, unit: usize, per_deviation: f64, score: impl Fn(&Member) -> f64) -> Terms {
        let mut terms = [0.0; TERMS];
        for member in self.awake() {
            terms[member.kind as usize] = self.base.term(unit, score(member), per_deviation);
        }
        terms
    }

    /// Credits each member that may sleep with what it saves on a row.
    #[inline(always)]
    pub fn credit(&mut self, terms: &[Terms], row: Judged) {
        for member in &self.members[1..] {
            let kind = member.kind as usize;
            if self.sleep[kind].is_awake() {
                self.sleep[kind].worth += self.blend.worth(kind, terms, row);
            }
        }
    }

    pub fn review(&mut self, rows: u64, wanted: f64) {
        for member in &self.members[1..] {
            if self.sleep[member.kind as usize].review(rows, wanted) {
                self.blend.remove(member.kind as usize);
            }
        }
    }

    /// Drops the members that do not suit so many classes.
    pub fn keep_members_for(&mut self, classes: usize, rows: u64) {
        for member in self.members.extract_if(.., |member| !member.kind.suits(classes, rows)) {
            self.blend.remove(member.kind as usize);
        }
    }

    pub fn weight(&self, kind: Kind) -> f64 {
        self.blend.weights[kind as usize]
    }

    /// A copy with the members that are awake, each as `copy` makes it.
    pub fn with_awake(&self, copy: impl Fn(&Member) -> Member) -> Self {
        let members = self.awake().map(copy).collect();
        Self { members, blend: self.blend.clone(), base: self.base.clone(), ..*self }
    }

    pub fn merge(&mut self, merge: &Merge<Self>, link: &Link) -> Result<()> {
        if self.members.iter().any(|member| member.kind == Kind::Trees) {
            return Err(Error::Unsupported(
                "its boosted trees cannot be joined; set trees=False".into(),
            ));
        }
        for (at, member) in self.members.iter_mut().enumerate() {
            member.learner.merging()?.merge(&merge.part(|steady| &*steady.members[at].learner))?;
            // A member that is asleep in one model has no weight there.
            let kind = member.kind as usize;
            if merge.other.sleep[kind].is_awake() {
                self.sleep[kind] = merge.other.sleep[kind];
            }
        }
        self.blend.merge(&merge.other.blend, merge.share);
        let other = &merge.other.base;
        for (own, other) in self
            .base
            .sums
            .iter_mut()
            .chain([&mut self.base.weight])
            .zip(other.sums.iter().chain([&other.weight]))
        {
            *own = merge.mean(*own, *other);
        }
        self.base.refresh(link);
        Ok(())
    }

    pub fn reorder_classes(&mut self, order: &[usize], link: &Link) -> Result<()> {
        reorder(&mut self.base.sums, order, 1, order.len());
        self.base.refresh(link);
        self.members
            .iter_mut()
            .try_for_each(|member| member.learner.merging()?.reorder_classes(order))
    }
}
