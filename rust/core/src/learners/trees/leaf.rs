//! A leaf: its class weights and, while it may still split, statistics of every column.

use serde::{Deserialize, Serialize};

use super::settings::LeafPrediction;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, Simd, SimdBase, argmax};
use crate::base::table::widen_rows;
use crate::learn::late_classes::Handicaps;
use crate::learners::columns::gaussians::Floor;
use crate::learners::columns::schema::Schema;
use crate::learners::columns::statistics::{Smoothing, Statistics};

/// A leaf sees few rows, so its variances need a higher floor than plain naive Bayes has.
const SMOOTHING: Smoothing = Smoothing { alpha: 1.0, floor: Floor::OfOwn(1e-3) };
/// Each class is credited with this part of an average row, so that none is ruled out.
const CREDIT: f64 = 0.1;

/// The range of eight columns in one class.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Range {
    pub low: Lanes,
    pub high: Lanes,
}

const EMPTY: Range = Range { low: [f64::MAX; LANES], high: [f64::MIN; LANES] };

/// What a leaf keeps in order to split.
#[derive(Clone, Serialize, Deserialize)]
pub struct Observer {
    pub statistics: Statistics,
    /// By class, then vector of columns.
    pub ranges: Vec<Range>,
    /// The weight that it has seen.
    pub weight: f64,
    pub weight_at_last_attempt: f64,
    /// The weight on which naive Bayes was right, less that on which the majority was.
    bayes_lead: f64,
}

impl Observer {
    pub fn new(schema: &Schema, classes: usize) -> Box<Self> {
        Box::new(Self {
            statistics: Statistics::new(schema, classes),
            ranges: vec![EMPTY; classes * schema.numbers_only.len()],
            weight: 0.0,
            weight_at_last_attempt: 0.0,
            bayes_lead: 0.0,
        })
    }

    /// What a new one takes.
    pub fn least_bytes(schema: &Schema, classes: usize) -> usize {
        let ranges = schema.numbers_only.len() * size_of::<Range>();
        size_of::<Self>() + (classes + 1) * (Statistics::bytes_per_class(schema) + ranges)
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.statistics.bytes() + size_of_val(&self.ranges[..])
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Leaf {
    /// The weight of each class, including its estimated part of the parent's.
    pub weights: Vec<f64>,
    pub depth: u32,
    pub observer: Option<Box<Observer>>,
}

impl Leaf {
    pub fn add_class(&mut self, schema: &Schema) {
        self.weights.push(0.0);
        if let Some(observer) = &mut self.observer {
            observer.statistics.add_class();
            observer.ranges.resize(self.weights.len() * schema.numbers_only.len(), EMPTY);
        }
    }

    pub fn widen(&mut self, schema: &Schema) {
        let classes = self.weights.len();
        if let Some(observer) = &mut self.observer {
            observer.statistics.widen(schema, classes);
            widen_rows(&mut observer.ranges, classes, schema.numbers_only.len(), EMPTY);
        }
    }

    /// The weight that its majority gets wrong, which is the most that splitting could gain.
    pub fn promise(&self) -> f64 {
        self.weights.iter().sum::<f64>() - self.weights[argmax(&self.weights)]
    }

    /// The observer, if `mode` has it predict.
    #[inline(always)]
    fn bayes(&self, mode: LeafPrediction) -> Option<&Observer> {
        self.observer.as_deref().filter(|observer| match mode {
            LeafPrediction::Majority => false,
            LeafPrediction::NaiveBayes => true,
            LeafPrediction::Adaptive => observer.bayes_lead >= 0.0,
        })
    }

    /// Writes the logarithms of the classes' probabilities, up to a constant. `row_weight` is the
    /// weight of an average row.
    #[inline(always)]
    pub fn log_joint<S: Simd>(
        &self,
        simd: S,
        schema: &Schema,
        mode: LeafPrediction,
        row_weight: f64,
        row: &[Lanes],
        out: &mut [f64],
    ) {
        let per_row = 1.0 / row_weight;
        let prior = |class: usize| (self.weights[class] * per_row + CREDIT).min(1e15);
        match self.bayes(mode) {
            Some(observer) => {
                observer.statistics.log_joint(simd, schema, SMOOTHING, row, prior, out)
            }
            None => out.iter_mut().enumerate().for_each(|(class, out)| *out = prior(class).ln()),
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
        let met = joint.iter().zip(&self.weights).filter(|(_, weight)| **weight > 0.0);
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
            observer.bayes_lead += weight * (right(joint) - right(&self.weights));
        }
    }

    /// Whether, in `mode`, it predicts by naive Bayes now.
    #[inline(always)]
    pub fn uses_bayes(&self, mode: LeafPrediction) -> bool {
        self.bayes(mode).is_some()
    }

    /// Returns the bytes by which it grew.
    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        schema: &Schema,
        row: &[Lanes],
        class: usize,
        weight: f64,
    ) -> usize {
        self.weights[class] += weight;
        let Some(observer) = &mut self.observer else { return 0 };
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
        observer.statistics.categories.bytes() - bytes
    }
}
