//! The columns and their types: all that the parallel stage reads.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cross::Crosses;
use super::dense::Geometry;
use super::infer::{self, Evidence};
use super::{EncoderSettings, Numeric, SAMPLE_ROWS, cells, keys};
use crate::data::records::{Cell, Records, new_version};
use crate::learn::settings::Layout;
use crate::{Error, Result};

/// The most columns that an encoder keeps track of.
pub const MAX_COLUMNS: usize = 1 << 18;
/// Only this many columns have an indicator for a missing value, so sparse records stay short.
pub(super) const MAX_WATCHED: usize = u64::BITS as usize;

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Quantities.
    Number,
    /// Each value is one category.
    Category,
    /// Words and runs of words.
    Text,
    /// Timestamps, as hour and weekday.
    Time,
    /// Ready-made features: libsvm's, or a Vowpal Wabbit namespace.
    Features,
    /// Left out.
    Ignored,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    /// Absent while the column has had no value.
    pub kind: Option<Kind>,
    /// Whether a value has been learned from. Until then the column gives no feature, so that
    /// it does not matter how far ahead the sample reached.
    pub active: bool,
    /// For numbers, whether the sample could also have been hex ids without a letter.
    pub may_be_hex: bool,
    pub day_first: Option<bool>,
    /// Its place in a dense row.
    pub slot: Option<u32>,
    /// Its bit among the columns that have a missing-value indicator.
    pub watch: Option<u8>,
    #[serde(skip)]
    pub seed: u64,
    /// The sides of interactions that it is on.
    #[serde(skip)]
    pub sides: Vec<u32>,
}

/// The saved part of a [`Schema`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Declared {
    pub settings: EncoderSettings,
    pub layout: Layout,
    pub label: Option<String>,
    pub geometry: Geometry,
    pub columns: Vec<Column>,
}

/// A snapshot of an encoder's columns, which threads share to encode blocks side by side.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Declared")]
pub struct Schema {
    pub(super) declared: Declared,
    pub(super) version: u64,
    pub(super) crosses: Crosses,
    /// For each bit, a column and the key of its missing-value indicator.
    pub(super) watched: Vec<(u32, u64)>,
    ids: FxHashMap<String, u32>,
}

/// What one record changed in a schema, and what was there before.
pub(super) struct Growth {
    /// The fields of the changed columns.
    pub fields: Vec<usize>,
    replaced: Vec<Column>,
    columns: usize,
    watched: usize,
    geometry: Geometry,
}

impl Serialize for Schema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.declared.serialize(serializer)
    }
}

impl TryFrom<Declared> for Schema {
    type Error = Error;

    fn try_from(mut declared: Declared) -> Result<Self> {
        declared.settings.check()?;
        let columns = std::mem::take(&mut declared.columns);
        let crosses = Crosses::new(&declared.settings.interactions);
        let mut schema =
            Self { declared, version: 0, crosses, watched: Vec::new(), ids: Default::default() };
        for column in columns {
            schema.store(column);
        }
        schema.version = new_version();
        Ok(schema)
    }
}

impl Schema {
    pub(super) fn new(settings: EncoderSettings, layout: Layout) -> Result<Self> {
        let given: Vec<_> = settings.overrides().map(|(_, name, kind)| (name, kind)).collect();
        let column = |&(name, kind): &(&str, Kind)| Column {
            name: name.to_owned(),
            kind: Some(kind),
            ..Column::default()
        };
        let columns = given.iter().map(column).collect();
        Declared { settings, layout, label: None, geometry: Geometry::default(), columns }
            .try_into()
    }

    #[inline]
    pub(super) fn settings(&self) -> &EncoderSettings {
        &self.declared.settings
    }

    #[inline]
    pub(super) fn columns(&self) -> &[Column] {
        &self.declared.columns
    }

    #[inline]
    pub(super) fn is_dense(&self) -> bool {
        matches!(self.declared.layout, Layout::OneHot | Layout::Unscaled | Layout::Coded)
    }

    /// Whether a missing number stands at its column's mean, though numbers are not scaled.
    #[inline]
    pub(super) fn fills_with_means(&self) -> bool {
        self.declared.layout == Layout::Unscaled && self.settings().numeric == Numeric::Auto
    }

    /// Whether a z-score is clipped only to what the count allows.
    #[inline]
    pub(super) fn clips_loosely(&self) -> bool {
        self.settings().numeric == Numeric::Standardize
    }

    /// What becomes of a number in this layout.
    #[inline]
    pub(super) fn numeric(&self) -> Numeric {
        match (self.declared.layout, self.settings().numeric) {
            (Layout::Counts | Layout::Coded, _) | (Layout::Unscaled, Numeric::Auto) => Numeric::Raw,
            (Layout::OneHot, Numeric::Auto) => Numeric::Standardize,
            (_, numeric) => numeric,
        }
    }

    /// The column of a hashed row that `key` falls in.
    #[inline(always)]
    pub(super) fn index(&self, key: u64) -> u32 {
        (key >> (u64::BITS - self.settings().bits)) as u32
    }

    pub(super) fn id(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    /// A copy of the column called `name`, or a blank one, to change and [`Self::store`].
    pub(super) fn draft(&self, name: &str) -> Column {
        let blank = || Column { name: name.to_owned(), ..Column::default() };
        self.id(name).map_or_else(blank, |id| self.columns()[id as usize].clone())
    }

    pub(super) fn store(&mut self, mut column: Column) {
        column.seed = keys::seed(&column.name);
        column.sides = self.crosses.sides_of(&column.name);
        let columns = &mut self.declared.columns;
        let id = *self.ids.entry(column.name.clone()).or_insert(columns.len() as u32);
        column.watch = column.watch.filter(|&bit| usize::from(bit) < MAX_WATCHED);
        if let Some(bit) = column.watch.map(usize::from) {
            self.watched.resize(self.watched.len().max(bit + 1), (id, 0));
            self.watched[bit] = (id, keys::tagged(column.seed, keys::Tag::Missing, 0));
        }
        match columns.get_mut(id as usize) {
            Some(stored) => *stored = column,
            None => columns.push(column),
        }
        self.version = new_version();
    }

    fn check_room(&self, drafts: &[Column]) -> Result<(), String> {
        let new = drafts.iter().filter(|column| self.id(&column.name).is_none()).count();
        if self.columns().len() + new <= MAX_COLUMNS {
            return Ok(());
        }
        Err(format!(
            "there are more than {MAX_COLUMNS} columns; put ids and words in values, lists or a \
             text column, not in the names of columns"
        ))
    }

    /// Types the columns by the leading sample, and fixes the width of dense rows.
    pub(super) fn infer(&mut self, sample: &impl Records) -> Result<()> {
        let fields = sample.fields();
        let mut evidence = vec![Evidence::default(); fields.len()];
        for record in 0..sample.len().min(SAMPLE_ROWS) {
            sample.visit(record, |field, cell| evidence[field].add(cell));
        }
        let mut drafts = Vec::new();
        for (name, evidence) in fields.iter().zip(&evidence) {
            let mut column = self.draft(name);
            evidence.settle(&mut column, self.settings().day_first).map_err(Error::Input)?;
            drafts.push(column);
        }
        self.check_room(&drafts).map_err(Error::TooLarge)?;
        drafts.sort_by(|a, b| a.name.cmp(&b.name));
        drafts.into_iter().for_each(|column| self.store(column));
        self.declared.geometry = Geometry::new(self, sample)?;
        Ok(())
    }

    /// Takes in the columns that have their first value in this record, or changes nothing.
    pub(super) fn grow(&mut self, records: &impl Records, record: usize) -> Result<Growth, String> {
        let fields = records.fields();
        let mut found = FxHashMap::<usize, Evidence>::default();
        records.visit(record, |field, cell| {
            let known = self.id(&fields[field]).map(|id| &self.columns()[id as usize]);
            let changes = known.is_none_or(|column| {
                !column.active && column.kind != Some(Kind::Ignored) || self.shows_hex(column, cell)
            });
            let named = || {
                let plain = known.is_none() && !matches!(cell, Cell::Feature { .. });
                plain && self.namespace_of(&fields[field]).is_some()
            };
            if changes && !cells::is_missing(cell) && !named() {
                found.entry(field).or_default().add(cell);
            }
        });
        // By name, so that the order of a dict's keys cannot matter.
        let mut changed: Vec<usize> = found.keys().copied().collect();
        changed.sort_by_key(|&field| &fields[field]);

        let (mut geometry, mut watched) = (self.declared.geometry, self.watched.len());
        let watches = self.declared.layout == Layout::Hashed && self.numeric() != Numeric::Raw;
        let mut drafts = Vec::new();
        for field in &changed {
            let mut column = self.draft(&fields[*field]);
            if column.active {
                (column.kind, column.may_be_hex) = (Some(Kind::Category), false);
                column.slot = None;
            } else {
                found[field].settle(&mut column, self.settings().day_first)?;
                column.active = true;
                if watches && watched < MAX_WATCHED && column.kind != Some(Kind::Features) {
                    column.watch = Some(watched as u8);
                    watched += 1;
                }
            }
            if self.is_dense() {
                column.slot = geometry.admit(&column, self.declared.layout)?;
            }
            drafts.push(column);
        }
        self.check_room(&drafts)?;
        let known = drafts.iter().filter(|column| self.id(&column.name).is_some());
        let growth = Growth {
            fields: changed,
            replaced: known.map(|column| self.draft(&column.name)).collect(),
            columns: self.columns().len(),
            watched: self.watched.len(),
            geometry: std::mem::replace(&mut self.declared.geometry, geometry),
        };
        drafts.into_iter().for_each(|column| self.store(column));
        Ok(growth)
    }

    /// Takes back the latest growth, and returns its fields.
    pub(super) fn undo(&mut self, growth: Growth) -> Vec<usize> {
        for column in self.declared.columns.drain(growth.columns..) {
            self.ids.remove(&column.name);
        }
        self.watched.truncate(growth.watched);
        (self.declared.geometry, self.version) = (growth.geometry, new_version());
        growth.replaced.into_iter().for_each(|column| self.store(column));
        growth.fields
    }

    /// For a field that is no column, the column of ready-made features that it is one of, and its
    /// name there. This lets a dict stand for a line of libsvm or Vowpal Wabbit text.
    pub(super) fn namespace_of<'a>(&self, field: &'a str) -> Option<(u32, &'a str)> {
        let spaces = field.split_once('.').into_iter().chain([("", field)]);
        let mut known = spaces.filter_map(|(space, name)| Some((self.id(space)?, name)));
        known.find(|&(id, _)| {
            let column = &self.columns()[id as usize];
            column.active && column.kind == Some(Kind::Features)
        })
    }

    /// Whether `cell` shows that a column which was taken for numbers holds hex ids.
    pub(super) fn shows_hex(&self, column: &Column, cell: Cell) -> bool {
        column.may_be_hex && infer::is_hex_id(cell) && cells::number(cell).is_none()
    }
}
