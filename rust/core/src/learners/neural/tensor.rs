//! A matrix of weights with its optimiser's state, and the three products that training needs.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Simd, SimdBase, SimdFloat, within};
use crate::base::table::widen_rows;
use crate::data::rows::MAX_MAGNITUDE;

/// Added to every gradient, so that the averages of an idle unit never turn subnormal and slow.
const TRICKLE: f64 = 1e-100;

#[derive(Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(64))]
pub struct Vector(pub [f64; LANES]);

impl Vector {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, values: f64x8<S>) {
        values.store_array(&mut self.0);
    }
}

/// Zeros for `len` values.
pub fn zeros(len: usize) -> Vec<Vector> {
    vec![Vector::default(); len.div_ceil(LANES)]
}

#[inline(always)]
pub fn flat(vectors: &[Vector]) -> &[f64] {
    bytemuck::cast_slice(vectors)
}

#[inline(always)]
pub fn flat_mut(vectors: &mut [Vector]) -> &mut [f64] {
    bytemuck::cast_slice_mut(vectors)
}

/// Keeps values where products of a few of them stay finite.
#[inline(always)]
pub fn bounded<S: Simd>(values: f64x8<S>) -> f64x8<S> {
    within(values, MAX_MAGNITUDE)
}

/// One step of a solver.
#[derive(Clone, Copy)]
pub enum Step {
    Plain { rate: f64 },
    Momentum { rate: f64, momentum: f64, nesterov: bool },
    Adam { rate: f64, beta_1: f64, beta_2: f64, epsilon: f64 },
}

impl Step {
    /// Shortens a step of SGD that would overshoot its own row, which is how a network diverges.
    /// A step along a gradient whose squared length is `steepness` gains `rate × steepness` to
    /// first order, and a parabola is back at the row's `loss` when that is four times the loss.
    #[inline(always)]
    pub fn limit(&mut self, loss: f64, steepness: f64) {
        let (rate, carried) = match self {
            Self::Plain { rate } => (rate, 1.0),
            Self::Momentum { rate, momentum, .. } => (rate, 1.0 / (1.0 - *momentum).max(0.01)),
            Self::Adam { .. } => return,
        };
        let gain = *rate * carried * steepness;
        if gain > 4.0 * loss.max(f64::EPSILON) {
            *rate *= loss / gain;
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tensor {
    /// Vectors per row.
    pitch: usize,
    values: Vec<Vector>,
    /// The solver's running averages, each laid out as `values`.
    moments: Vec<Vec<Vector>>,
}

impl Tensor {
    pub fn new(rows: usize, columns: usize, moments: usize) -> Self {
        let pitch = columns.div_ceil(LANES);
        let values = zeros(rows * pitch * LANES);
        Self { pitch, moments: vec![values.clone(); moments], values }
    }

    pub fn bytes(&self) -> usize {
        (1 + self.moments.len()) * size_of_val(&self.values[..])
    }

    pub fn row(&self, row: usize) -> &[f64] {
        flat(&self.values[row * self.pitch..][..self.pitch])
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        flat_mut(&mut self.values[row * self.pitch..][..self.pitch])
    }

    #[inline(always)]
    pub fn vectors(&self) -> &[Vector] {
        &self.values
    }

    fn tables(&mut self) -> impl Iterator<Item = &mut Vec<Vector>> {
        [&mut self.values].into_iter().chain(&mut self.moments)
    }

    /// Inserts a row of zeros before `row`.
    pub fn insert_row(&mut self, row: usize) {
        let at = row * self.pitch;
        let fresh = zeros(self.pitch * LANES);
        self.tables().for_each(|table| drop(table.splice(at..at, fresh.iter().copied())));
    }

    /// Inserts a zero before `column`, in a tensor of one row of `columns`.
    pub fn insert_column(&mut self, column: usize, columns: usize) {
        self.pitch = (columns + 1).div_ceil(LANES);
        let pitch = self.pitch;
        for table in self.tables() {
            table.resize(pitch, Vector::default());
            let values = flat_mut(table);
            values.copy_within(column..columns, column + 1);
            values[column] = 0.0;
        }
    }

    /// Pads each of its `rows` with zeros to `columns`.
    pub fn widen(&mut self, rows: usize, columns: usize) {
        let pitch = columns.div_ceil(LANES);
        self.tables().for_each(|table| widen_rows(table, rows, pitch, Vector::default()));
        self.pitch = pitch;
    }

    pub fn frozen(&self) -> Self {
        Self { pitch: self.pitch, values: self.values.clone(), moments: Vec::new() }
    }

    /// `out` = the sum of the rows, each times its factor.
    #[inline(always)]
    pub fn combine<S: Simd>(&self, simd: S, factors: &[f64], out: &mut [Vector]) {
        let mut done = 0;
        // Four vectors of units in a pass make scoring 1.6 times as fast.
        while done + 4 <= self.pitch {
            done += self.combine_some::<S, 4>(simd, factors, done, out);
        }
        if done + 2 <= self.pitch {
            done += self.combine_some::<S, 2>(simd, factors, done, out);
        }
        if done < self.pitch {
            self.combine_some::<S, 1>(simd, factors, done, out);
        }
    }

    /// Does `N` vectors from `first`. Odd and even rows have sums of their own, to hide latency.
    #[inline(always)]
    fn combine_some<S: Simd, const N: usize>(
        &self,
        simd: S,
        factors: &[f64],
        first: usize,
        out: &mut [Vector],
    ) -> usize {
        let (mut sums, mut others) = ([f64x8::splat(simd, 0.0); N], [f64x8::splat(simd, 0.0); N]);
        for (row, &factor) in factors.iter().enumerate() {
            let weights = &self.values[row * self.pitch + first..][..N];
            for at in 0..N {
                (sums[at], others[at]) =
                    (others[at], weights[at].load(simd).mul_add(factor, sums[at]));
            }
        }
        for at in 0..N {
            out[first + at].store(sums[at] + others[at]);
        }
        N
    }

    /// `out` = each row's product with `vector`.
    #[inline(always)]
    pub fn dots<S: Simd>(&self, simd: S, vector: &[Vector], out: &mut [f64]) {
        for (row, out) in out.iter_mut().enumerate() {
            let mut sum = f64x8::splat(simd, 0.0);
            for (weights, x) in self.values[row * self.pitch..][..self.pitch].iter().zip(vector) {
                sum = weights.load(simd).mul_add(x.load(simd), sum);
            }
            *out = sum.reduce_sum();
        }
    }

    /// Descends the gradient `factors[row] × vector + alpha × weights`.
    #[inline(always)]
    pub fn descend<S: Simd>(
        &mut self,
        simd: S,
        step: Step,
        alpha: f64,
        factors: &[f64],
        vector: &[Vector],
    ) {
        let pitch = self.pitch;
        let vector = &vector[..self.pitch];
        for (row, &factor) in factors.iter().enumerate() {
            let values = &mut self.values[row * pitch..][..pitch];
            macro_rules! each {
                (|$at:ident, $gradient:ident| $change:expr) => {
                    for $at in 0..pitch {
                        let weights = values[$at].load(simd);
                        let $gradient =
                            vector[$at].load(simd).mul_add(factor, weights.mul_add(alpha, TRICKLE));
                        values[$at].store(bounded(weights + $change));
                    }
                };
            }
            match (step, &mut self.moments[..]) {
                (Step::Plain { .. }, _) if factor == 0.0 && alpha == 0.0 => {}
                (Step::Plain { rate }, _) => each!(|at, gradient| gradient * -rate),
                (Step::Momentum { rate, momentum, nesterov }, [velocities]) => {
                    let velocities = &mut velocities[row * pitch..][..pitch];
                    each!(|at, gradient| {
                        let push = gradient * -rate;
                        let velocity = velocities[at].load(simd).mul_add(momentum, push);
                        velocities[at].store(velocity);
                        if nesterov { velocity.mul_add(momentum, push) } else { velocity }
                    });
                }
                (Step::Adam { rate, beta_1, beta_2, epsilon }, [means, squares]) => {
                    let means = &mut means[row * pitch..][..pitch];
                    let squares = &mut squares[row * pitch..][..pitch];
                    each!(|at, gradient| {
                        let mean = means[at].load(simd).mul_add(beta_1, gradient * (1.0 - beta_1));
                        let square = squares[at]
                            .load(simd)
                            .mul_add(beta_2, gradient * gradient * (1.0 - beta_2));
                        means[at].store(mean);
                        squares[at].store(square);
                        mean * -rate / (square.sqrt() + epsilon)
                    });
                }
                // A frozen network has no moments, and takes no step.
                _ => {}
            }
        }
    }
}
