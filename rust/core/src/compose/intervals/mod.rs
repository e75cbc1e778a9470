//! Prediction intervals around any regressor, by adaptive conformal inference (Gibbs and Candès 2021).
//!
//! A row's *score* is its served error over the [`Spread`] that was expected of it. An interval
//! holds all but a share `α` of the latest scores, and `α` falls with each miss and rises with each
//! hit, so that misses come at the promised rate whatever the stream does.

mod scores;
mod spread;
mod stale;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_read_unaligned};

use crate::learn::prelude::*;
use scores::Scores;
use spread::Spread;
use stale::Stale;

/// The columns of [`Output::Interval`].
pub const COLUMNS: usize = 3;
/// `1/γ`, the labels over which `α` adapts. Those that came while a row waited are added twice,
/// or `α` would swing.
const ADAPTATION: f64 = 200.0;
/// With fewer scores of frozen copies, a frozen scorer keeps the live intervals.
const FEWEST_STALE_SCORES: usize = 64;

/// What was known of a row when it was served. It follows the regressor's own notes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Served {
    value: f64,
    spread: f64,
    bounds: [f64; 2],
    /// Those that had been learned.
    labels: f64,
    stale_value: f64,
    stale_spread: f64,
}

const NOTES: usize = size_of::<Served>() / size_of::<f64>();

impl Served {
    fn had_copy(&self) -> bool {
        self.stale_spread > 0.0
    }

    /// Writes the value, and the bounds if there is room for them.
    fn write_all(served: &[Self], out: &mut [f64]) {
        let columns = (out.len() / served.len().max(1)).max(1);
        for (row, out) in served.iter().zip(out.chunks_mut(columns)) {
            out.copy_from_slice(&[row.value, row.bounds[0], row.bounds[1]][..columns]);
        }
    }
}

/// What turns a regressor's values into intervals. Where a method writes predictions, the room for
/// them says whether they are values or [`Output::Interval`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Intervals {
    coverage: f64,
    /// `α`.
    miss: f64,
    spread: Spread,
    /// A frozen scorer's spread is at least this one's: see [`Stale::last_spread`].
    least_spread: Option<Spread>,
    scores: Scores,
    labels: u64,
    has_negative: bool,
    /// A frozen scorer has none.
    stale: Option<Stale>,
}

impl Intervals {
    /// For a regressor of rows of this `shape`.
    pub fn new(coverage: f64, shape: &Shape) -> Result<Self> {
        Ok(Self {
            coverage,
            miss: 1.0 - coverage,
            spread: Spread::new(shape.views)?,
            least_spread: None,
            scores: Scores::default(),
            labels: 0,
            has_negative: false,
            stale: Some(Stale::new(Spread::new(shape.views)?)),
        })
    }

    /// Aims at another share of the targets from now on.
    pub fn set_coverage(&mut self, coverage: f64) {
        if coverage != self.coverage {
            self.coverage = coverage;
            self.miss = 1.0 - coverage;
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.spread.bytes()
            + self.least_spread.as_ref().map_or(0, Spread::bytes)
            + self.stale.as_ref().map_or(0, Stale::bytes)
    }

    /// Follows the regressor to wider rows.
    pub fn widen(&mut self, shape: &Shape) {
        self.stale.iter_mut().for_each(|stale| stale.widen(shape));
    }

    /// The intervals of the regressor's frozen copy, which no miss will ever correct.
    pub fn freeze(&self) -> Self {
        let stale = self.stale.as_ref().filter(|stale| stale.scores.len() >= FEWEST_STALE_SCORES);
        let (spread, scores) =
            stale.map_or((&self.spread, &self.scores), |stale| (&stale.spread, &stale.scores));
        let least_spread = stale.map_or(self.least_spread.as_ref(), Stale::last_spread).cloned();
        let miss = 1.0 - self.coverage;
        Self {
            miss,
            spread: spread.freeze(),
            least_spread,
            scores: scores.clone(),
            stale: None,
            ..*self
        }
    }

    fn around(&self, value: f64, spread: f64) -> Served {
        let lowest = if self.has_negative { f64::MIN } else { 0.0 };
        let bounds = self.scores.range(self.miss, spread).map(|error| (value + error).max(lowest));
        Served { value, spread, bounds, labels: self.labels as f64, ..Served::zeroed() }
    }

    fn around_all(&self, rows: Rows, values: &[f64]) -> Result<Vec<Served>> {
        let mut spreads = self.spread.predict(rows, values)?;
        if let Some(least) = &self.least_spread {
            for (spread, least) in spreads.iter_mut().zip(least.predict(rows, values)?) {
                *spread = spread.max(least);
            }
        }
        Ok(values.iter().zip(spreads).map(|(&value, spread)| self.around(value, spread)).collect())
    }

    /// [`Learner::predict`].
    pub fn predict(&self, regressor: &dyn Learner, rows: Rows, out: &mut [f64]) -> Result<()> {
        let mut values = vec![0.0; rows.len()];
        regressor.predict(Output::Value, rows, &mut values)?;
        self.around_all(rows, &values).map(|served| Served::write_all(&served, out))
    }

    /// [`Learner::step`].
    pub fn step(
        &mut self,
        regressor: &mut dyn Learner,
        batch: Batch,
        before: &mut [f64],
    ) -> Result<()> {
        let mut all = Vec::with_capacity(batch.rows.len());
        self.between_copies(regressor, batch, |this, regressor, batch| {
            let mut values = vec![0.0; batch.rows.len()];
            regressor.step(batch, &mut values)?;
            let mut served = Vec::with_capacity(values.len());
            for (row, spread) in this.learn_spread(batch, &values)?.into_iter().enumerate() {
                served.push(this.around(values[row], spread));
                this.judge(served[row], batch.targets[row]);
            }
            this.stale.iter().try_for_each(|stale| stale.serve(batch.rows, &mut served))?;
            all.extend(&served);
            Ok(served)
        })?;
        Served::write_all(&all, before);
        Ok(())
    }

    /// [`Serving::serve`](crate::learn::served::Serving::serve).
    pub fn serve(
        &self,
        regressor: &dyn Learner,
        rows: Rows,
        out: &mut [f64],
        notes: &mut Vec<f64>,
    ) -> Result<()> {
        let mut values = vec![0.0; rows.len()];
        let mut own = Vec::new();
        regressor.serve(Output::Value, rows, &mut values, &mut own)?;
        let mut served = self.around_all(rows, &values)?;
        self.stale.iter().try_for_each(|stale| stale.serve(rows, &mut served))?;
        Served::write_all(&served, out);
        let each = own.len() / values.len().max(1);
        for (row, served) in served.iter().enumerate() {
            notes.extend(&own[row * each..][..each]);
            notes.extend(cast_slice::<_, f64>(bytes_of(served)));
        }
        Ok(())
    }

    /// [`Serving::learn_served`](crate::learn::served::Serving::learn_served).
    pub fn learn_served(
        &mut self,
        regressor: &mut dyn Learner,
        batch: Batch,
        notes: &[f64],
    ) -> Result<()> {
        if notes.is_empty() {
            return self.step(regressor, batch, &mut []);
        }
        let mut notes = notes.chunks(notes.len() / batch.rows.len());
        self.between_copies(regressor, batch, |this, regressor, batch| {
            let mut own = Vec::new();
            let mut served = Vec::<Served>::new();
            for notes in notes.by_ref().take(batch.rows.len()) {
                let (first, last) = notes.split_at(notes.len() - NOTES);
                own.extend(first);
                served.push(pod_read_unaligned(cast_slice(last)));
            }
            // What was served before any label says nothing of later errors, so those rows are
            // judged as they would be served now.
            let mut start = 0;
            for run in served.chunk_by_mut(|a, b| a.labels > 0.0 && b.labels > 0.0) {
                let rows = start..start + run.len();
                let each = own.len() / batch.rows.len();
                let part = batch.slice(rows.clone());
                let mut values = Vec::from_iter(run.iter().map(|row| row.value));
                if run[0].labels == 0.0 {
                    regressor.predict(Output::Value, part.rows, &mut values)?;
                    run.copy_from_slice(&this.around_all(part.rows, &values)?);
                }
                regressor.learn_served(part, &own[rows.start * each..rows.end * each])?;
                this.learn_spread(part, &values)?;
                run.iter().zip(part.targets).for_each(|(&row, &target)| this.judge(row, target));
                start = rows.end;
            }
            Ok(served)
        })
    }

    /// Has `learn` take the batch in parts, after which the frozen copies may be due. It returns
    /// how each row was served.
    fn between_copies(
        &mut self,
        regressor: &mut dyn Learner,
        batch: Batch,
        mut learn: impl FnMut(&mut Self, &mut dyn Learner, Batch) -> Result<Vec<Served>>,
    ) -> Result<()> {
        let mut start = 0;
        while start < batch.rows.len() {
            let labels = self.labels;
            let due = self.stale.as_ref().ok_or_else(Error::frozen)?.due;
            let len = if labels == 0 { 1 } else { due.saturating_sub(labels).max(1) as usize };
            let part = batch.slice(start..batch.rows.len().min(start + len));
            start += part.rows.len();
            let served = learn(self, regressor, part)?;
            if let Some(stale) = &mut self.stale {
                stale.learn(part, &served, labels)?;
                if self.labels >= due {
                    stale.renew(regressor);
                }
            }
        }
        Ok(())
    }

    /// The error on the very first label is the whole target, which would swamp the others.
    fn learn_spread(&mut self, batch: Batch, values: &[f64]) -> Result<Vec<f64>> {
        if self.labels == 0 { Ok(vec![0.0; values.len()]) } else { self.spread.step(batch, values) }
    }

    fn judge(&mut self, served: Served, target: f64) {
        let [low, high] = served.bounds;
        let waited = self.labels as f64 - served.labels;
        if served.labels > 1.0 {
            let missed = f64::from(target < low || target > high);
            self.miss += (1.0 - self.coverage - missed) / (ADAPTATION + 2.0 * waited);
            self.miss = self.miss.min(1.0);
            self.scores.push(target - served.value, served.spread);
        }
        self.has_negative |= target < 0.0;
        self.labels += 1;
    }
}
