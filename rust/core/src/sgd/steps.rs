//! The learning loops: one for a lone score, one for several classes against the rest.

use super::features::{Features, Source};
use super::linear::{Linear, Weight, fold};
use super::rule::Rule;
use super::score::{Native, Trust, converted, reported_score, safe_dot, safe_squares};
use crate::dispatch;
use crate::loss::{Loss, LossName};
use crate::model::Picked;
use crate::rows::Rows;
use crate::simd::vectors::f64x8;
use crate::simd::{self, Select, Simd, SimdBase, SimdFloat};

/// How an example's target becomes a loss's.
#[derive(Clone, Copy)]
pub enum Coding<'a> {
    /// As it is.
    Quantity,
    /// +1, for a one-class SVM.
    Inlier,
    /// +1 for one class slot and -1 for the rest, with the class weight of the rest and of it.
    Against(usize, [f64; 2]),
    /// Each class against the rest, with the class weight of each slot.
    Each(&'a [f64]),
}

impl Coding<'_> {
    /// The target and the class weight of example `index`, for a lone score.
    #[inline(always)]
    pub fn lone(&self, examples: &Picked, index: usize) -> (f64, f64) {
        match self {
            Self::Quantity => (examples.targets[index], 1.0),
            Self::Against(slot, weights) => {
                let side = usize::from(examples.targets[index] == *slot as i64 as f64);
                ([-1.0, 1.0][side], weights[side])
            }
            Self::Inlier | Self::Each(_) => (1.0, 1.0),
        }
    }
}

/// The objective of an epoch so far, and the norms of the true weights that it is charged for.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub objective: f64,
    pub squares: f64,
    pub magnitudes: f64,
}

/// What the losses of the steps are used for.
#[derive(Clone, Copy)]
pub enum Watch {
    Nothing,
    /// The adaptive rate of a stream.
    Windows,
    /// The stopping rule of a lone score.
    Objective(Tally),
}

/// Examples with weights above zero, and how to take them.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub examples: Picked<'a>,
    pub coding: Coding<'a>,
    pub rule: &'a Rule,
    pub trust: Trust,
}

impl<T: Weight> Linear<T> {
    /// Steps through the examples and returns how many it took. Unless `before` is empty, it
    /// receives each one's reported scores.
    pub fn learn(&mut self, stretch: &Stretch, watch: &mut Watch, before: &mut [f64]) -> usize {
        let examples = stretch.examples;
        match (Native::<T>::of(examples.rows), stretch.coding) {
            (Some(Native::Dense(rows)), Coding::Each(class_weights)) => {
                dispatch!(simd => self.learn_classes(simd, rows, stretch, class_weights, before))
            }
            (Some(Native::Sparse(rows)), Coding::Each(class_weights)) => {
                dispatch!(simd => self.learn_classes(simd, rows, stretch, class_weights, before))
            }
            (Some(Native::Dense(rows)), _) => self.learn_lone(rows, stretch, watch, before),
            (Some(Native::Sparse(rows)), _) => self.learn_lone(rows, stretch, watch, before),
            (None, _) if stretch.trust == Trust::Unchecked => 0,
            (None, _) => converted::<T, _>(examples.rows, |rows: Rows| {
                self.learn(
                    &Stretch { examples: Picked { rows, ..examples }, ..*stretch },
                    watch,
                    before,
                )
            }),
        }
    }

    /// The two usual classifiers get loops of their own, in which the other options fold away.
    fn learn_lone(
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
        watch_so_far: &mut Watch,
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
        let (rule, examples, watch) = (&rule, &examples, &mut { *watch_so_far });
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
            match watch {
                Watch::Nothing => {}
                Watch::Windows => self.progress.watch(rule, rule.loss.value(score, target)),
                Watch::Objective(tally) => tally.count(rule, score, target, intercept),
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
            // Opaque, or the division would be put off until a step is known to need it.
            let inverse = std::hint::black_box(1.0 / clock.scale);
            let quick = match rule.loss.name {
                LossName::LogLoss => {
                    let margin = [target * old_scale, target * intercept];
                    logistic_change::<S, T>(simd, dot, margin, target * rate * weight * inverse)
                }
                _ => None,
            };
            let mut old_norms = (0.0, 0.0);
            if truncates && !dense && matches!(watch, Watch::Objective(_)) {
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
            if let Watch::Objective(tally) = watch {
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
                if let (Watch::Objective(tally), false) = (&mut *watch, dense) {
                    let (squares, magnitudes) = row.norms(simd, tables.weights);
                    tally.add(clock.scale, (squares - old_norms.0, magnitudes - old_norms.1));
                }
            }
            clock.t += 1.0;
        }
        (self.clock, self.intercepts[0], self.intercept_sums[0]) =
            (clock, intercept, intercept_sum);
        *watch_so_far = *watch;
        taken
    }

    #[inline(always)]
    fn learn_classes<S: Simd>(
        &mut self,
        simd: S,
        rows: impl Source<T>,
        &Stretch { ref examples, rule, trust, .. }: &Stretch,
        class_weights: &[f64],
        before: &mut [f64],
    ) -> usize {
        let (columns, adapts) = (self.columns(), rule.adapts());
        // A row's dot products, then its scores, then its steps.
        let mut numbers = vec![0.0; self.groups.len() * T::LANES];
        for index in 0..examples.len() {
            let row = rows.example(simd, examples, index);
            let Some(squares) = safe_squares(simd, &row, trust) else { return index };
            if self.class_dots(simd, &row, trust, &mut numbers).is_none() {
                return index;
            }
            for group in &self.groups {
                rows.prefetch_table(examples, index, &group.weights, T::LANES);
            }
            if let Some(out) = before.get_mut(index * columns..(index + 1) * columns) {
                self.report(simd, &row, &numbers, out);
            }
            if rule.skips(squares) {
                self.clock.skipped += 1.0;
                continue;
            }
            let slot = examples.targets[index] as u32 as usize;
            let weights = [1.0, class_weights[slot]].map(|class| class * examples.weight(index));
            let rate = rule.schedule.rate(self.clock.t) * self.progress.damping;
            for (number, intercept) in numbers.iter_mut().zip(&self.intercepts) {
                *number = *number * self.clock.scale + intercept;
            }
            let target = |column| if column == slot { 1.0 } else { -1.0 };
            if adapts {
                let losses = (0..columns).map(|k| rule.loss.value(numbers[k], target(k)));
                self.progress.watch(rule, losses.sum::<f64>() / columns as f64);
            }
            if rule.loss.name == LossName::LogLoss {
                logistic_steps(simd, &mut numbers, slot, columns, weights.map(|w| w * rate));
            } else {
                for (column, number) in numbers[..columns].iter_mut().enumerate() {
                    let weight = weights[usize::from(column == slot)];
                    *number = rule.step(*number, target(column), weight, squares, rate);
                }
            }
            self.move_classes(simd, &row, rule, rate, squares, &mut numbers);
        }
        examples.len()
    }

    /// Shrinks every class's weights and adds its multiple `steps` of a row.
    #[inline(always)]
    fn move_classes<S: Simd>(
        &mut self,
        simd: S,
        row: &impl Features<S, T>,
        rule: &Rule,
        rate: f64,
        squares: f64,
        steps: &mut [f64],
    ) {
        self.clock.scale *= rule.penalty.shrinkage(rate);
        if self.clock.scale < T::LOWEST_SCALE[usize::from(rule.average > 0)] {
            self.fold();
        }
        let (scale_sum, inverse) = (self.clock.scale_sum, 1.0 / self.clock.scale);
        let largest = self.clock.scale * T::MAX_CHANGE / (squares + 1.0).sqrt();
        let averages = self.clock.average(rule);
        self.clock.charge(rule, rate);
        for (group, steps) in self.groups.iter_mut().zip(steps.chunks_exact_mut(T::LANES)) {
            steps.iter_mut().for_each(|step| *step = step.clamp(-largest, largest));
            if steps.iter().fold(false, |any, &step| any | (step != 0.0)) {
                let changes = T::Vector::from_fn(
                    simd,
                    #[inline(always)]
                    |k| T::of(steps[k] * inverse),
                );
                row.add_classes(simd, changes, &mut group.weights);
                if scale_sum != 0.0 {
                    row.add_classes(simd, changes * T::of(-scale_sum), &mut group.sums);
                }
            }
            if rule.penalty.l1 > 0.0 {
                row.truncate_classes(simd, &self.clock, &mut group.tables());
            }
        }
        for (intercept, step) in self.intercepts.iter_mut().zip(steps) {
            *intercept += rule.intercept_decay * *step;
        }
        if averages {
            self.intercept_sums.iter_mut().zip(&self.intercepts).for_each(|(sum, b)| *sum += b);
        }
        self.clock.t += 1.0;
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

/// Turns scores into steps, at the `rates` of the rest and of class `slot`. Padding gets zero.
#[inline(always)]
fn logistic_steps<S: Simd>(
    simd: S,
    scores: &mut [f64],
    slot: usize,
    columns: usize,
    rates: [f64; 2],
) {
    let mut column = f64x8::from_fn(
        simd,
        #[inline(always)]
        |lane| lane as f64,
    );
    let [zero, rest, own] = [0.0, -rates[0], rates[1]];
    for scores in scores.chunks_exact_mut(8) {
        let (score, is_own) = (f64x8::from_slice(simd, scores), column.simd_eq(slot as u32 as f64));
        let is_class = column.simd_lt(columns as u32 as f64);
        let rate = is_class.select(f64x8::splat(simd, rest), f64x8::splat(simd, zero));
        let rate = is_own.select(f64x8::splat(simd, own), rate);
        (rate / (simd::exp(simd, is_own.select(score, -score)) + 1.0)).store_slice(scores);
        column += 8.0;
    }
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
