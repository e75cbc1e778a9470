//! What a step does with a row, whether it is dense or sparse.

use std::ops::{Add, Mul, Sub};

use super::linear::{Tables, Weight};
use super::rule::Clock;
use crate::base::simd::{Simd, SimdBase, SimdFloat, SimdMask};
use crate::data::shuffle::IndexedBatch;

/// How far ahead of their use consecutive rows are asked for.
pub const AHEAD_BYTES: usize = 4096;

#[inline(always)]
pub fn lines<T: Weight>(values: &[T]) -> &[T::Line] {
    bytemuck::cast_slice(&values[..values.len() / T::LANES * T::LANES])
}

#[inline(always)]
pub fn lines_mut<T: Weight>(values: &mut [T]) -> &mut [T::Line] {
    let whole = values.len() / T::LANES * T::LANES;
    bytemuck::cast_slice_mut(&mut values[..whole])
}

#[inline(always)]
pub fn load<S: Simd, T: Weight>(simd: S, line: &T::Line) -> T::Vector<S> {
    SimdBase::from_slice(simd, line.as_ref())
}

#[inline(always)]
pub fn splat<S: Simd, T: Weight>(simd: S, value: f64) -> T::Vector<S> {
    SimdBase::splat(simd, T::of(value))
}

/// The totals of the lanes of `products` and of `squares`, if the latter show valid values. Where
/// only the first is used, the second is then never added up.
#[inline(always)]
pub fn totals<S: Simd, T: Weight, V: SimdFloat<S, Element = T>>(
    products: V,
    squares: V,
) -> Option<(T, T)> {
    let are_valid = squares.simd_le(T::of(T::SAFE_SQUARES / 32.0)).all_true();
    are_valid.then_some((products.reduce_sum(), squares.reduce_sum()))
}

/// `line += factor · x`.
#[inline(always)]
pub fn add_to<S: Simd, T: Weight>(
    simd: S,
    factor: T::Vector<S>,
    x: T::Vector<S>,
    line: &mut T::Line,
) {
    x.mul_add(factor, load::<S, T>(simd, line)).store_slice(line.as_mut());
}

/// The cumulative L1 penalty at one step, for single weights or for vectors of them.
#[derive(Clone, Copy)]
pub struct Truncation<N> {
    due: N,
    pub scale: N,
    inverse: N,
    pub scale_sum: N,
}

impl<N: Copy + Add<Output = N> + Sub<Output = N> + Mul<Output = N>> Truncation<N> {
    #[inline(always)]
    pub fn new(clock: &Clock, of: impl Fn(f64) -> N) -> Self {
        let due = of(clock.due);
        let scale = of(clock.scale);
        let scale_sum = of(clock.scale_sum);
        Self { due, scale, inverse: of(1.0 / clock.scale), scale_sum }
    }

    /// The least and the most that can be taken from a stored weight, which stops at zero.
    #[inline(always)]
    pub fn limits(&self, paid: N) -> (N, N) {
        ((paid - self.due) * self.inverse, (paid + self.due) * self.inverse)
    }
}

/// Applies the L1 penalty to the lines at `places`.
#[inline(always)]
pub fn truncate_lines<S: Simd, T: Weight>(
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

/// A row. Its first methods work on a single score's table, the rest on a table of lines of classes.
pub trait Features<S: Simd, T: Weight>: Copy {
    /// Whether it stores every feature.
    const DENSE: bool;

    /// The stored values.
    fn values(&self) -> &[T];

    /// The feature of each stored value; empty if dense.
    fn indices(&self) -> &[u32];

    /// The feature of stored value `entry`.
    #[inline(always)]
    fn feature(&self, entry: usize) -> usize {
        if Self::DENSE { entry } else { self.indices()[entry] as usize }
    }

    /// `table · x` and `x · x`, unless a feature is past `width` or a value may not be valid.
    fn dot(&self, simd: S, table: &[T], width: usize) -> Option<(T, T)>;

    /// `table += factor · x`.
    fn add(&self, simd: S, factor: T, table: &mut [T]);

    /// Applies the L1 penalty to the stored features.
    fn truncate(&self, simd: S, clock: &Clock, tables: &mut Tables<T>);

    /// The sums of the squares and of the magnitudes of the stored features' weights.
    fn norms(&self, simd: S, table: &[T]) -> (f64, f64);

    /// `x · x`.
    fn squares(&self, simd: S) -> T;

    /// `table · x` for each of `rows`, which store the same features, and each class of a line.
    /// NaN if a feature is past the table.
    #[inline(always)]
    fn dot_classes<const ROWS: usize>(
        simd: S,
        rows: &[Self; ROWS],
        table: &[T],
    ) -> [T::Vector<S>; ROWS] {
        // With all lengths seen to be equal, the loop needs one check per feature at most.
        let len = rows[0].values().len();
        let lines = if Self::DENSE { &lines(table)[..len] } else { lines(table) };
        let indices = &rows[0].indices()[..if Self::DENSE { 0 } else { len }];
        let mut values = [&[][..]; ROWS];
        for (values, row) in values.iter_mut().zip(rows) {
            *values = &row.values()[..len];
        }
        // Four sums each, so that a product need not wait for the one before.
        let mut sums = [[splat::<S, T>(simd, 0.0); 4]; ROWS];
        let mut out = [splat::<S, T>(simd, f64::NAN); ROWS];
        macro_rules! take {
            ($first:expr, $count:literal) => {{
                let entries = $first..$first + $count;
                for chain in 0..$count {
                    let line = match Self::DENSE {
                        true => Some(&lines[entries.clone()][chain]),
                        false => lines.get(indices[entries.clone()][chain] as usize),
                    };
                    let Some(line) = line else { return out };
                    let line = load::<S, T>(simd, line);
                    for (sums, values) in sums.iter_mut().zip(values) {
                        sums[chain] = line.mul_add(values[entries.clone()][chain], sums[chain]);
                    }
                }
            }};
        }
        for four in 0..len / 4 {
            take!(4 * four, 4);
        }
        for entry in len / 4 * 4..len {
            take!(entry, 1);
        }
        for (out, sums) in out.iter_mut().zip(sums) {
            *out = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        out
    }

    /// `table += factor · x` for each class of a line.
    #[inline(always)]
    fn add_classes(&self, simd: S, factors: T::Vector<S>, table: &mut [T]) {
        let table = lines_mut(table);
        let values = self.values();
        if Self::DENSE {
            let (eights, lines) = table.as_chunks_mut::<8>();
            let (value_eights, values) = values.as_chunks::<8>();
            for (lines, &values) in eights.iter_mut().zip(value_eights) {
                for (line, value) in lines.iter_mut().zip(values) {
                    add_to::<S, T>(simd, factors, SimdBase::splat(simd, value), line);
                }
            }
            for (line, &value) in lines.iter_mut().zip(values) {
                add_to::<S, T>(simd, factors, SimdBase::splat(simd, value), line);
            }
            return;
        }
        for (entry, &value) in values.iter().enumerate() {
            let line = &mut table[self.feature(entry)];
            add_to::<S, T>(simd, factors, SimdBase::splat(simd, value), line);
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
    #[inline(always)]
    fn wide_sum(self, factor: &dyn Fn(usize, T) -> T) -> f64 {
        // The row goes in as slices, so that the caller need not keep it in memory.
        #[cold]
        fn sum<T: Weight>(indices: &[u32], values: &[T], factor: &dyn Fn(usize, T) -> T) -> f64 {
            let feature = |entry| indices.get(entry).map_or(entry, |&feature| feature as usize);
            let term = |(entry, &x): (usize, &T)| x.into() * factor(feature(entry), x).into();
            values.iter().enumerate().map(term).sum()
        }
        sum(self.indices(), self.values(), factor)
    }
}

/// A batch of rows.
pub trait Source<T: Weight>: Copy {
    type Row<S: Simd>: Features<S, T>;

    /// The row of example `index`. Later rows start loading.
    fn example<S: Simd>(&self, simd: S, examples: &IndexedBatch, index: usize) -> Self::Row<S>;

    /// Starts loading the `pitch` values per feature of `table` that a coming example needs.
    fn prefetch_table(&self, _examples: &IndexedBatch, _index: usize, _table: &[T], _pitch: usize) {
    }
}
