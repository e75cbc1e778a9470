//! Online boosting as in Oza and Russell (2001), with SAMME's weights (Zhu et al. 2009) for more
//! than two classes. The test has the paper's loop, a row at a time.

use super::{Buffers, Record, Round};
use crate::base::simd::take_logarithms;
use crate::compose::ensemble::{class_of, poisson};
use crate::learn::prelude::*;

/// A row's `λ` stays within this.
const LAMBDA_RANGE: (f64, f64) = (1e-100, 1e15);

impl Record {
    /// Counts a row of weight `λ` as right or wrong, and returns its `λ` for the next member:
    /// `λ·N / (2·λ_sc)` or `λ·N / (2·λ_sw)`. Of `K` classes, the wrong rows get `(K - 1)/K` of `N`.
    #[inline(always)]
    fn pass_on(&mut self, lambda: f64, weight: f64, is_right: bool, n: f64, k: f64) -> f64 {
        // Which of the two it is cannot be predicted, so there is no branch.
        self.lambda_sc += lambda * weight * f64::from(is_right);
        self.lambda_sw += lambda * weight * f64::from(!is_right);
        let (part, alike) =
            [(k - 1.0, self.lambda_sw), (1.0, self.lambda_sc)][usize::from(is_right)];
        (lambda * part * n / (k * alike.max(f64::MIN_POSITIVE)))
            .clamp(LAMBDA_RANGE.0, LAMBDA_RANGE.1)
    }

    /// `(K - 1)(1 - ε)/ε`, whose logarithm is the vote of member `index`. Half a row on each side
    /// keeps a perfect member's finite. The first member always has a little, so that it decides
    /// if no other has any.
    #[inline(always)]
    pub(super) fn odds(&self, index: usize, k: f64, row_weight: f64) -> f64 {
        let odds =
            (k - 1.0) * (self.lambda_sc + 0.5 * row_weight) / (self.lambda_sw + 0.5 * row_weight);
        let least = if index == 0 { 1.0 + 1e-9 } else { 1.0 };
        if self.practised { odds.clamp(least, 1e300) } else { 1.0 }
    }
}

impl Round<'_> {
    /// Takes the rows through member `index`, whose draws have `key`.
    pub(super) fn oza(
        &mut self,
        index: usize,
        key: u64,
        member: &mut dyn Learner,
        record: &mut Record,
    ) -> Result<()> {
        let Self { batch, output, .. } = *self;
        let Buffers { stream, lambdas, repeats, odds, before, after, .. } = &mut *self.buffers;
        let columns = member.columns(output);
        repeats.copy_from_slice(lambdas);
        poisson::draw(key, self.first_row, repeats);
        member.step_resampled(ResampledBatch { batch, repeats, output, before, after })?;

        // A copy, which the compiler can keep in registers.
        let mut own = *record;
        for (row, (after, stream)) in after.chunks_exact(columns).zip(stream.windows(2)).enumerate()
        {
            odds[row] = own.odds(index, stream[0].classes, stream[0].row_weight);
            own.practised |= repeats[row] > 0.0;
            let is_right = class_of(after) == batch.targets[row] as u32 as usize;
            lambdas[row] = own.pass_on(
                lambdas[row],
                batch.weight(row),
                is_right,
                stream[1].weight,
                stream[0].classes,
            );
        }
        *record = own;
        take_logarithms(odds);
        for (row, (before, &vote)) in before.chunks_exact(columns).zip(&*odds).enumerate() {
            self.votes.cast(row, class_of(before), vote);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use xxhash_rust::xxh3::xxh3_64_with_seed;

    use super::*;
    use crate::learn::learner::Output;
    use crate::learn::value::Value;
    use crate::learners::testing::{batch, build, stream};

    #[test]
    fn the_rounds_take_the_steps_of_the_paper() {
        let (rows, classes) = stream(300);
        let all = batch(&rows, &classes);
        let mut members = vec![build("Perceptron", json!({})); 4];
        let mut lambda_sc = [0.0; 4];
        let mut lambda_sw = [0.0; 4];
        for (row, &y) in classes.iter().enumerate() {
            let example = all.slice(row..row + 1);
            let mut lambda = 1.0;
            for (m, member) in members.iter_mut().enumerate() {
                let mut k = [lambda];
                poisson::draw(xxh3_64_with_seed(&(m as u64).to_le_bytes(), 7), row as u64, &mut k);
                (0..k[0] as usize).for_each(|_| member.step(example, &mut []).unwrap());
                let mut score = [0.0];
                member.predict(Output::Score, example.rows, &mut score).unwrap();
                let alike = if (score[0] > 0.0) == (y == 1.0) {
                    &mut lambda_sc[m]
                } else {
                    &mut lambda_sw[m]
                };
                *alike += lambda;
                lambda *= (row + 1) as f64 / (2.0 * *alike);
            }
        }

        let member = json!({"name": "Perceptron", "params": {}});
        let mut boosting = build(
            "OnlineBoostingClassifier",
            json!({"estimator": member, "n_estimators": 4, "random_state": 7}),
        );
        boosting.step(all, &mut []).unwrap();
        let Ok(Value::Doubles(errors, _)) = boosting.attribute("estimator_errors_") else {
            panic!("no errors")
        };
        for m in 0..4 {
            assert!((errors[m] - lambda_sw[m] / (lambda_sc[m] + lambda_sw[m])).abs() < 1e-9, "{m}");
        }
    }
}
