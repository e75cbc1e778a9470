//! What sets the three boosting algorithms apart: how hard a member trains on a row, and what
//! its answer does to its vote and to the next member's training.

use serde::{Deserialize, Serialize};

use super::poll::Poll;
use super::{class_of, poisson};
use crate::Result;
use crate::base::simd::take_logarithms;
use crate::data::batch::Batch;
use crate::learn::learner::{Learner, Output};
use crate::learn::loss::sigmoid;
use crate::learn::resampling::ResampledBatch;

/// Oza's weight of a row stops here.
const LARGEST_MEAN: f64 = 1e15;
/// A row of less importance than this is not learned.
const LEAST_IMPORTANCE: f64 = 1e-12;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// Oza and Russell (2001), with SAMME's weights (Zhu et al. 2009) for more than two classes.
    Oza,
    /// Online boost-by-majority (Beygelzimer et al. 2015).
    Bbm { edge: f64 },
    /// AdaBoost.OL, from the same paper.
    AdaBoostOl,
}

/// How a member has done.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Record {
    /// Until it has learned a row, it has no vote.
    practised: bool,
    /// The boosted weight of the rows that it got right and wrong.
    right: f64,
    wrong: f64,
    /// For AdaBoost.OL: its vote, and the mistakes of the expert that ends with it.
    coefficient: f64,
    pub mistakes: f64,
}

impl Record {
    pub fn error(&self) -> f64 {
        self.wrong / (self.right + self.wrong).max(f64::MIN_POSITIVE)
    }

    /// The number whose logarithm is Oza's vote. Half a row on each side keeps a perfect member's
    /// finite. The first member always has a little, so that it decides if no other has any.
    #[inline(always)]
    fn odds(&self, index: usize, classes: f64, row_weight: f64) -> f64 {
        let odds =
            (classes - 1.0) * (self.right + 0.5 * row_weight) / (self.wrong + 0.5 * row_weight);
        if self.practised {
            odds.clamp(if index == 0 { 1.0 + 1e-9 } else { 1.0 }, 1e300)
        } else {
            1.0
        }
    }

    /// The vote of member `index`, where an average row has `row_weight`.
    pub fn vote(&self, rule: Rule, index: usize, classes: usize, row_weight: f64) -> f64 {
        match rule {
            Rule::Oza => self.odds(index, classes as f64, row_weight).ln(),
            Rule::Bbm { .. } => self.practised.into(),
            Rule::AdaBoostOl => self.coefficient,
        }
    }
}

/// A block of rows on its way through the members.
pub struct Round<'a> {
    pub batch: Batch<'a>,
    pub first_row: u64,
    pub output: Output,
    pub classes: usize,
    pub poll: Poll,
    /// For each row, the weight of the stream up to and with it.
    pub totals: &'a [f64],
    /// For each row and for the end, the weight of an average row before it.
    pub row_weights: &'a [f64],
    /// For each row, what the members so far pass on: Oza's weight, or the margin.
    pub carried: &'a mut [f64],
    pub repeats: &'a mut [f64],
    /// Room for a number per row.
    pub spare: &'a mut [f64],
    pub before: &'a mut [f64],
    pub after: &'a mut [f64],
}

impl Round<'_> {
    /// Takes member `index`, whose draws have `key`, through Oza's rule.
    pub fn oza(
        &mut self,
        index: usize,
        key: u64,
        learner: &mut dyn Learner,
        record: &mut Record,
    ) -> Result<()> {
        let Self { batch, output, .. } = *self;
        let (raw, classes) = (learner.columns(output), self.classes as f64);
        self.repeats.copy_from_slice(self.carried);
        poisson::draw(key, self.first_row, self.repeats);
        let (before, after) = (&mut *self.before, &mut *self.after);
        learner.step_resampled(ResampledBatch {
            batch,
            repeats: self.repeats,
            output,
            before,
            after,
        })?;

        let (mut own, votes) = (*record, &mut *self.spare);
        let parts = [(classes - 1.0) / classes, 1.0 / classes];
        for (row, after) in after.chunks_exact(raw).enumerate() {
            votes[row] = own.odds(index, classes, self.row_weights[row]);
            own.practised |= self.repeats[row] > 0.0;
            let right = class_of(after) == batch.targets[row] as u32 as usize;
            let mean = self.carried[row];
            let (weight, rightness) = (mean * batch.weight(row), f64::from(right));
            own.right += weight * rightness;
            own.wrong += weight * (1.0 - rightness);
            let alike = [own.wrong, own.right][usize::from(right)].max(f64::MIN_POSITIVE);
            let next = mean * parts[usize::from(right)] * self.totals[row] / alike;
            self.carried[row] = next.clamp(1e-100, LARGEST_MEAN);
        }
        *record = own;
        take_logarithms(votes);
        for (row, (before, &vote)) in before.chunks_exact(raw).zip(&*votes).enumerate() {
            self.poll.cast(row, class_of(before), vote);
        }
        Ok(())
    }

    /// Takes a member through a rule that gives a row an `importance` by its margin so far. The
    /// margin moves by the member's vote, up if it is right and down if it is wrong.
    pub fn by_margin(
        &mut self,
        rule: Rule,
        importance: impl Fn(f64) -> f64,
        learner: &mut dyn Learner,
        record: &mut Record,
    ) -> Result<()> {
        let Self { batch, output, .. } = *self;
        for (row, &margin) in self.carried.iter().enumerate() {
            let importance = importance(margin);
            self.spare[row] = importance * batch.weight(row);
            self.repeats[row] = f64::from(importance >= LEAST_IMPORTANCE && self.spare[row] > 0.0);
        }
        let (weighted, before) = (Batch { weights: Some(self.spare), ..batch }, &mut *self.before);
        learner.step_resampled(ResampledBatch {
            batch: weighted,
            repeats: self.repeats,
            output,
            before,
            after: &mut [],
        })?;

        for (row, before) in before.chunks_exact(learner.columns(output)).enumerate() {
            let (class, target) = (class_of(before), batch.targets[row] as usize);
            let (vote, sign) =
                (record.vote(rule, 0, 0, 0.0), if class == target { 1.0 } else { -1.0 });
            self.poll.cast(row, class, vote);
            self.carried[row] += vote * sign;
            *(if class == target { &mut record.right } else { &mut record.wrong }) +=
                self.spare[row];
            if rule == Rule::AdaBoostOl {
                let weight = batch.weight(row) / self.row_weights[row + 1];
                let expert = self.poll.consult(row, record.mistakes);
                record.mistakes += weight * f64::from(expert != Some(target));
                let rate = 4.0 / ((self.first_row + row as u64 + 1) as f64).sqrt();
                let step = rate * weight * sign * sigmoid(-self.carried[row]);
                record.coefficient = (vote + step * f64::from(record.practised)).clamp(-2.0, 2.0);
            }
            record.practised |= self.repeats[row] > 0.0;
        }
        Ok(())
    }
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
