//! Online bagging and boosting over any learner.
//!
//! Both work through a block of rows one member at a time. A draw depends only on the seed, the
//! row's number and the member, so blocks, threads and restarts do not change a result.

mod bagging;
mod boosting;
mod boosting_rules;
mod poisson;
mod poll;
mod recipe;
mod settings;

use crate::Result;
use crate::learner::Learner;
use crate::model::Model;
use bagging::Bagging;
use boosting::Boosting;

/// A copy of each member of an ensemble, as a model of its own. Other models have none.
pub fn members(model: &Model) -> Result<Vec<Model>> {
    let Some(learner) = model.learner() else { return Ok(Vec::new()) };
    let bagged = learner.downcast().map(Bagging::parts);
    let Some((recipe, members)) = bagged.or_else(|| learner.downcast().map(Boosting::parts)) else {
        return Ok(Vec::new());
    };
    let alone =
        |member: &dyn Learner| model.with_learner(recipe.spec().clone(), member.clone_learner());
    members.into_iter().map(alone).collect()
}

/// The class that a member's probabilities or scores name.
#[inline(always)]
fn class_of(columns: &[f64]) -> usize {
    match *columns {
        [score] => usize::from(score > 0.0),
        [first, second] => usize::from(second > first),
        _ => crate::metrics::best_column(columns),
    }
}
