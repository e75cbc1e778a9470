//! Which columns a model depends on, for any model: the rise in its loss when one column is taken
//! from other rows (Breiman 2001). The rows must be ones that it has not learned, or a column of
//! identifiers would seem to matter most.

mod sample;
mod values;

use serde::Serialize;

use super::columns::Columns;
use super::{Evaluator, PredictionKind, Scored};
use crate::Result;
use crate::base::random::Random;
use crate::data::dataset::Interrupt;
use crate::data::label::Label;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::encode::{Encoded, Encoder};
use crate::learn::learner::Output;
use crate::model::Model;
pub use sample::RowSample;
use sample::{SampledRow, draw_records};
pub use values::ValueEffect;

/// Each column is shuffled in about this many rows. Those of a small sample take several turns.
const SHUFFLED_ROWS: usize = 2048;
/// Wide logs get fewer rows, down to the least, so that about this many cells are encoded in all.
const CELL_BUDGET: usize = 50_000_000;
const FEWEST_ROWS: usize = 128;
/// Of more columns, those that the most rows have are tried.
const MOST_COLUMNS: usize = 1000;
/// The values of this many columns are looked into.
const LEADING_COLUMNS: usize = 5;

/// What a model depends on.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Importance {
    /// The metric that worsens. Without labels, it is the output that changes.
    pub metric: Option<&'static str>,
    /// Each column, with how much worse the model does without it; the most first.
    pub columns: Vec<(String, f64)>,
    /// The values of the leading columns that move the prediction most.
    pub values: Vec<ValueEffect>,
}

/// A model, and a sample of rows that it has not learned.
pub struct Holdout<'a> {
    /// What makes the model's rows.
    pub encoder: &'a Encoder,
    /// It is only asked to predict.
    pub model: &'a Model,
    /// The classes that the sample's targets number.
    pub classes: &'a [Label],
    /// What the model predicts, or nothing if there are no labels.
    pub kind: Option<PredictionKind>,
    /// The rows.
    pub sample: &'a RowSample,
}

/// Scores sampled records with one column taken from others.
struct Shuffler<'a> {
    holdout: &'a Holdout<'a>,
    columns: Columns<'a>,
    interrupt: Interrupt<'a>,
    mixed: RecordList,
    encoded: Encoded,
}

impl Shuffler<'_> {
    /// The predictions for `records`, each with the cells that its donor has in `column`.
    fn predict(&mut self, records: &[usize], column: usize, donors: &[usize]) -> Result<Vec<f64>> {
        (self.interrupt)()?;
        let Holdout { encoder, model, classes, sample, .. } = self.holdout;
        let all = sample.records();
        self.mixed.recycle();
        self.mixed.declare(all.fields());
        for (&record, &donor) in records.iter().zip(donors) {
            let is_swapped = |field, cell| self.columns.position(field, cell) == column;
            let mut donor = Some(donor);
            let mut donate = |mixed: &mut RecordList| {
                let Some(donor) = donor.take() else { return };
                all.visit(donor, |field, cell| {
                    if is_swapped(field, cell) {
                        mixed.push(field, cell);
                    }
                });
            };
            all.visit(record, |field, cell| {
                // The cells of a field must stay together.
                if field == self.columns.fields[column] {
                    donate(&mut self.mixed);
                }
                if !is_swapped(field, cell) {
                    self.mixed.push(field, cell);
                }
            });
            donate(&mut self.mixed);
            self.mixed.end_record();
        }
        encoder.transform(&self.mixed, &mut self.encoded);
        let mut predictions = Vec::new();
        let scorer = model.scorer(Some(Output::of_step(model.settings())), classes)?;
        scorer.append(model.padded(self.encoded.rows(), &mut Vec::new()), &mut predictions)?;
        Ok(predictions)
    }

    /// The columns that the model reads and some of the `records` have.
    fn columns_to_try(&self, records: &[usize]) -> Vec<usize> {
        let Holdout { encoder, sample, .. } = self.holdout;
        let mut cells = vec![0; self.columns.names.len()];
        for &record in records {
            self.columns.visit(sample.records(), record, |column, _| cells[column] += 1);
        }
        let field = |column: usize| &sample.records().fields()[self.columns.fields[column]];
        let is_read = |&column: &usize| cells[column] > 0 && encoder.reads(field(column));
        let mut columns = Vec::from_iter((0..cells.len()).filter(is_read));
        columns.sort_by_key(|&column| std::cmp::Reverse(cells[column]));
        columns.truncate(MOST_COLUMNS);
        columns
    }
}

impl Holdout<'_> {
    /// Shuffles each column in turn. Of two classes, values are judged for the `positive` one.
    pub fn importance(&self, positive: usize, interrupt: Interrupt) -> Result<Importance> {
        let all = self.sample.records();
        let sampled = self.sample.rows();
        let records = Vec::from_iter(sampled.iter().map(|row| row.record));
        let columns = Columns::of(all, &records);
        let (mixed, encoded) = Default::default();
        let mut shuffler = Shuffler { holdout: self, columns, interrupt, mixed, encoded };
        let tried = shuffler.columns_to_try(&records);
        let Some(&any_column) = tried.first() else { return Ok(Importance::default()) };

        let cells_per_row = tried.len() * all.cells().div_ceil(all.len());
        let count = (CELL_BUDGET / cells_per_row).clamp(FEWEST_ROWS, SHUFFLED_ROWS);
        let rows = Vec::from_iter((0..count).map(|at| sampled[at * sampled.len() / count]));
        let records = Vec::from_iter(rows.iter().map(|row| row.record));
        let donors = draw_records(&sampled, count, &mut Random::new(0, 0));
        let intact = shuffler.predict(&records, any_column, &records)?;
        let intact_loss = self.loss(&rows, &intact);

        let mut rises = Vec::new();
        for column in tried {
            let shuffled = shuffler.predict(&records, column, &donors)?;
            let rise = match self.loss(&rows, &shuffled).zip(intact_loss) {
                Some(((_, shuffled), (_, intact))) => shuffled - intact,
                None => self.change(&intact, &shuffled),
            };
            rises.push((column, rise));
        }
        let names = shuffler.columns.names.clone();
        rises.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| names[a.0].cmp(&names[b.0])));

        let mut values = Vec::new();
        let leading = rises.iter().take(LEADING_COLUMNS).filter(|_| self.kind.is_some());
        for &(column, _) in leading.filter(|&&(_, rise)| rise > 0.0) {
            values.extend(values::strongest(&mut shuffler, &sampled, column, positive)?);
        }
        let columns = rises.into_iter().map(|(column, rise)| (names[column].clone(), rise));
        let metric = intact_loss.map(|(metric, _)| metric);
        Ok(Importance { metric, columns: columns.collect(), values })
    }

    /// The most telling metric that these predictions have, by name and as a loss.
    fn loss(&self, rows: &[SampledRow], predictions: &[f64]) -> Option<(&'static str, f64)> {
        let (targets, weights): (Vec<_>, Vec<_>) =
            rows.iter().map(|row| (row.target, row.weight)).unzip();
        let mut evaluator = Evaluator::without_drift(self.kind?, 1);
        evaluator.add(Scored {
            predictions,
            targets: &targets,
            weights: &weights,
            ..Scored::default()
        });
        let metrics = evaluator.metrics(false);
        let losses = [
            ("log_loss", metrics.log_loss),
            ("rmse", metrics.rmse),
            ("auc", metrics.auc.map(|auc| -auc)),
            ("accuracy", metrics.accuracy.map(|accuracy| -accuracy)),
        ];
        losses.into_iter().find_map(|(name, loss)| Some((name, loss?)))
    }

    /// The share of rows that change their cluster, or the mean change in any other output.
    fn change(&self, intact: &[f64], shuffled: &[f64]) -> f64 {
        let are_clusters = Output::of_step(self.model.settings()) == Output::Value;
        let distance = |(a, b): (&f64, &f64)| match are_clusters {
            true => f64::from(a != b),
            false => (a - b).abs(),
        };
        intact.iter().zip(shuffled).map(distance).sum::<f64>() / intact.len() as f64
    }
}
