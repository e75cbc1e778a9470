//! The z-score of a number.

use crate::base::moments::Moments;

/// The usual bound on a z-score.
const CLIP: f64 = 5.0;

/// The signed square of the z-score of `value`; 0 until two values have differed.
///
/// The score stays within ±5, or if `loosely`, within the largest that any of the values so far
/// could have.
#[inline(always)]
pub(super) fn squared_score(moments: &Moments, value: f64, loosely: bool) -> f64 {
    let (distance, spread) = moments.score_parts(value);
    let count = moments.weight();
    let bound = if loosely && count > CLIP * CLIP { count } else { CLIP * CLIP };
    let squared = distance * distance / spread;
    let clipped = if squared < bound { squared } else { bound };
    if spread > 0.0 { clipped.copysign(distance) } else { 0.0 }
}
