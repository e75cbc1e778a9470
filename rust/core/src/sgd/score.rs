//! Scoring rows: the check of their values and the dot product in one pass.

use super::features::{Features, Source};
use super::linear::{Linear, Weight};
use super::rule::Clock;
use crate::dispatch;
use crate::model::Picked;
use crate::rows::{Dense, Rows, Sparse};
use crate::simd::{Simd, SimdBase, SimdFloat, SimdMask};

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
    Sparse(Sparse<'a, T>),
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
                Self::Sparse(Sparse { starts, indices, values: cast_slice(values) })
            }
            (Rows::Sparse64(Sparse { starts, indices, values }), 8) => {
                Self::Sparse(Sparse { starts, indices, values: cast_slice(values) })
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
            return work(T::dense(Dense { values: &convert(values), width }));
        }
        Rows::Dense64(Dense { values, width }) => {
            return work(T::dense(Dense { values: &convert(values), width }));
        }
        Rows::Sparse32(rows) => compact(rows),
        Rows::Sparse64(rows) => compact(rows),
    };
    work(T::sparse(Sparse { starts: &starts, indices, values: &values }))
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
    let (dot, squares) = row.dot(simd, table, width);
    let (dot, squares): (f64, f64) = (dot.into(), squares.into());
    if squares <= T::SAFE_SQUARES && (size_of::<T>() == 8 || dot.is_finite()) {
        return Some((dot, squares));
    }
    (trust == Trust::Checked)
        .then(|| (row.wide_sum(&|feature, _| table[feature]), row.wide_sum(&|_, x| x)))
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
    (trust == Trust::Checked).then(|| row.wide_sum(&|_, x| x))
}

/// Writes `dots`, a row's products with a line of classes, unless an unchecked row may not be valid.
#[inline(always)]
pub fn safe_dots<S: Simd, T: Weight>(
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
            *out = row.wide_sum(&|feature, _| table[feature * T::LANES + lane]);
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
    /// Writes the reported score of each column for each of `examples`, whose targets are not
    /// read. Returns false if it stopped early.
    pub fn score(&self, examples: &Picked, trust: Trust, out: &mut [f64]) -> bool {
        let done = match (Native::<T>::of(examples.rows), self.columns()) {
            (Some(Native::Dense(rows)), 1) => self.score_lone(rows, examples, trust, out),
            (Some(Native::Sparse(rows)), 1) => self.score_lone(rows, examples, trust, out),
            (Some(Native::Dense(rows)), _) => self.score_classes(rows, examples, trust, out),
            (Some(Native::Sparse(rows)), _) => self.score_classes(rows, examples, trust, out),
            (None, _) => {
                let score = |rows: Rows| self.score(&Picked { rows, ..*examples }, trust, out);
                return trust == Trust::Checked && converted::<T, _>(examples.rows, score);
            }
        };
        done.is_some()
    }

    fn score_lone(
        &self,
        rows: impl Source<T>,
        examples: &Picked,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        let (weights, sums) = (&*self.groups[0].weights, &*self.groups[0].sums);
        let (clock, intercepts) = (self.clock, [self.intercepts[0], self.intercept_sums[0]]);
        dispatch!(simd => {
            for (index, out) in out.iter_mut().enumerate() {
                let row = rows.example(simd, examples, index);
                let (dot, _) = safe_dot(simd, &row, weights, self.width, trust)?;
                *out = reported_score(simd, &row, dot, sums, intercepts, &clock);
            }
            Some(())
        })
    }

    fn score_classes(
        &self,
        rows: impl Source<T>,
        examples: &Picked,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        dispatch!(simd => self.score_tiles(simd, rows, examples, trust, out))
    }

    /// Takes four rows through each group together, so that its table is fetched once for them.
    #[inline(always)]
    fn score_tiles<S: Simd, R: Source<T>>(
        &self,
        simd: S,
        rows: R,
        examples: &Picked,
        trust: Trust,
        out: &mut [f64],
    ) -> Option<()> {
        let columns = self.columns();
        // With narrower registers, the sums of four rows would not fit.
        let shares_loads = R::Row::<S>::DENSE && T::Native::<S>::LEN == T::LANES;
        for (tile, out) in out.chunks_mut(4 * columns).enumerate() {
            let (mut four, len) =
                ([rows.example(simd, examples, 4 * tile); 4], out.len() / columns);
            for (index, row) in four.iter_mut().enumerate().take(len) {
                if index > 0 {
                    *row = rows.example(simd, examples, 4 * tile + index);
                }
                safe_squares(simd, row, trust)?;
            }
            for (number, group) in self.groups.iter().enumerate() {
                let (table, mut dots) = (&*group.weights, [0.0; 16]);
                let mut shared = None;
                if shares_loads && len == 4 {
                    shared = Some(Features::dot_classes_of(simd, &four, table));
                }
                for (index, row) in four.iter().enumerate().take(len) {
                    let own = match shared {
                        Some(shared) => shared[index],
                        None => row.dot_classes(simd, table),
                    };
                    safe_dots(row, own, table, trust, &mut dots)?;
                    self.report_line(
                        simd,
                        row,
                        number,
                        &dots,
                        &mut out[index * columns..][..columns],
                    );
                }
            }
        }
        Some(())
    }

    /// [`reported_score`] for the classes of group `number`, into their places in a row `out`.
    #[inline(always)]
    pub fn report_line<S: Simd>(
        &self,
        simd: S,
        row: &impl Features<S, T>,
        number: usize,
        dots: &[f64],
        out: &mut [f64],
    ) {
        let (clock, first) = (&self.clock, number * T::LANES);
        let line = out[first..].iter_mut().zip(&dots[..T::LANES]);
        if clock.averaged == 0.0 {
            for ((out, dot), intercept) in line.zip(&self.intercepts[first..]) {
                *out = dot * clock.scale + intercept;
            }
            return;
        }
        let (mut sums, table) = ([0.0; 16], &*self.groups[number].sums);
        safe_dots(row, row.dot_classes(simd, table), table, Trust::Checked, &mut sums);
        for (((out, dot), sum), intercept_sum) in line.zip(sums).zip(&self.intercept_sums[first..])
        {
            *out = (sum + clock.scale_sum * dot + intercept_sum) / clock.averaged;
        }
    }
}
