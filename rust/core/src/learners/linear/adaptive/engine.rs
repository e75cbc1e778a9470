//! The loops over rows, for any rule.

use std::cell::RefCell;

use super::features::{Features, GROUP};
use super::learner::Adaptive;
use super::objective::Scores;
use super::rule::{CacheLine, Scoring, Step, UpdateRule};
use super::{LANES, Lanes};
use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learn::resampling::MAX_REPEATS;

/// How many rows ahead states are fetched.
const LOOKAHEAD: usize = 3;

/// Reused buffers for one row.
#[derive(Default)]
struct Scratch {
    row: Features,
    lanes: Vec<Lanes>,
    cache: Vec<CacheLine>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

/// A row on its way through the engine.
struct Pass<'a, S, R> {
    simd: S,
    rule: &'a R,
    row: &'a mut Features,
    scores: Scores<'a>,
    /// What scoring leaves for the update, unit by unit.
    cache: &'a mut Vec<CacheLine>,
}

/// Runs an expression on a [`Pass`] for `rule`. The usual single unit has its own copy of the code,
/// in which the loops over classes and banks fold away.
macro_rules! with_pass {
    ($model:expr, $rule:expr, $pass:ident => $body:expr) => {
        SCRATCH.with_borrow_mut(|Scratch { row, lanes, cache }| {
            let banks = $model.objective.mixture.banks();
            let columns = $model.objective.columns();
            if columns * banks == 1 {
                return dispatch!(simd => {
                    let units = &mut [Lanes::default()];
                    let probabilities = &mut [Lanes::default(); 2];
                    let scores = Scores { units, probabilities, banks: 1, columns: 1 };
                    let $pass = &mut Pass { simd, rule: &$rule, row, scores, cache };
                    $body
                });
            }
            lanes.resize((columns + columns.max(2)) * banks, Lanes::default());
            let (units, probabilities) = lanes.split_at_mut(columns * banks);
            dispatch!(simd => {
                let scores = Scores { units, probabilities, banks, columns };
                let $pass = &mut Pass { simd, rule: &$rule, row, scores, cache };
                $body
            })
        })
    };
}

impl Adaptive {
    pub(super) fn predict_by(
        &self,
        rule: impl Scoring,
        output: Output,
        rows: Rows,
        out: &mut [f64],
    ) {
        let len = rows.len();
        let columns = output.columns_for(self.objective.columns());
        with_pass!(self, rule, pass => for index in 0..len {
            self.load(&rows, index, len, pass.row);
            self.states.locate(pass.row);
            self.score(pass, 0);
            self.objective.predict(output, &pass.scores, &mut out[index * columns..][..columns]);
        })
    }

    pub(super) fn step_by(
        &mut self,
        rule: impl UpdateRule,
        batch: Batch,
        before: &mut [f64],
    ) -> Result<()> {
        let len = batch.targets.len();
        let output = self.objective.step_output();
        let columns = output.columns_for(self.objective.columns());
        with_pass!(self, rule, pass => {
            for index in 0..len {
                self.load(&batch.rows, index, len, pass.row);
                self.states.admit(pass.row.places())?;
                self.states.locate(pass.row);
                self.score(pass, pass.cached_lines());
                if let Some(out) = before.get_mut(index * columns..(index + 1) * columns) {
                    self.objective.predict(output, &pass.scores, out);
                }
                self.update(pass, batch.targets[index], batch.weight(index));
            }
            Ok(())
        })
    }

    /// [`Self::step_by`], where a row is loaded once for all its repeats.
    pub(super) fn step_resampled_by(
        &mut self,
        rule: impl UpdateRule,
        resampled: ResampledBatch,
    ) -> Result<()> {
        let ResampledBatch { batch, repeats, output, before, after } = resampled;
        let columns = output.columns_for(self.objective.columns());
        with_pass!(self, rule, pass => {
            for (index, &steps) in repeats.iter().enumerate() {
                let steps = MAX_REPEATS.min(steps as usize);
                let place = index * columns..(index + 1) * columns;
                self.load(&batch.rows, index, repeats.len(), pass.row);
                if steps > 0 {
                    self.states.admit(pass.row.places())?;
                }
                self.states.locate(pass.row);
                // `after` takes one more scoring than there are steps.
                for step in 0..(steps + usize::from(!after.is_empty())).max(1) {
                    self.score(pass, pass.cached_lines());
                    if let (0, Some(out)) = (step, before.get_mut(place.clone())) {
                        self.objective.predict(output, &pass.scores, out);
                    }
                    if step < steps {
                        self.update(pass, batch.targets[index], batch.weight(index));
                    } else if let Some(out) = after.get_mut(place.clone()) {
                        self.objective.predict(output, &pass.scores, out);
                    }
                }
            }
            Ok(())
        })
    }

    /// Loads row `index` of `len`, and starts fetching the states of a later one.
    #[inline(always)]
    fn load(&self, rows: &Rows, index: usize, len: usize, row: &mut Features) {
        if index + LOOKAHEAD < len {
            match rows.row(index + LOOKAHEAD) {
                Row::Sparse32(ahead) => self.states.prefetch(ahead.indices),
                Row::Sparse64(ahead) => self.states.prefetch(ahead.indices),
                Row::Dense32(_) | Row::Dense64(_) => {}
            }
        }
        row.load(rows.row(index), self.fit_intercept.then_some(self.width as u32));
    }

    /// Scores the located row. Each unit leaves up to so many `lines` in the cache.
    #[inline(always)]
    fn score<S: Simd, R: Scoring>(&self, pass: &mut Pass<S, R>, lines: usize) {
        if pass.cache.len() < pass.scores.units.len() * lines {
            pass.cache.resize(pass.scores.units.len() * lines, CacheLine::default());
        }
        for (unit, lanes) in pass.scores.units.iter_mut().enumerate() {
            let cache = &mut pass.cache[unit * lines..][..lines];
            *lanes = pass.rule.score(pass.simd, self.states.unit(unit), pass.row, cache);
        }
        self.objective.activate(pass.simd, &mut pass.scores);
    }

    /// Learns the row that was just scored.
    #[inline(always)]
    fn update<S: Simd, R: UpdateRule>(&mut self, pass: &mut Pass<S, R>, target: f64, weight: f64) {
        self.objective.learn(pass.simd, &mut pass.scores, target, weight);
        self.occurrences.observe(pass.row, pass.scores.units);
        let curvature = self.objective.curvature().map(|curvature| weight * curvature);
        let mut bank = 0;
        for (unit, &slopes) in pass.scores.units.iter().enumerate() {
            let cache = &pass.cache[unit * pass.cached_lines()..];
            let step = Step { bank, slopes, curvature };
            pass.rule.update(pass.simd, self.states.unit_mut(unit), pass.row, cache, step);
            bank = if bank + 1 < pass.scores.banks { bank + 1 } else { 0 };
        }
    }
}

impl<S, R> Pass<'_, S, R> {
    /// The most that a unit leaves in the cache.
    #[inline(always)]
    fn cached_lines(&self) -> usize {
        self.row.padded_len() / GROUP * LANES
    }
}
