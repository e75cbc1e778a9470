//! Gradient-boosted trees that keep up with a stream.
//!
//! The latest rows stay in a [`Window`](window::Window). Every so many rows, the trees fade a
//! little, the oldest is dropped, and a new one is fitted to the window's gradients. So the work is
//! even, the memory is fixed, and no tree is much older than the rows that it was grown on.

mod booster;
mod calibration;
mod grow;
mod inputs;
mod key_statistics;
mod pruning;
mod sample;
mod settings;
mod tile;
mod tree;
mod window;

use std::cell::RefCell;

use crate::learn::abilities::FieldContributions;
use crate::learn::context::ContextScoring;
use crate::learn::link::Link;
use crate::learn::prelude::*;
use booster::Booster;
use calibration::Calibration;
use inputs::{Inputs, Lookups};
use key_statistics::AsOf;
use settings::BoostingParameters;
use tile::{TILE_ROWS, Tile};
use tree::{STRIDE, Unit};
use window::Window;

/// The limit on inputs is this many for each column, within these bounds.
const INPUTS_PER_COLUMN: usize = 3;
const INPUT_LIMITS: (usize, usize) = (512, 4096);
/// So many rows of one context pay for taking its splits out of the trees.
const PRUNED_ROWS: usize = 32;

thread_local!(static SCRATCH: RefCell<([Tile; 2], Lookups)> = RefCell::default());
thread_local!(static PRUNED: RefCell<Vec<Unit>> = RefCell::default());

#[derive(Clone, Serialize, Deserialize)]
struct BoostedTrees {
    link: Link,
    inputs: Inputs,
    units: Vec<Unit>,
    /// Only under the Poisson and the quantile loss, which have one unit.
    calibration: Option<Calibration>,
    /// A frozen scorer has none, and so no rows.
    booster: Option<Booster>,
}

impl BoostedTrees {
    fn new(parameters: BoostingParameters, link: Link, shape: &Shape, seed: u64) -> Result<Self> {
        let wanted =
            if shape.views.is_some() { INPUTS_PER_COLUMN * shape.inputs } else { shape.width + 1 };
        let limit = wanted.clamp(INPUT_LIMITS.0, INPUT_LIMITS.1);
        // A wide table gets a shorter window, in the same memory.
        let rows = parameters.window * INPUT_LIMITS.0 / limit;
        Ok(Self {
            calibration: link.loss.name.is_reported().then_some(Calibration::NONE),
            link,
            inputs: Inputs::new(shape, limit)?,
            units: vec![Unit::default()],
            booster: Some(Booster::new(parameters, rows, seed)),
        })
    }

    /// Writes `output` for the rows of `tile`, from its `units` or pruned copies of them.
    fn answer(&self, output: Output, units: &[Unit], tile: &Tile, out: &mut [f64]) {
        tile.scores(units, out);
        if let Some(calibration) = &self.calibration {
            let apply =
                |score| calibration.apply(score, self.units[0].intercept, self.link.scale().1);
            out.iter_mut().for_each(|score| *score = apply(*score));
        }
        self.link.finish(output, out);
    }

    /// Learns rows among which no tree is due, and writes their scores to `before` if it is asked.
    fn step_tile(
        &mut self,
        batch: Batch,
        before: &mut [f64],
        scratch: &mut ([Tile; 2], Lookups),
    ) -> Result<()> {
        let ([served, learned], lookups) = scratch;
        let Self { link, inputs, units, calibration, booster } = self;
        let booster = booster.as_mut().ok_or_else(Error::frozen)?;
        let len = batch.rows.len();
        let held = booster.window.len();
        if held.is_power_of_two() && held >= 1024 && held < booster.window.capacity {
            let bytes = Window::bytes_for(2 * held, inputs.blanks().len(), units.len());
            memory::require(bytes, || "the window of boosted trees".into())?;
        }
        served.reset(len);
        learned.reset(len);
        let mut labels = [(0.0, 0.0); STRIDE];
        let mut scales = labels;
        for (index, label) in labels[..len].iter_mut().enumerate() {
            let Example { row, target, weight } = batch.example(index);
            if !before.is_empty() || calibration.is_some() {
                inputs.read(row, link.rows(), AsOf::Now, lookups, served);
            }
            inputs.admit(row, link);
            inputs.read(row, link.rows(), AsOf::EpochStart, lookups, learned);
            scales[index] = link.scale();
            *label = link.observe(target[0], weight);
            inputs.learn(lookups, label.0, link);
        }
        if link.is_standardised() && units[0].trees.is_empty() {
            before.iter_mut().zip(scales).for_each(|(out, (mean, _))| *out = mean);
            units[0].intercept = link.scale().0;
        } else if let Some(calibration) = calibration {
            let scores = &mut [0.0; STRIDE][..len];
            served.scores(units, scores);
            for ((score, label), scale) in scores.iter_mut().zip(labels).zip(scales) {
                *score = calibration.step(*score, units[0].intercept, scale, label, link.loss);
            }
            before.copy_from_slice(&scores[..before.len()]);
        } else if !before.is_empty() {
            served.scores(units, before);
            link.finish(link.output(), before);
        }
        learned.cover(inputs.blanks());
        booster.window.push(learned, inputs.blanks(), &labels[..len]);
        if booster.window.head.is_multiple_of(STRIDE) {
            booster.catch_up(units, link);
        }
        Ok(())
    }
}

#[typetag::serde(name = "boosted_trees")]
impl Learner for BoostedTrees {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.units.len())
    }

    fn step(&mut self, batch: Batch, mut before: &mut [f64]) -> Result<()> {
        let len = batch.rows.len();
        let columns = before.len() / len.max(1);
        let mut start = 0;
        SCRATCH.with_borrow_mut(|scratch| {
            while start < len {
                let end = len.min(start + STRIDE - self.link.rows() as usize % STRIDE);
                let out = before.split_off_mut(..(end - start) * columns).unwrap_or_default();
                self.step_tile(batch.slice(start..end), out, scratch)?;
                start = end;
            }
            Ok(())
        })
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let columns = self.columns(output);
        SCRATCH.with_borrow_mut(|([tile, _], lookups)| {
            for (first, out) in (0..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * columns)) {
                let len = out.len() / columns;
                tile.reset(len);
                for index in first..first + len {
                    self.inputs.read(rows.row(index), self.link.rows(), AsOf::Now, lookups, tile);
                }
                self.answer(output, &self.units, tile, out);
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes_with_classes(self.units.len()).unwrap_or(0)
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        let booster = self.booster.as_mut().ok_or_else(Error::frozen)?;
        if slot >= 2 {
            self.link.add_class(slot, &mut self.units, Unit::default);
            // The intercept takes Newton steps, which soon undo this for a common class.
            self.units[slot].intercept = -self.link.handicaps.of(slot);
            booster.window.add_class(slot);
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let rows = self.booster.as_ref().map_or(0, |booster| booster.window.capacity);
        Ok(self.inputs.bytes() + Window::bytes_for(rows, self.inputs.blanks().len(), count))
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let Self { link, inputs, units, .. } = self;
        Box::new(Self {
            link: link.clone(),
            calibration: self.calibration,
            inputs: inputs.clone(),
            units: units.clone(),
            booster: None,
        })
    }

    abilities!(ContextScoring, FieldContributions);
}

impl ContextScoring for BoostedTrees {
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()> {
        let (columns, position) = (self.columns(output), self.link.rows());
        SCRATCH.with_borrow_mut(|([tile, shared], lookups)| {
            let mut read = |context: (&[f32], _), row: Row, tile: &mut Tile| {
                self.inputs.read_beside(context, row, position, AsOf::Now, lookups, tile)
            };
            shared.reset(1);
            let paired = read((self.inputs.blanks(), Default::default()), context, shared);
            let mut pruned = PRUNED.take();
            let units = if rows.len() < PRUNED_ROWS {
                &self.units
            } else {
                let known = self.inputs.known_from(context, shared.only_row());
                pruned.resize_with(self.units.len(), Unit::default);
                pruned
                    .iter_mut()
                    .zip(&self.units)
                    .for_each(|(own, unit)| own.prune_from(unit, &known));
                &pruned
            };
            for (first, out) in (0..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * columns)) {
                let len = out.len() / columns;
                tile.reset(len);
                for index in first..first + len {
                    read((shared.only_row(), paired), rows.row(index), tile);
                }
                self.answer(output, units, tile, out);
            }
            PRUNED.set(pruned);
        });
        Ok(())
    }
}

impl FieldContributions for BoostedTrees {
    fn contribute(&self, row: Row, credit: &mut dyn FnMut(u32, usize, f64)) {
        let mut tile = Tile::default();
        tile.reset(1);
        self.inputs.read(row, self.link.rows(), AsOf::Now, &mut Lookups::default(), &mut tile);
        let factor = self.calibration.map_or(1.0, |calibration| calibration.factor);
        for (column, unit) in self.units.iter().enumerate() {
            unit.explain(tile.only_row(), |input, amount| {
                self.inputs
                    .source(input)
                    .into_iter()
                    .for_each(|field| credit(field, column, factor * amount / 2.0));
            });
        }
    }
}
