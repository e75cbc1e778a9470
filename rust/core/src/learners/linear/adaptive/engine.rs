//! The loops over rows, for any rule.

use std::cell::RefCell;

use super::features::{Features, GROUP};
use super::learner::Adaptive;
use super::objective::{Scores, Truth};
use super::rule::{CacheLine, Scoring, Step, UpdateRule};
use super::{LANES, Lanes};
use crate::base::random::evenly_spread;
use crate::base::simd::vectors::f32x4;
use crate::base::simd::{Simd, SimdBase, prefetch};
use crate::data::rows::SparseRow;
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learn::resampling::MAX_REPEATS;

/// How many rows ahead states are fetched.
const LOOKAHEAD: usize = 3;
/// The same in entries, among the short rows of a context.
const ENTRIES_AHEAD: usize = 32;
/// From so many entries on, such a row is summed four at a time.
const LONG_RUN: usize = 16;
/// Each state forgets once in so many rows, or in a quarter as many rows as the table has.
const FORGETTING_PERIOD: u64 = 1 << 18;
/// The next part of the table forgets after so many rows.
const FORGETTING_STRIDE: u64 = 256;

/// Reused buffers for one row.
#[derive(Default)]
struct Scratch {
    row: Features,
    lanes: Vec<Lanes>,
    cache: Vec<CacheLine>,
    news: Vec<(u32, f32)>,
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
    /// The values that will change their features' scales.
    news: &'a mut Vec<(u32, f32)>,
}

/// Runs an expression on a [`Pass`] for `rule`. The usual single unit has its own copy of the code,
/// in which the loops over classes and banks fold away: that is 1.1 to 1.2 times as fast.
macro_rules! with_pass {
    ($model:expr, $rule:expr, $pass:ident => $body:expr) => {
        SCRATCH.with_borrow_mut(|Scratch { row, lanes, cache, news }| {
            let banks = $model.objective.mixer.banks();
            let columns = $model.objective.columns();
            if columns * banks == 1 {
                return dispatch!(simd => {
                    let units = &mut [Lanes::default()];
                    let probabilities = &mut [Lanes::default(); 2];
                    let scores = Scores { units, probabilities, banks: 1, columns: 1 };
                    let $pass = &mut Pass { simd, rule: &$rule, row, scores, cache, news };
                    $body
                });
            }
            lanes.resize((columns + columns.max(2)) * banks, Lanes::default());
            let (units, probabilities) = lanes.split_at_mut(columns * banks);
            dispatch!(simd => {
                let scores = Scores { units, probabilities, banks, columns };
                let $pass = &mut Pass { simd, rule: &$rule, row, scores, cache, news };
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
        mut notes: Option<&mut Vec<f64>>,
    ) {
        let len = rows.len();
        let columns = output.columns_for(self.objective.columns());
        with_pass!(self, rule, pass => for index in 0..len {
            self.load(&rows, index, len, pass.row);
            self.locate(pass.row);
            self.score(pass, 0);
            self.objective.predict(output, &pass.scores, &mut out[index * columns..][..columns]);
            if let Some(notes) = &mut notes {
                self.objective.take_notes(&pass.scores, &self.objective.target, notes);
            }
        })
    }

    /// A score is a sum over features, so the context's part is added to each row's.
    pub(super) fn predict_in_context_by(
        &self,
        rule: impl Scoring,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) {
        let columns = output.columns_for(self.objective.columns());
        let Rows::Sparse32(rows) = rows else { return };
        // One long row costs less to load than many short ones.
        let all = rows.starts[0] as usize..rows.starts[rows.starts.len() - 1] as usize;
        let entries = SparseRow { indices: &rows.indices[all.clone()], values: &rows.values[all] };
        with_pass!(self, rule, pass => {
            pass.row.load(context, self.fit_intercept.then_some(self.width as u32));
            self.locate(pass.row);
            let units = pass.scores.units.len();
            let mut shared = vec![Lanes::default(); units];
            for (unit, lanes) in shared.iter_mut().enumerate() {
                *lanes = rule.score(pass.simd, self.states.unit(unit), pass.row, &mut []);
            }
            pass.row.load(Row::Sparse32(entries), None);
            self.locate(pass.row);
            let mut sums = shared.repeat(rows.starts.len() - 1);
            for unit in 0..units {
                let sums = sums[unit..].iter_mut().step_by(units);
                add_weights(pass.simd, &rule, self.states.unit(unit), pass.row, rows.starts, sums);
            }
            for index in 0..rows.starts.len() - 1 {
                pass.scores.units.copy_from_slice(&sums[index * units..][..units]);
                self.objective.activate(pass.simd, &mut pass.scores);
                self.objective.predict(output, &pass.scores, &mut out[index * columns..][..columns]);
            }
        })
    }

    /// `notes` are those from when the rows were served, or none.
    pub(super) fn step_by(
        &mut self,
        rule: impl UpdateRule,
        batch: Batch,
        before: &mut [f64],
        notes: &[f64],
    ) -> Result<()> {
        let len = batch.targets.len();
        let notes_each = if notes.is_empty() { 0 } else { notes.len() / len };
        let output = self.objective.step_output();
        let columns = output.columns_for(self.objective.columns());
        with_pass!(self, rule, pass => {
            for index in 0..len {
                self.load(&batch.rows, index, len, pass.row);
                self.admit(pass)?;
                self.score(pass, pass.cached_lines());
                if let Some(out) = before.get_mut(index * columns..(index + 1) * columns) {
                    self.objective.predict(output, &pass.scores, out);
                }
                let served = &notes[index * notes_each..][..notes_each];
                self.update(pass, batch.targets[index], batch.weight(index), served);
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
                let mut is_loaded = false;
                // `after` takes one more scoring than there are steps.
                for step in 0..(steps + usize::from(!after.is_empty())).max(1) {
                    if !is_loaded {
                        self.load(&batch.rows, index, repeats.len(), pass.row);
                        if step < steps { self.admit(pass)? } else { self.locate(pass.row) }
                    }
                    // A step can change the scales.
                    is_loaded = self.scales.is_none();
                    self.score(pass, pass.cached_lines());
                    if let (0, Some(out)) = (step, before.get_mut(place.clone())) {
                        self.objective.predict(output, &pass.scores, out);
                    }
                    if step < steps {
                        self.update(pass, batch.targets[index], batch.weight(index), &[]);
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
                Row::Sparse32(ahead) => self.prefetch(ahead.indices),
                Row::Sparse64(ahead) => self.prefetch(ahead.indices),
                Row::Dense32(_) | Row::Dense64(_) => {}
            }
        }
        row.load(rows.row(index), self.fit_intercept.then_some(self.width as u32));
    }

    #[inline(always)]
    fn prefetch(&self, features: &[u32]) {
        self.states.prefetch(features);
        if let Some(scales) = &self.scales {
            scales.prefetch(features);
        }
    }

    /// Scales and locates a loaded row that is only scored.
    #[inline(always)]
    fn locate(&self, row: &mut Features) {
        if let Some(scales) = &self.scales {
            scales.apply(row);
        }
        self.states.locate(row);
    }

    /// The same for one that will be learned.
    #[inline(always)]
    fn admit<S, R>(&mut self, pass: &mut Pass<S, R>) -> Result<()> {
        self.states.admit(pass.row.places())?;
        if let Some(scales) = &mut self.scales {
            scales.prepare(pass.row, &self.states, pass.news);
        }
        self.states.locate(pass.row);
        Ok(())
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

    /// Learns the row that was just scored. `served` has its notes if its label came late.
    #[inline(always)]
    fn update<S: Simd, R: UpdateRule>(
        &mut self,
        pass: &mut Pass<S, R>,
        target: f64,
        weight: f64,
        served: &[f64],
    ) {
        let truth = Truth { target, weight: self.row_weights.weigh(target, weight) };
        if truth.weight == 0.0 {
            return pass.news.clear();
        }
        if let Some(scales) = self.scales.as_mut().filter(|scales| scales.has_wild(pass.news)) {
            return scales.learn(pass.news, pass.rule, &mut self.states);
        }
        if self.objective.mixer.mixes() {
            let importance = self.objective.importance(target, truth.weight);
            let request = self.objective.mixer.next_row(importance);
            if request.snapshot || request.sample.is_some() {
                self.judge(pass.rule, request, pass.row, truth, served);
            }
        }
        let shifting = pass.rule.shifting();
        let shifting =
            shifting.and_then(|shift| Some((shift, self.objective.intercept_step(truth)?)));
        if let Some(factor) = self.objective.learn(pass.simd, &mut pass.scores, truth, served) {
            self.rescale(pass.rule, factor);
        }
        self.occurrences.observe(pass.row, pass.scores.units);
        let rows = self.occurrences.rows;
        let curvature = self.objective.curvature(target).map(|each| (truth.weight * each) as f32);
        let dither = (evenly_spread(rows) - 0.5) as f32 * f32::EPSILON;
        let lines = pass.cached_lines();
        let mut bank = 0;
        for (unit, &slopes) in pass.scores.units.iter().enumerate() {
            let cache = &mut pass.cache[unit * lines..];
            let step = Step { bank, slopes, curvature, dither };
            pass.rule.update(pass.simd, self.states.unit_mut(unit), pass.row, cache, step);
            bank = if bank + 1 < pass.scores.banks { bank + 1 } else { 0 };
        }
        if let Some(((shift, change), at)) = shifting.zip(pass.row.intercept()) {
            let states =
                &mut self.states.unit_mut(pass.row.places()[at] as usize)[..pass.scores.banks];
            states.iter_mut().for_each(|state| shift(state, change));
        }
        if let Some(scales) = self.scales.as_mut().filter(|_| !pass.news.is_empty()) {
            scales.learn(pass.news, pass.rule, &mut self.states);
        }
        if rows.is_multiple_of(FORGETTING_STRIDE) && rows >= FORGETTING_PERIOD {
            self.forget(pass.rule);
        }
    }

    /// Multiplies every weight. A heavy tail needs it about once each time that the rows double.
    #[cold]
    fn rescale(&mut self, rule: &impl UpdateRule, factor: f32) {
        // Not writing zeros leaves unused pages unused.
        let used =
            self.states.unit_mut(0).iter_mut().filter(|state| rule.weights(state) != [0.0; LANES]);
        used.for_each(|state| rule.rescale(state, factor));
    }

    /// Lets the next part of the table forget, so that the fast rates never grow old.
    #[inline(never)]
    fn forget(&mut self, rule: &impl UpdateRule) {
        let parts = FORGETTING_PERIOD.max(self.states.capacity() as u64 / 4) / FORGETTING_STRIDE;
        let part = self.occurrences.rows / FORGETTING_STRIDE % parts;
        let banks = self.objective.mixer.banks();
        for bank in 0..banks {
            let Some(forget) = rule.forgetting(bank) else { continue };
            for row in self.states.part_mut(part, parts) {
                let mut unit = bank;
                while let Some(state) = row.get_mut(unit) {
                    forget(state);
                    unit += banks;
                }
            }
        }
    }
}

/// Adds to each of `sums` the weights of a run of the located `features`, as `starts` divides them.
#[inline(always)]
fn add_weights<'a, S: Simd, R: Scoring>(
    simd: S,
    rule: &R,
    states: &[R::State],
    features: &Features,
    starts: &[u32],
    sums: impl Iterator<Item = &'a mut Lanes>,
) {
    let (places, values) = (features.places(), features.values());
    let mut at = 0;
    for (row, lanes) in sums.enumerate() {
        let mut sum = f32x4::splat(simd, 0.0);
        let end = (starts[row + 1] - starts[0]) as usize;
        if end - at >= LONG_RUN {
            // Four sums at once keep enough loads in flight that fetching ahead would only cost.
            let (places, values) =
                (places[at..end].as_chunks::<4>().0, values[at..end].as_chunks::<4>().0);
            let (mut first, mut second, mut third, mut fourth) = (sum, sum, sum, sum);
            for group in 0..places.len() {
                let (&[a, b, c, d], &[w, x, y, z]) = (&places[group], &values[group]);
                first += f32x4::load_array(simd, rule.weights(&states[a as usize])) * w;
                second += f32x4::load_array(simd, rule.weights(&states[b as usize])) * x;
                third += f32x4::load_array(simd, rule.weights(&states[c as usize])) * y;
                fourth += f32x4::load_array(simd, rule.weights(&states[d as usize])) * z;
            }
            sum = (first + second) + (third + fourth);
            at += 4 * places.len();
        }
        while at < end {
            if let Some(&ahead) = places.get(at + ENTRIES_AHEAD) {
                prefetch(states, ahead as usize);
            }
            sum += f32x4::load_array(simd, rule.weights(&states[places[at] as usize])) * values[at];
            at += 1;
        }
        (sum + f32x4::load_array_ref(simd, lanes)).store_array(lanes);
    }
}

impl<S, R> Pass<'_, S, R> {
    /// The most that a unit leaves in the cache.
    #[inline(always)]
    fn cached_lines(&self) -> usize {
        self.row.padded_len() / GROUP * 2 * LANES
    }
}
