//! Raw records as rows for a learner.
//!
//! Encoding has two stages. [`Schema::encode`] reads and hashes cells, and runs on many threads.
//! [`Encoder::commit`] then does, in stream order, the little that depends on earlier records.

pub mod amounts;
mod buffer;
pub mod cells;
mod clues;
mod column;
mod commit;
mod cross;
pub mod day_order;
mod decoded;
mod dense;
mod describe;
mod emitter;
mod encoded;
mod field;
mod geometry;
mod history;
mod infer;
mod keys;
mod merge;
mod mismatch;
mod misspelt;
mod names;
mod numerals;
mod parts;
mod privacy;
mod row;
mod schema;
mod scores;
mod settings;
mod sinks;
mod spelling;
pub mod time;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::robust::RobustMoments;
use crate::data::records::Records;
use crate::data::rows::Precision;
use crate::data::views::Views;
use crate::learn::settings::{Layout, Shape};
use crate::{Error, Result};
pub use column::Kind;
pub use cross::MAX_CROSSED;
pub use describe::{Feature, HIDDEN};
pub use encoded::{Encoded, Refusal};
pub use history::{Arrival, GroupKey, HistoryFeature, Outcome, Span, Statistic, WaitingRow};
pub use keys::category_keys;
pub use misspelt::unknown_column;
pub use parts::{ContextRow, PartialRows};
pub use schema::{MAX_COLUMNS, Schema};
pub use settings::{EncoderSettings, Numeric, interaction};

/// Column types are inferred from this many leading records.
pub const SAMPLE_ROWS: usize = 1000;

/// What an encoder has learned about the values of one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Statistics {
    moments: RobustMoments,
    strays: u64,
}

/// What an encoder knows about one column.
#[derive(Clone, Debug, Serialize)]
pub struct ColumnSummary {
    /// Its name.
    pub name: String,
    /// How it is read.
    pub kind: Kind,
    /// How many of its values did not fit that type, and were kept as categories.
    pub strays: u64,
    /// The mean of a scaled number.
    pub mean: Option<f64>,
    /// Its standard deviation.
    pub deviation: Option<f64>,
}

/// Turns records into the rows that one kind of learner wants.
#[derive(Clone, Serialize, Deserialize)]
pub struct Encoder {
    schema: Arc<Schema>,
    started: bool,
    /// By column; it may end before the columns do.
    statistics: Vec<Statistics>,
    #[serde(rename = "slots")]
    places: dense::Places,
    names: names::Names,
    /// Absent without history features.
    #[serde(default)]
    history: Option<history::History>,
}

impl Encoder {
    /// An encoder that has seen nothing.
    pub fn new(settings: EncoderSettings, layout: Layout) -> Result<Self> {
        let features = settings.history.len();
        let schema = Arc::new(Schema::new(settings, layout)?);
        let history = schema.has_history().then(|| history::History::new(features));
        let (statistics, places, names) = Default::default();
        Ok(Self { schema, started: false, statistics, places, names, history })
    }

    /// Its parameters.
    pub fn settings(&self) -> &EncoderSettings {
        self.schema.settings()
    }

    /// The rows that it makes.
    pub fn layout(&self) -> Layout {
        self.schema.declared.layout
    }

    /// A snapshot for the parallel stage. One that is out of date is slower, never wrong.
    pub fn schema(&self) -> Arc<Schema> {
        self.schema.clone()
    }

    /// Keeps a column out of the features from now on, such as one that holds row weights.
    pub fn exclude(&mut self, name: &str) {
        let column = self.schema.draft(name);
        if column.kind != Some(Kind::Ignored) {
            let ignored = column::Column { kind: Some(Kind::Ignored), ..column };
            Arc::make_mut(&mut self.schema).store(ignored);
        }
    }

    /// Has coded rows take a sentence as one category, unless its column is listed as text.
    pub(crate) fn keep_sentences_whole(&mut self) {
        Arc::make_mut(&mut self.schema).declared.keeps_sentences_whole = true;
    }

    /// Remembers and excludes the column that holds the label.
    pub fn set_label(&mut self, name: &str) {
        self.exclude(name);
        Arc::make_mut(&mut self.schema).declared.label = Some(name.to_owned());
    }

    /// The column that held the label, if the records had one.
    pub fn label(&self) -> Option<&str> {
        self.schema.declared.label.as_deref()
    }

    /// See [`Schema::reads`].
    pub fn reads(&self, name: &str) -> bool {
        self.schema.reads(name)
    }

    /// Whether the field `name` can give features of its own.
    pub fn emits(&self, name: &str) -> bool {
        self.schema.emits(name)
    }

    /// Refuses parameters that name a column which a log's `header` lacks.
    pub fn check_header(&self, header: &[String]) -> Result<()> {
        let settings = self.settings();
        let fields: rustc_hash::FxHashSet<&str> = header.iter().map(String::as_str).collect();
        let typed = settings.overrides().map(|(option, name, _)| (option, name));
        let typed = typed.chain(settings.history_inputs(true).map(|name| ("history", name)));
        let made = settings.history.iter().map(|feature| &feature.name);
        let crossed = settings.interactions.iter().flatten().filter_map(|pattern| {
            let matched =
                header.iter().chain(made.clone()).any(|name| cross::matches(pattern, name));
            (!matched).then_some(("interactions", pattern.as_str()))
        });
        match typed.filter(|(_, name)| !fields.contains(name)).chain(crossed).next() {
            None => Ok(()),
            Some((option, name)) => {
                Err(Error::Parameter(format!("{option}: {}", unknown_column(name, header))))
            }
        }
    }

    /// Whether it has seen its sample.
    #[inline]
    pub fn is_started(&self) -> bool {
        self.started
    }

    /// Infers the column types from the first [`SAMPLE_ROWS`] of `sample`, unless that is done.
    pub fn start(&mut self, sample: &impl Records) -> Result<()> {
        if !self.started {
            let mut schema = Schema::clone(&self.schema);
            if self.has_history() {
                schema.check_history(sample)?;
                self.with_history(sample, |sample| schema.infer(sample))?;
            } else {
                schema.infer(sample)?;
            }
            (self.schema, self.started) = (Arc::new(schema), true);
        }
        Ok(())
    }

    /// The shape of its rows, once started, beside `targets` numbers per target.
    pub fn shape(&self, targets: usize) -> Shape {
        let (geometry, views) = (self.schema.declared.geometry, self.schema.views());
        let (width, precision) = match self.schema.is_dense() {
            true => (geometry.width(), Precision::Double),
            false => (views.map_or(1 << self.settings().bits, Views::width), Precision::Single),
        };
        let coded = if self.layout() == Layout::Coded { width } else { 0 };
        let categorical = (0..coded).map(|place| geometry.holds_codes(place)).collect();
        let inputs = match self.layout() {
            // Learners of counts tell hashed rows by their spare columns.
            Layout::Counts => {
                self.schema.columns().iter().filter(|c| c.kind.is_some()).count().min(width - 1)
            }
            Layout::Views => geometry.inputs().unwrap_or(1),
            _ => geometry.inputs().unwrap_or(width),
        };
        Shape {
            width,
            inputs,
            targets,
            precision,
            categorical,
            views,
            is_scaled: self.schema.scales_all(),
            has_any_units: self.settings().numeric != Numeric::Raw,
        }
    }

    /// The columns that scoring reads from a record, by name, with their types.
    pub fn inputs(&self) -> BTreeMap<String, Kind> {
        let settings = self.settings();
        let for_history = settings.history_inputs(false).map(|name| (name.into(), Kind::Ignored));
        let mut columns = self.columns();
        columns.retain(|column| column.kind != Kind::Ignored && !settings.makes(&column.name));
        for_history.chain(columns.into_iter().map(|column| (column.name, column.kind))).collect()
    }

    /// The name of the column that has this number among the fields of [`Layout::Views`].
    pub fn name_of_field(&self, field: u32) -> Option<&str> {
        let column = self.schema.columns().iter().find(|column| column.place == Some(field));
        column.map(|column| &*column.name)
    }

    /// Each column that has a type, by name.
    pub fn columns(&self) -> Vec<ColumnSummary> {
        let summary = |(id, column): (usize, &column::Column)| {
            let Statistics { moments, strays } =
                self.statistics.get(id).cloned().unwrap_or_default();
            let kind = column.kind.filter(|_| !column.is_item)?;
            let is_scaled = kind == Kind::Number && moments.weight() > 0.0;
            let (mean, deviation) =
                is_scaled.then(|| (moments.mean(), moments.deviation())).unzip();
            Some(ColumnSummary { name: column.name.clone(), kind, strays, mean, deviation })
        };
        let mut columns: Vec<_> =
            self.schema.columns().iter().enumerate().filter_map(summary).collect();
        columns.sort_by(|a, b| a.name.cmp(&b.name));
        columns
    }
}
