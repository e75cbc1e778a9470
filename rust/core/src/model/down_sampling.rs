//! Correcting the predictions of a model that has seen only a share of the negative rows.
//!
//! Keeping a share `r` of the negatives multiplies the odds by `1 / r`, whatever the features. The
//! learner learns those odds, which is quicker than learning from weighted rows, and each answer
//! has its odds multiplied by `r` (He et al. 2014).

use super::Model;
use crate::learn::learner::Output;

impl Model {
    /// Corrects a learner's own columns of `output`, if its negatives were down-sampled.
    #[inline]
    pub(super) fn correct_odds(&self, output: Output, raw: &mut [f64]) {
        if let Some(rate) = self.log_options.negative_rate {
            scale_odds(output, rate, self.positive_slot(), raw);
        }
    }

    /// A class that has not come yet will take the first free slot.
    fn positive_slot(&self) -> usize {
        let known = self.positive_class().and_then(|positive| self.classes.slot(positive));
        known.unwrap_or(self.classes.labels().len()).min(1)
    }
}

/// Multiplies the odds of one `slot` of two by `factor`.
fn scale_odds(output: Output, factor: f64, slot: usize, raw: &mut [f64]) {
    match output {
        Output::Probability => raw.as_chunks_mut::<2>().0.iter_mut().for_each(|pair| {
            pair[slot] *= factor;
            *pair = pair.map(|probability| probability / (pair[0] + pair[1]));
        }),
        Output::Joint => raw.iter_mut().skip(slot).step_by(2).for_each(|log| *log += factor.ln()),
        Output::Score => {
            let shift = if slot == 1 { factor.ln() } else { -factor.ln() };
            raw.iter_mut().for_each(|score| *score += shift);
        }
        Output::Value | Output::Interval | Output::Spread | Output::Transform => {}
    }
}
