//! Rows counted in bins of their rank, for AUC and calibration in fixed memory.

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
