//! Learning and scoring one row of counts.

use super::absences::Column;
use super::{CountBayes, Events, alpha_of};
use crate::base::memory;
use crate::base::simd::vectors::{f64x2, f64x4, f64x8};
use crate::base::simd::{self, Simd, SimdFloat, take_logarithms};
use crate::base::table::Table;
use crate::data::rows::Row;
use crate::{Result, dispatch};

/// The logarithms are first taken for this many features at a time, as the vocabulary has them.
const RUN: usize = 64;
/// The most classes that one pass over a row scores. Sharing it is 1.3 to 1.6 times as fast.
const AT_ONCE: usize = 32;

/// The part of a class's score that does not depend on which features a row has.
#[derive(Clone, Copy)]
pub struct ClassTerm {
    fixed: f64,
    /// What each unit of a count adds.
    per_unit: f64,
}

/// Consecutive classes, and where their scores go.
struct Classes<'a> {
    first: usize,
    terms: &'a [ClassTerm],
    out: &'a mut [f64],
}

impl CountBayes {
    pub(super) fn column(&self, class: usize) -> Column<&[f64]> {
        let counts = &self.counts[class..];
        let weight = self.priors.counts()[class];
        Column { counts, pitch: self.pitch(), weight, alpha: self.alpha[0] }
    }

    /// Call it before [`Self::log_joint`].
    pub(super) fn prepare_to_score(&self) -> Result<()> {
        if self.events == Events::Multinomial {
            memory::cached(&self.logarithms, || self.take_logarithms())?;
        }
        Ok(())
    }

    fn take_logarithms(&self) -> Result<Table<f64>> {
        let pitch = self.pitch();
        let mut table = Table::zeros(&[self.width, pitch])?;
        let runs = table.chunks_mut(RUN * pitch).zip(self.counts.chunks(RUN * pitch));
        // A run without counts is skipped, so that its pages stay untouched.
        let has_counts = |at: usize, counts: &[f64]| {
            self.vocabulary.as_ref().is_none_or(|vocabulary| vocabulary.has_any(at))
                && counts.iter().any(|&count| count != 0.0)
        };
        for (at, (out, counts)) in runs.enumerate().filter(|(at, run)| has_counts(*at, run.1)) {
            let features = out.chunks_exact_mut(pitch).zip(counts.chunks_exact(pitch));
            for (feature, (out, counts)) in (RUN * at..).zip(features) {
                let per_alpha = 1.0 / alpha_of(&self.alpha, feature);
                out.iter_mut().zip(counts).for_each(|(out, count)| *out = 1.0 + count * per_alpha);
            }
            take_logarithms(out);
        }
        Ok(table)
    }

    pub(super) fn learn(&mut self, row: Row, class: usize, weight: f64, buffer: &mut Vec<f64>) {
        self.priors.learn(class, weight);
        if let Some(vocabulary) = &mut self.vocabulary {
            vocabulary.learn(row);
        }
        let pitch = self.pitch();
        let class_weight = self.priors.counts()[class];
        let counts = &mut self.counts[class..];
        if let Events::Bernoulli(threshold) = self.events {
            let column = Column { counts, pitch, weight: class_weight, alpha: self.alpha[0] };
            let absences = &mut self.absences[class];
            let threshold = threshold.unwrap_or(0.0);
            return dispatch!(simd => absences.learn(simd, column, row, threshold, weight, buffer));
        }
        let mut total = 0.0;
        row.for_each(|feature, value| {
            counts[feature * pitch] += weight * value;
            total += value;
        });
        self.totals[class] += weight * total;
        if let Some(logarithms) = self.logarithms.get_mut() {
            buffer.clear();
            row.for_each(|j, _| {
                buffer.push(1.0 + counts[j * pitch] * (1.0 / alpha_of(&self.alpha, j)))
            });
            take_logarithms(buffer);
            let logarithms = &mut logarithms[class..];
            let mut fresh = buffer.iter();
            row.for_each(|j, _| logarithms[j * pitch] = fresh.next().copied().unwrap_or_default());
        }
    }

    pub(super) fn class_term(&self, class: usize) -> ClassTerm {
        let prior = self.priors.unscaled(class).ln();
        if self.events == Events::Multinomial {
            return ClassTerm { fixed: prior, per_unit: -self.whole(class).ln() };
        }
        let column = self.column(class);
        let smoothing = (-column.alpha / self.whole(class)).ln_1p();
        let absent = self.features() as f64 * smoothing + self.absences[class].log_sum(column);
        ClassTerm { fixed: prior + absent, per_unit: 0.0 }
    }

    /// Writes each class's `ln(prior × likelihood)`, less [`Self::common_term`].
    pub(super) fn log_joint(&self, row: Row, terms: &[ClassTerm], out: &mut [f64]) {
        dispatch!(simd => for (first, (out, terms)) in (0..).step_by(AT_ONCE).zip(out.chunks_mut(AT_ONCE).zip(terms.chunks(AT_ONCE))) {
            let classes = Classes { first, terms, out };
            match terms.len() {
                ..=2 => self.some_classes::<_, f64x2<_>, 1>(simd, row, classes),
                3..=4 => self.some_classes::<_, f64x4<_>, 1>(simd, row, classes),
                5..=8 => self.some_classes::<_, f64x8<_>, 1>(simd, row, classes),
                9..=16 => self.some_classes::<_, f64x8<_>, 2>(simd, row, classes),
                17..=24 => self.some_classes::<_, f64x8<_>, 3>(simd, row, classes),
                _ => self.some_classes::<_, f64x8<_>, 4>(simd, row, classes),
            }
        })
    }

    pub(super) fn common_term(&self, row: Row) -> f64 {
        let mut sum = -self.priors.divisor().ln();
        if self.events == Events::Multinomial && self.alpha != [1.0] {
            row.for_each(|feature, value| sum += value * alpha_of(&self.alpha, feature).ln());
        }
        sum
    }

    /// [`Self::log_joint`] for the classes that fit `N` vectors, in one pass over the row.
    #[inline(always)]
    fn some_classes<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
        &self,
        simd: S,
        row: Row,
        Classes { first, terms, out }: Classes,
    ) {
        out.iter_mut().zip(terms).for_each(|(out, term)| *out = term.fixed);
        if let Events::Bernoulli(above) = self.events {
            return self.add_present::<S, V, N>(simd, row, first, above.unwrap_or(0.0), out);
        }
        let Some(logarithms) = self.logarithms.get() else { return };
        let logarithms = &logarithms[first..];
        let pitch = self.pitch();
        let mut sums = [V::splat(simd, 0.0); N];
        let mut total = 0.0;
        row.for_each(
            #[inline(always)]
            |feature, value| {
                for (sum, logarithms) in
                    sums.iter_mut().zip(load::<S, V, N>(simd, &logarithms[feature * pitch..]))
                {
                    *sum += logarithms * value;
                }
                total += value;
            },
        );
        for ((out, term), sum) in out.iter_mut().zip(terms).zip(store(sums)) {
            *out += sum + total * term.per_unit;
        }
    }

    /// Adds the log odds of the features above `threshold`. The odds are multiplied up, with a
    /// logarithm only as often as the range of an `f64` demands.
    #[inline(always)]
    fn add_present<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
        &self,
        simd: S,
        row: Row,
        first: usize,
        threshold: f64,
        out: &mut [f64],
    ) {
        let counts = &self.counts[first..];
        let pitch = self.pitch();
        let alpha = self.alpha[0];
        let span = (self.priors.total() + alpha).max(1.0) / alpha.min(1.0);
        let factors = (1000 / ((span.to_bits() >> 52) as u32 - 1022)).max(1);
        let classes = &self.priors.counts()[first..];
        let ones = [V::splat(simd, 1.0); N];
        let mut weights = ones;
        for (weights, classes) in weights.iter_mut().zip(classes.chunks(V::LEN)) {
            *weights = V::from_slice(simd, &simd::first_eight(classes, 0.0)[..V::LEN]);
        }
        let mut present = ones;
        let mut absent = ones;
        let mut factors_left = factors;
        row.for_each(
            #[inline(always)]
            |feature, value| {
                if value > threshold {
                    for (k, counts) in
                        load::<S, V, N>(simd, &counts[feature * pitch..]).into_iter().enumerate()
                    {
                        present[k] *= counts + alpha;
                        absent[k] *= (weights[k] - counts).abs() + alpha;
                    }
                    factors_left -= 1;
                    if factors_left == 0 {
                        add_log_odds(out, present, absent);
                        (present, absent, factors_left) = (ones, ones, factors);
                    }
                }
            },
        );
        add_log_odds(out, present, absent);
    }
}

#[inline(always)]
fn load<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    simd: S,
    values: &[f64],
) -> [V; N] {
    let mut vectors = [V::splat(simd, 0.0); N];
    for (vector, values) in vectors.iter_mut().zip(values[..N * V::LEN].chunks_exact(V::LEN)) {
        *vector = V::from_slice(simd, values);
    }
    vectors
}

#[inline(always)]
fn store<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    vectors: [V; N],
) -> [f64; AT_ONCE] {
    let mut values = [1.0; AT_ONCE];
    for (vector, values) in vectors.into_iter().zip(values.chunks_exact_mut(V::LEN)) {
        vector.store_slice(values);
    }
    values
}

#[inline(always)]
fn add_log_odds<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    out: &mut [f64],
    mut odds: [V; N],
    absent: [V; N],
) {
    for (odds, absent) in odds.iter_mut().zip(absent) {
        *odds /= absent;
    }
    add_logarithms(out, &mut store(odds));
}

#[inline(never)]
fn add_logarithms(out: &mut [f64], values: &mut [f64; AT_ONCE]) {
    take_logarithms(&mut values[..out.len().next_multiple_of(8)]);
    out.iter_mut().zip(values).for_each(|(out, logarithm)| *out += *logarithm);
}
