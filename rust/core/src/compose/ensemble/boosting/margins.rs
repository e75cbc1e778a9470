//! Online boost-by-majority and AdaBoost.OL (Beygelzimer et al. 2015). Both give a row an
//! importance by its margin so far, which moves by each member's vote: up if it is right, and down
//! if it is wrong.

use super::{Algorithm, Buffers, Record, Round};
use crate::compose::ensemble::class_of;
use crate::learn::loss::{Logistic, Loss};
use crate::learn::prelude::*;

/// A row of less importance than this is not learned.
const LEAST_IMPORTANCE: f64 = 1e-12;

impl Round<'_> {
    /// Takes the rows through one member.
    pub(super) fn by_margin(
        &mut self,
        algorithm: Algorithm,
        importance: impl Fn(f64) -> f64,
        member: &mut dyn Learner,
        record: &mut Record,
    ) -> Result<()> {
        let Self { batch, output, .. } = *self;
        let Buffers { stream, margins, repeats, weights, before, .. } = &mut *self.buffers;
        for (row, &margin) in margins.iter().enumerate() {
            let importance = importance(margin);
            weights[row] = importance * batch.weight(row);
            repeats[row] = f64::from(importance >= LEAST_IMPORTANCE && weights[row] > 0.0);
        }
        let weighted = Batch { weights: Some(weights), ..batch };
        member.step_resampled(ResampledBatch {
            batch: weighted,
            repeats,
            output,
            before,
            after: &mut [],
        })?;

        for (row, before) in before.chunks_exact(member.columns(output)).enumerate() {
            let class = class_of(before);
            let target = batch.targets[row] as usize;
            let sign = if class == target { 1.0 } else { -1.0 };
            let vote = record.margin_vote(algorithm);
            self.votes.cast(row, class, vote);
            margins[row] += vote * sign;
            *(if class == target { &mut record.lambda_sc } else { &mut record.lambda_sw }) +=
                weights[row];
            if algorithm == Algorithm::AdaBoostOl {
                let weight = batch.weight(row) / stream[row + 1].row_weight;
                let expert = self.votes.consult(row, record.mistakes);
                record.mistakes += weight * f64::from(expert != Some(target));
                let rate = 4.0 / ((self.first_row + row as u64 + 1) as f64).sqrt();
                let step = rate * weight * sign * logistic_importance(margins[row]);
                record.coefficient = (vote + step * f64::from(record.practised)).clamp(-2.0, 2.0);
            }
            record.practised |= repeats[row] > 0.0;
        }
        Ok(())
    }
}

impl Record {
    /// The member's vote.
    pub(super) fn margin_vote(&self, algorithm: Algorithm) -> f64 {
        if algorithm == Algorithm::AdaBoostOl { self.coefficient } else { self.practised.into() }
    }
}

/// AdaBoost.OL's importance of a row.
pub fn logistic_importance(margin: f64) -> f64 {
    -Logistic.slope(margin, 1.0)
}

/// Boost-by-majority's importance of a row: the chance that `later` members with this `edge` leave
/// the decision to the present one, relative to the largest that it can be.
pub fn chance_to_decide(later: usize, edge: f64, log_factorials: &[f64]) -> impl Fn(f64) -> f64 {
    let log_odds = ((1.0 + edge) / (1.0 - edge)).ln();
    let log_chance = move |right: usize| {
        right as f64 * log_odds - log_factorials[right] - log_factorials[later - right]
    };
    let likeliest = (((later + 1) as f64 * (0.5 + 0.5 * edge)) as usize).min(later);
    let largest = log_chance(likeliest);
    move |margin| {
        let right = ((later as f64 - margin + 1.0) / 2.0).floor();
        if (0.0..=later as f64).contains(&right) {
            (log_chance(right as usize) - largest).exp().min(1.0)
        } else {
            0.0
        }
    }
}

/// `ln(k!)` for `k` below `count`.
pub fn log_factorials(count: usize) -> Vec<f64> {
    let running = |sum: &mut f64, k: usize| {
        *sum += (k.max(1) as f64).ln();
        Some(*sum)
    };
    (0..count).scan(0.0, running).collect()
}
