//! The columns of a predictions file.

use onepass_core::base::simd::argmax;
use onepass_core::data::label::Label;
use onepass_core::data::records::Cell;
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::{Result, stored_as};
use serde::{Deserialize, Serialize};

use super::ids::IdColumn;
use super::{RowBuffer, Style};
use crate::source::Block;

const PREDICTION: &str = "prediction";

/// What is written of one model's predictions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shown {
    /// The probability or score of the positive class.
    Positive,
    /// The most likely class, then the probability or score of each of so many classes.
    Classes(usize),
    /// A cluster's number.
    Whole,
    /// Every column as it is.
    Plain,
}

/// The id columns, then each model's predictions.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputSchema {
    pub names: Vec<String>,
    ids: usize,
    models: Vec<Shown>,
}

stored_as!(OutputSchema { "names" => names, "ids" => ids, "models" => models });

/// The numbers that a model predicts for a row when there are so many classes.
pub fn prediction_columns(model: &Model, classes: usize) -> Result<usize> {
    model.columns(model.full_output(), classes)
}

/// Rows to write.
pub struct Listing<'a> {
    /// The record of each.
    pub records: &'a mut dyn Iterator<Item = usize>,
    /// What is added to each row's predicted quantity, or nothing.
    pub offsets: &'a [f64],
    /// The classes, which may be more than the schema has columns for.
    pub labels: &'a [Label],
    /// Whether to write those too, because [`OutputSchema::widen`] will follow.
    pub widens: bool,
    /// Each model's predictions, and their number per row.
    pub models: &'a [(&'a [f64], usize)],
}

impl OutputSchema {
    pub fn new(ids: &[String]) -> Self {
        Self { names: ids.to_vec(), ids: ids.len(), models: Vec::new() }
    }

    /// Adds the columns of a model that has `columns` of them. One of several has a `name`.
    pub fn add(&mut self, name: Option<&str>, model: &Model, labels: &[Label], columns: usize) {
        let output = model.full_output();
        let shown = match model.task() {
            Task::Classification if labels.len() == 2 => Shown::Positive,
            Task::Classification => Shown::Classes(labels.len()),
            Task::Unsupervised if output == Output::Value => Shown::Whole,
            _ => Shown::Plain,
        };
        let main = name.unwrap_or(PREDICTION);
        let owner = name.map(|name| format!("{name}:")).unwrap_or_default();
        if output == Output::Interval {
            self.names.extend([main.to_owned(), format!("{owner}low"), format!("{owner}high")]);
        } else if shown == Shown::Plain && columns > 1 {
            self.names.extend((0..columns).map(|column| format!("{main}_{column}")));
        } else {
            self.names.push(main.to_owned());
        }
        if let Shown::Classes(_) = shown {
            let what = if output == Output::Probability { "p" } else { "score" };
            self.names.extend(labels.iter().map(|label| format!("{owner}{what}_{label}")));
        }
        self.models.push(shown);
    }

    /// Those of `labels` that have come since the columns were named.
    pub fn lacks<'a>(&self, labels: &'a [Label]) -> &'a [Label] {
        match self.models.first() {
            Some(Shown::Positive) => &labels[2..],
            Some(&Shown::Classes(count)) => &labels[count..],
            _ => &[],
        }
    }

    /// Appends a `row` from a time of fewer classes, with a column for each of `labels`. A class
    /// that was yet to come gets what its model, which gave one of `outputs`, gives an unknown one.
    pub fn widen(
        &self,
        row: &[&[u8]],
        labels: &[Label],
        outputs: &[Output],
        style: Style,
        out: &mut RowBuffer,
    ) {
        let (ids, models) = row.split_at(self.ids);
        ids.iter().for_each(|id| style.push_written(id, out));
        for (cells, &output) in models.chunks(models.len() / outputs.len()).zip(outputs) {
            let probable = output == Output::Probability;
            if let [positive] = cells {
                let positive = style.written_number(positive);
                Shown::Classes(2).push(
                    &[f64::from(probable) - positive, positive],
                    labels,
                    style,
                    out,
                );
            } else {
                cells.iter().for_each(|cell| style.push_written(cell, out));
            }
            let unknown = Cell::Number(if probable { 0.0 } else { f64::NEG_INFINITY });
            ((cells.len() - 1).max(2)..labels.len()).for_each(|_| style.push(unknown, out));
        }
        style.end_row(out);
    }

    /// Appends a `row` of two classes, with the other as the positive one.
    pub fn reverse(&self, row: &[&[u8]], outputs: &[Output], style: Style, out: &mut RowBuffer) {
        let (ids, models) = row.split_at(self.ids);
        ids.iter().for_each(|id| style.push_written(id, out));
        for (cell, &output) in models.iter().zip(outputs) {
            let total = f64::from(output == Output::Probability);
            style.push(Cell::Number(total - style.written_number(cell)), out);
        }
        style.end_row(out);
    }

    /// Appends rows, with their ids from `block`.
    pub fn write(&self, block: &Block, rows: Listing, style: Style, out: &mut RowBuffer) {
        let ids: Vec<_> =
            self.names[..self.ids].iter().map(|id| IdColumn::new(block, id)).collect();
        let grown = rows.widens && !self.lacks(rows.labels).is_empty();
        let all_classes = Shown::Classes(rows.labels.len());
        if grown {
            style.announce(self.ids + self.models.len() * (1 + rows.labels.len()), out);
        }
        for (row, record) in rows.records.enumerate() {
            for id in &ids {
                if row == 0 {
                    id.declare(style, out);
                }
                id.push(record, style, out);
            }
            for (shown, &(values, columns)) in self.models.iter().zip(rows.models) {
                let values = &values[row * columns..][..columns];
                match rows.offsets.get(row) {
                    Some(offset) => values
                        .iter()
                        .for_each(|value| style.push(Cell::Number(value + offset), out)),
                    None if grown => all_classes.push(values, rows.labels, style, out),
                    None => shown.push(values, rows.labels, style, out),
                }
            }
            style.end_row(out);
        }
    }
}

impl Shown {
    #[inline]
    fn push(self, values: &[f64], labels: &[Label], style: Style, out: &mut RowBuffer) {
        let numbers = match self {
            Self::Whole => return style.push(Cell::Integer(values[0] as i64), out),
            Self::Positive => &values[1.min(values.len() - 1)..][..1],
            Self::Plain => values,
            Self::Classes(count) => {
                style.push(label_cell(&labels[argmax(values)]), out);
                &values[..count]
            }
        };
        numbers.iter().for_each(|&number| style.push(Cell::Number(number), out));
    }
}

fn label_cell(label: &Label) -> Cell<'_> {
    match label {
        Label::Bool(flag) => Cell::Bool(*flag),
        Label::Text(text) => Cell::Text(text.as_bytes()),
        _ => Cell::Integer(label.number().unwrap_or_default()),
    }
}
