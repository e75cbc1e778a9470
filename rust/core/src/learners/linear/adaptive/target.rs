//! What is predicted, and its base rate.

use serde::{Deserialize, Serialize};

use crate::base::robust::RobustMoments;
use crate::learn::merge::{self, Merge};

/// The scale jumps at a target that has this share of all the variance, after so many rows.
const JUMP_SHARE: f64 = 0.1;
const SETTLED_ROWS: f64 = 200.0;

/// A target that has been taken in.
pub struct Added {
    /// A class as it is, or a quantity on the scores' scale.
    pub target: f64,
    /// If that scale has jumped, the factor on scores that keeps their predictions.
    pub rescaling: Option<f32>,
}

/// The weight of each class's rows so far.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClassCounts {
    each: Vec<f64>,
    total: f64,
}

impl ClassCounts {
    /// What a class starts with, so that no probability is 0.
    const PRIOR: f64 = 0.5;

    pub fn new(classes: usize) -> Self {
        Self { each: vec![Self::PRIOR; classes], total: Self::PRIOR * classes as f64 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.each.len()
    }

    #[inline(always)]
    pub fn frequency(&self, class: usize) -> f64 {
        self.each[class] / self.total
    }

    /// How many times rarer a class is than if all were equally common.
    #[inline(always)]
    pub fn rarity(&self, class: usize) -> f64 {
        self.total / (self.len() as f64 * self.each[class])
    }

    /// The weights of the rows so far, if there are two classes.
    #[inline(always)]
    pub fn of_two(&self) -> Option<[f64; 2]> {
        <[f64; 2]>::try_from(&self.each[..]).ok().map(|both| both.map(|own| own - Self::PRIOR))
    }

    #[inline(always)]
    pub fn add(&mut self, class: usize, weight: f64) {
        self.each[class] += weight;
        self.total += weight;
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Target {
    /// One of at least two classes.
    Classes(ClassCounts),
    /// A quantity as it is.
    Quantity,
    /// A quantity, standardised by its moments so far.
    Standardised(RobustMoments),
}

impl Target {
    /// The factor and offset from a score to the target's own scale.
    #[inline(always)]
    pub fn scale(&self) -> (f64, f64) {
        match self {
            Self::Standardised(moments) => (moments.deviation(), moments.mean()),
            _ => (1.0, 0.0),
        }
    }

    /// The base rate of a class; 0 for a quantity.
    #[inline(always)]
    pub fn frequency(&self, class: usize) -> f64 {
        if let Self::Classes(counts) = self { counts.frequency(class) } else { 0.0 }
    }

    /// Takes in a row's target. A wild quantity is believed only as far as its `prediction` went.
    #[inline(always)]
    pub fn add(&mut self, target: f64, weight: f64, prediction: impl Fn() -> f64) -> Added {
        let mut added = Added { target, rescaling: None };
        match self {
            Self::Classes(counts) => counts.add(target as u32 as usize, weight),
            Self::Quantity => {}
            Self::Standardised(moments) => {
                let old = **moments;
                let taken = moments.add(target, weight);
                let score = moments.standardised(taken);
                let is_jump = weight * score * score > JUMP_SHARE * moments.weight();
                if is_jump && old.weight() >= SETTLED_ROWS && moments.is_guarded() {
                    added.rescaling = Some((old.deviation() / moments.deviation()) as f32);
                }
                added.target = score;
                if taken != target {
                    let whole = moments.standardised(target);
                    let predicted = prediction() * added.rescaling.map_or(1.0, f64::from);
                    added.target = predicted.clamp(score.min(whole), score.max(whole));
                }
            }
        }
        added
    }

    /// What a loss compares the score in one of so many `columns` with, for an [`Added`] target:
    /// that quantity, or ±1.
    #[inline(always)]
    pub fn in_column(&self, target: f64, column: usize, columns: usize) -> f64 {
        let class = if columns == 1 { 1 } else { column };
        match self {
            Self::Classes(_) => 2.0 * f64::from(target as u32 as usize == class) - 1.0,
            _ => target,
        }
    }

    pub fn add_class(&mut self) {
        if let Self::Classes(counts) = self {
            counts.each.push(ClassCounts::PRIOR);
            counts.total += ClassCounts::PRIOR;
        }
    }

    pub fn reorder(&mut self, order: &[usize]) {
        if let Self::Classes(counts) = self {
            merge::reorder(&mut counts.each, order, 1, order.len());
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        match (self, merge.other, merge.start) {
            (Self::Standardised(own), Self::Standardised(other), Self::Standardised(start)) => {
                own.merge(other, start);
            }
            (Self::Classes(own), Self::Classes(other), Self::Classes(start)) => {
                for (class, count) in own.each.iter_mut().enumerate() {
                    *count += other.each[class] - start.each[class];
                }
                own.total += other.total - start.total;
            }
            _ => {}
        }
    }
}
