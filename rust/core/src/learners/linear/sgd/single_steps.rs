//! The learning loop of a single score. Its test has the same steps in their plain form.
//!
//! As in Bottou's `sgd`, the weights are a scale times stored values, so that shrinking them is one
//! product, and their average is training in the same lazy way (Xu 2011).

use super::features::{Features, Source};
use super::linear::{Linear, Tables, Weight, fold};
use super::rule::{Clock, SgdRule};
use super::score::{reported_score, safe_dot};
use super::steps::{EpochObjective, Monitor, StepInput, TargetCoding};
use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::loss::{Loss, LossName};

impl<T: Weight> Linear<T> {
    /// The two usual classifiers get copies of the loop, in which the other options fold away.
    /// That is 1.2 to 1.3 times as fast for the hinge, and up to 1.1 for the log loss.
    pub fn learn_single(
        &mut self,
        rows: impl Source<T>,
        input: &StepInput,
        monitor: &mut Monitor,
        before: &mut [f64],
    ) -> usize {
        let is_plain = input.rule.is_plain() && matches!(input.coding, TargetCoding::Against(..));
        match input.rule.loss.name {
            LossName::Hinge if is_plain => {
                dispatch!(simd => self.single_steps(simd, Some(LossName::Hinge), rows, input, monitor, before))
            }
            LossName::LogLoss if is_plain => {
                dispatch!(simd => self.single_steps(simd, Some(LossName::LogLoss), rows, input, monitor, before))
            }
            _ => dispatch!(simd => self.single_steps(simd, None, rows, input, monitor, before)),
        }
    }

    #[inline(always)]
    fn single_steps<S: Simd, R: Source<T>>(
        &mut self,
        simd: S,
        plain_loss: Option<LossName>,
        rows: R,
        &StepInput { ref examples, coding, rule, trust }: &StepInput,
        monitor: &mut Monitor,
        before: &mut [f64],
    ) -> usize {
        // Copies, which the compiler can keep in registers.
        let mut rule = *rule;
        let examples = &{ *examples };
        let mut clock = self.clock;
        let mut b = self.intercepts[0];
        let mut b_sum = self.intercept_sums[0];
        let mut tables = self.groups[0].tables();
        if let Some(loss) = plain_loss {
            // All of this is so already. Saying it lets the compiler see it.
            assert!(matches!(coding, TargetCoding::Against(..)) && rule.is_plain());
            (rule.loss.name, rule.penalty.l1, rule.average) = (loss, 0.0, 0);
            (tables.sums, tables.paid) = (&mut [], &mut []);
            (clock.scale_sum, clock.averaged) = (0.0, 0.0);
        }
        let rule = &rule;
        let has_windows = matches!(monitor, Monitor::Windows);
        let (counts, mut objective) = match *monitor {
            Monitor::Objective(objective) => (true, objective),
            _ => (false, EpochObjective::default()),
        };
        let truncates = rule.penalty.l1 > 0.0;
        let recounts = counts && truncates && !R::Row::<S>::DENSE;
        let mut taken = examples.len();
        for index in 0..taken {
            let x = rows.example(simd, examples, index);
            let Some((dot, squares)) = safe_dot(simd, &x, tables.weights, self.width, trust) else {
                taken = index;
                break;
            };
            rows.prefetch_table(examples, index, tables.weights, 1);
            rows.prefetch_table(examples, index, tables.sums, 1);
            rows.prefetch_table(examples, index, tables.paid, 1);
            if let Some(out) = before.get_mut(index) {
                *out = reported_score(simd, &x, dot, tables.sums, [b, b_sum], &clock);
            }

            let (y, class_weight) = coding.single(examples, index);
            let wx = dot * clock.scale;
            let p = wx + b;
            let eta = rule.schedule.rate(clock.t) * self.convergence.damping;
            if counts {
                objective.count(rule, p, y, b);
            } else if has_windows {
                self.convergence.watch(rule, rule.loss.value(p, y));
            }
            if rule.skips(squares) {
                clock.skipped += 1.0;
                continue;
            }

            let shrinkage = rule.penalty.shrinkage(eta);
            let inverse = tables.shrink(&mut clock, rule, shrinkage);
            let old_norms = if recounts { x.norms(simd, tables.weights) } else { (0.0, 0.0) };
            let s = rule.step(p, y, class_weight * examples.weight(index), squares, eta);
            let s = if s != 0.0 { tables.add(simd, &clock, inverse, s, &x, squares) } else { 0.0 };
            b += rule.intercept_decay * (s - eta * rule.intercept_cost);
            if clock.average(rule) {
                b_sum += b;
            }

            if counts {
                objective.shrink(shrinkage);
                if !truncates {
                    objective.squares += s * (2.0 * shrinkage * wx + s * squares);
                } else if R::Row::<S>::DENSE && s != 0.0 {
                    // scikit-learn measures here, before the truncation.
                    objective.shrink(0.0);
                    objective.add(clock.scale, x.norms(simd, tables.weights));
                }
            }
            if truncates {
                clock.charge(rule, eta);
                x.truncate(simd, &clock, &mut tables);
                if recounts {
                    let (squares, magnitudes) = x.norms(simd, tables.weights);
                    objective.add(clock.scale, (squares - old_norms.0, magnitudes - old_norms.1));
                }
            }
            clock.t += 1.0;
        }
        if counts {
            *monitor = Monitor::Objective(objective);
        }
        self.clock = clock;
        self.intercepts[0] = b;
        self.intercept_sums[0] = b_sum;
        taken
    }
}

impl<T: Weight> Tables<'_, T> {
    /// `w *= shrinkage`. Returns one over the scale.
    #[inline(always)]
    fn shrink(&mut self, clock: &mut Clock, rule: &SgdRule, shrinkage: f64) -> f64 {
        clock.scale *= shrinkage;
        if clock.scale < T::LOWEST_SCALE[usize::from(rule.average > 0)] {
            fold(self.weights, self.sums, *clock);
            (clock.scale, clock.scale_sum) = (1.0, 0.0);
        }
        // Otherwise the division would be put off until a step is known to need it.
        std::hint::black_box(1.0 / clock.scale)
    }

    /// `w += s·x`, where `x·x` is `squares`. Returns `s`, shortened if the weights could overflow.
    #[inline(always)]
    fn add<S: Simd>(
        &mut self,
        simd: S,
        clock: &Clock,
        inverse: f64,
        s: f64,
        x: &impl Features<S, T>,
        squares: f64,
    ) -> f64 {
        let mut s = s;
        let mut change = s * inverse;
        if change * change * (squares + 1.0) > T::MAX_CHANGE * T::MAX_CHANGE {
            std::hint::cold_path();
            change = (T::MAX_CHANGE / (squares + 1.0).sqrt()).copysign(s);
            s = change * clock.scale;
        }
        let change = T::of(change);
        x.add(simd, change, self.weights);
        if clock.scale_sum != 0.0 {
            x.add(simd, T::of(-clock.scale_sum * change.into()), self.sums);
        }
        s
    }
}

impl EpochObjective {
    /// Adds a row's loss and the penalty of the weights that scored it.
    #[inline(always)]
    fn count(&mut self, rule: &SgdRule, score: f64, target: f64, intercept: f64) {
        self.objective += rule.loss.value(score, target);
        if !rule.schedule.is_passive_aggressive() {
            self.objective +=
                rule.penalty.value(self.squares, self.magnitudes) + rule.intercept_cost * intercept;
        }
    }

    #[inline(always)]
    fn shrink(&mut self, factor: f64) {
        self.squares *= factor * factor;
        self.magnitudes *= factor;
    }

    /// Adds the norms of some stored weights.
    #[inline(always)]
    fn add(&mut self, scale: f64, (squares, magnitudes): (f64, f64)) {
        self.squares += scale * scale * squares;
        self.magnitudes += scale * magnitudes;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::learn::learner::Output;
    use crate::learners::testing::{WIDTH, assert_learns, batch, build, dot, stream};

    #[test]
    fn the_loop_takes_the_plain_steps() {
        let (rows, classes) = stream(500);
        let l2 = 0.08;
        let l1 = 0.02;
        let mut w = [0.0; WIDTH];
        let mut b = 0.0;
        let mut mean = ([0.0; WIDTH], 0.0);
        // Tsuruoka et al. (2009): the L1 penalty that is due, and what each weight has had of it.
        let mut u = 0.0;
        let mut q = [0.0; WIDTH];
        for (t, (x, class)) in (1..).map(f64::from).zip(rows.iter().zip(&classes)) {
            let y = 2.0 * class - 1.0;
            let eta = 0.5 / t.sqrt();
            let s = eta * y / (1.0 + (y * (dot(&w, x) + b)).exp());
            b += s;
            mean.1 += (b - mean.1) / t;
            u += eta * l1;
            for j in 0..WIDTH {
                let z = (1.0 - eta * l2) * w[j] + s * x[j];
                mean.0[j] += (z - mean.0[j]) / t;
                w[j] = if z > 0.0 { (z - u - q[j]).max(0.0) } else { (z + u - q[j]).min(0.0) };
                q[j] += w[j] - z;
            }
        }
        for (average, (w, b)) in [(false, (w, b)), (true, mean)] {
            let params = json!({
                "loss": "log_loss", "learning_rate": "invscaling", "eta0": 0.5, "average": average,
                "penalty": "elasticnet", "alpha": l2 + l1, "l1_ratio": l1 / (l2 + l1),
            });
            let plain = |row: usize| dot(&w, &rows[row]) + b;
            assert_learns(
                build("SGDClassifier", params),
                batch(&rows, &classes),
                Output::Score,
                1e-9,
                plain,
            );
        }
    }
}
