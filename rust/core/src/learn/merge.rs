//! Joining two learners that went on from a common start over different rows.

use std::ops::{Add, Sub};

use crate::learn::learner::Learner;
use crate::{Error, Result};

/// Can take in what another learner of its kind has learned.
pub trait Merging {
    /// Takes in what the other has learned since their common start, or says why it can't.
    /// After an error this learner is dropped.
    fn merge(&mut self, merge: &Merge) -> Result<()>;

    /// Before a merge, moves a classifier's classes: `slot` takes the state of `order[slot]`.
    /// There are at least two, all announced. A single score of two classes changes sign.
    fn reorder_classes(&mut self, _order: &[usize]) -> Result<()> {
        Err(Error::Unsupported("the models met their classes in different orders".into()))
    }
}

impl dyn Learner {
    /// This learner as [`Merging`], or why it is not.
    pub fn merging(&mut self) -> Result<&mut (dyn Merging + 'static)> {
        let cause = "what it learns from separate rows neither adds up nor averages to a valid \
                     state; feed one model all the rows";
        self.ability_mut::<dyn Merging>().ok_or_else(|| Error::Unsupported(cause.into()))
    }
}

/// What a learner is merged with. All three have the same settings, shape and class slots.
///
/// The result stands for a learner that went on from `start` over the rows of both, so it can
/// be merged again against the same start.
pub struct Merge<'a, T: ?Sized = dyn Learner> {
    /// The other learner. Where order matters, its rows come later.
    pub other: &'a T,
    /// What both began from; a learner that has learned nothing, if they began apart.
    pub start: &'a T,
    /// How many rows `other` has learned since the start.
    pub rows: u64,
    /// The part of `other` in the rows that the two have learned since the start, from 0 to 1.
    pub share: f64,
}

impl<'a> Merge<'a> {
    /// The learners as their own type.
    pub fn of<T: Learner>(&self) -> Result<Merge<'a, T>> {
        match (self.other.downcast(), self.start.downcast()) {
            (Some(other), Some(start)) => {
                Ok(Merge { other, start, rows: self.rows, share: self.share })
            }
            _ => Err(Error::Unsupported("the learners are of different kinds".into())),
        }
    }
}

impl<'a, T: ?Sized> Merge<'a, T> {
    /// The same merge for one part of the state, such as a table or a member.
    pub fn part<U: ?Sized>(&self, part: impl Fn(&'a T) -> &'a U) -> Merge<'a, U> {
        Merge {
            other: part(self.other),
            start: part(self.start),
            rows: self.rows,
            share: self.share,
        }
    }

    /// The mean of two values, by the rows behind each.
    #[inline]
    pub fn mean(&self, mine: f64, other: f64) -> f64 {
        mine + self.share * (other - mine)
    }

    /// Adds what the other has gained since the start to a count or sum.
    pub fn add<N: Total>(&self, mine: &mut N, total: impl Fn(&T) -> N) {
        *mine = *mine + (total(self.other) - total(self.start));
    }

    /// [`Self::add`] for each of a table of counts or sums.
    pub fn add_each<N: Total + 'a>(&self, mine: &mut [N], totals: impl Fn(&'a T) -> &'a [N]) {
        for ((mine, &other), &start) in
            mine.iter_mut().zip(totals(self.other)).zip(totals(self.start))
        {
            *mine = *mine + (other - start);
        }
    }
}

/// A number that accumulates.
pub trait Total: Copy + Add<Output = Self> + Sub<Output = Self> {}

impl<N: Copy + Add<Output = N> + Sub<Output = N>> Total for N {}

/// Reorders a table of `[any][class][run]` values: class `slot` takes what `order[slot]` had.
/// Each group of classes is `pitch` values long, padding included.
pub fn reorder<T: Clone>(values: &mut [T], order: &[usize], run: usize, pitch: usize) {
    let mut old = Vec::new();
    for group in values.chunks_exact_mut(pitch.max(1)) {
        old.clear();
        old.extend_from_slice(group);
        for (new, &from) in group.chunks_exact_mut(run.max(1)).zip(order) {
            new.clone_from_slice(&old[from * run..][..run]);
        }
    }
}
