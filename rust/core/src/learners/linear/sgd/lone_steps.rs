//! The learning loop of a lone score.

use super::features::{Features, Source};
use super::linear::{Linear, Weight, fold};
use super::rule::Rule;
use super::score::{reported_score, safe_dot};
use super::steps::{Coding, Stretch, Tally, Watch};
use crate::base::simd::{self, Simd, SimdBase, SimdFloat};
use crate::dispatch;
use crate::learn::loss::{Loss, LossName};

impl<T: Weight> Linear<T> {
    /// The two usual classifiers get loops of their own, in which the other options fold away.
    pub fn learn_lone(
        &mut self,
        rows: impl Source<T>,
        stretch: &Stretch,
        watch: &mut Watch,
        before: &mut [f64],
    ) -> usize {
        let is_plain =
            |loss| matches!(stretch.coding, Coding::Against(..)) && stretch.rule.is_plain(loss);
        if is_plain(LossName::Hinge) {
            dispatch!(simd => self.lone_steps(simd, Some(LossName::Hinge), rows, stretch, watch, before))
        } else if is_plain(LossName::LogLoss) {
            dispatch!(simd => self.lone_steps(simd, Some(LossName::LogLoss), rows, stretch, watch, before))
        } else {
            dispatch!(simd => self.lone_steps(simd, None, rows, stretch, watch, before))
        }
    }

    #[inline(always)]
    fn lone_steps<S: Simd, R: Source<T>>(
        &mut self,
        simd: S,
        plain_loss: Option<LossName>,
        rows: R,
        &Stretch { examples, coding, rule, trust }: &Stretch,
        watch: &mut Watch,
        before: &mut [f64],
    ) -> usize {
        let (mut tables, mut clock, mut rule) = (self.groups[0].tables(), self.clock, *rule);
        if let Some(loss) = plain_loss {
            // All of this is so already. Saying it lets the compiler see it.
            assert!(
                matches!(coding, Coding::Against(..)) && !rule.schedule.is_passive_aggressive()
            );
            (rule.loss.name, rule.penalty.l1, rule.average) = (loss, 0.0, 0);
            (tables.sums, tables.paid, clock.scale_sum, clock.averaged) =
                (&mut [], &mut [], 0.0, 0.0);
        }
        let (rule, examples, has_windows) = (&rule, &examples, matches!(watch, Watch::Windows));
        // A copy of the enum would have the compiler multiply its unset bytes, which can be slow.
        let (tallies, mut tally) = match *watch {
            Watch::Objective(tally) => (true, tally),
            _ => (false, Tally::default()),
        };
        let (mut intercept, mut intercept_sum) = (self.intercepts[0], self.intercept_sums[0]);
        let lowest_scale = T::LOWEST_SCALE[usize::from(rule.average > 0)];
        let (dense, truncates) = (R::Row::<S>::DENSE, rule.penalty.l1 > 0.0);
        let mut taken = examples.len();
        for index in 0..taken {
            let row = rows.example(simd, examples, index).for_learning();
            let Some((dot, squares)) = safe_dot(simd, &row, tables.weights, self.width, trust)
            else {
                taken = index;
                break;
            };
            rows.prefetch_table(examples, index, tables.weights, 1);
            rows.prefetch_table(examples, index, tables.sums, 1);
            rows.prefetch_table(examples, index, tables.paid, 1);
            if let Some(out) = before.get_mut(index) {
                *out = reported_score(
                    simd,
                    &row,
                    dot,
                    tables.sums,
                    [intercept, intercept_sum],
                    &clock,
                );
            }
            let (target, class_weight) = coding.lone(examples, index);
            let (weight, old_scale) = (class_weight * examples.weight(index), clock.scale);
            let rate = rule.schedule.rate(clock.t) * self.progress.damping;
            let score = dot * old_scale + intercept;
            if tallies {
                tally.count(rule, score, target, intercept);
            } else if has_windows {
                self.progress.watch(rule, rule.loss.value(score, target));
            }
            if rule.skips(squares) {
                clock.skipped += 1.0;
                continue;
            }

            let shrinkage = rule.penalty.shrinkage(rate);
            clock.scale *= shrinkage;
            if clock.scale < lowest_scale {
                fold(tables.weights, tables.sums, clock);
                (clock.scale, clock.scale_sum) = (1.0, 0.0);
            }
            let mut inverse = 1.0 / clock.scale;
            if plain_loss.is_some() {
                // Otherwise the division would be put off until a step is known to need it.
                inverse = std::hint::black_box(inverse);
            }
            let quick = match rule.loss.name {
                LossName::LogLoss => {
                    let margin = [target * old_scale, target * intercept];
                    logistic_change::<S, T>(simd, dot, margin, target * rate * weight * inverse)
                }
                _ => None,
            };
            let mut old_norms = (0.0, 0.0);
            if truncates && !dense && tallies {
                old_norms = row.norms(simd, tables.weights);
            }
            let mut step = 0.0;
            // This branch is hard to predict, so it waits for as little as it can.
            if quick.is_some() || rule.loss.slope(score, target) != 0.0 {
                step = match quick {
                    Some(change) => change.into() * clock.scale,
                    None => rule.step(score, target, weight, squares, rate),
                };
                let mut change = quick.unwrap_or(T::of(step * inverse));
                if (step * inverse).powi(2) * (squares + 1.0) > T::MAX_CHANGE * T::MAX_CHANGE {
                    change = T::of(largest_change::<T>(step, squares));
                    step = change.into() * clock.scale;
                }
                row.add(simd, change, tables.weights);
                if clock.scale_sum != 0.0 {
                    row.add(simd, T::of(-clock.scale_sum * change.into()), tables.sums);
                }
            }
            intercept += rule.intercept_decay * (step - rate * rule.intercept_cost);
            if tallies {
                tally.shrink(shrinkage);
                if !truncates {
                    tally.squares += step * (2.0 * shrinkage * old_scale * dot + step * squares);
                } else if dense && step != 0.0 {
                    // scikit-learn measures here, before the truncation.
                    tally.shrink(0.0);
                    tally.add(clock.scale, row.norms(simd, tables.weights));
                }
            }
            if clock.average(rule) {
                intercept_sum += intercept;
            }
            if truncates {
                clock.charge(rule, rate);
                row.truncate(simd, &clock, &mut tables);
                if tallies && !dense {
                    let (squares, magnitudes) = row.norms(simd, tables.weights);
                    tally.add(clock.scale, (squares - old_norms.0, magnitudes - old_norms.1));
                }
            }
            clock.t += 1.0;
        }
        (self.clock, self.intercepts[0], self.intercept_sums[0]) =
            (clock, intercept, intercept_sum);
        if tallies {
            *watch = Watch::Objective(tally);
        }
        taken
    }
}

/// `full / (1 + e^margin)` for the margin `dot·slope + offset`, unless that is extreme. The next
/// row waits for this result, so all that does not depend on `dot` is worked out beside it.
#[inline(always)]
fn logistic_change<S: Simd, T: Weight>(
    simd: S,
    dot: f64,
    margin: [f64; 2],
    full: f64,
) -> Option<T> {
    let [slope, offset] = margin.map(|factor| T::of(factor * std::f64::consts::LOG2_E));
    let power = T::Shortest::splat(simd, T::of(dot)).mul_add(slope, offset);
    if !(power[0].into().abs() < 120.0 && full.abs() < T::MAX_CHANGE) {
        return None;
    }
    Some(simd::over_one_plus_exp2(T::Shortest::splat(simd, T::of(full)), power)[0])
}

#[cold]
fn largest_change<T: Weight>(change: f64, squares: f64) -> f64 {
    (T::MAX_CHANGE / (squares + 1.0).sqrt()).copysign(change)
}

impl Tally {
    /// Adds a row's loss and the penalty of the weights that scored it.
    #[inline(always)]
    fn count(&mut self, rule: &Rule, score: f64, target: f64, intercept: f64) {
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
