//! Rows counted in bins of their rank, for AUC, precision and calibration in fixed memory.

use serde::Serialize;

use super::outcome::Outcome;
use crate::base::table::Table;
use crate::stored_as;

/// Ranks are told apart between 2^-20 and 2^20, on either side of zero.
const OCTAVES: u64 = 40;
const SMALLEST_RANK: f64 = 1.0 / (1u64 << (OCTAVES / 2)) as f64;
const CALIBRATION_GROUPS: f64 = 10.0;

/// Rows with similar probabilities, about a tenth of all the weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CalibrationGroup {
    /// Their mean probability.
    pub predicted: f64,
    /// How often the event happened.
    pub observed: f64,
    /// Their total weight.
    pub weight: f64,
}

/// What comes of taking the rows from a threshold up as positive.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct OperatingPoint {
    pub threshold: f64,
    pub precision: f64,
    pub recall: f64,
}

#[derive(Clone)]
pub(super) struct ScoreHistogram {
    /// An octave has `2^resolution` bins.
    resolution: u32,
    /// In ascending rank: the weight of negative rows, of positive rows, and of their probabilities.
    bins: Table<[f64; 3]>,
}

stored_as!(ScoreHistogram { "resolution" => resolution, "bins" => bins });

impl ScoreHistogram {
    pub fn new(resolution: u32) -> Self {
        Self { resolution, bins: Table::of_len((2 * OCTAVES as usize) << resolution) }
    }

    pub fn clear(&mut self) {
        self.bins.fill([0.0; 3]);
    }

    #[inline]
    pub fn add(&mut self, outcomes: &[Outcome]) {
        let bins = &mut *self.bins;
        let shift = 52 - self.resolution;
        let half = bins.len() / 2;
        for outcome in outcomes {
            let size = outcome.rank.abs().to_bits().saturating_sub(SMALLEST_RANK.to_bits());
            let step = ((size >> shift) as usize).min(half - 1);
            let bin = &mut bins[if outcome.rank < 0.0 { half - 1 - step } else { half + step }];
            let positive = outcome.weight * outcome.truth;
            bin[0] += outcome.weight - positive;
            bin[1] += positive;
            bin[2] += outcome.weight * outcome.probability;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let pairs = self.bins.as_flattened_mut().iter_mut().zip(other.bins.as_flattened());
        pairs.for_each(|(mine, theirs)| *mine += theirs);
    }

    /// The same rows, with the other class as the positive one.
    pub fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        reversed.bins.reverse();
        for bin in reversed.bins.iter_mut() {
            let [negative, positive, probability] = *bin;
            *bin = [positive, negative, negative + positive - probability];
        }
        reversed
    }

    /// The least rank of a bin.
    fn lower_edge(&self, bin: usize) -> f64 {
        let half = self.bins.len() / 2;
        let step = (bin.abs_diff(half) as u64) << (52 - self.resolution);
        let size = f64::from_bits(SMALLEST_RANK.to_bits() + step);
        match bin {
            0 => f64::NEG_INFINITY,
            _ if bin == half => 0.0,
            _ => size.copysign(bin as f64 - half as f64),
        }
    }

    /// One for each bin that has positive rows, from the highest rank down.
    pub fn operating_points(&self) -> impl Iterator<Item = OperatingPoint> {
        let all_positives = self.total(1);
        let mut taken = 0.0;
        let mut positives = 0.0;
        self.bins.iter().enumerate().rev().filter_map(move |(bin, &[negative, positive, _])| {
            taken += negative + positive;
            positives += positive;
            (positive > 0.0).then(|| OperatingPoint {
                threshold: self.lower_edge(bin),
                precision: positives / taken,
                recall: positives / all_positives,
            })
        })
    }

    fn total(&self, part: usize) -> f64 {
        self.bins.iter().rev().map(|bin| bin[part]).sum()
    }

    /// The area under precision by recall, as the average precision of the positive rows.
    pub fn pr_auc(&self) -> Option<f64> {
        let mut recall = 0.0;
        let area = self.operating_points().map(|point| {
            point.precision * (point.recall - std::mem::replace(&mut recall, point.recall))
        });
        area.reduce(|sum, part| sum + part)
    }

    /// The positive rows that the probabilities expect, over those that there were.
    pub fn predicted_over_observed(&self) -> Option<f64> {
        let observed = self.total(1);
        (observed > 0.0).then(|| self.total(2) / observed)
    }

    /// Rows in one bin count as tied. There is no AUC until both classes have been seen.
    pub fn auc(&self) -> Option<f64> {
        let (mut negatives, mut positives, mut ordered) = (0.0, 0.0, 0.0);
        for &[negative, positive, _] in self.bins.iter() {
            ordered += positive * (negatives + 0.5 * negative);
            negatives += negative;
            positives += positive;
        }
        (negatives * positives > 0.0).then(|| ordered / (negatives * positives))
    }

    pub fn calibration(&self) -> Vec<CalibrationGroup> {
        let filled = || self.bins.iter().filter(|bin| bin[0] + bin[1] > 0.0);
        let total: f64 = filled().map(|bin| bin[0] + bin[1]).sum();
        let mut groups = vec![[0.0; 3]; CALIBRATION_GROUPS as usize];
        let mut passed = 0.0;
        for &[negative, positive, probability] in filled() {
            let weight = negative + positive;
            let place = (passed + 0.5 * weight) / total * CALIBRATION_GROUPS;
            let group = &mut groups[place.min(CALIBRATION_GROUPS - 1.0) as usize];
            *group = [group[0] + weight, group[1] + positive, group[2] + probability];
            passed += weight;
        }
        let describe = |[weight, positive, probability]: [f64; 3]| CalibrationGroup {
            predicted: probability / weight,
            observed: positive / weight,
            weight,
        };
        groups.into_iter().filter(|group| group[0] > 0.0).map(describe).collect()
    }
}
