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
            return dispatch!(simd => absences.learn(simd, column, row, threshold, weight, spare));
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
        for (first, (out, terms)) in (0..).step_by(32).zip(out.chunks_mut(32).zip(terms.chunks(32)))
        {
            match out.len() {
                ..=2 => self.some_classes::<2>(row, first, terms, out),
                3..=4 => self.some_classes::<4>(row, first, terms, out),
                5..=8 => dispatch!(_ => self.some_classes::<8>(row, first, terms, out)),
                9..=16 => dispatch!(_ => self.some_classes::<16>(row, first, terms, out)),
                17..=24 => dispatch!(_ => self.some_classes::<24>(row, first, terms, out)),
                _ => dispatch!(_ => self.some_classes::<32>(row, first, terms, out)),
            }
        }
    }

    /// [`Self::log_joint`] for up to `N` classes from `first` on, in one pass over the row.
    #[inline(always)]
    fn some_classes<const N: usize>(
        &self,
        row: Row,
        first: usize,
        terms: &[ClassTerm],
        out: &mut [f64],
    ) {
        match self.events {
            Events::Multinomial => self.multinomial::<N>(row, first, terms, out),
            Events::Bernoulli(above) => {
                out.iter_mut().zip(terms).for_each(|(out, term)| *out = term.fixed);
                self.add_present::<N>(row, first, above.unwrap_or(0.0), out);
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

    #[inline(always)]
    fn multinomial<const N: usize>(
        &self,
        row: Row,
        first: usize,
        terms: &[ClassTerm],
        out: &mut [f64],
    ) {
        let (logarithms, pitch) = (&self.logarithms()[first..], self.pitch());
        let (mut sums, mut total) = ([0.0; N], 0.0);
        row.for_each(
            #[inline(always)]
            |feature, value| {
                for (sum, logarithm) in sums.iter_mut().zip(&logarithms[feature * pitch..][..N]) {
                    *sum += value * logarithm;
                }
                total += value;
            },
        );
        for ((out, term), sum) in out.iter_mut().zip(terms).zip(sums) {
            *out = term.fixed + (sum + total * term.per_unit);
        }
    }

    /// Adds the log odds of the features above `threshold`. The odds are multiplied up, with a
    /// logarithm only as often as the range of an `f64` demands.
    #[inline(always)]
    fn add_present<const N: usize>(&self, row: Row, first: usize, threshold: f64, out: &mut [f64]) {
        let (counts, pitch, alpha) = (&self.counts[first..], self.pitch(), self.alpha[0]);
        let span = (self.priors.total() + alpha).max(1.0) / alpha.min(1.0);
        let factors = (1000 / ((span.to_bits() >> 52) as u32 - 1022)).max(1);
        let classes = &self.priors.counts()[first..];
        let weights: [f64; N] =
            std::array::from_fn(|lane| classes.get(lane).copied().unwrap_or(0.0));
        let (mut present, mut absent, mut room) = ([1.0; N], [1.0; N], factors);
        row.for_each(
            #[inline(always)]
            |feature, value| {
                if value > threshold {
                    let counts = &counts[feature * pitch..][..N];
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

#[inline(always)]
fn add_log_odds<const N: usize>(out: &mut [f64], mut odds: [f64; N], absent: [f64; N]) {
    odds.iter_mut().zip(absent).for_each(|(odds, absent)| *odds /= absent);
    take_logarithms(&mut odds);
    out.iter_mut().zip(odds).for_each(|(out, odds)| *out += odds);
}
