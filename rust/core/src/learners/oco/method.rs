//! The methods' parameters, and the defaults that follow from the domain.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

use super::domain::{Domain, require_scale};
use crate::{Error, Result};

/// The step size of round `t`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decay {
    /// `eta`.
    Constant,
    /// `eta / √t`.
    Sqrt,
    /// `eta / t`.
    StronglyConvex,
}

impl Decay {
    #[inline(always)]
    pub(super) fn rate(self, eta: f64, round: f64) -> f64 {
        match self {
            Self::Constant => eta,
            Self::Sqrt => eta / round.sqrt(),
            Self::StronglyConvex => eta / round,
        }
    }
}

/// How nearness is measured.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Geometry {
    Euclidean,
    Entropic,
}

/// A method with its parameters. The comments say what a player's `memory` holds for it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Method {
    /// The slope at the origin of the sum of the losses.
    Leader { strong_convexity: f64 },
    /// The sum of the gradients.
    RegularizedLeader { eta: f64, schedule: Decay, geometry: Geometry },
    /// The logarithms of the weights, if entropic.
    Mirror { eta: f64, schedule: Decay, geometry: Geometry },
    /// Each coordinate's sum of squared gradients.
    Adagrad { eta: Option<f64>, per_coordinate: bool },
    /// `epsilon · I` plus the gradients' outer products.
    Newton { gamma: f64, epsilon: f64 },
    /// The sum of the gradients, in units of `lipschitz`.
    Coin { wealth: f64, lipschitz: f64 },
}

/// A [`Method`] as the user asks for it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Leader { strong_convexity: f64 },
    RegularizedLeader { eta: f64, schedule: Decay, geometry: Geometry },
    Mirror { eta: f64, schedule: Decay, geometry: Option<Geometry> },
    Adagrad { eta: Option<f64>, per_coordinate: Option<bool> },
    Newton { exp_concavity: f64, lipschitz: f64, gamma: Option<f64>, epsilon: Option<f64> },
    Coin { wealth: f64, lipschitz: f64 },
}

impl Request {
    /// Fills in the defaults, and checks the result.
    pub(super) fn method(self, domain: &Domain) -> Result<Method> {
        let method = match self {
            Self::Leader { strong_convexity } => Method::Leader { strong_convexity },
            Self::RegularizedLeader { eta, schedule, geometry } => {
                Method::RegularizedLeader { eta, schedule, geometry }
            }
            Self::Mirror { eta, schedule, geometry } => {
                let natural = if matches!(domain, Domain::Simplex) {
                    Geometry::Entropic
                } else {
                    Geometry::Euclidean
                };
                Method::Mirror { eta, schedule, geometry: geometry.unwrap_or(natural) }
            }
            Self::Adagrad { eta, per_coordinate } => {
                let per_coordinate =
                    per_coordinate.unwrap_or(matches!(domain, Domain::Box { .. } | Domain::Space));
                let by_diameter = Some(domain.diameter() / SQRT_2)
                    .filter(|eta| eta.is_finite() && !per_coordinate);
                Method::Adagrad { eta: eta.or(by_diameter), per_coordinate }
            }
            Self::Newton { exp_concavity, lipschitz, gamma, epsilon } => {
                let diameter = domain.diameter();
                if gamma.and(epsilon).is_none() && !diameter.is_normal() {
                    return Err(Error::Parameter(format!(
                        "give gamma and epsilon: the domain's diameter is {diameter:?}"
                    )));
                }
                require_scale("lipschitz", lipschitz)?;
                require_scale("exp_concavity", exp_concavity)?;
                // Hazan et al. (2007).
                let gamma =
                    gamma.unwrap_or(0.5 * exp_concavity.min(1.0 / (4.0 * lipschitz * diameter)));
                Method::Newton { gamma, epsilon: epsilon.unwrap_or((gamma * diameter).powi(-2)) }
            }
            Self::Coin { wealth, lipschitz } => Method::Coin { wealth, lipschitz },
        };
        method.check(domain).map(|()| method)
    }
}

impl Method {
    fn check(self, domain: &Domain) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Parameter(cause.into()));
        match (self, domain) {
            (Self::Leader { strong_convexity }, _) if strong_convexity != 0.0 => {
                require_scale("strong_convexity, unless 0,", strong_convexity)
            }
            (Self::Leader { .. }, _) => Ok(()),
            (
                Self::RegularizedLeader { eta, geometry, .. } | Self::Mirror { eta, geometry, .. },
                _,
            ) => {
                if geometry == Geometry::Entropic && !matches!(domain, Domain::Simplex) {
                    return refuse("the entropic geometry needs a Simplex");
                }
                require_scale("eta", eta)
            }
            (Self::Adagrad { per_coordinate: true, .. }, Domain::Ball { .. } | Domain::Simplex) => {
                refuse("per_coordinate needs a Box or Space")
            }
            (Self::Adagrad { eta, .. }, _) => require_scale("eta", eta.unwrap_or(1.0)),
            (Self::Newton { gamma, epsilon }, _) => {
                require_scale("gamma", gamma).and(require_scale("epsilon", epsilon))
            }
            (Self::Coin { wealth, lipschitz }, Domain::Space) => {
                require_scale("wealth", wealth).and(require_scale("lipschitz", lipschitz))
            }
            (Self::Coin { .. }, _) => refuse("coin betting plays in all of Space"),
        }
    }
}
