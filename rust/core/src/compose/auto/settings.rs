//! The parameters of the two public classes, and the members that they stand for.

use super::Auto;
use super::member::Kind;
use crate::learn::link::{Link, classifier_and_regressor};
use crate::learn::loss::AnyLoss;
use crate::learn::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AutoParameters {
    fm: bool,
    trees: bool,
    random_state: Option<u64>,
}

impl Default for AutoParameters {
    fn default() -> Self {
        Self { fm: true, trees: true, random_state: None }
    }
}

impl AutoParameters {
    fn loss(&self, task: Task) -> Result<AnyLoss> {
        AnyLoss::chosen(None, 0.0, 0.5, task)
    }

    fn offers(&self, task: Task, output: Output) -> bool {
        Link::offers(None, task, output)
    }

    fn check(&self, _: Task) -> Result<()> {
        Ok(())
    }

    fn build(&self, task: Task, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        let kinds = [(Kind::Linear, true), (Kind::Machine, self.fm), (Kind::Trees, self.trees)];
        let kinds = kinds.into_iter().filter_map(|(kind, is_wanted)| is_wanted.then_some(kind));
        // A default model gives the same figures every time.
        Ok(Box::new(Auto::new(
            kinds,
            self.loss(task)?,
            task,
            shape,
            self.random_state.unwrap_or(0),
        )?))
    }
}

classifier_and_regressor!(AutoClassifier, AutoRegressor, AutoParameters);
