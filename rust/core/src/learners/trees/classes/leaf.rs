//! A leaf: its class weights and, while it may still split, statistics of its columns.

use serde::{Deserialize, Serialize};

use super::{ClassPrediction, Classes};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, Simd, SimdBase, argmax};
use crate::base::table::widen_rows;
use crate::learn::calibration::CREDIT;
use crate::learn::late_classes::Handicaps;
use crate::learners::columns::gaussians::Floor;
use crate::learners::columns::schema::Schema;
use crate::learners::columns::statistics::{Smoothing, Statistics};
use crate::learners::trees::leaf::{Choice, Leaf, Observer, Split, Summary};

/// A leaf sees few rows, so its variances need a higher floor than plain naive Bayes has.
const SMOOTHING: Smoothing = Smoothing { alpha: 1.0, floor: Floor::OfOwn(1e-3) };

/// The range of eight columns in one class.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Range {
    pub low: Lanes,
    pub high: Lanes,
}

const EMPTY: Range = Range { low: [f64::MAX; LANES], high: [f64::MIN; LANES] };

/// What a leaf keeps in order to split.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClassObserver {
    pub statistics: Statistics,
    /// By class, then vector of columns.
    pub ranges: Vec<Range>,
    /// The weight that it has seen.
    pub weight: f64,
    pub weight_at_last_attempt: f64,
    /// The weight on which naive Bayes was right, less that on which the majority was.
    bayes_lead: f64,
}

impl Observer for ClassObserver {
    type Summary = ClassWeights;

    fn new(schema: &Schema, classes: usize) -> Self {
        Self {
            statistics: Statistics::new(schema, classes),
            ranges: vec![EMPTY; classes * schema.numbers_only.len()],
            weight: 0.0,
            weight_at_last_attempt: 0.0,
            bayes_lead: 0.0,
        }
    }

    fn least_bytes(schema: &Schema, classes: usize) -> usize {
        let ranges = schema.numbers_only.len() * size_of::<Range>();
        size_of::<Self>() + (classes + 1) * (Statistics::bytes_per_class(schema) + ranges)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.statistics.bytes() + size_of_val(&self.ranges[..])
    }

    fn widen(&mut self, schema: &Schema, classes: usize) {
        self.statistics.widen(schema, classes);
        widen_rows(&mut self.ranges, classes, schema.numbers_only.len(), EMPTY);
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn wait_from(&mut self, weight: f64) {
        self.weight_at_last_attempt = weight;
    }

    fn best_split(&self, schema: &Schema, summary: &ClassWeights) -> Option<Choice> {
        self.choose(schema, summary.0.len())
    }

    fn branches(&self, schema: &Schema, summary: &ClassWeights, split: Split) -> [ClassWeights; 2] {
        let classes = summary.0.len();
        let parts = (0..classes).map(|class| self.divide(schema, classes, class, split));
        let (first, second) = parts.map(|[first, second]| (first, second)).unzip();
        [ClassWeights(first), ClassWeights(second)]
    }
}

/// The weight of each class.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClassWeights(Vec<f64>);

impl Summary for ClassWeights {
    fn new(classes: usize) -> Self {
        Self(vec![0.0; classes])
    }

    fn heap_bytes(_: usize, classes: usize) -> usize {
        classes * size_of::<f64>()
    }

    fn weight(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The weight that its majority gets wrong.
    fn promise(&self) -> f64 {
        self.weight() - self.0[argmax(&self.0)]
    }

    fn lead_range(&self) -> f64 {
        (self.0.iter().filter(|&&weight| weight > 0.0).count().max(1) as f64).log2()
    }
}

impl Leaf<Classes> {
    pub fn add_class(&mut self, schema: &Schema) {
        self.summary.0.push(0.0);
        if let Some(observer) = &mut self.observer {
            observer.statistics.add_class();
            observer.ranges.resize(self.summary.0.len() * schema.numbers_only.len(), EMPTY);
        }
    }

    /// Whether, in `mode`, it predicts by naive Bayes now.
    #[inline(always)]
    pub fn uses_bayes(&self, mode: ClassPrediction) -> bool {
        self.observer.as_deref().is_some_and(|observer| match mode {
            ClassPrediction::Majority => false,
            ClassPrediction::NaiveBayes => true,
            ClassPrediction::Adaptive => observer.bayes_lead >= 0.0,
        })
    }

    /// The weight of each class in average rows, whose weight is `row_weight`.
    #[inline(always)]
    fn prior(&self, row_weight: f64) -> impl Fn(usize) -> f64 {
        let per_row = 1.0 / row_weight;
        move |class| (self.summary.0[class] * per_row + CREDIT).min(1e15)
    }

    /// Writes the logarithms of the classes' frequencies, up to a constant.
    #[inline(always)]
    pub fn log_frequencies(&self, row_weight: f64, out: &mut [f64]) {
        let prior = self.prior(row_weight);
        out.iter_mut().enumerate().for_each(|(class, out)| *out = prior(class).ln());
    }

    /// Likewise for naive Bayes on the `observed` values of a row, if it has an observer.
    #[inline(always)]
    pub fn log_bayes<S: Simd>(
        &self,
        simd: S,
        schema: &Schema,
        row_weight: f64,
        observed: &[Lanes],
        out: &mut [f64],
    ) {
        if let Some(observer) = &self.observer {
            let prior = self.prior(row_weight);
            observer.statistics.log_joint(simd, schema, SMOOTHING, observed, prior, out);
        }
    }

    /// Takes the late classes' handicaps off `joint`, which may be empty. One that the leaf has not
    /// met takes the distribution of all its rows, which on an unusual row beats those that it has
    /// met by any margin, so it counts from the best of them.
    #[inline(always)]
    pub fn hold_back(&self, handicaps: &Handicaps, joint: &mut [f64]) {
        if !joint.is_empty() && handicaps.each().next().is_some() {
            self.take_off(handicaps, joint);
        }
    }

    #[cold]
    fn take_off(&self, handicaps: &Handicaps, joint: &mut [f64]) {
        let met = joint.iter().zip(&self.summary.0).filter(|(_, weight)| **weight > 0.0);
        let best = met.map(|(joint, _)| *joint).reduce(f64::max).unwrap_or(f64::INFINITY);
        for (class, handicap) in handicaps.each() {
            joint[class] = joint[class].min(best) - handicap;
        }
    }

    /// Notes whether naive Bayes, which gave `joint`, and the majority were right about a row.
    #[inline(always)]
    pub fn keep_score(&mut self, joint: &[f64], class: usize, weight: f64) {
        if let Some(observer) = &mut self.observer {
            let right = |scores| f64::from(argmax(scores) == class);
            observer.bayes_lead += weight * (right(joint) - right(&self.summary.0));
        }
    }

    /// Returns the weight since its last attempt to split, and the bytes by which it grew.
    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        schema: &Schema,
        row: &[Lanes],
        class: usize,
        weight: f64,
    ) -> (f64, usize) {
        self.summary.0[class] += weight;
        let Some(observer) = &mut self.observer else { return (0.0, 0) };
        let bytes = observer.statistics.categories.bytes();
        let vectors = schema.numbers_only.len();
        observer.weight += weight;
        observer.statistics.learn(simd, schema, row, class, weight);
        for (range, x) in observer.ranges[class * vectors..][..vectors].iter_mut().zip(row) {
            let x = f64x8::load_array_ref(simd, x);
            let low = f64x8::load_array_ref(simd, &range.low);
            let high = f64x8::load_array_ref(simd, &range.high);
            x.simd_lt(low).select(x, low).store_array(&mut range.low);
            x.simd_gt(high).select(x, high).store_array(&mut range.high);
        }
        let grown = observer.statistics.categories.bytes() - bytes;
        (observer.weight - observer.weight_at_last_attempt, grown)
    }
}
