//! The saved forms that differ from the working ones.

use serde::{Deserialize, Serialize};

use super::Lanes;
use super::adagrad::AdaGrad;
use super::mixture::Mixture;
use super::objective::{Objective, Target};
use crate::base::moments::Moments;
use crate::learn::late_classes::Handicaps;
use crate::learn::loss::{AnyLoss, LossName};

#[derive(Serialize, Deserialize)]
pub struct StoredObjective {
    goal: Goal,
    shares: Vec<f64>,
    /// Format 1 had only the log loss and the squared error.
    #[serde(default)]
    loss: Option<AnyLoss>,
    #[serde(default)]
    recent_loss: f64,
    #[serde(default)]
    weight: f64,
    #[serde(default)]
    handicaps: Handicaps,
}

#[derive(Serialize, Deserialize)]
enum Goal {
    Classes(usize),
    Quantity,
    Moments(Moments),
    /// Format 1's form of `Moments`, with the mixture's recent squared error.
    Standardised {
        weight: f64,
        mean: f64,
        squares: f64,
        error: f64,
    },
}

impl From<Objective> for StoredObjective {
    fn from(Objective { target, loss, mixture, handicaps }: Objective) -> Self {
        let goal = match target {
            Target::Classes(classes) => Goal::Classes(classes),
            Target::Quantity => Goal::Quantity,
            Target::Standardised(moments) => Goal::Moments(moments),
        };
        let Mixture { recent_loss, weight, .. } = mixture;
        Self {
            goal,
            shares: mixture.shares().to_vec(),
            loss: Some(loss),
            recent_loss,
            weight,
            handicaps,
        }
    }
}

impl From<StoredObjective> for Objective {
    fn from(stored: StoredObjective) -> Self {
        let mut mixture = Mixture::new(&stored.shares);
        mixture.recent_loss = stored.recent_loss;
        mixture.weight = stored.weight;
        let (target, first_loss) = match stored.goal {
            Goal::Classes(classes) => (Target::Classes(classes), LossName::LogLoss),
            Goal::Quantity => (Target::Quantity, LossName::SquaredError),
            Goal::Moments(moments) => (Target::Standardised(moments), LossName::SquaredError),
            Goal::Standardised { weight, mean, squares, error } => {
                mixture.recent_loss = 0.5 * error;
                mixture.weight = weight;
                (Target::Standardised(Moments::of(weight, mean, squares)), LossName::SquaredError)
            }
        };
        let loss = stored.loss.unwrap_or(AnyLoss::plain(first_loss));
        Self { target, loss, mixture, handicaps: stored.handicaps }
    }
}

/// AdaGrad is saved as its banks of rates.
impl From<AdaGrad> for Vec<Lanes> {
    fn from(rule: AdaGrad) -> Self {
        rule.rates.into_iter().take_while(|bank| bank[0] > 0.0).collect()
    }
}

impl From<Vec<Lanes>> for AdaGrad {
    fn from(banks: Vec<Lanes>) -> Self {
        Self { rates: std::array::from_fn(|bank| banks.get(bank).copied().unwrap_or_default()) }
    }
}
