//! Scoring rows: the check of their values and the dot product in one pass.

use super::features::{Features, Source};
use super::linear::{Group, Linear, Weight};
use super::rule::Clock;
use super::sparse::SparseRows;
use crate::base::simd::{Simd, SimdBase, SimdFloat, SimdMask};
use crate::data::rows::{Dense, Rows, Sparse};
use crate::data::shuffle::IndexedBatch;
use crate::dispatch;

/// Whether the values of some rows, and a sparse row's columns, are known to be valid.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Checked,
    /// Work stops at the first row that may not be valid.
    Unchecked,
}

/// Rows in a model's own precision.
pub enum Native<'a, T> {
    Dense(Dense<'a, T>),
    Sparse(SparseRows<'a, T>),
}

impl<'a, T: Weight> Native<'a, T> {
    /// `rows`, unless they are of the other precision.
    #[inline(always)]
    pub fn of(rows: Rows<'a>) -> Option<Self> {
        use bytemuck::cast_slice;
        Some(match (rows, size_of::<T>()) {
            (Rows::Dense32(Dense { values, width }), 4) => {
                Self::Dense(Dense { values: cast_slice(values), width })
            }
            (Rows::Dense64(Dense { values, width }), 8) => {
                Self::Dense(Dense { values: cast_slice(values), width })
            }
            (Rows::Sparse32(Sparse { starts, indices, values }), 4) => {
                Self::Sparse(Sparse { starts, indices, values: cast_slice(values) }.into())
            }
            (Rows::Sparse64(Sparse { starts, indices, values }), 8) => {
                Self::Sparse(Sparse { starts, indices, values: cast_slice(values) }.into())
            }
            _ => return None,
        })
    }
}

/// Hands `work` a copy of `rows` in precision `T`.
pub fn converted<T: Weight, R>(rows: Rows, work: impl FnOnce(Rows) -> R) -> R {
    fn convert<N: Weight, T: Weight>(values: &[N]) -> Vec<T> {
        values.iter().map(|&value| T::of(value.into())).collect()
    }
    fn compact<'a, N: Weight, T: Weight>(rows: Sparse<'a, N>) -> (Vec<u32>, &'a [u32], Vec<T>) {
        let entries = rows.starts[0] as usize..rows.starts[rows.starts.len() - 1] as usize;
        let starts = rows.starts.iter().map(|start| start - rows.starts[0]).collect();
        (starts, &rows.indices[entries.clone()], convert(&rows.values[entries]))
    }
    let (starts, indices, values) = match rows {
        Rows::Dense32(Dense { values, width }) => {
            return work(Rows::from(Dense::<T> { values: &convert(values), width }));
        }
        Rows::Dense64(Dense { values, width }) => {
            return work(Rows::from(Dense::<T> { values: &convert(values), width }));
        }
        Rows::Sparse32(rows) => compact(rows),
        Rows::Sparse64(rows) => compact(rows),
    };
    work(Rows::from(Sparse::<T> { starts: &starts, indices, values: &values }))
}

/// `table · x` and `x · x`, unless an unchecked row may not be valid.
#[inline(always)]
pub fn safe_dot<S: Simd, T: Weight>(
    simd: S,
    row: &impl Features<S, T>,
    table: &[T],
    width: usize,
    trust: Trust,
) -> Option<(f64, f64)> {
    if let Some((dot, squares)) = row.dot(simd, table, width)
        && (size_of::<T>() == 8 || dot.into().is_finite())
    {
        return Some((dot.into(), squares.into()));
    }
    (trust == Trust::Checked).then_some(())?;
    Some((row.wide_sum(&move |feature, _| table[feature]), row.wide_sum(&|_, x| x)))
}

/// `x · x`, unless an unchecked row may not be valid.
#[inline(always)]
pub fn safe_squares<S: Simd, T: Weight>(
    simd: S,
    row: &impl Features<S, T>,
    trust: Trust,
) -> Option<f64> {
    let squares: f64 = row.squares(simd).into();
    if squares <= T::SAFE_SQUARES {
        return Some(squares);
    }
    (trust == Trust::Checked).then_some(())?;
    Some(row.wide_sum(&|_, x| x))
}

/// Writes `dots`, a row's products with a line of classes, unless an unchecked row may not be valid.
#[inline(always)]
fn safe_dots<S: Simd, T: Weight>(
    row: &impl Features<S, T>,
    dots: T::Vector<S>,
    table: &[T],
    trust: Trust,
    out: &mut [f64],
) -> Option<()> {
    let out = &mut out[..T::LANES];
    out.iter_mut().zip(dots.as_slice()).for_each(|(out, &dot)| *out = dot.into());
    if !dots.is_finite().all_true() {
        (trust == Trust::Checked).then_some(())?;
        for (lane, out) in out.iter_mut().enumerate() {
            *out = row.wide_sum(&move |feature, _| table[feature * T::LANES + lane]);
        }
    }
    Some(())
}

/// The score that is reported for a row, given its dot product with the stored weights.
#[inline(always)]
pub fn reported_score<S: Simd, T: Weight>(
    simd: S,
    row: &impl Features<S, T>,
    dot: f64,
    sums: &[T],
    [intercept, intercept_sum]: [f64; 2],
    clock: &Clock,
) -> f64 {
    if clock.averaged == 0.0 {
        return dot * clock.scale + intercept;
    }
    let (sum, _) = safe_dot(simd, row, sums, sums.len(), Trust::Checked).unwrap_or_default();
    (sum + clock.scale_sum * dot + intercept_sum) / clock.averaged
}

impl<T: Weight> Linear<T> {
    /// Writes the reported score of each column for each of `rows`. Returns false if it stopped early.
    pub fn score(&self, rows: Rows, trust: Trust, out: &mut [f64]) -> bool {
        let examples =
            &IndexedBatch { rows, positions: None, targets: &[], target_len: 0, weights: None };
        let done = match (Native::<T>::of(rows), self.columns()) {
            (Some(Native::Dense(rows)), 1) => self.score_single(rows, examples, trust, out),
            (Some(Native::Sparse(rows)), 1) => self.score_single(rows, examples, trust, out),
            (Some(Native::Dense(rows)), _) => self.score_classes(rows, examples, trust, out),
            (Some(Native::Sparse(rows)), _) => self.score_classes(rows, examples, trust, out),
            (None, _) => {
                let score = |rows: Rows| self.score(rows, trust, out);
                return trust == Trust::Checked && converted::<T, _>(rows, score);
            }
        };
        done.is_some()
    }

    fn score_single(
        &self,
        rows: impl Source<T>,
        examples: &IndexedBatch,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        let Self { width, clock, .. } = *self;
        let Group { weights, sums, .. } = &self.groups[0];
        // An average is the sum of two products, as in `reported_score`.
        let products: &[(&[T], f64)] = match clock.averaged {
            0.0 => &[(weights, clock.scale)],
            steps => &[(weights, clock.scale_sum / steps), (sums, 1.0 / steps)],
        };
        let intercept = self.reported(0, width);
        dispatch!(simd => {
        // Copies, which the compiler can keep in registers.
        let (rows, width, trust) = (rows, width, trust);
                    let examples = IndexedBatch { positions: None, ..*examples };
                    for (pass, &(table, factor)) in products.iter().enumerate() {
                        for (index, out) in out.iter_mut().enumerate() {
                            let row = rows.example(simd, &examples, index);
                            let (dot, _) = safe_dot(simd, &row, table, width, trust)?;
                            *out = factor * dot + if pass == 0 { intercept } else { *out };
                        }
                    }
                    Some(())
                })
    }

    fn score_classes(
        &self,
        rows: impl Source<T>,
        examples: &IndexedBatch,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        dispatch!(simd => self.score_tiles(simd, rows, examples, trust, out))
    }

    /// Takes four dense rows through each group together, so that its table is fetched once for them.
    /// That is 1.1 to 1.9 times as fast as a row at a time.
    #[inline(always)]
    fn score_tiles<S: Simd, R: Source<T>>(
        &self,
        simd: S,
        rows: R,
        examples: &IndexedBatch,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        let columns = self.columns();
        let padded = self.groups.len() * T::LANES;
        let tiles = if R::Row::<S>::DENSE && has_line_registers::<S, T>() {
            out.len() / columns / 4
        } else {
            0
        };
        let (tiled, rest) = out.split_at_mut(4 * tiles * columns);
        let mut dots = vec![0.0; if tiles > 0 { 4 * padded } else { padded }];
        for (tile, out) in tiled.chunks_exact_mut(4 * columns).enumerate() {
            let mut four = [rows.example(simd, examples, 4 * tile); 4];
            for (index, row) in four.iter_mut().enumerate() {
                *row = rows.example(simd, examples, 4 * tile + index);
                safe_squares(simd, row, trust)?;
            }
            for (number, group) in self.groups.iter().enumerate() {
                let products = Features::dot_classes(simd, &four, &group.weights);
                for (index, products) in products.into_iter().enumerate() {
                    let dots = &mut dots[index * padded + number * T::LANES..];
                    safe_dots(&four[index], products, &group.weights, trust, dots)?;
                }
            }
            for (index, out) in out.chunks_exact_mut(columns).enumerate() {
                self.report(simd, &four[index], &dots[index * padded..], out);
            }
        }
        for (index, out) in (4 * tiles..).zip(rest.chunks_exact_mut(columns)) {
            let row = rows.example(simd, examples, index);
            safe_squares(simd, &row, trust)?;
            self.class_dots(simd, &row, trust, &mut dots)?;
            self.report(simd, &row, &dots, out);
        }
        Some(())
    }

    /// Writes a row's product with each class's stored weights, padded to whole lines.
    #[inline(always)]
    pub fn class_dots<S: Simd, F: Features<S, T>>(
        &self,
        simd: S,
        row: &F,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        for (group, out) in self.groups.iter().zip(out.chunks_exact_mut(T::LANES)) {
            let [products] = F::dot_classes(simd, &[*row], &group.weights);
            safe_dots(row, products, &group.weights, trust, out)?;
        }
        Some(())
    }

    /// [`reported_score`] for each class, given the row's [`Self::class_dots`].
    #[inline(always)]
    pub fn report<S: Simd, F: Features<S, T>>(
        &self,
        simd: S,
        row: &F,
        dots: &[f64],
        out: &mut [f64],
    ) {
        let clock = self.clock;
        if clock.averaged == 0.0 {
            for ((out, dot), intercept) in out.iter_mut().zip(dots).zip(&self.intercepts) {
                *out = dot * clock.scale + intercept;
            }
            return;
        }
        for (number, (out, group)) in out.chunks_mut(T::LANES).zip(&self.groups).enumerate() {
            let [products] = F::dot_classes(simd, &[*row], &group.sums);
            let mut sums = [0.0; 16];
            safe_dots(row, products, &group.sums, Trust::Checked, &mut sums);
            for ((column, out), sum) in (number * T::LANES..).zip(out).zip(sums) {
                *out = (sum + clock.scale_sum * dots[column] + self.intercept_sums[column])
                    / clock.averaged;
            }
        }
    }
}

/// Whether a register holds a line. With narrower ones, the sums of several lines would not fit.
#[inline(always)]
fn has_line_registers<S: Simd, T: Weight>() -> bool {
    T::Native::<S>::LEN == T::LANES
}
