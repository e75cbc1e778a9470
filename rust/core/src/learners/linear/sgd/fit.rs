//! `fit`: from a data set to one score_fit per score, and back to one model.

use serde::{Deserialize, Serialize};

use super::epochs::{Epochs, ScoreFit};
use super::learner::Sgd;
use super::linear::{Linear, Weight, with_linear};
use super::rule::Clock;
use super::settings::Config;
use super::steps::TargetCoding;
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
        if self.config.class_weight == Some(ClassWeight::Balanced) {
            self.balance_classes(data);
        }
        for name in ["coef_init", "intercept_init", "offset_init"] {
            data.given(name).map_or(Ok(()), |values| self.assign(name, values))?;
        }
        let config = &self.config;
        let weights = &self.class_weights;
        self.fit =
            Some(with_linear!(&mut self.linear, linear => linear.fit(data, config, weights))?);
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
    fn fit(&mut self, data: &Dataset, config: &Config, class_weights: &[f64]) -> Result<Fit> {
        let rule = &config.rule;
        let columns = self.columns();
        let mut scratch = Block::default();
        let run = Epochs::new(data, &mut scratch, rule, config.passes)?;
        let score_fit = |column: usize| {
            Ok(ScoreFit {
                linear: self.rearranged(1, &[(column, 1.0)], rule)?,
                coding: match TargetCoding::of(config.task, class_weights) {
                    TargetCoding::Each(weights) => {
                        TargetCoding::Against(column, [1.0, weights[column]])
                    }
                    single => single,
                },
                seed: match data.given("seeds").and_then(|seeds| seeds.get(column)) {
                    Some(&seed) => seed as u32,
                    None => {
                        Random::new(config.passes.seed, 1 + column as u64).below(1 << 31) as u32
                    }
                },
                objectives: Vec::new(),
                converged: false,
            })
        };
        let mut fits: Vec<_> = (0..columns).map(score_fit).collect::<Result<_>>()?;
        run.train(&mut fits)?;

        // A stream that follows starts from the latest score's time, with a fresh L1 account.
        let epochs = fits.iter().map(|one| one.objectives.len()).max().unwrap_or(0);
        let t = 1.0 + epochs as f64 * run.len() as f64;
        let has_average = fits.iter().any(|one| one.linear.clock.averaged > 0.0);
        let averaged = if has_average { t - rule.average as f64 } else { 0.0 };
        self.clock = Clock { t, averaged, ..Clock::START };
        self.adopt(&fits.iter().map(|one| &one.linear).collect::<Vec<_>>());
        let objectives = fits.into_iter().map(|one| one.objectives).collect();
        Ok(Fit { epochs: epochs as u64, objectives })
    }
}
