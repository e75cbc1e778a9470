//! Learning and scoring one row of counts.

use super::absences::Column;
use super::{CountBayes, Events, alpha_of};
use crate::dispatch;
use crate::rows::Row;
use crate::simd::take_logarithms;
use crate::table::Table;

/// The logarithms are first taken for this many features at a time.
const RUN: usize = 64;

/// The part of a class's score that does not depend on which features a row has.
#[derive(Clone, Copy)]
pub struct ClassTerm {
    fixed: f64,
    /// What each unit of a count adds.
    per_unit: f64,
}

impl CountBayes {
    pub(super) fn column(&self, class: usize) -> Column<&[f64]> {
        let (counts, weight) = (&self.counts[class..], self.priors.counts()[class]);
        Column { counts, pitch: self.pitch(), weight, alpha: self.alpha[0] }
    }

    fn logarithms(&self) -> &[f64] {
        self.logarithms.get_or_init(|| {
            let (mut table, pitch) = (Table::grown(self.counts.len()), self.pitch());
            let runs = table.chunks_mut(RUN * pitch).zip(self.counts.chunks(RUN * pitch));
            // A run without counts is skipped, so that its pages stay untouched.
            for (at, (out, counts)) in
                runs.enumerate().filter(|(_, (_, counts))| counts.iter().any(|&count| count != 0.0))
            {
                let features = out.chunks_exact_mut(pitch).zip(counts.chunks_exact(pitch));
                for (feature, (out, counts)) in (RUN * at..).zip(features) {
                    let per_alpha = 1.0 / alpha_of(&self.alpha, feature);
                    out.iter_mut()
                        .zip(counts)
                        .for_each(|(out, count)| *out = 1.0 + count * per_alpha);
                }
                take_logarithms(out);
            }
            table
        })
    }

    pub(super) fn learn(&mut self, row: Row, class: usize, weight: f64, spare: &mut Vec<f64>) {
        self.priors.learn(class, weight);
        if let Some(vocabulary) = &mut self.vocabulary {
            vocabulary.learn(row);
        }
        let (pitch, class_weight) = (self.pitch(), self.priors.counts()[class]);
        let counts = &mut self.counts[class..];
        if let Events::Bernoulli(threshold) = self.events {
            let column = Column { counts, pitch, weight: class_weight, alpha: self.alpha[0] };
            let (absences, threshold) = (&mut self.absences[class], threshold.unwrap_or(0.0));
            return dispatch!(simd => absences.learn(simd, column, row, threshold, weight));
        }
        let mut total = 0.0;
        row.for_each(|feature, value| {
            counts[feature * pitch] += weight * value;
            total += value;
        });
        self.totals[class] += weight * total;
        if let Some(logarithms) = self.logarithms.get_mut() {
            spare.clear();
            row.for_each(|j, _| {
                spare.push(1.0 + counts[j * pitch] * (1.0 / alpha_of(&self.alpha, j)))
            });
            take_logarithms(spare);
            let (logarithms, mut fresh) = (&mut logarithms[class..], spare.iter());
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
        match (self.events, self.pitch()) {
            (Events::Multinomial, 2) => self.multinomial::<2>(row, terms, out),
            (Events::Multinomial, 4) => self.multinomial::<4>(row, terms, out),
            (Events::Multinomial, _) => dispatch!(_ => self.multinomial::<8>(row, terms, out)),
            (Events::Bernoulli(above), 2) => self.bernoulli::<2>(row, above, terms, out),
            (Events::Bernoulli(above), 4) => self.bernoulli::<4>(row, above, terms, out),
            (Events::Bernoulli(above), _) => {
                dispatch!(_ => self.bernoulli::<8>(row, above, terms, out))
            }
        }
    }

    pub(super) fn common_term(&self, row: Row) -> f64 {
        let mut sum = -self.priors.divisor().ln();
        if self.events == Events::Multinomial && self.alpha != [1.0] {
            row.for_each(|feature, value| sum += value * alpha_of(&self.alpha, feature).ln());
        }
        sum
    }

    /// Works on `N` classes at a time.
    #[inline(always)]
    fn multinomial<const N: usize>(&self, row: Row, terms: &[ClassTerm], out: &mut [f64]) {
        let (logarithms, groups) = (self.logarithms().as_chunks::<N>().0, self.pitch() / N);
        for (group, (out, terms)) in out.chunks_mut(N).zip(terms.chunks(N)).enumerate() {
            let (mut sums, mut total) = ([0.0; N], 0.0);
            row.for_each(
                #[inline(always)]
                |feature, value| {
                    let logarithms = &logarithms[feature * groups + group];
                    for lane in 0..N {
                        sums[lane] += value * logarithms[lane];
                    }
                    total += value;
                },
            );
            for ((out, term), sum) in out.iter_mut().zip(terms).zip(sums) {
                *out = term.fixed + (sum + total * term.per_unit);
            }
        }
    }

    /// Works on `N` classes at a time. The odds of the present features are multiplied up, with a
    /// logarithm only as often as the range of an `f64` demands.
    #[inline(always)]
    fn bernoulli<const N: usize>(
        &self,
        row: Row,
        above: Option<f64>,
        terms: &[ClassTerm],
        out: &mut [f64],
    ) {
        let (counts, groups) = (self.counts.as_chunks::<N>().0, self.pitch() / N);
        let (threshold, alpha) = (above.unwrap_or(0.0), self.alpha[0]);
        let span = (self.priors.total() + alpha).max(1.0) / alpha.min(1.0);
        let factors = (1000 / ((span.to_bits() >> 52) - 1022)).max(1);
        for (group, (out, terms)) in out.chunks_mut(N).zip(terms.chunks(N)).enumerate() {
            let mut weights = [0.0; N];
            weights[..out.len()].copy_from_slice(&self.priors.counts()[group * N..][..out.len()]);
            out.iter_mut().zip(terms).for_each(|(out, term)| *out = term.fixed);
            let (mut present, mut absent, mut room) = ([1.0; N], [1.0; N], factors);
            row.for_each(
                #[inline(always)]
                |feature, value| {
                    if value > threshold {
                        let counts = &counts[feature * groups + group];
                        for lane in 0..N {
                            present[lane] *= counts[lane] + alpha;
                            absent[lane] *= (weights[lane] - counts[lane]).abs() + alpha;
                        }
                        room -= 1;
                        if room == 0 {
                            add_log_odds(out, present, absent);
                            (present, absent, room) = ([1.0; N], [1.0; N], factors);
                        }
                    }
                },
            );
            add_log_odds(out, present, absent);
        }
    }
}

#[inline(never)]
fn add_log_odds<const N: usize>(out: &mut [f64], present: [f64; N], absent: [f64; N]) {
    let mut odds: [f64; N] = std::array::from_fn(|lane| present[lane] / absent[lane]);
    take_logarithms(&mut odds);
    out.iter_mut().zip(odds).for_each(|(out, odds)| *out += odds);
}
