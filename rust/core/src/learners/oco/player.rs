//! The methods that choose the next point.

use serde::{Deserialize, Serialize};

use super::domain::Domain;
use super::method::{Geometry, Method, Request};
use super::quadratic::{Quadratic, divided, grouped};
use crate::base::linalg::{Queue, Triangle, axpy, dot};
use crate::base::simd::{self, Simd, tame};
use crate::base::store::Stored;
use crate::base::table::Table;
use crate::data::rows::{MAX_MAGNITUDE, check_values};
use crate::learn::settings::require;
use crate::{Error, Result, dispatch};

/// A winning streak doubles the wealth each round; what is above this is not staked.
const MOST_WEALTH: f64 = 1e50;
/// Points on all of space stay within this, so that their squares are finite.
const FARTHEST: f64 = 1e120;

/// What a player is made from.
#[derive(Deserialize)]
pub struct Setup {
    dim: i64,
    domain: Domain,
    method: Request,
}

/// A method in the middle of a game.
#[derive(Clone, Serialize, Deserialize)]
pub struct Player {
    pub(super) domain: Domain,
    method: Method,
    rounds: u64,
    pub(super) point: Table<f64>,
    /// The sum of the points played.
    pub(super) played: Table<f64>,
    /// See [`Method`].
    memory: Table<f64>,
    /// The leader's summed curvature, AdaGrad's summed squares, or the bettor's wealth.
    total: f64,
    /// The factors of the Newton step's matrix.
    factors: Option<Triangle>,
    #[serde(skip)]
    queue: Queue,
}

impl Stored for Player {
    const SIGNATURE: [u8; 8] = *b"\x89ONEPOCO";
    const NOUN: &'static str = "player";
}

impl Player {
    /// A player at the point of its domain that is nearest the origin.
    pub fn new(Setup { dim, domain, method }: Setup) -> Result<Self> {
        require("dim", dim, 1..)?;
        let dim = dim as usize;
        domain.check(dim)?;
        let method = method.method(&domain)?;
        let played = Table::zeros(&[dim])?;
        let point = Table::from(&*domain.projected(&played));
        let mut memory = Table::zeros(&[dim])?;
        let mut total = 0.0;
        let mut factors = None;
        match method {
            Method::Coin { wealth, .. } => total = wealth,
            Method::Newton { epsilon, .. } => {
                memory = Table::zeros(&[dim, dim])?;
                memory.iter_mut().step_by(dim + 1).for_each(|diagonal| *diagonal = epsilon);
                factors = Some(Triangle::new(dim, 0, epsilon)?);
            }
            _ => {}
        }
        Ok(Self {
            domain,
            method,
            rounds: 0,
            point,
            played,
            memory,
            total,
            factors,
            queue: Queue::default(),
        })
    }

    /// The point for the coming round.
    pub fn point(&self) -> &[f64] {
        &self.point
    }

    /// How many rounds it has played.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    /// The mean of the points played; before any, the first.
    pub fn average(&self) -> Vec<f64> {
        match self.rounds {
            0 => self.point.to_vec(),
            rounds => self.played.iter().map(|sum| sum / rounds as f64).collect(),
        }
    }

    /// Ends a round with a subgradient of its loss at the point, or refuses and changes nothing.
    pub fn update(&mut self, gradient: &[f64]) -> Result<()> {
        self.check_dim("gradient", gradient.len())?;
        check_values("gradient", gradient, self.rounds as usize, Some(gradient.len()))?;
        let curvature = match self.method {
            Method::Leader { strong_convexity } => strong_convexity,
            _ => 0.0,
        };
        let played = self.point.to_vec();
        dispatch!(simd => self.step(simd, 1.0, gradient, curvature))?;
        axpy(1.0, &played, &mut self.played);
        Ok(())
    }

    pub(super) fn check_dim(&self, name: &str, len: usize) -> Result<()> {
        let dim = self.point.len();
        if len == dim {
            return Ok(());
        }
        Err(Error::Input(format!("{name} has {len} entries, and the domain {dim} dimensions")))
    }

    pub(super) fn follows_leader(&self) -> bool {
        matches!(self.method, Method::Leader { .. })
    }

    /// Ends a round by moving to `next`.
    pub(super) fn jump(&mut self, next: &[f64]) {
        self.point.copy_from_slice(next);
        self.rounds += 1;
    }

    /// Ends a round whose loss has the gradient `slope · direction` and `curvature · I`.
    #[inline(always)]
    pub(super) fn step<S: Simd>(
        &mut self,
        simd: S,
        slope: f64,
        direction: &[f64],
        curvature: f64,
    ) -> Result<()> {
        match self.method {
            Method::Newton { gamma, .. } => return self.newton_step(gamma, slope, direction),
            Method::Leader { .. } if curvature + self.total == 0.0 => {
                if matches!(self.domain, Domain::Space) {
                    return Err(Error::Parameter(
                        "linear losses have no leader in all of Space; \
                         give strong_convexity, or a bounded domain"
                            .into(),
                    ));
                }
            }
            Method::Coin { lipschitz, .. } => {
                let length = slope.abs() * dot(direction, direction).sqrt();
                if length > lipschitz * (1.0 + 1e-9) {
                    return Err(Error::Input(format!(
                        "the gradient at row {} has length {length:?}, above lipschitz = \
                         {lipschitz:?}; raise lipschitz or rescale the losses",
                        self.rounds
                    )));
                }
            }
            _ => {}
        }
        self.rounds += 1;
        self.first_order_step(simd, slope, direction, curvature);
        Ok(())
    }

    #[inline(always)]
    fn first_order_step<S: Simd>(
        &mut self,
        simd: S,
        slope: f64,
        direction: &[f64],
        curvature: f64,
    ) {
        let point = &mut *self.point;
        let memory = &mut *self.memory;
        let round = self.rounds as f64;
        // Most methods play a multiple of their memory, mapped into the domain.
        let (multiple, geometry) = match self.method {
            Method::Leader { .. } => {
                simd::axpy(simd, slope, direction, memory);
                simd::axpy(simd, -curvature, point, memory);
                self.total += curvature;
                if self.total == 0.0 {
                    self.domain.minimize_linear(memory, point);
                    return;
                }
                (Some(-1.0 / self.total), Geometry::Euclidean)
            }
            Method::RegularizedLeader { eta, schedule, geometry } => {
                simd::axpy(simd, slope, direction, memory);
                (Some(-schedule.rate(eta, round + 1.0)), geometry)
            }
            Method::Mirror { eta, schedule, geometry } => {
                let entropic = geometry == Geometry::Entropic;
                let moved = if entropic { &mut *memory } else { &mut *point };
                simd::axpy(simd, -schedule.rate(eta, round) * slope, direction, moved);
                (entropic.then_some(1.0), geometry)
            }
            Method::Adagrad { eta, per_coordinate: false } => {
                self.total += slope * slope * simd::dot(simd, direction, direction);
                let rate = eta.unwrap_or(1.0) / self.total.max(f64::MIN_POSITIVE).sqrt();
                simd::axpy(simd, -rate * slope, direction, point);
                (None, Geometry::Euclidean)
            }
            Method::Adagrad { eta, per_coordinate: true } => {
                let moves = memory.iter_mut().zip(direction).map(
                    #[inline(always)]
                    |(squares, x)| {
                        *squares += (slope * x) * (slope * x);
                        slope * x / squares.max(f64::MIN_POSITIVE).sqrt()
                    },
                );
                if let (None, Domain::Box { low, high }) = (eta, &self.domain) {
                    for ((w, unit), (low, high)) in
                        point.iter_mut().zip(moves).zip(low.iter().zip(high))
                    {
                        *w -= (high - low) * std::f64::consts::FRAC_1_SQRT_2 * unit;
                    }
                } else {
                    for (w, unit) in point.iter_mut().zip(moves) {
                        *w -= eta.unwrap_or(1.0) * unit;
                    }
                }
                (None, Geometry::Euclidean)
            }
            Method::Coin { lipschitz, .. } => {
                let lost = slope / lipschitz * simd::dot(simd, direction, point);
                self.total = (self.total - lost).clamp(0.0, MOST_WEALTH);
                simd::axpy(simd, slope / lipschitz, direction, memory);
                (Some(-self.total / (round + 1.0)), Geometry::Euclidean)
            }
            Method::Newton { .. } => return,
        };
        if let Some(multiple) = multiple {
            for (w, remembered) in point.iter_mut().zip(&*memory) {
                *w = multiple * remembered;
            }
        }
        match geometry {
            Geometry::Euclidean => self.domain.project(simd, point),
            Geometry::Entropic => simd::softmax(simd, point),
        }
    }

    fn newton_step(&mut self, gamma: f64, slope: f64, direction: &[f64]) -> Result<()> {
        let Some(factors) = &mut self.factors else { return Ok(()) };
        let gradient: Vec<_> = direction.iter().map(|x| tame(slope * x, MAX_MAGNITUDE)).collect();
        self.queue.add_one(factors, &grouped(gradient.iter().copied()));
        let slope: Vec<_> = gradient.iter().map(|g| g / gamma).collect();
        let mut next = self.point.to_vec();
        axpy(-1.0, &divided(factors, slope.iter().copied()), &mut next);
        if !matches!(self.domain, Domain::Space) {
            let rows = self.memory.chunks_exact_mut(gradient.len()).zip(&gradient);
            dispatch!(simd => for (row, &g) in rows {
                simd::axpy(simd, g, &gradient, row);
            });
            if self.domain.projected(&next) != next {
                let model =
                    Quadratic { origin: &self.point, slope: &slope, curvature: &self.memory };
                next = model.minimize(&self.domain)?;
            }
        }
        next.iter_mut().for_each(|w| *w = tame(*w, FARTHEST));
        self.jump(&next);
        Ok(())
    }
}
