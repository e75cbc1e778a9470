//! The columns and their types: all that the parallel stage reads.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::column::{Column, Kind};
use super::cross::Crosses;
use super::emitter::Value;
use super::field::{Action, Field};
use super::geometry::Geometry;
use super::infer::{self, Evidence};
use super::{EncoderSettings, Numeric, SAMPLE_ROWS, cells, keys};
use crate::data::records::{Cell, Records, new_version};
use crate::data::views::Views;
use crate::learn::settings::Layout;
use crate::{Error, Result};

/// The most columns that an encoder keeps track of.
pub const MAX_COLUMNS: usize = 1 << 18;
/// Only this many columns have an indicator for a missing value, so sparse records stay short.
pub(super) const MAX_WATCHED: usize = u64::BITS as usize;

/// The saved part of a [`Schema`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Declared {
    pub settings: EncoderSettings,
    pub layout: Layout,
    pub label: Option<String>,
    pub geometry: Geometry,
    pub columns: Vec<Column>,
    /// The columns of the first records in their order, if those were a table.
    #[serde(default)]
    pub header: Vec<String>,
    /// How many records have brought a new column.
    #[serde(default)]
    pub growths: u64,
    /// Whether a sentence is one category, unless its column is listed as text.
    #[serde(default)]
    pub keeps_sentences_whole: bool,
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
        let given = settings.overrides().map(|(_, name, kind)| (name, kind));
        let made = settings.history.iter().map(|feature| (feature.name.as_str(), Kind::Number));
        let column = |(name, kind)| Column { kind: Some(kind), ..Column::new(name) };
        let columns = given.chain(made).map(column).collect();
        let (label, geometry, header, growths, keeps_sentences_whole) = Default::default();
        Declared {
            settings,
            layout,
            label,
            geometry,
            columns,
            header,
            growths,
            keeps_sentences_whole,
        }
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
        matches!(
            self.declared.layout,
            Layout::OneHot | Layout::Tight | Layout::Unscaled | Layout::Coded
        )
    }

    /// Whether columns have places of their own: in a dense row, or as numbered fields.
    pub(super) fn has_places(&self) -> bool {
        self.is_dense() || self.views().is_some()
    }

    #[inline]
    pub(super) fn views(&self) -> Option<Views> {
        let hashed_width = 1 << self.settings().bits;
        (self.declared.layout == Layout::Views).then_some(Views { hashed_width })
    }

    /// Whether a missing number stands at its column's mean, though numbers are not scaled.
    #[inline]
    pub(super) fn fills_with_means(&self) -> bool {
        self.declared.layout == Layout::Unscaled && self.settings().numeric == Numeric::Auto
    }

    /// Whether dense rows have a place for a value that does not fit its column.
    #[inline]
    pub(super) fn keeps_strays(&self) -> bool {
        !self.declared.geometry.pool().is_empty() && self.declared.layout != Layout::Coded
    }

    /// Whether sentences are to be read as words. Coded rows must have places for them, or be
    /// free to grow.
    pub(super) fn takes_text(&self) -> bool {
        let geometry = &self.declared.geometry;
        let is_fixed = self.settings().width.is_some() && geometry.width() > 0;
        let has_room = geometry.shared() > 0 || !is_fixed;
        self.declared.layout != Layout::Coded || has_room && !self.declared.keeps_sentences_whole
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
            (Layout::OneHot | Layout::Tight, Numeric::Auto) => Numeric::Standardize,
            (_, numeric) => numeric,
        }
    }

    /// Whether no number is left in its own units.
    pub(super) fn scales_all(&self) -> bool {
        let is_ready_made = |column: &Column| column.kind == Some(Kind::Features);
        self.numeric() != Numeric::Raw && !self.columns().iter().any(is_ready_made)
    }

    pub(super) fn id(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    /// Whether the field `name` matters to the features. A reader may leave out the others.
    pub fn reads(&self, name: &str) -> bool {
        self.emits(name) || self.settings().history_inputs(true).any(|input| input == name)
    }

    pub(super) fn emits(&self, name: &str) -> bool {
        self.draft(name).kind != Some(Kind::Ignored)
    }

    /// A copy of the column called `name`, or a blank one, to change and [`Self::store`].
    pub(super) fn draft(&self, name: &str) -> Column {
        self.id(name).map_or_else(|| Column::new(name), |id| self.columns()[id as usize].clone())
    }

    pub(super) fn store(&mut self, mut column: Column) {
        column.seed = keys::seed(&column.name);
        column.is_history = self.settings().makes(&column.name);
        column.sides = self.crosses.sides_of(column.field_name());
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

    /// Drafts of the columns that hold the items of a vector.
    fn items_of(&self, vector: &Column) -> impl Iterator<Item = Column> {
        let item = |name: String| Column {
            kind: Some(Kind::Number),
            active: vector.active,
            is_item: true,
            ..self.draft(&name)
        };
        vector.item_names().map(item)
    }

    fn check_count(&self, drafts: &[Column]) -> Result<(), String> {
        let new = drafts.iter().filter(|column| self.id(&column.name).is_none()).count();
        if self.columns().len() + new <= MAX_COLUMNS {
            return Ok(());
        }
        Err(format!(
            "there are more than {MAX_COLUMNS} columns; put ids and words in values, lists or a \
             text column, not in the names of columns"
        ))
    }

    /// Whether the field `name` only names the rows, and neither an option nor earlier records
    /// have made it a column.
    pub(super) fn leaves_out(&self, records: &impl Records, name: &str) -> bool {
        records.origin().is_some_and(|origin| origin.is_index(name))
            && self.id(name).is_none()
            && !self.settings().interactions.iter().flatten().any(|crossed| crossed == name)
    }

    fn blank_evidence(&self, name: &str) -> Evidence {
        Evidence::new(self.id(name).and_then(|id| self.columns()[id as usize].kind))
    }

    /// Types the columns by the leading sample, and fixes the width of dense rows.
    pub(super) fn infer(&mut self, sample: &impl Records) -> Result<()> {
        let fields = sample.fields();
        let mut evidence: Vec<_> = fields.iter().map(|name| self.blank_evidence(name)).collect();
        for record in 0..sample.len().min(SAMPLE_ROWS) {
            sample.visit(record, |field, cell| evidence[field].add(record, cell));
        }
        let mut drafts = Vec::new();
        let named = fields.iter().zip(&mut evidence);
        for (name, evidence) in named.filter(|(name, _)| !self.leaves_out(sample, name)) {
            let mut column = self.draft(name);
            evidence.settle(&mut column, self, sample).map_err(Error::Input)?;
            drafts.extend(self.items_of(&column));
            drafts.push(column);
        }
        self.check_count(&drafts).map_err(Error::TooLarge)?;
        drafts.sort_by(|a, b| a.name.cmp(&b.name));
        // Fields are numbered now, so that shards whose first rows have other gaps still agree.
        // A column without a value gets no number, since another container might not show it.
        let mut geometry = Geometry::default();
        for mut column in drafts {
            if self.views().is_some() && !matches!(column.kind, None | Some(Kind::Ignored)) {
                column.place = geometry.admit(&column, self).map_err(Error::TooLarge)?;
            }
            self.store(column);
        }
        self.declared.geometry =
            if self.is_dense() { Geometry::new(self, sample)? } else { geometry };
        let header = sample.header().unwrap_or_default().iter();
        self.declared.header =
            header.filter(|name| !self.leaves_out(sample, name)).cloned().collect();
        Ok(())
    }

    /// Takes in the columns that have their first value in this record, or changes nothing.
    pub(super) fn grow(
        &mut self,
        records: &impl Records,
        record: usize,
        known: &[Field],
    ) -> Result<Growth, String> {
        let fields = records.fields();
        let mut found = FxHashMap::<usize, Evidence>::default();
        let mut changed = Vec::new();
        records.visit(record, |position, cell| {
            let field = &known[position];
            let column = || &self.columns()[field.column as usize];
            match field.read(cell) {
                Value::Novel => changed.push(position),
                Value::Stray(_) if self.shows_hex(column(), cell) => changed.push(position),
                _ if field.action != Action::Inactive => return,
                _ => {}
            }
            let blank = || self.blank_evidence(&fields[position]);
            found.entry(position).or_insert_with(blank).add(record, cell);
        });
        // By name, so that the order of a dict's keys cannot matter.
        changed.sort_by_key(|&field| &fields[field]);
        changed.dedup();

        let (mut geometry, mut watched) = (self.declared.geometry, self.watched.len());
        let watches = matches!(self.declared.layout, Layout::Hashed | Layout::Views)
            && self.numeric() != Numeric::Raw;
        let mut drafts = Vec::new();
        for field in &changed {
            let mut column = self.draft(&fields[*field]);
            if column.active {
                (column.kind, column.may_be_hex) = (Some(Kind::Category), false);
                column.place = column.place.filter(|_| !self.is_dense());
            } else {
                found.entry(*field).or_default().settle(&mut column, self, records)?;
                column.active = true;
                if watches && watched < MAX_WATCHED && column.kind != Some(Kind::Features) {
                    column.watch = Some(watched as u8);
                    watched += 1;
                }
            }
            let items: Vec<_> = self.items_of(&column).collect();
            drafts.push(column);
            drafts.extend(items);
        }
        for column in drafts.iter_mut().filter(|_| self.has_places()) {
            column.place = geometry.admit(column, self)?;
        }
        self.check_count(&drafts)?;
        let known = drafts.iter().filter(|column| self.id(&column.name).is_some());
        let growth = Growth {
            fields: changed,
            replaced: known.map(|column| self.draft(&column.name)).collect(),
            columns: self.columns().len(),
            watched: self.watched.len(),
            geometry: std::mem::replace(&mut self.declared.geometry, geometry),
        };
        drafts.into_iter().for_each(|column| self.store(column));
        self.declared.growths += 1;
        Ok(growth)
    }

    /// Takes back the latest growth, and returns its fields.
    pub(super) fn undo(&mut self, growth: Growth) -> Vec<usize> {
        for column in self.declared.columns.drain(growth.columns..) {
            self.ids.remove(&column.name);
        }
        self.watched.truncate(growth.watched);
        self.declared.growths -= 1;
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
