//! The saved forms that differ from the working ones.

use serde::{Deserialize, Serialize};

use super::Lanes;
use super::adagrad::AdaGrad;
use super::objective::Objective;
use super::target::{ClassCounts, Target};
use crate::base::moments::Moments;
use crate::base::robust::RobustMoments;
use crate::learn::late_classes::Handicaps;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::mixer::Mixer;

/// Format 1 has only `goal` and `shares`, and only the log loss and the squared error.
#[derive(Serialize, Deserialize)]
pub struct StoredObjective {
    goal: Goal,
    #[serde(default)]
    shares: Vec<f64>,
    #[serde(default)]
    mixer: Option<Mixer>,
    #[serde(default)]
    loss: Option<AnyLoss>,
    #[serde(default)]
    handicaps: Handicaps,
}

/// A [`Target`], or one of format 1.
#[derive(Serialize, Deserialize)]
enum Goal {
    Target(Target),
    Classes(usize),
    Quantity,
    /// The moments of a quantity, with the mix's recent squared error.
    Standardised {
        weight: f64,
        mean: f64,
        squares: f64,
        error: f64,
    },
}

impl From<Objective> for StoredObjective {
    fn from(Objective { target, loss, mixer, handicaps }: Objective) -> Self {
        let goal = Goal::Target(target);
        Self { goal, shares: Vec::new(), mixer: Some(mixer), loss: Some(loss), handicaps }
    }
}

impl From<StoredObjective> for Objective {
    fn from(StoredObjective { goal, shares, mixer, loss, handicaps }: StoredObjective) -> Self {
        let (target, recent_loss, weight) = match goal {
            Goal::Target(target) => (target, 0.0, 0.0),
            Goal::Classes(classes) => (Target::Classes(ClassCounts::new(classes)), 0.0, 0.0),
            Goal::Quantity => (Target::Quantity, 0.0, 0.0),
            Goal::Standardised { weight, mean, squares, error } => {
                let moments = RobustMoments::unlimited(Moments::of(weight, mean, squares));
                (Target::Standardised(moments), 0.5 * error, weight)
            }
        };
        let loss = loss.unwrap_or(AnyLoss::plain(match target {
            Target::Classes(_) => LossName::LogLoss,
            _ => LossName::SquaredError,
        }));
        let mixer = mixer.unwrap_or_else(|| Mixer::of_format_1(&shares, recent_loss, weight));
        Self { target, loss, mixer, handicaps }
    }
}

/// Format 1's plain rule is its banks of rates, padded with zeros.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredAdaGrad {
    Banks(Vec<Lanes>),
    Rule { rates: Vec<f32>, plain: bool },
}

impl From<AdaGrad> for StoredAdaGrad {
    fn from(rule: AdaGrad) -> Self {
        Self::Rule { rates: rule.used_rates(), plain: rule.is_plain }
    }
}

impl From<StoredAdaGrad> for AdaGrad {
    fn from(stored: StoredAdaGrad) -> Self {
        match stored {
            StoredAdaGrad::Banks(banks) => Self::new(banks.as_flattened(), true),
            StoredAdaGrad::Rule { rates, plain } => Self::new(&rates, plain),
        }
    }
}
