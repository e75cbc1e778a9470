//! How the slots of two adaptive learners join.

use super::LANES;
use super::rule::Rule;

impl Rule {
    /// Adds to `mine` what `other` has learned since `start`. `scales` bring the weights of the
    /// first two to the scale of the merged target.
    #[inline(always)]
    pub fn merge(&self, mine: &mut [f32], other: &[f32], start: &[f32], scales: [f32; 2]) {
        match self {
            // A mean in which each weight counts by the squared gradients that it has met since
            // the start, so that a feature seen by one learner alone keeps all that it learned.
            Self::AdaGrad(_) => {
                for (weight, sum) in (0..LANES).map(|lane| (lane, LANES + lane)) {
                    let evidence = |slot: &[f32]| {
                        // A sum too large to grow in an f32 still has a weight that moves.
                        let moved = f32::from(slot[weight] != start[weight]);
                        (slot[sum] - start[sum]).max(moved * (f32::EPSILON * start[sum] + 1e-30))
                    };
                    let (own, theirs) = (evidence(mine), evidence(other));
                    let share = theirs / (own + theirs).max(1e-30);
                    mine[weight] *= scales[0];
                    mine[weight] += share * (scales[1] * other[weight] - mine[weight]);
                    mine[sum] += (other[sum] - start[sum]).max(0.0);
                }
            }
            // The changes in n add. Each change in z holds a pull towards that learner's weights, as
            // strong as its root grew, so their sum is scaled to the growth of the merged root.
            Self::Ftrl(_) => {
                let [own, theirs, first] = [mine[1], other[1], start[1]].map(f64::from);
                let root = (own * own + (theirs * theirs - first * first).max(0.0)).sqrt();
                let apart = (own - first) + (theirs - first);
                let scale =
                    if apart > 0.0 { ((root - first) / apart).clamp(0.0, 1.0) } else { 1.0 };
                mine[0] = start[0] + scale as f32 * ((mine[0] - start[0]) + (other[0] - start[0]));
                mine[1] = root as f32;
            }
            Self::FrozenLanes | Self::FrozenSingle => {}
        }
    }

    /// Writes a slot that scores the other class of two.
    pub fn negate(slot: &[f32], out: &mut [f32]) {
        out.copy_from_slice(slot);
        // Subtracting keeps an untouched slot all zero bits, which a saved table leaves out.
        out[..slot.len() / 2].iter_mut().for_each(|value| *value = 0.0 - *value);
    }
}
