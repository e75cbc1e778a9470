//! Online bagging and boosting over any learner, and forests, which are a kind of bag.
//!
//! Both work through a block of rows one member at a time. A draw depends only on the seed, the
//! row's number and the member, so blocks, threads and restarts do not change a result.

mod bagging;
mod boosting;
mod factory;
mod forest;
mod poisson;
mod settings;

use crate::learn::learner::Learner;
use crate::learn::settings::Spec;

/// Is made of learners that can stand alone.
pub trait Ensemble {
    /// The parameters of the members, and the members.
    fn members(&self) -> (&Spec, Vec<&dyn Learner>);
}

/// The class that a member's probabilities or scores name.
#[inline(always)]
fn class_of(columns: &[f64]) -> usize {
    match *columns {
        [score] => usize::from(score > 0.0),
        [first, second] => usize::from(second > first),
        _ => crate::base::simd::argmax(columns),
    }
}
