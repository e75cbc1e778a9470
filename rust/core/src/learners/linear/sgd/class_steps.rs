//! The learning loop of several classes, each against the rest.

use super::features::{Features, Source};
use super::linear::{Linear, Weight};
use super::rule::SgdRule;
use super::score::safe_squares;
use super::steps::StepInput;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Select, Simd, SimdBase};
use crate::learn::loss::{AnyLoss, Loss, MAX_SLOPE};

impl<T: Weight> Linear<T> {
    #[inline(always)]
    pub fn learn_classes<S: Simd>(
        &mut self,
        simd: S,
        rows: impl Source<T>,
        &StepInput { ref examples, rule, trust, .. }: &StepInput,
        class_weights: &[f64],
        before: &mut [f64],
    ) -> usize {
        let columns = self.columns();
        let adapts = rule.adapts();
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
            let rate = rule.schedule.rate(self.clock.t) * self.convergence.damping;
            for (number, intercept) in numbers.iter_mut().zip(&self.intercepts) {
                *number = *number * self.clock.scale + intercept;
            }
            let target = |column| if column == slot { 1.0 } else { -1.0 };
            if adapts {
                let losses = (0..columns).map(|k| rule.loss.value(numbers[k], target(k)));
                self.convergence.watch(rule, losses.sum::<f64>() / columns as f64);
            }
            if rule.schedule.is_passive_aggressive() {
                for (column, number) in numbers[..columns].iter_mut().enumerate() {
                    let weight = weights[usize::from(column == slot)];
                    *number = rule.step(*number, target(column), weight, squares, rate);
                }
            } else {
                let sizes = weights.map(
                    #[inline(always)]
                    |weight| rule.step_size(weight, squares, rate),
                );
                gradient_steps(simd, rule.loss, &mut numbers, slot, columns, sizes);
            }
            self.move_classes(simd, &row, rule, rate, squares, &mut numbers);
            let relief = self.handicaps.relieve(slot);
            self.shift_intercept(slot, relief);
        }
        examples.len()
    }

    /// Shrinks every class's weights and adds its multiple `steps` of a row.
    #[inline(always)]
    fn move_classes<S: Simd>(
        &mut self,
        simd: S,
        row: &impl Features<S, T>,
        rule: &SgdRule,
        rate: f64,
        squares: f64,
        steps: &mut [f64],
    ) {
        self.clock.scale *= rule.penalty.shrinkage(rate);
        if self.clock.scale < T::LOWEST_SCALE[usize::from(rule.average > 0)] {
            self.fold();
        }
        let scale_sum = self.clock.scale_sum;
        let inverse = 1.0 / self.clock.scale;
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

/// Turns scores into steps, with the `sizes` of the rest and of class `slot`. Padding gets zero.
#[inline(always)]
fn gradient_steps<S: Simd>(
    simd: S,
    loss: AnyLoss,
    scores: &mut [f64],
    slot: usize,
    columns: usize,
    sizes: [f64; 2],
) {
    let mut column = f64x8::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    for scores in scores.as_chunks_mut().0 {
        let is_own = column.simd_eq(slot as u32 as f64);
        let of_rest = column
            .simd_lt(columns as u32 as f64)
            .select(f64x8::splat(simd, -sizes[0]), f64x8::splat(simd, 0.0));
        let y = is_own.select(f64x8::splat(simd, 1.0), f64x8::splat(simd, -1.0));
        let slopes = loss.slopes(simd, f64x8::load_array_ref(simd, scores), y);
        (is_own.select(f64x8::splat(simd, -sizes[1]), of_rest) * simd::within(slopes, MAX_SLOPE))
            .store_array(scores);
        column += 8.0;
    }
}
