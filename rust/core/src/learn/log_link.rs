//! A regressor whose score is the logarithm of its prediction.
//!
//! It learns each target over the mean so far. So a score of 0 predicts that mean, and the target's
//! units do not matter.

use std::any::{Any, TypeId};

use crate::base::robust::RobustMoments;
use crate::learn::abilities::{FieldContributions, Forwarding};
use crate::learn::context::ContextScoring;
use crate::learn::loss::{AnyLoss, Poisson};
use crate::learn::prelude::*;
use crate::learn::served::Serving;

#[derive(Clone, Serialize, Deserialize)]
struct LogLink {
    regressor: Box<dyn Learner>,
    targets: RobustMoments,
    /// The columns of a row. The intercept is the feature after the last.
    width: usize,
}

/// The learner whose scores are those of `learner`, and whose predictions suit its `loss`.
pub fn linked(learner: impl Learner, loss: AnyLoss, shape: &Shape) -> Box<dyn Learner> {
    if !loss.name.has_log_link() {
        return Box::new(learner);
    }
    let width = shape.hashed().width;
    Box::new(LogLink { regressor: Box::new(learner), targets: Default::default(), width })
}

fn to_prediction(score: &mut f64, mean: f64) {
    *score = mean * score.min(Poisson::HIGHEST_SCORE).exp();
}

impl LogLink {
    /// While all targets have been 0, it is as if there had been half an event.
    fn mean(&self) -> f64 {
        match self.targets.mean() {
            ..=0.0 => 0.5 / (1.0 + self.targets.weight()),
            mean => mean,
        }
    }

    /// Takes in the targets. Returns each over the mean, and the mean from before it.
    fn observe(&mut self, batch: Batch) -> (Vec<f64>, Vec<f64>) {
        let ratio = |(row, &target): (usize, &f64)| {
            let earlier = self.mean();
            (self.targets.add(target, batch.weight(row)).max(0.0) / self.mean(), earlier)
        };
        batch.targets.iter().enumerate().map(ratio).unzip()
    }
}

#[typetag::serde(name = "log_link")]
impl Learner for LogLink {
    fn columns(&self, _: Output) -> usize {
        1
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let (ratios, means) = self.observe(batch);
        self.regressor.step(Batch { targets: &ratios, ..batch }, before)?;
        before.iter_mut().zip(means).for_each(|(score, mean)| to_prediction(score, mean));
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.regressor.predict(output, rows, out)?;
        out.iter_mut().for_each(|score| to_prediction(score, self.mean()));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.regressor.bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            regressor: self.regressor.freeze(),
            targets: self.targets.clone(),
            ..*self
        })
    }

    fn find_ability(&self, wanted: TypeId) -> Option<&'static dyn Any> {
        self.regressor.find_ability(wanted).and(Forwarding::find_ability(self, wanted))
    }
}

impl Forwarding for LogLink {
    abilities!(
        Attributes,
        ContextScoring,
        Explaining,
        FieldContributions,
        Merging,
        Retuning,
        Serving
    );
}

impl ContextScoring for LogLink {
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()> {
        if let Some(regressor) = self.regressor.ability::<dyn ContextScoring>() {
            regressor.predict_in_context(output, context, rows, out)?;
        }
        out.iter_mut().for_each(|score| to_prediction(score, self.mean()));
        Ok(())
    }
}

impl Serving for LogLink {
    fn serve(&self, rows: Rows, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        self.regressor.serve(Output::Value, rows, out, notes)?;
        out.iter_mut().for_each(|score| to_prediction(score, self.mean()));
        Ok(())
    }

    fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
        let (ratios, _) = self.observe(batch);
        self.regressor.learn_served(Batch { targets: &ratios, ..batch }, notes)
    }
}

impl Attributes for LogLink {
    fn attribute(&self, name: &str) -> Result<Value> {
        let mut value = self.regressor.attribute(name)?;
        if let ("intercept_", Value::Doubles(numbers, _)) = (name, &mut value) {
            numbers[0] += self.mean().ln();
        }
        Ok(value)
    }
}

impl Explaining for LogLink {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        if let Some(regressor) = self.regressor.ability::<dyn Explaining>() {
            regressor.feature_weights(feature, out);
        }
        if feature == self.width {
            out[0] += self.mean().ln();
        }
    }

    fn row_weights(&self, row: Row, features: &[usize], out: &mut [f64]) {
        if let Some(regressor) = self.regressor.ability::<dyn Explaining>() {
            regressor.row_weights(row, features, out);
        }
    }
}

impl FieldContributions for LogLink {
    fn contribute(&self, row: Row, credit: &mut dyn FnMut(u32, usize, f64)) {
        if let Some(regressor) = self.regressor.ability::<dyn FieldContributions>() {
            regressor.contribute(row, credit);
        }
    }
}

impl Merging for LogLink {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.regressor.merging()?.merge(&merge.part(|whole| &*whole.regressor))?;
        self.targets.merge(&merge.other.targets, &merge.start.targets);
        Ok(())
    }
}

impl Retuning for LogLink {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        self.regressor.retune(settings)
    }
}
