//! `fit`: from a data set to one trainee per score, and back to one model.

use serde::{Deserialize, Serialize};

use super::epochs::{Course, Trainee};
use super::learner::Sgd;
use super::linear::{Linear, Weight, with_linear};
use super::rule::Clock;
use super::settings::Plan;
use super::steps::Coding;
use crate::Result;
use crate::base::random::Random;
use crate::data::dataset::Dataset;
use crate::data::rows::Block;
use crate::learn::class_weight::ClassWeight;

/// What a `fit` did.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fit {
    /// The most epochs that a score took in the latest call.
    pub epochs: u64,
    /// For each score, what the stopping rule saw after each epoch.
    #[serde(skip)]
    pub objectives: Vec<Vec<f64>>,
}

impl Sgd {
    /// Reads from `data.given`: `seeds`, `held_out`, `coef_init`, `intercept_init`, `offset_init`.
    pub fn fit(&mut self, data: &Dataset) -> Result<()> {
        if self.plan.class_weight == Some(ClassWeight::Balanced) {
            self.balance_classes(data);
        }
        for name in ["coef_init", "intercept_init", "offset_init"] {
            data.given(name).map_or(Ok(()), |values| self.assign(name, values))?;
        }
        let (plan, weights) = (&self.plan, &self.class_weights);
        self.fit = Some(with_linear!(&mut self.linear, linear => linear.fit(data, plan, weights))?);
        Ok(())
    }

    fn balance_classes(&mut self, data: &Dataset) {
        let mut counts = vec![0.0; self.class_weights.len()];
        data.each_target(|_, slot, weight| counts[slot[0] as usize] += f64::from(weight > 0.0));
        let even = counts.iter().sum::<f64>() / counts.len() as f64;
        self.class_weights = counts.iter().map(|count| even / count.max(1.0)).collect();
    }
}

impl<T: Weight> Linear<T> {
    fn fit(&mut self, data: &Dataset, plan: &Plan, class_weights: &[f64]) -> Result<Fit> {
        let (rule, columns, mut room) = (&plan.rule, self.columns(), Block::default());
        let course = Course::new(data, &mut room, rule, plan.passes)?;
        let trainee = |column: usize| {
            Ok(Trainee {
                linear: self.rearranged(1, &[(column, 1.0)], rule)?,
                coding: match Coding::of(plan.task, class_weights) {
                    Coding::Each(weights) => Coding::Against(column, [1.0, weights[column]]),
                    single => single,
                },
                seed: match data.given("seeds").and_then(|seeds| seeds.get(column)) {
                    Some(&seed) => seed as u32,
                    None => Random::new(plan.passes.seed, 1 + column as u64).below(1 << 31) as u32,
                },
                objectives: Vec::new(),
                converged: false,
            })
        };
        let mut trainees: Vec<_> = (0..columns).map(trainee).collect::<Result<_>>()?;
        course.train(&mut trainees)?;

        // A stream that follows starts from the latest score's time, with a fresh L1 account.
        let epochs = trainees.iter().map(|one| one.objectives.len()).max().unwrap_or(0);
        let t = 1.0 + epochs as f64 * course.len() as f64;
        let has_average = trainees.iter().any(|one| one.linear.clock.averaged > 0.0);
        let averaged = if has_average { t - rule.average as f64 } else { 0.0 };
        self.clock = Clock { t, averaged, ..Clock::START };
        self.adopt(&trainees.iter().map(|one| &one.linear).collect::<Vec<_>>());
        let objectives = trainees.into_iter().map(|one| one.objectives).collect();
        Ok(Fit { epochs: epochs as u64, objectives })
    }
}
