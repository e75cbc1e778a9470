//! Counting boosted members' votes, and turning the count into probabilities.

use serde::{Deserialize, Serialize};

use crate::compose::ensemble::class_of;
use crate::learn::late_classes::Handicaps;

/// The votes for some rows, cast one member at a time.
pub struct Votes {
    classes: usize,
    totals: Vec<f64>,
    /// For AdaBoost.OL: the weight of the experts behind each class, relative to the best expert,
    /// and that expert's mistakes.
    experts: Vec<f64>,
    fewest_mistakes: Vec<f64>,
}

impl Votes {
    pub fn new(rows: usize, classes: usize, has_experts: bool) -> Self {
        let expert_rows = if has_experts { rows } else { 0 };
        Self {
            classes,
            totals: vec![0.0; rows * classes],
            experts: vec![0.0; expert_rows * classes],
            fewest_mistakes: vec![f64::INFINITY; expert_rows],
        }
    }

    #[inline(always)]
    pub fn cast(&mut self, row: usize, class: usize, vote: f64) {
        self.totals[row * self.classes + class] += vote;
    }

    /// Hears the expert who goes by the votes cast so far, and returns the class it names.
    pub fn consult(&mut self, row: usize, mistakes: f64) -> Option<usize> {
        let totals = &self.totals[row * self.classes..][..self.classes];
        let class = totals.iter().any(|&votes| votes != 0.0).then(|| class_of(totals))?;
        let experts = &mut self.experts[row * self.classes..][..self.classes];
        let fewest = &mut self.fewest_mistakes[row];
        if mistakes < *fewest {
            let discount = (mistakes - *fewest).exp();
            experts.iter_mut().for_each(|weight| *weight *= discount);
            *fewest = mistakes;
        }
        experts[class] += (*fewest - mistakes).exp();
        Some(class)
    }

    /// Each class's share of the votes of each row; all 0 where nobody voted.
    pub fn shares(self) -> Vec<f64> {
        let mut shares = if self.experts.is_empty() { self.totals } else { self.experts };
        for row in shares.chunks_exact_mut(self.classes) {
            let total = row.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            row.iter_mut().for_each(|votes| *votes /= total);
        }
        shares
    }
}

/// Probabilities as the softmax of `sharpness × shares`. Shares alone would rule classes out, and
/// summed votes are overconfident, so the factor is learned by AdaGrad on the log loss.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Calibration {
    sharpness: f64,
    squared_slopes: f64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { sharpness: 2.0, squared_slopes: 0.0 }
    }
}

impl Calibration {
    /// Turns one row's shares into probabilities, and returns the mean share under them.
    pub fn apply(&self, shares: &mut [f64], handicaps: &Handicaps) -> f64 {
        let (mut total, mut weighted) = (0.0, 0.0);
        for (class, share) in shares.iter_mut().enumerate() {
            let odds = (self.sharpness * *share - handicaps.of(class)).exp();
            total += odds;
            weighted += odds * *share;
            *share = odds;
        }
        shares.iter_mut().for_each(|odds| *odds /= total);
        weighted / total
    }

    /// [`Self::apply`], then a step toward `class`.
    pub fn step(&mut self, shares: &mut [f64], handicaps: &Handicaps, class: usize, weight: f64) {
        let own_share = shares[class];
        let slope = weight * (self.apply(shares, handicaps) - own_share);
        self.squared_slopes += slope * slope;
        let step = 0.5 * slope / (self.squared_slopes + 0.1).sqrt();
        self.sharpness = (self.sharpness - step).clamp(0.1, 30.0);
    }
}
