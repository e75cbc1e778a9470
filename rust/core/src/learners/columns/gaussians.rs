//! A normal distribution per class and numeric column, eight columns at a time.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use crate::base::moments::LaneMoments;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, Simd, SimdBase, SimdFloat, ln};
use crate::base::table::widen_rows;
use crate::learn::merge::Merge;

/// The smallest variance and prior. Three variances and a squared prior multiply to a normal number.
const LEAST_VARIANCE: f64 = 1e-70;
const LEAST_PRIOR: f64 = 1e-45;
const VECTORS_PER_LOGARITHM: usize = 3;

/// What is added to every variance, as a fraction of a variance over all classes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Floor {
    /// Of the widest column's, as in scikit-learn.
    OfWidest(f64),
    /// Of the column's own, so that units do not matter. A constant column is left out.
    OfOwn(f64),
}

/// The statistics of one column in one class.
#[derive(Clone, Copy)]
pub struct Normal {
    pub weight: f64,
    pub mean: f64,
    pub variance: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Gaussians {
    vectors: usize,
    /// `vectors` for all classes together, then as many for each class.
    moments: Vec<LaneMoments>,
    widest_variance: f64,
}

impl Gaussians {
    pub fn new(vectors: usize, classes: usize) -> Self {
        let moments = vec![LaneMoments::default(); (classes + 1) * vectors];
        Self { vectors, moments, widest_variance: 0.0 }
    }

    pub fn bytes_per_class(vectors: usize) -> usize {
        vectors * size_of::<LaneMoments>()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.moments[..])
    }

    pub fn add_class(&mut self) {
        self.moments.resize(self.moments.len() + self.vectors, LaneMoments::default());
    }

    pub fn widen(&mut self, vectors: usize, classes: usize) {
        widen_rows(&mut self.moments, classes + 1, vectors, LaneMoments::default());
        self.vectors = vectors;
    }

    #[inline(always)]
    pub fn normal(&self, class: usize, column: usize) -> Normal {
        let moments = &self.moments[(class + 1) * self.vectors + column / LANES];
        let lane = column % LANES;
        Normal {
            weight: moments.weight[lane],
            mean: moments.mean[lane],
            variance: moments.variance[lane],
        }
    }

    /// What `floor` adds to the variances of `column`.
    pub fn floor(&self, floor: Floor, column: usize) -> f64 {
        match floor {
            Floor::OfWidest(fraction) => fraction * self.widest_variance,
            Floor::OfOwn(fraction) => {
                fraction * self.moments[column / LANES].variance[column % LANES]
            }
        }
    }

    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        row: &[Lanes],
        numbers_only: &[Lanes],
        class: usize,
        weight: f64,
    ) {
        let vectors = self.vectors;
        let (overall, classes) = self.moments.split_at_mut(vectors);
        let own = &mut classes[class * vectors..][..vectors];
        let row = &row[..vectors];
        let numbers_only = &numbers_only[..vectors];
        let (weight, mut widest) = (f64x8::splat(simd, weight), f64x8::splat(simd, 0.0));
        for at in 0..vectors {
            let x = f64x8::load_array_ref(simd, &row[at])
                + f64x8::load_array_ref(simd, &numbers_only[at]);
            widest = widest.max(overall[at].add(simd, x, weight));
            own[at].add(simd, x, weight);
        }
        self.widest_variance = widest.reduce_max();
    }

    /// Writes each class's `ln(prior × density)`. Missing values are left out, and a class that has
    /// not met a column takes the distribution over all classes.
    #[inline(always)]
    pub fn log_joint<S: Simd>(
        &self,
        simd: S,
        row: &[Lanes],
        floor: Floor,
        prior: impl Fn(usize) -> f64,
        out: &mut [f64],
    ) {
        let (fraction, constant) = match floor {
            Floor::OfWidest(fraction) => {
                (0.0, (fraction * self.widest_variance).max(LEAST_VARIANCE))
            }
            Floor::OfOwn(fraction) => (fraction.max(1e-30), 0.0),
        };
        let vectors = self.vectors;
        let (overall, classes) = self.moments.split_at(vectors);
        let row = &row[..vectors];
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let first_lane =
            f64x8::load_array(simd, [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]).simd_gt(0.0);
        for (class, out) in out.iter_mut().enumerate() {
            let own = &classes[class * vectors..][..vectors];
            let prior = prior(class);
            // Both are of the squared density, so that they need no root.
            let squared_prior = f64x8::splat(simd, prior).max(LEAST_PRIOR);
            let mut factor = first_lane.select(squared_prior * squared_prior, one);
            let mut exponent = zero;
            let mut factors_left = VECTORS_PER_LOGARITHM;
            for at in 0..vectors {
                if factors_left == 0 {
                    (exponent, factor, factors_left) =
                        (exponent - ln(factor), one, VECTORS_PER_LOGARITHM);
                }
                factors_left -= 1;
                let x = f64x8::load_array_ref(simd, &row[at]);
                let spread = f64x8::load_array_ref(simd, &overall[at].variance);
                let floor = spread.mul_add(fraction, constant);
                let counts = x.simd_eq(x)
                    & f64x8::load_array_ref(simd, &overall[at].weight).simd_gt(0.0)
                    & floor.simd_ge(LEAST_VARIANCE);
                let met = f64x8::load_array_ref(simd, &own[at].weight).simd_gt(0.0);
                let mean = met.select(
                    f64x8::load_array_ref(simd, &own[at].mean),
                    f64x8::load_array_ref(simd, &overall[at].mean),
                );
                let variance = met.select(f64x8::load_array_ref(simd, &own[at].variance), spread);
                let precision = one / (variance + floor);
                let gap = x - mean;
                exponent = counts.select((gap * gap).mul_add(precision, exponent), exponent);
                factor = counts.select(factor * (precision * (1.0 / TAU)), factor);
            }
            let joint = 0.5 * (ln(factor) - exponent).reduce_sum();
            *out = if prior > 0.0 { joint } else { f64::NEG_INFINITY };
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        let others = merge.other.moments.iter().zip(&merge.start.moments);
        for (moments, (other, start)) in self.moments.iter_mut().zip(others) {
            moments.combine(other, 1.0);
            moments.combine(start, -1.0);
        }
        let overall = self.moments[..self.vectors].iter().flat_map(|moments| moments.variance);
        self.widest_variance = overall.fold(0.0, f64::max);
    }

    pub fn reorder(&mut self, order: &[usize]) {
        let classes = &mut self.moments[self.vectors..];
        crate::learn::merge::reorder(classes, order, self.vectors, classes.len());
    }
}
