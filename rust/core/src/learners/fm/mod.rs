//! The field-aware factorisation machine (Juan et al. 2016).
//!
//! Feature `i` has a weight `w[i]`, and a vector `v[i][g]` for each field `g`. A row's score is
//! `b + Σ w[i]·x[i] + Σ v[i][field of j]·v[j][field of i]·x[i]·x[j]`, over its features and their
//! pairs. Plain rows have one field, which makes it Rendle's plain machine.

mod context;
mod features;
mod merge;
mod unit;

use std::cell::RefCell;

use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::abilities::FieldContributions;
use crate::learn::context::ContextScoring;
use crate::learn::link::{Link, base_rate_step, classifier_and_regressor};
use crate::learn::log_link::linked;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::prelude::*;
use features::{Entry, Features};
use unit::{Geometry, Rates, Sums, Unit};

/// With up to this many features in pairs, a row is learned at the full rate.
const USUAL_FEATURES: f32 = 10.0;
/// The rate of the linear weights, for log-odds and for z-scores.
const CLASS_RATE: f32 = 0.1;
const QUANTITY_RATE: f32 = 0.04;
/// A slope is clipped here, in standard deviations of a quantity.
const STEEPEST: f64 = 4.0;
/// The same in means of a rate, of which one rare event is many.
const STEEPEST_OF_RATES: f64 = 1e6;
/// The most memory for the vectors of all classes. Features that come later share them.
const MOST_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FmParameters {
    rank: usize,
    eta0: f64,
    loss: Option<LossName>,
    epsilon: f64,
    quantile: f64,
    random_state: Option<u64>,
}

impl Default for FmParameters {
    fn default() -> Self {
        Self { rank: 4, eta0: 0.25, loss: None, epsilon: 0.1, quantile: 0.5, random_state: None }
    }
}

impl FmParameters {
    fn loss(&self, task: Task) -> Result<AnyLoss> {
        AnyLoss::chosen(self.loss, self.epsilon, self.quantile, task)
    }

    fn offers(&self, task: Task, output: Output) -> bool {
        Link::offers(self.loss, task, output)
    }

    fn check(&self, task: Task) -> Result<()> {
        require("rank", self.rank, 1..=256)?;
        require("eta0", self.eta0, 1e-9..=10.0)?;
        self.loss(task).map(drop)
    }

    fn build(&self, task: Task, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        // Models that began apart can be merged only if they drew the same first vectors.
        let geometry = Geometry::new(shape, self.rank, self.random_state.unwrap_or(0));
        let loss = self.loss(task)?;
        let machine = Machine {
            link: Link::new(loss, task),
            rate: self.eta0 as f32,
            geometry,
            features: Features::new(shape)?,
            units: vec![Unit::default()],
            first_class: None,
            class_weights: Default::default(),
        };
        Ok(linked(machine, loss, shape))
    }
}

classifier_and_regressor!(FMClassifier, FMRegressor, FmParameters);

#[derive(Clone, Serialize, Deserialize)]
struct Machine {
    link: Link,
    rate: f32,
    geometry: Geometry,
    features: Features,
    units: Vec<Unit>,
    first_class: Option<Label>,
    /// Of the first two classes, whose odds the intercept follows.
    #[serde(default)]
    class_weights: [f64; 2],
}

#[derive(Default)]
struct Scratch {
    entries: Vec<Entry>,
    /// One for each unit.
    sums: Vec<Sums>,
    scores: Vec<f64>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Machine {
    /// Leaves a row's entries, sums and scores in `scratch`. A quantity's score is a z-score.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, rows: Rows, index: usize, scratch: &mut Scratch) {
        let Scratch { entries, sums, scores } = scratch;
        // A block is found through the table of places, so that is fetched a row earlier.
        if index + 2 < rows.len() {
            self.features.prefetch(rows.row(index + 2));
        }
        if index + 1 < rows.len() {
            self.features.each_place(
                rows.row(index + 1),
                #[inline(always)]
                |place| {
                    let block = self.features.block_at(place).unwrap_or(0);
                    self.units.iter().for_each(|unit| unit.prefetch(self.geometry, block));
                },
            );
        }
        self.features.read(rows.row(index), self.geometry.fields, entries);
        sums.resize_with(self.units.len(), Sums::default);
        scores.clear();
        for (at, (unit, sums)) in self.units.iter().zip(sums).enumerate() {
            let score = unit.score(simd, self.geometry, entries, sums);
            scores.push(f64::from(score) - self.link.handicaps.of(at));
        }
    }

    fn score_alone(&self, row: Row, scratch: &mut Scratch) {
        row.as_rows(|rows| dispatch!(simd => self.score(simd, rows, 0, scratch)));
    }

    #[inline(always)]
    fn report(&self, scores: &[f64], out: &mut [f64]) {
        let (mean, deviation) = self.link.scale();
        for (out, score) in out.iter_mut().zip(scores) {
            *out = mean + deviation * score;
        }
    }

    /// Learns the example that was just scored.
    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S, example: Example, scratch: &mut Scratch) {
        let Scratch { entries, sums, scores } = scratch;
        let (mut target, weight) = self.link.observe(example.target[0], example.weight);
        if self.link.is_standardised() {
            let (mean, deviation) = self.link.scale();
            target = if deviation > 0.0 { (target - mean) / deviation } else { 0.0 };
        } else if self.link.classes() > 0 {
            self.link.handicaps.relieve(target as usize);
            self.follow_base_rate(target as usize, weight);
        }
        self.link.slopes(simd, scores, target);
        let paired = entries.iter().filter(|entry| entry.field.is_some()).count();
        let rates = Rates {
            weights: if self.link.classes() == 0 { QUANTITY_RATE } else { CLASS_RATE },
            vectors: self.rate * (USUAL_FEATURES / paired as f32).min(1.0),
        };
        let steepest =
            if self.link.loss.name.has_log_link() { STEEPEST_OF_RATES } else { STEEPEST };
        for ((unit, sums), slope) in self.units.iter_mut().zip(sums).zip(&*scores) {
            let slope = (weight * slope.clamp(-steepest, steepest)) as f32;
            unit.update(simd, self.geometry, entries, sums, slope, rates);
        }
    }

    #[inline(always)]
    fn follow_base_rate(&mut self, class: usize, weight: f64) {
        if let ([unit], LossName::LogLoss) = (&mut self.units[..], self.link.loss.name) {
            unit.intercept += base_rate_step(self.class_weights, class, weight).unwrap_or(0.0);
            self.class_weights[class] += weight;
        }
    }

    /// Gives a block to each entry that lacks one.
    #[inline(always)]
    fn admit(&mut self, entries: &mut [Entry]) -> Result<()> {
        let limit = MOST_BYTES / (self.geometry.block_bytes() * self.units.len());
        for entry in entries {
            if self.features.admit(entry, limit) {
                self.add_blocks()?;
            }
        }
        Ok(())
    }

    /// Gives every unit a block for every feature.
    #[inline(never)]
    fn add_blocks(&mut self) -> Result<()> {
        let places = self.features.places();
        self.units.iter_mut().try_for_each(|unit| unit.cover(self.geometry, places))
    }
}

#[typetag::serde(name = "factorisation_machine")]
impl Learner for Machine {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.units.len())
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let units = self.units.len();
        SCRATCH.with_borrow_mut(|scratch| {
            dispatch!(simd => {
                for index in 0..batch.rows.len() {
                    self.score(simd, batch.rows, index, scratch);
                    let out = before.get_mut(index * units..).unwrap_or_default();
                    self.report(&scratch.scores, out);
                    self.admit(&mut scratch.entries)?;
                    self.update(simd, batch.example(index), scratch);
                }
                Ok::<_, Error>(())
            })
        })?;
        self.link.finish(self.link.output(), before);
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        SCRATCH.with_borrow_mut(|scratch| {
            dispatch!(simd => for index in 0..rows.len() {
                self.score(simd, rows, index, scratch);
                self.report(&scratch.scores, &mut out[index * self.units.len()..]);
            })
        });
        self.link.finish(output, out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes_with_classes(self.units.len()).unwrap_or(0)
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        if slot == 1 && self.first_class.as_ref() > Some(label) {
            self.units[0].turn_pairs(self.geometry, self.features.places());
        }
        self.first_class.get_or_insert_with(|| label.clone());
        if slot >= 2 {
            let mut blank = Unit::default();
            blank.cover(self.geometry, self.features.places())?;
            self.link.add_class(slot, &mut self.units, || blank.clone());
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        Ok(self.features.bytes()
            + count * self.features.places().len() * self.geometry.block_bytes())
    }

    abilities!(ContextScoring, FieldContributions, Merging);
}

impl FieldContributions for Machine {
    fn contribute(&self, row: Row, credit: &mut dyn FnMut(u32, usize, f64)) {
        let mut scratch = Scratch::default();
        self.score_alone(row, &mut scratch);
        for (column, (unit, sums)) in self.units.iter().zip(&scratch.sums).enumerate() {
            for entry in &scratch.entries {
                let share = dispatch!(simd => unit.share_of(simd, self.geometry, entry, sums));
                credit(entry.source, column, self.link.scale().1 * f64::from(share));
            }
        }
    }
}
