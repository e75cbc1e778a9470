//! The ratio of two running sums, with an interval. A mean is the case of counts below the line.

use serde::Serialize;

/// The 97.5% point of the normal distribution.
const Z: f64 = 1.959_963_984_540_054;
/// Past this, the correction for skew would run wild.
const MOST_CORRECTED_SKEW: f64 = 0.4;

/// A value with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    #[serde(skip)]
    pub error: f64,
    /// That of the estimate itself, and not of its terms.
    #[serde(skip)]
    pub skew: f64,
}

/// Sums of the products of `x` and `d`, up to the third order, for the ratio `Σx/Σd`.
#[derive(Clone, Copy, Default)]
pub(super) struct Ratio {
    count: f64,
    /// `x` is taken about this times `d`, which keeps the digits of rewards that are far from 0.
    origin: f64,
    first: [f64; 2],
    second: [f64; 3],
    third: [f64; 4],
}

impl Ratio {
    #[inline]
    pub fn add(&mut self, above: f64, d: f64) {
        if self.first[1] == 0.0 && d > 0.0 {
            self.origin = above / d;
        }
        let x = above - self.origin * d;
        let add = |sums: &mut [f64], terms: &[f64]| {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        };
        self.count += 1.0;
        add(&mut self.first, &[x, d]);
        add(&mut self.second, &[x * x, x * d, d * d]);
        add(&mut self.third, &[x * x * x, x * x * d, x * d * d, d * d * d]);
    }

    /// By the delta method. Weighted rewards are skewed, so a symmetric interval would too often
    /// lie below the truth; Hall's (1992) transformation takes the skew out.
    pub fn estimate(&self) -> Option<Estimate> {
        let ([x, d], [xx, xd, dd], [xxx, xxd, xdd, ddd]) = (self.first, self.second, self.third);
        let r = (d > 0.0).then_some(x / d)?;
        let squares = (xx - r * (2.0 * xd - r * dd)).max(0.0);
        let cubes = xxx - r * (3.0 * xxd - r * (3.0 * xdd - r * ddd));
        let error = (squares * self.count / (self.count - 1.0).max(1.0)).sqrt() / d;
        let skew = Some(cubes / squares.powf(1.5)).filter(|skew| skew.is_finite());
        let skew = skew.unwrap_or(0.0).clamp(-1.0, 1.0);
        // The inverse of t + skew·t²/3 + skew²·t³/27 + skew/6, in a form that holds at no skew.
        let quantile = |z: f64| {
            let skew = skew.clamp(-MOST_CORRECTED_SKEW, MOST_CORRECTED_SKEW);
            let shifted = z - skew / 6.0;
            let root = (1.0 + skew * shifted).cbrt();
            3.0 * shifted / (root * root + root + 1.0)
        };
        let value = self.origin + r;
        let [low, high] = [Z, -Z].map(|z| value - error * quantile(z));
        Some(Estimate { value, low, high, error, skew })
    }
}
