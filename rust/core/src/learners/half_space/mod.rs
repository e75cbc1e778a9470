//! Half-space trees (Tan, Ting and Liu 2011): a row is unusual where few recent rows have been.
//!
//! As in the paper, a tree halves a randomly placed box again and again, and scores by the mass that
//! one window of rows left in its cells while the next window is being counted. Unlike it:
//!
//! - Each window gets a new tree over the range of recent rows, so no column needs scaling. The
//!   trees' windows are staggered, and start short.
//! - Trees add the logarithms of their densities, so that one crowded cell cannot hide a row.
//! - The most unusual rows are not counted, so a burst of them does not become the norm. What lasts
//!   moves the quantile that decides this, and is then counted.

mod quantiles;
mod range;
mod settings;
mod tree;

use crate::base::random::{Random, evenly_spread};
use crate::data::dataset::Dataset;
use crate::learn::prelude::*;
use crate::learners::columns::schema::{Schema, code};
use crate::learners::minibatch::Feed;
use quantiles::{RecentScores, cutoff};
use range::RecentRange;
use settings::HalfSpaceSettings;
use tree::Tree;

/// The first windows begin between this row and twice it.
const FIRST_ROW: f64 = 8.0;
/// The share of rows that are too unusual to count.
const UNCOUNTED: f64 = 0.01;

/// One place in the forest.
#[derive(Clone, Serialize, Deserialize)]
struct Slot {
    /// The tree that scores, and the one that counts.
    reference: Option<Tree>,
    latest: Option<Tree>,
    /// The row at which its window ends.
    due: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct HalfSpaceTrees {
    settings: HalfSpaceSettings,
    seed: u64,
    schema: Schema,
    slots: Vec<Slot>,
    /// The earliest end of a window.
    next_due: u64,
    rows: u64,
    range: RecentRange,
    scores: RecentScores,
    /// The scores below which a row is flagged, and is not counted.
    threshold: Option<f64>,
    least_counted: Option<f64>,
}

impl HalfSpaceTrees {
    fn new(settings: HalfSpaceSettings, schema: Schema, seed: u64) -> Self {
        let count = settings.n_estimators;
        let first_row = |index| FIRST_ROW * (index as f64 / count as f64).exp2();
        let slot = |index| Slot { reference: None, latest: None, due: first_row(index) as u64 };
        Self {
            settings,
            seed,
            slots: (0..count).map(slot).collect(),
            next_due: FIRST_ROW as u64,
            rows: 0,
            range: RecentRange::new(schema.width),
            scores: RecentScores::default(),
            threshold: None,
            least_counted: None,
            schema,
        }
    }

    /// A row as a point. Categories lie at places in [0, 1) that keep the first ones far apart.
    fn point<'a>(&self, row: Row<'a>, buffer: &'a mut Vec<f64>) -> &'a [f64] {
        if self.schema.categorical.is_empty() {
            return row.to_dense(self.schema.width, buffer);
        }
        buffer.clear();
        buffer.resize(self.schema.width, 0.0);
        row.for_each(|column, value| buffer[column] += value);
        for &column in &self.schema.categorical {
            buffer[column] =
                code(buffer[column]).map_or(f64::NAN, |code| evenly_spread(code.into()));
        }
        buffer
    }

    /// How usual a point is, once any tree can tell. An average row has 0.
    fn score(&self, point: &[f64]) -> Option<f64> {
        let (mut sum, mut trees) = (0.0, 0.0);
        for tree in self.slots.iter().filter_map(|slot| slot.reference.as_ref()) {
            sum += tree.score(point);
            trees += 1.0;
        }
        (trees > 0.0).then(|| sum / trees - self.range.penalty(point))
    }

    /// A score less the threshold; 0 while either is lacking.
    fn margin(&self, score: Option<f64>) -> f64 {
        score
            .zip(self.threshold)
            .map_or(0.0, |(score, threshold)| (score - threshold) / self.unit())
    }

    /// Scores are shown in units that put the last counted row at -1. When the threshold moves, the
    /// scores of ordinary rows then stay where they were.
    fn unit(&self) -> f64 {
        self.least_counted.map_or(1.0, |least| (-least).max(1.0))
    }

    fn learn(&mut self, point: &[f64], score: Option<f64>, weight: f64) {
        self.rows += 1;
        if score.zip(self.least_counted).is_none_or(|(score, least)| score >= least) {
            self.range.add(point, self.settings.window_after(self.rows / 2));
            let latest = self.slots.iter_mut().filter_map(|slot| slot.latest.as_mut());
            latest.for_each(|tree| tree.count(point, weight));
        }
        let window = self.settings.window_after(self.rows / 4);
        if score.is_some_and(|score| self.scores.add(score, window)) {
            self.threshold = self.scores.quantile(self.settings.contamination);
            self.least_counted = self.scores.quantile(UNCOUNTED);
        }
        if self.rows >= self.next_due {
            self.end_windows();
        }
    }

    /// Has each tree whose window has ended score from now on, and starts another.
    fn end_windows(&mut self) {
        let count = self.slots.len();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if slot.due <= self.rows {
                let counted = slot.latest.take().and_then(Tree::into_reference);
                slot.reference = counted.or(slot.reference.take());
                let mut random = Random::new(self.seed, self.rows * count as u64 + index as u64);
                slot.latest = Some(Tree::new(&self.range, self.settings.max_depth, &mut random));
                slot.due = self.rows + self.settings.window_after(self.rows);
            }
        }
        self.next_due = self.slots.iter().map(|slot| slot.due).min().unwrap_or(u64::MAX);
    }
}

#[typetag::serde(name = "half_space_trees")]
impl Learner for HalfSpaceTrees {
    fn columns(&self, _: Output) -> usize {
        1
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let mut buffer = Vec::new();
        for (Example { row, weight, .. }, before) in batch.examples_with(before) {
            let point = self.point(row, &mut buffer);
            let score = self.score(point);
            before.fill(self.margin(score));
            self.learn(point, score, weight);
        }
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let mut buffer = Vec::new();
        for (index, out) in out.iter_mut().enumerate() {
            let margin = self.margin(self.score(self.point(rows.row(index), &mut buffer)));
            *out = match output {
                Output::Score => margin,
                _ if margin < 0.0 => -1.0,
                _ => 1.0,
            };
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.settings.bytes() + self.range.bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let mut frozen = self.clone();
        frozen.slots.iter_mut().for_each(|slot| slot.latest = None);
        frozen.scores = RecentScores::default();
        Box::new(frozen)
    }

    abilities!(Attributes, Retuning, RowCheck, WholeSetFitting, Widening);
}

impl WholeSetFitting for HalfSpaceTrees {
    /// One pass learns, and a second sets the threshold on these very rows, as in scikit-learn.
    fn learn_whole(&mut self, _: Call, data: &Dataset) -> Result<()> {
        let feed = Feed::whole(data)?;
        memory::require_values::<f64>(feed.len())?;
        let (mut scores, mut buffer) = (Vec::with_capacity(feed.len()), Vec::new());
        for learns in [true, false] {
            feed.each(&mut |_, batch| {
                let examples = (0..batch.rows.len()).map(|index| batch.example(index));
                for Example { row, weight, .. } in examples.filter(|example| example.weight > 0.0) {
                    let point = self.point(row, &mut buffer);
                    match self.score(point) {
                        score if learns => self.learn(point, score, weight),
                        score => scores.extend(score),
                    }
                }
            })?;
        }
        self.threshold = cutoff(&mut scores, self.settings.contamination);
        Ok(())
    }
}

impl Attributes for HalfSpaceTrees {
    fn attribute(&self, name: &str) -> Result<Value> {
        let offset = Value::Float(self.threshold.unwrap_or(0.0) / self.unit());
        Ok(if name == "offset_" { offset } else { Value::Absent })
    }
}

impl Retuning for HalfSpaceTrees {
    /// Only `contamination` can change.
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(new) = settings.downcast::<HalfSpaceSettings>().filter(|new| {
            **new == HalfSpaceSettings { contamination: new.contamination, ..self.settings.clone() }
        }) else {
            return Ok(false);
        };
        self.settings = new.clone();
        self.threshold = self.scores.quantile(new.contamination);
        Ok(true)
    }
}

impl RowCheck for HalfSpaceTrees {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.schema.check_rows(rows, first_row)
    }
}

impl Widening for HalfSpaceTrees {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.schema = Schema::new(shape, [])?;
        self.range.widen(shape.width);
        Ok(())
    }
}
