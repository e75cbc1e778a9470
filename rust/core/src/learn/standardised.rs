//! A regressor that learns the z-score of its target, so that the target's units do not matter.

use std::any::{Any, TypeId};

use crate::base::robust::RobustMoments;
use crate::data::rows::Array;
use crate::data::supervision::{Supervision, Targets};
use crate::learn::abilities::Forwarding;
use crate::learn::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Standardised {
    regressor: Box<dyn Learner>,
    /// One for each target.
    moments: Vec<RobustMoments>,
    /// The columns of a row. The intercept is the feature after the last.
    width: usize,
}

impl Standardised {
    /// Wraps a regressor that has learned the z-scores under these `moments`.
    pub fn new(regressor: Box<dyn Learner>, moments: Vec<RobustMoments>, width: usize) -> Self {
        Self { regressor, moments, width }
    }

    /// Brings rows of numbers, one for each target, to the targets' units.
    fn restore(&self, values: &mut [f64], adds_mean: bool) {
        for (target, moments) in self.moments.iter().enumerate() {
            let offset = if adds_mean { moments.mean() } else { 0.0 };
            let factor = moments.deviation();
            for value in values.iter_mut().skip(target).step_by(self.moments.len()) {
                *value = offset + factor * *value;
            }
        }
    }
}

#[typetag::serde(name = "standardised")]
impl Learner for Standardised {
    fn columns(&self, output: Output) -> usize {
        self.regressor.columns(output)
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let mut scores = Vec::with_capacity(batch.targets.len());
        let mut scales = Vec::with_capacity(before.len());
        for (row, targets) in batch.targets.chunks_exact(self.moments.len()).enumerate() {
            for (&target, moments) in targets.iter().zip(&mut self.moments) {
                if !before.is_empty() {
                    scales.push((moments.deviation(), moments.mean()));
                }
                let taken = moments.add(target, batch.weight(row));
                scores.push(moments.standardised(taken));
            }
        }
        self.regressor.step(Batch { targets: &scores, ..batch }, before)?;
        for (value, (factor, offset)) in before.iter_mut().zip(scales) {
            *value = offset + factor * *value;
        }
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.regressor.predict(output, rows, out)?;
        if output != Output::Transform {
            self.restore(out, output == Output::Value);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.regressor.bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            regressor: self.regressor.freeze(),
            moments: self.moments.clone(),
            ..*self
        })
    }

    fn find_ability(&self, wanted: TypeId) -> Option<&'static dyn Any> {
        self.regressor.find_ability(wanted).and(Forwarding::find_ability(self, wanted))
    }
}

impl Forwarding for Standardised {
    abilities!(Attributes, Explaining, Merging, Retuning, Widening);
}

impl Widening for Standardised {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.regressor.widen(shape).map(|()| self.width = shape.width)
    }
}

impl Attributes for Standardised {
    fn attribute(&self, name: &str) -> Result<Value> {
        let restore = |numbers: &mut [f64]| {
            if name == "intercept_" {
                return self.restore(numbers, true);
            }
            let rows = numbers.chunks_mut((numbers.len() / self.moments.len()).max(1));
            for (row, moments) in rows.zip(&self.moments) {
                let factor = moments.deviation();
                row.iter_mut().for_each(|weight| *weight *= factor);
            }
        };
        let (mut numbers, shape) = match self.regressor.attribute(name)? {
            value if !matches!(name, "coef_" | "intercept_") => return Ok(value),
            Value::Doubles(numbers, shape) => (numbers, Some(shape)),
            Value::Singles(numbers, shape) => {
                (numbers.into_iter().map(f64::from).collect(), Some(shape))
            }
            Value::Float(number) => (vec![number], None),
            value => return Ok(value),
        };
        restore(&mut numbers);
        Ok(match shape {
            Some(shape) => Value::Doubles(numbers, shape),
            None => Value::Float(numbers[0]),
        })
    }
}

impl Explaining for Standardised {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        if let Some(regressor) = self.regressor.ability::<dyn Explaining>() {
            regressor.feature_weights(feature, out);
        }
        self.restore(out, feature == self.width);
    }
}

impl Merging for Standardised {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.regressor.merging()?.merge(&merge.part(|whole| &*whole.regressor))?;
        for (target, moments) in self.moments.iter_mut().enumerate() {
            moments.merge(&merge.other.moments[target], &merge.start.moments[target]);
        }
        Ok(())
    }
}

impl Retuning for Standardised {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        self.regressor.retune(settings)
    }
}

/// The z-scores of all the `targets` of a `fit`, row by row, and the moments of each column.
pub fn standardise(
    targets: Array,
    weights: Option<Array>,
) -> Result<(Vec<f64>, Vec<RobustMoments>)> {
    Supervision::new(Targets::Numbers(targets), weights)?.check()?;
    let mut moments = vec![RobustMoments::default(); targets.width];
    let mut scores: Vec<f64> = targets.read(0..targets.len, &mut Vec::new()).to_vec();
    let mut buffer = Vec::new();
    let weights: Option<&[f64]> = weights.map(|array| array.read(0..array.len, &mut buffer));
    for (row, values) in scores.chunks_mut(targets.width.max(1)).enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        for (value, moments) in values.iter_mut().zip(&mut moments).filter(|_| weight > 0.0) {
            *value = moments.add(*value, weight);
        }
    }
    // A wild value among the first was clipped only afterwards.
    let limit = (targets.len as f64).sqrt();
    for (score, moments) in scores.iter_mut().zip(moments.iter().cycle()) {
        *score = moments.standardised(*score).clamp(-limit, limit);
    }
    Ok((scores, moments))
}
