//! What a step does with a dense or a sparse row.

use std::ops::{Add, Mul, Sub};

use super::linear::{Tables, Weight};
use super::rule::Clock;
use crate::model::Picked;
use crate::rows::{Dense, Sparse, SparseRow};
use crate::simd::{self, Select, Simd, SimdBase, SimdFloat};

/// How far ahead of their use dense rows are asked for.
const AHEAD_BYTES: usize = 4096;

#[inline(always)]
fn lines<T: Weight>(values: &[T]) -> &[T::Line] {
    bytemuck::cast_slice(&values[..values.len() / T::LANES * T::LANES])
}

#[inline(always)]
fn lines_mut<T: Weight>(values: &mut [T]) -> &mut [T::Line] {
    let whole = values.len() / T::LANES * T::LANES;
    bytemuck::cast_slice_mut(&mut values[..whole])
}

#[inline(always)]
fn load<S: Simd, T: Weight>(simd: S, line: &T::Line) -> T::Vector<S> {
    SimdBase::from_slice(simd, line.as_ref())
}

#[inline(always)]
pub fn splat<S: Simd, T: Weight>(simd: S, value: f64) -> T::Vector<S> {
    SimdBase::splat(simd, T::of(value))
}

/// `line += factor · x`.
#[inline(always)]
fn add_to<S: Simd, T: Weight>(simd: S, factor: T::Vector<S>, x: T::Vector<S>, line: &mut T::Line) {
    x.mul_add(factor, load::<S, T>(simd, line)).store_slice(line.as_mut());
}

/// The cumulative L1 penalty at one step, for single weights or for vectors of them.
#[derive(Clone, Copy)]
struct Truncation<N> {
    due: N,
    scale: N,
    inverse: N,
    scale_sum: N,
}

impl<N: Copy + Add<Output = N> + Sub<Output = N> + Mul<Output = N>> Truncation<N> {
    #[inline(always)]
    fn new(clock: &Clock, of: impl Fn(f64) -> N) -> Self {
        let (due, scale, scale_sum) = (of(clock.due), of(clock.scale), of(clock.scale_sum));
        Self { due, scale, inverse: of(1.0 / clock.scale), scale_sum }
    }

    /// The least and the most that can be taken from a stored weight, which stops at zero.
    #[inline(always)]
    fn limits(&self, paid: N) -> (N, N) {
        ((paid - self.due) * self.inverse, (paid + self.due) * self.inverse)
    }
}

/// Applies the L1 penalty to the lines at `places`.
#[inline(always)]
fn truncate_lines<S: Simd, T: Weight>(
    simd: S,
    clock: &Clock,
    tables: &mut Tables<T>,
    places: impl Iterator<Item = usize>,
) {
    let truncation = Truncation::new(
        clock,
        #[inline(always)]
        |value| splat::<S, T>(simd, value),
    );
    let (weights, sums) = (lines_mut(tables.weights), lines_mut(tables.sums));
    let paid = &mut lines_mut(tables.paid)[..weights.len()];
    for at in places {
        let (weight, so_far) = (load::<S, T>(simd, &weights[at]), load::<S, T>(simd, &paid[at]));
        let (least, most) = truncation.limits(so_far);
        let cut = weight.max(least).min(most);
        (weight - cut).store_slice(weights[at].as_mut());
        (so_far - cut * truncation.scale).store_slice(paid[at].as_mut());
        if let Some(sum) = sums.get_mut(at) {
            add_to::<S, T>(simd, truncation.scale_sum, cut, sum);
        }
    }
}

/// A row. Its first methods work on a lone score's table, the rest on a table of lines of classes.
pub trait Features<S: Simd, T: Weight>: Copy {
    /// Whether it stores every feature.
    const DENSE: bool;

    /// The stored values.
    fn values(&self) -> &[T];

    /// The feature of stored value `entry`.
    fn feature(&self, entry: usize) -> usize;

    /// `table · x` and `x · x`. The latter is NaN if a feature is past `width`.
    fn dot(&self, simd: S, table: &[T], width: usize) -> (T, T);

    /// `table += factor · x`.
    fn add(&self, simd: S, factor: f64, table: &mut [T]);

    /// Applies the L1 penalty to the stored features.
    fn truncate(&self, simd: S, clock: &Clock, tables: &mut Tables<T>);

    /// The sums of the squares and of the magnitudes of the stored features' weights.
    fn norms(&self, simd: S, table: &[T]) -> (f64, f64);

    /// `x · x`.
    fn squares(&self, simd: S) -> T;

    /// `table · x` for each class of a line; NaN if a feature is past the table.
    #[inline(always)]
    fn dot_classes(&self, simd: S, table: &[T]) -> T::Vector<S> {
        let (table, (fours, rest)) = (lines(table), self.values().as_chunks::<4>());
        let mut sums = [splat::<S, T>(simd, 0.0); 4];
        for (four, values) in fours.iter().enumerate() {
            for k in 0..4 {
                let Some(line) = table.get(self.feature(4 * four + k)) else {
                    return splat::<S, T>(simd, f64::NAN);
                };
                sums[k] = load::<S, T>(simd, line).mul_add(values[k], sums[k]);
            }
        }
        for (k, &value) in rest.iter().enumerate() {
            let Some(line) = table.get(self.feature(4 * fours.len() + k)) else {
                return splat::<S, T>(simd, f64::NAN);
            };
            sums[0] = load::<S, T>(simd, line).mul_add(value, sums[0]);
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// `table += factor · x` for each class of a line.
    #[inline(always)]
    fn add_classes(&self, simd: S, factors: T::Vector<S>, table: &mut [T]) {
        let table = lines_mut(table);
        for (entry, &value) in self.values().iter().enumerate() {
            let x = SimdBase::splat(simd, value);
            add_to::<S, T>(simd, factors, x, &mut table[self.feature(entry)]);
        }
    }

    /// [`Self::truncate`] for each class of a line.
    #[inline(always)]
    fn truncate_classes(&self, simd: S, clock: &Clock, tables: &mut Tables<T>) {
        let features = (0..self.values().len()).map(
            #[inline(always)]
            |entry| self.feature(entry),
        );
        truncate_lines(simd, clock, tables, features);
    }

    /// `Σ x_j · factor(j, x_j)` in double precision, for rows whose products overflow a single.
    #[cold]
    fn wide_sum(self, factor: &dyn Fn(usize, T) -> T) -> f64 {
        let term = |(entry, &x): (usize, &T)| x.into() * factor(self.feature(entry), x).into();
        self.values().iter().enumerate().map(term).sum()
    }
}

/// A batch of rows.
pub trait Source<T: Weight>: Copy {
    type Row<S: Simd>: Features<S, T>;

    /// The row of example `index`. Later rows start loading.
    fn example<S: Simd>(&self, simd: S, examples: &Picked, index: usize) -> Self::Row<S>;

    /// Starts loading the `pitch` values per feature of `table` that a coming example needs.
    fn prefetch_table(&self, _examples: &Picked, _index: usize, _table: &[T], _pitch: usize) {}
}

/// A dense row as whole lines and a last one filled up with zeros.
#[derive(Clone, Copy)]
pub struct DenseRow<'a, S: Simd, T: Weight> {
    values: &'a [T],
    tail: T::Vector<S>,
    /// Where a later row starts, counted from this one. It may lie past the batch.
    ahead: usize,
}

impl<'a, T: Weight> Source<T> for Dense<'a, T> {
    type Row<S: Simd> = DenseRow<'a, S, T>;

    #[inline(always)]
    fn example<S: Simd>(&self, simd: S, examples: &Picked, index: usize) -> Self::Row<S> {
        let (width, start) = (self.width, examples.position(index) * self.width);
        let ahead = match examples.positions {
            None => AHEAD_BYTES / size_of::<T>(),
            Some(positions) => {
                let rows = if width * size_of::<T>() < AHEAD_BYTES { 6 } else { 1 };
                let later = positions.get(index + rows).map_or(start, |&row| row as usize * width);
                later.wrapping_sub(start)
            }
        };
        let (values, spare) = (&self.values[start..start + width], width % T::LANES);
        simd::prefetch(values, ahead.wrapping_add(width - spare));
        simd::prefetch(values, ahead.wrapping_add(width - 1));
        let (rest, mut tail) = (&self.values[start + width - spare..], splat::<S, T>(simd, 0.0));
        if spare > 0 {
            tail = if let Some(line) = rest.get(..T::LANES) {
                let lane = T::Vector::from_fn(
                    simd,
                    #[inline(always)]
                    |k| T::of(k as f64),
                );
                let own = lane.simd_lt(T::from(spare as u8));
                own.select(T::Vector::from_slice(simd, line), tail)
            } else {
                let mut line: T::Line = bytemuck::Zeroable::zeroed();
                line.as_mut()[..spare].copy_from_slice(&rest[..spare]);
                load::<S, T>(simd, &line)
            };
        }
        DenseRow { values, tail, ahead }
    }
}

impl<S: Simd, T: Weight> Features<S, T> for DenseRow<'_, S, T> {
    const DENSE: bool = true;

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    #[inline(always)]
    fn feature(&self, entry: usize) -> usize {
        entry
    }

    #[inline(always)]
    fn dot(&self, simd: S, table: &[T], _: usize) -> (T, T) {
        let (body, zero) = (lines(self.values), splat::<S, T>(simd, 0.0));
        let (weights, last) = lines(table).split_at(body.len());
        let ((pairs, odd), (weight_pairs, odd_weights)) =
            (body.as_chunks::<2>(), weights.as_chunks::<2>());
        let (mut sums, mut squares) = ([zero; 2], [zero; 2]);
        for (pair, (xs, ws)) in pairs.iter().zip(weight_pairs).enumerate() {
            for k in 0..2 {
                simd::prefetch(self.values, self.ahead.wrapping_add((2 * pair + k) * T::LANES));
                let x = load::<S, T>(simd, &xs[k]);
                sums[k] = x.mul_add(load::<S, T>(simd, &ws[k]), sums[k]);
                squares[k] = x.mul_add(x, squares[k]);
            }
        }
        if let ([x], [w]) = (odd, odd_weights) {
            simd::prefetch(self.values, self.ahead.wrapping_add(2 * pairs.len() * T::LANES));
            let x = load::<S, T>(simd, x);
            sums[0] = x.mul_add(load::<S, T>(simd, w), sums[0]);
            squares[0] = x.mul_add(x, squares[0]);
        }
        if let Some(w) = last.first() {
            sums[1] = self.tail.mul_add(load::<S, T>(simd, w), sums[1]);
            squares[1] = self.tail.mul_add(self.tail, squares[1]);
        }
        ((sums[0] + sums[1]).reduce_sum(), (squares[0] + squares[1]).reduce_sum())
    }

    #[inline(always)]
    fn add(&self, simd: S, factor: f64, table: &mut [T]) {
        let (body, factor) = (lines(self.values), splat::<S, T>(simd, factor));
        let (weights, last) = lines_mut(table).split_at_mut(body.len());
        for (x, line) in body.iter().zip(weights) {
            add_to::<S, T>(simd, factor, load::<S, T>(simd, x), line);
        }
        if let Some(line) = last.first_mut() {
            add_to::<S, T>(simd, factor, self.tail, line);
        }
    }

    #[inline(always)]
    fn truncate(&self, simd: S, clock: &Clock, tables: &mut Tables<T>) {
        truncate_lines(simd, clock, tables, 0..tables.weights.len() / T::LANES);
    }

    #[inline(always)]
    fn norms(&self, simd: S, table: &[T]) -> (f64, f64) {
        let [mut squares, mut magnitudes] = [splat::<S, T>(simd, 0.0); 2];
        for line in lines(table) {
            let weight = load::<S, T>(simd, line);
            (squares, magnitudes) = (squares + weight * weight, magnitudes + weight.abs());
        }
        (squares.reduce_sum().into(), magnitudes.reduce_sum().into())
    }

    #[inline(always)]
    fn squares(&self, simd: S) -> T {
        let mut squares = self.tail * self.tail;
        for (index, line) in lines(self.values).iter().enumerate() {
            simd::prefetch(self.values, self.ahead.wrapping_add(index * T::LANES));
            let x = load::<S, T>(simd, line);
            squares += x * x;
        }
        squares.reduce_sum()
    }
}

impl<'a, T: Weight> Source<T> for Sparse<'a, T> {
    type Row<S: Simd> = SparseRow<'a, T>;

    #[inline(always)]
    fn example<S: Simd>(&self, _: S, examples: &Picked, index: usize) -> Self::Row<S> {
        if let Some(&position) = examples.positions.and_then(|all| all.get(index + 12)) {
            simd::prefetch(self.starts, position as usize);
        }
        examples.prefetch(index + 5);
        self.row(examples.position(index))
    }

    #[inline(always)]
    fn prefetch_table(&self, examples: &Picked, index: usize, table: &[T], pitch: usize) {
        const CACHED_BYTES: usize = 600 << 10;
        let len = examples.positions.map_or(self.starts.len() - 1, <[u32]>::len);
        if size_of_val(table) > CACHED_BYTES && index + 2 < len {
            for &feature in self.row(examples.position(index + 2)).indices {
                simd::prefetch(table, feature as usize * pitch);
            }
        }
    }
}

impl<S: Simd, T: Weight> Features<S, T> for SparseRow<'_, T> {
    const DENSE: bool = false;

    #[inline(always)]
    fn values(&self) -> &[T] {
        &self.values[..self.indices.len()]
    }

    #[inline(always)]
    fn feature(&self, entry: usize) -> usize {
        self.indices[entry] as usize
    }

    #[inline(always)]
    fn dot(&self, _: S, table: &[T], width: usize) -> (T, T) {
        let (table, outside) = (&table[..width], (T::default(), T::of(f64::NAN)));
        let ((pairs, odd), (value_pairs, odd_value)) =
            (self.indices.as_chunks::<2>(), self.values.as_chunks::<2>());
        let (mut sums, mut squares) = ([T::default(); 2], [T::default(); 2]);
        for (features, values) in pairs.iter().zip(value_pairs) {
            for k in 0..2 {
                let Some(&weight) = table.get(features[k] as usize) else { return outside };
                sums[k] += weight * values[k];
                squares[k] += values[k] * values[k];
            }
        }
        if let (&[feature], &[value]) = (odd, odd_value) {
            let Some(&weight) = table.get(feature as usize) else { return outside };
            sums[0] += weight * value;
            squares[0] += value * value;
        }
        (sums[0] + sums[1], squares[0] + squares[1])
    }

    #[inline(always)]
    fn add(&self, _: S, factor: f64, table: &mut [T]) {
        let factor = T::of(factor);
        for (&feature, &value) in self.indices.iter().zip(self.values) {
            table[feature as usize] += factor * value;
        }
    }

    #[inline(always)]
    fn truncate(&self, _: S, clock: &Clock, tables: &mut Tables<T>) {
        let truncation = Truncation::new(clock, T::of);
        for at in self.indices.iter().map(|&feature| feature as usize) {
            let (weight, (least, most)) = (tables.weights[at], truncation.limits(tables.paid[at]));
            let raised = if weight > least { weight } else { least };
            let cut = if raised < most { raised } else { most };
            tables.weights[at] = weight - cut;
            tables.paid[at] -= cut * truncation.scale;
            if let Some(sum) = tables.sums.get_mut(at) {
                *sum += cut * truncation.scale_sum;
            }
        }
    }

    #[inline(always)]
    fn norms(&self, _: S, table: &[T]) -> (f64, f64) {
        self.indices.iter().fold((0.0, 0.0), |(squares, magnitudes), &feature| {
            let weight: f64 = table[feature as usize].into();
            (squares + weight * weight, magnitudes + weight.abs())
        })
    }

    #[inline(always)]
    fn squares(&self, simd: S) -> T {
        simd::dot(simd, self.values, self.values)
    }
}
