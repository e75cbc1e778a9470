//! Running means and variances: of one column, and of eight at once.

use serde::{Deserialize, Serialize};

use super::simd::vectors::f64x8;
use super::simd::{LANES, Lanes, Select, Simd, SimdBase, SimdFloat};

/// Weighted sums about the first value, which keeps their digits without a division per value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    #[serde(rename = "count")]
    pub(super) weight: f64,
    pub(super) origin: f64,
    pub(super) sum: f64,
    pub(super) squares: f64,
}

impl Moments {
    /// Those of values with this total `weight`, `mean` and sum of `squared_deviations`.
    pub fn of(weight: f64, mean: f64, squared_deviations: f64) -> Self {
        Self { weight, origin: mean, sum: 0.0, squares: squared_deviations }
    }

    /// Takes in a value.
    #[inline(always)]
    pub fn add(&mut self, value: f64, weight: f64) {
        if self.weight == 0.0 {
            self.origin = value;
        }
        let offset = value - self.origin;
        self.weight += weight;
        self.sum += weight * offset;
        self.squares += weight * offset * offset;
    }

    /// Takes in the values of `other`, or with a `sign` of -1 takes them out.
    pub fn combine(&mut self, other: &Self, sign: f64) {
        if self.weight == 0.0 {
            self.origin = other.origin;
        }
        let shift = other.origin - self.origin;
        self.weight += sign * other.weight;
        self.sum += sign * (other.sum + other.weight * shift);
        self.squares += sign * (other.squares + shift * (2.0 * other.sum + other.weight * shift));
    }

    /// The total weight.
    #[inline(always)]
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean; 0 before the first value.
    #[inline(always)]
    pub fn mean(&self) -> f64 {
        self.origin + self.averaged(self.sum)
    }

    /// The variance; 0 until two values have differed.
    #[inline(always)]
    pub fn variance(&self) -> f64 {
        (self.averaged(self.squares) - self.averaged(self.sum).powi(2)).max(0.0)
    }

    /// The standard deviation.
    #[inline(always)]
    pub fn deviation(&self) -> f64 {
        self.variance().sqrt()
    }

    /// The z-score of `value`; 0 until two values have differed.
    #[inline(always)]
    pub fn standardised(&self, value: f64) -> f64 {
        let deviation = self.deviation();
        if deviation > 0.0 { ((value - self.mean()) / deviation).clamp(-1e15, 1e15) } else { 0.0 }
    }

    /// That z-score as `distance / √spread`, without a division or a root.
    #[inline(always)]
    pub fn score_parts(&self, value: f64) -> (f64, f64) {
        let distance = self.weight * (value - self.origin) - self.sum;
        (distance, self.weight * self.squares - self.sum * self.sum)
    }

    #[inline(always)]
    fn averaged(&self, total: f64) -> f64 {
        total / self.weight.max(f64::MIN_POSITIVE)
    }
}

/// The moments of eight columns, for a caller that reads the variances more often than it adds to
/// them. Each column has its own weight, because values can be missing.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, align(64))]
#[allow(missing_docs)]
pub struct LaneMoments {
    pub weight: Lanes,
    pub mean: Lanes,
    pub variance: Lanes,
}

impl LaneMoments {
    /// Welford's update, on the lanes of `x` that are not NaN. Returns the variances.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, x: f64x8<S>, weight: f64x8<S>) -> f64x8<S> {
        let present = x.simd_eq(x);
        let zero = f64x8::splat(simd, 0.0);
        let total = f64x8::load_array_ref(simd, &self.weight) + present.select(weight, zero);
        let share = present.select(weight / total, zero);
        let mean = f64x8::load_array_ref(simd, &self.mean);
        let gap = present.select(x - mean, zero);
        let shift = share * gap;
        let variance = shift.mul_add(gap, f64x8::load_array_ref(simd, &self.variance))
            * (f64x8::splat(simd, 1.0) - share);
        total.store_array(&mut self.weight);
        (mean + shift).store_array(&mut self.mean);
        variance.store_array(&mut self.variance);
        variance
    }

    /// The moments of one column.
    pub fn lane(&self, lane: usize) -> Moments {
        Moments::of(self.weight[lane], self.mean[lane], self.weight[lane] * self.variance[lane])
    }

    /// [`Moments::combine`] for each column.
    pub fn combine(&mut self, other: &Self, sign: f64) {
        for lane in 0..LANES {
            let mut moments = self.lane(lane);
            moments.combine(&other.lane(lane), sign);
            self.weight[lane] = moments.weight();
            self.mean[lane] = moments.mean();
            self.variance[lane] = moments.variance();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_match_two_passes_despite_a_large_offset() {
        let values: Vec<_> =
            (0..99).map(|i| (1e9 + f64::from(i * i % 17), f64::from(1 + i % 3))).collect();
        let weight: f64 = values.iter().map(|(_, w)| w).sum();
        let mean = values.iter().map(|(x, w)| x * w).sum::<f64>() / weight;
        let variance = values.iter().map(|(x, w)| w * (x - mean).powi(2)).sum::<f64>() / weight;

        let mut halves = [Moments::default(); 2];
        let mut lanes = LaneMoments::default();
        for (index, &(x, w)) in values.iter().enumerate() {
            halves[index % 2].add(x, w);
            crate::dispatch!(simd => _ = lanes.add(simd, f64x8::splat(simd, x), f64x8::splat(simd, w)));
        }
        let [mut whole, other] = halves;
        whole.combine(&other, 1.0);
        for found in [whole, lanes.lane(5)] {
            assert!(
                (found.mean() - mean).abs() < 1e-5 && (found.variance() - variance).abs() < 1e-5
            );
        }
        whole.combine(&other, -1.0);
        assert!((whole.variance() - halves[0].variance()).abs() < 1e-9);
    }
}
