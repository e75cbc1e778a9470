//! A whole game over arrays.

use super::hindsight;
use super::player::Player;
use super::rounds::{LossKind, Rounds};
use crate::base::linalg::axpy;
use crate::base::simd::{self, Simd};
use crate::data::dataset::Dataset;
use crate::data::rows::check_values;
use crate::{Error, Result, dispatch};

/// Only a player that diverges meets a steeper loss.
const STEEPEST: f64 = 1e70;

/// The losses to play against, and what to report.
pub struct Game<'a> {
    /// A row per round, and a target if the loss has one.
    pub data: &'a Dataset<'a>,
    /// The form of each round's loss.
    pub loss: LossKind,
    /// The point to measure regret against, in place of the best one.
    pub comparator: Option<Vec<f64>>,
    /// Whether to report every point played.
    pub keep_points: bool,
}

/// What happened in a game.
pub struct Outcome {
    /// The player's loss in each round.
    pub losses: Vec<f64>,
    /// After each round, the player's total loss less the comparator's.
    pub regret: Vec<f64>,
    /// The mean of the points played.
    pub average: Vec<f64>,
    /// The fixed point that the regret is measured against.
    pub comparator: Vec<f64>,
    /// The points played, if they were asked for.
    pub points: Vec<f64>,
}

impl Game<'_> {
    /// Plays every round, or refuses and leaves `player` as it was.
    pub fn play(self, player: &mut Player) -> Result<Outcome> {
        self.check(player)?;
        let rounds = Rounds { data: self.data, loss: self.loss, len: self.data.matrix.len() };
        let dim = player.point().len();
        let has_targets = self.data.target_len() > 0;
        let mut playing = player.clone();
        let mut offset = vec![0.0; dim];
        let (mut average, mut row_sum) = (vec![0.0; dim], vec![0.0; dim]);
        let mut losses = Vec::with_capacity(rounds.len);
        let mut points = Vec::new();
        dispatch!(simd => rounds.each(#[inline(always)] |round, x, y| {
            simd::axpy(simd, 1.0, playing.point(), &mut average);
            if self.keep_points {
                points.extend_from_slice(playing.point());
            }
            let (loss, slope) = self.suffer(simd, playing.point(), x, y, &mut offset);
            if slope.abs() > STEEPEST || loss > STEEPEST * STEEPEST {
                return Err(Error::Input(format!(
                    "the player diverged: its loss at row {round} is {loss:e}; \
                     lower eta, or bound the domain"
                )));
            }
            losses.push(loss);
            if !has_targets && self.comparator.is_none() {
                simd::axpy(simd, 1.0, x, &mut row_sum);
            }
            if self.is_distance() {
                playing.step(simd, 1.0, &offset, 1.0)
            } else if has_targets && playing.follows_leader() {
                let mut leader = playing.point().to_vec();
                hindsight::minimize(
                    Rounds { len: round + 1, ..rounds },
                    &playing.domain,
                    &mut leader,
                )?;
                playing.jump(&leader);
                Ok(())
            } else {
                playing.step(simd, slope, x, 0.0)
            }
        }))?;
        axpy(1.0, &average, &mut playing.played);
        average.iter_mut().for_each(|sum| *sum /= rounds.len as f64);

        let comparator = match &self.comparator {
            Some(given) => given.clone(),
            None => self.best_point(rounds, &playing, &row_sum)?,
        };
        let mut regret = Vec::with_capacity(rounds.len);
        let mut total = 0.0;
        dispatch!(simd => rounds.each(#[inline(always)] |round, x, y| {
            total += losses[round] - self.suffer(simd, &comparator, x, y, &mut offset).0;
            regret.push(total);
            Ok(())
        }))?;
        *player = playing;
        Ok(Outcome { losses, regret, average, comparator, points })
    }

    fn check(&self, player: &Player) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Input(cause.into()));
        player.check_dim("each row of X", self.data.matrix.width())?;
        if let Some(comparator) = &self.comparator {
            player.check_dim("comparator", comparator.len())?;
            check_values("comparator", comparator, 0, None)?;
        }
        match (self.loss, self.data.target_len()) {
            _ if self.data.matrix.is_empty() => refuse("X has no rows; a game needs a round"),
            (LossKind::Linear, 1..) => refuse("the linear loss takes no y; name another loss"),
            (LossKind::Hinge | LossKind::Logistic, 0) => refuse("this loss needs the labels y"),
            (_, 2..) => refuse("y must hold one number per row"),
            (_, 1) if player.follows_leader() && player.rounds() > 0 => refuse(
                "with this loss the leader depends on every past row; start a new FollowTheLeader",
            ),
            _ => Ok(()),
        }
    }

    fn is_distance(&self) -> bool {
        self.loss == LossKind::Squared && self.data.target_len() == 0
    }

    /// The loss of `point` and its slope along `x`; for a distance, along `offset` instead.
    #[inline(always)]
    fn suffer<S: Simd>(
        &self,
        simd: S,
        point: &[f64],
        x: &[f64],
        y: f64,
        offset: &mut [f64],
    ) -> (f64, f64) {
        if !self.is_distance() {
            return self.loss.at(simd::dot(simd, point, x), y);
        }
        offset.copy_from_slice(point);
        simd::axpy(simd, -1.0, x, offset);
        (0.5 * simd::dot(simd, offset, offset), 1.0)
    }

    fn best_point(&self, rounds: Rounds, player: &Player, row_sum: &[f64]) -> Result<Vec<f64>> {
        let domain = &player.domain;
        if self.is_distance() {
            let mean: Vec<_> = row_sum.iter().map(|sum| sum / rounds.len as f64).collect();
            return Ok(domain.projected(&mean));
        }
        let mut best = domain.projected(&vec![0.0; row_sum.len()]);
        if self.loss != LossKind::Linear {
            hindsight::minimize(rounds, domain, &mut best)?;
        } else if !domain.minimize_linear(row_sum, &mut best) {
            return Err(Error::Input(
                "linear losses have no best point in all of Space; give a comparator".into(),
            ));
        }
        Ok(best)
    }
}
