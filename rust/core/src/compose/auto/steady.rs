//! The members that learn late, and their blend. This is all that a frozen scorer keeps.

use super::base_rate::BaseRate;
use super::blend::{Blend, Judged};
use super::hedge::Hedge;
use super::member::{Kind, Member};
use super::redundancy::Redundancy;
use super::sleep::Sleep;
use crate::learn::link::Link;
use crate::learn::prelude::*;

/// One for each kind of member, and one that pads a vector.
pub const TERMS: usize = 4;
pub type Terms = [f64; TERMS];

/// The most that the weights sum to. A run of one class could raise them until every row is certain.
pub const MOST_WEIGHT: f64 = 1.5;
const PRIOR: f64 = 0.1;
const DRIFT: f64 = 1e-8;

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
            terms[member.kind as usize] =
                self.base.stale().term(unit, score(member), per_deviation);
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
        self.base.merge(&merge.part(|steady| &steady.base), link);
        Ok(())
    }

    pub fn reorder_classes(&mut self, order: &[usize], link: &Link) -> Result<()> {
        self.base.reorder_classes(order, link);
        self.members
            .iter_mut()
            .try_for_each(|member| member.learner.merging()?.reorder_classes(order))
    }
}
