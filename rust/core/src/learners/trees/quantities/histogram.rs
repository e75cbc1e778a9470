//! The targets of a leaf's rows, by ranges of each column.
//!
//! A value outside every range starts a new one, and when there are too many, the two lightest
//! neighbours join (after Ben-Haim and Tom-Tov 2010). Ranges never overlap, so the gain of a split
//! between two of them is exact, and no scale need be known.

use serde::{Deserialize, Serialize};

use super::leaf::QuantitySummary;
use crate::base::moments::Moments;
use crate::learners::columns::schema::Schema;
use crate::learners::trees::leaf::{Choice, LEAST_BRANCH, Observer, Split};

/// The most ranges of one column.
const BINS: usize = 16;
/// Each branch must take this much weight, since a few rows always seem to have a mean of their own.
const LEAST_WEIGHT: f64 = 5.0;

/// The weight of some rows, and their weighted sum of targets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Total(f64, f64);

impl std::ops::Add for Total {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl std::ops::Sub for Total {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Bin {
    low: f64,
    high: f64,
    total: Total,
}

/// Ascending.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Histogram(Vec<Bin>);

impl Histogram {
    #[inline]
    fn add(&mut self, value: f64, total: Total) {
        let at = self.0.iter().filter(|bin| bin.high < value).count();
        match self.0.get_mut(at) {
            Some(bin) if bin.low <= value => bin.total = bin.total + total,
            _ => self.insert(at, Bin { low: value, high: value, total }),
        }
    }

    fn insert(&mut self, at: usize, bin: Bin) {
        let bins = &mut self.0;
        bins.reserve_exact(BINS + 1 - bins.len());
        bins.insert(at, bin);
        if bins.len() > BINS {
            let pairs = bins.windows(2).map(|pair| pair[0].total.0 + pair[1].total.0).enumerate();
            let lightest = pairs.reduce(|a, b| if b.1 < a.1 { b } else { a }).map_or(0, |a| a.0);
            let next = bins.remove(lightest + 1);
            let bin = &mut bins[lightest];
            (bin.high, bin.total) = (next.high, bin.total + next.total);
        }
    }

    fn total_within(&self, low: f64, high: f64) -> Total {
        let within = self.0.iter().filter(|bin| bin.low >= low && bin.high <= high);
        within.fold(Total::default(), |sum, bin| sum + bin.total)
    }

    /// The split that explains the most variance, spread over the leaf's whole `weight` so that a
    /// column that is often missing gains less. Categories go one bin against the rest.
    fn best_split(&self, column: usize, holds_codes: bool, weight: f64) -> Option<Split> {
        let all = self.total_within(f64::MIN, f64::MAX);
        let least = LEAST_WEIGHT.max(LEAST_BRANCH * weight);
        let mut best: Option<Split> = None;
        let mut below = Total::default();
        for (at, bin) in self.0.iter().enumerate() {
            below = below + bin.total;
            let first = if holds_codes { bin.total } else { below };
            let second = all - first;
            if first.0.min(second.0) < least {
                continue;
            }
            let gap = first.1 / first.0 - second.1 / second.0;
            let gain = gap * gap * (first.0 / all.0) * (second.0 / weight);
            if gain > best.map_or(0.0, |best| best.gain) {
                let (low, high) = match self.0.get(at + 1) {
                    Some(next) if !holds_codes => (f64::MIN, between(bin.high, next.low)),
                    _ => (bin.low, bin.high),
                };
                best = Some(Split { column, low, high, gain });
            }
        }
        best
    }
}

/// Midway, and below `high` even if the two are neighbouring numbers.
fn between(low: f64, high: f64) -> f64 {
    low.midpoint(high).min(high.next_down())
}

#[derive(Clone, Serialize, Deserialize)]
pub struct QuantityObserver {
    histograms: Vec<Histogram>,
    targets: Moments,
    /// The first target. Sums are about it, which keeps their digits.
    origin: f64,
    weight_at_last_attempt: f64,
}

impl QuantityObserver {
    /// Takes the observed `values` of a row, and returns the weight since the last attempt to split.
    pub fn learn(&mut self, values: impl Iterator<Item = f64>, target: f64, weight: f64) -> f64 {
        if self.targets.weight() == 0.0 {
            self.origin = target;
        }
        self.targets.add(target, weight);
        let total = Total(weight, weight * (target - self.origin));
        for (histogram, value) in self.histograms.iter_mut().zip(values) {
            if !value.is_nan() {
                histogram.add(value, total);
            }
        }
        self.targets.weight() - self.weight_at_last_attempt
    }

    fn bytes_for(columns: usize) -> usize {
        size_of::<Self>() + columns * (size_of::<Histogram>() + (BINS + 1) * size_of::<Bin>())
    }
}

impl Observer for QuantityObserver {
    type Summary = QuantitySummary;

    fn new(schema: &Schema, _: usize) -> Self {
        let histograms = vec![Histogram::default(); schema.width];
        Self { histograms, targets: Moments::default(), origin: 0.0, weight_at_last_attempt: 0.0 }
    }

    fn least_bytes(schema: &Schema, _: usize) -> usize {
        Self::bytes_for(schema.width)
    }

    fn bytes(&self) -> usize {
        Self::bytes_for(self.histograms.len())
    }

    fn widen(&mut self, schema: &Schema, _: usize) {
        self.histograms.resize(schema.width, Histogram::default());
    }

    fn weight(&self) -> f64 {
        self.targets.weight()
    }

    fn wait_from(&mut self, weight: f64) {
        self.weight_at_last_attempt = weight;
    }

    /// The lead is a share of the best gain, as in FIMT-DD (Ikonomovska et al. 2011).
    fn best_split(&self, schema: &Schema, _: &QuantitySummary) -> Option<Choice> {
        let mut choice = None;
        for (column, histogram) in self.histograms.iter().enumerate() {
            let holds_codes = schema.holds_codes(column);
            let split = histogram.best_split(column, holds_codes, self.targets.weight());
            Choice::offer(&mut choice, split);
        }
        choice.map(|Choice { split, lead }| Choice { split, lead: lead / split.gain })
    }

    fn branches(&self, _: &Schema, parent: &QuantitySummary, split: Split) -> [QuantitySummary; 2] {
        let histogram = &self.histograms[split.column];
        let first = histogram.total_within(split.low, split.high);
        let second = histogram.total_within(f64::MIN, f64::MAX) - first;
        let variance = (self.targets.variance() - split.gain).max(0.0);
        [first, second].map(|Total(weight, sum)| {
            parent.branch(Moments::of(weight, self.origin + sum / weight, weight * variance))
        })
    }
}
