//! How each field of a block is encoded, worked out once for all its records.

use super::column::{Column, Conventions, Kind};
use super::schema::Schema;
use super::spelling::Spelling;
use super::{Numeric, day_order, keys};
use crate::data::records::Records;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Action {
    Category,
    /// A category whose text may be one of several spellings of a value.
    ParsedCategory,
    Number,
    Time,
    Words,
    /// A list whose items are numbers with a column each.
    Vector,
    /// One ready-made feature, named by its field.
    Named,
    /// A column that gives no feature yet, and joins the schema if its value is learned from.
    Inactive,
    #[default]
    Skip,
}

/// All that the emitter needs of a column.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field {
    pub salts: keys::Salts,
    /// The key of a number's own feature.
    pub value_key: u64,
    /// Its bit among the columns that have a missing-value indicator, or 0.
    pub watch: u64,
    pub column: u32,
    pub place: Option<u32>,
    /// For a vector, where its items start in [`Fields::items`], and their count.
    pub items: (u32, u32),
    pub action: Action,
    pub numeric: Numeric,
    pub conventions: Conventions,
    pub spelling: Spelling,
    /// The order of the block's dates, and the column's own for when the block shows none.
    pub day_first: Option<bool>,
    learned_day_first: Option<bool>,
    pub skips_placeholders: bool,
    /// Whether its features are collected before they are written, to be summed or crossed.
    pub is_buffered: bool,
}

/// The fields of a block, by position.
#[derive(Default)]
pub(super) struct Fields {
    pub list: Vec<Field>,
    pub items: Vec<Field>,
    /// The watched columns that are not missing for being absent, as another row has them.
    pub elsewhere: u64,
    /// The positions of those whose dates follow their file.
    dated: Vec<usize>,
    schema_version: u64,
    names_version: u64,
}

impl Fields {
    #[inline]
    pub fn refresh(&mut self, schema: &Schema, records: &impl Records) {
        if !self.is_for(schema) || records.fields_version() != self.names_version {
            let count = records.fields().len();
            self.items.clear();
            self.dated.clear();
            self.list.resize(count, Field::default());
            self.update(schema, records, &mut (0..count));
            self.names_version = records.fields_version();
        } else {
            self.follow_dates(records, 0);
        }
    }

    /// Gives the dated fields from `first` on the order that the records' file or frame shows.
    #[inline]
    fn follow_dates(&mut self, records: &impl Records, first: usize) {
        // A single event's date shows what it can as it is read.
        let is_event = records.len() == 1 && records.origin().is_none();
        for &position in &self.dated[first..] {
            let shown = if is_event { None } else { day_order::day_first(records, position) };
            let field = &mut self.list[position];
            field.day_first = shown.or(field.learned_day_first);
        }
    }

    /// Catches up with a schema in which only the fields at `changed` differ.
    pub fn update(
        &mut self,
        schema: &Schema,
        records: &impl Records,
        changed: &mut dyn Iterator<Item = usize>,
    ) {
        let dated = self.dated.len();
        for position in changed {
            let name = &records.fields()[position];
            let mut field = Field::named(schema, name);
            if schema.leaves_out(records, name) {
                field = Field::default();
            }
            self.dated.extend(field.follows_file().then_some(position));
            if field.action == Action::Vector {
                let vector = &schema.columns()[field.column as usize];
                field.items = (self.items.len() as u32, vector.length);
                self.items.extend(vector.item_names().map(|name| Field::named(schema, &name)));
            }
            self.list[position] = field;
        }
        self.follow_dates(records, dated);
        self.schema_version = schema.version;
    }

    #[inline]
    pub fn is_for(&self, schema: &Schema) -> bool {
        self.schema_version == schema.version
    }
}

impl Field {
    pub fn named(schema: &Schema, name: &str) -> Self {
        if let Some(id) = schema.id(name) {
            return Self::of(schema, id, &schema.columns()[id as usize]);
        }
        let Some((id, name)) = schema.namespace_of(name) else {
            return Self::of(schema, 0, &Column::new(""));
        };
        let namespace = Self::of(schema, id, &schema.columns()[id as usize]);
        Self {
            action: Action::Named,
            value_key: namespace.salts.text(name.as_bytes()),
            ..namespace
        }
    }

    /// Whether it has dates, whose day's place is that of the file being read.
    pub fn follows_file(&self) -> bool {
        self.conventions.dates_follow_their_file
            && (self.action == Action::Time || self.spelling == Spelling::Times)
    }

    fn of(schema: &Schema, id: u32, column: &Column) -> Self {
        let action = match column.kind {
            Some(Kind::Ignored) => Action::Skip,
            _ if !column.active => Action::Inactive,
            Some(Kind::Number) => Action::Number,
            Some(Kind::Time) => Action::Time,
            Some(Kind::Text) => Action::Words,
            Some(Kind::Vector) => Action::Vector,
            _ if matches!(column.spelling, Spelling::Numbers | Spelling::Times) => {
                Action::ParsedCategory
            }
            Some(Kind::Category | Kind::Features) | None => Action::Category,
        };
        // The pool has 0 for a missing number, which is the mean only of a z-score.
        let is_pooled = column.conventions.pooled_numbers_are_scaled && column.place.is_none();
        let numeric = match schema.numeric() {
            _ if is_pooled && schema.fills_with_means() => Numeric::Standardize,
            Numeric::Auto if column.is_item => Numeric::Standardize,
            numeric => numeric,
        };
        Self {
            salts: keys::Salts::new(column.seed),
            value_key: keys::tagged(column.seed, keys::Tag::Value, 0),
            watch: column.watch.map_or(0, |bit| 1 << bit),
            column: id,
            place: column.place,
            items: (0, 0),
            action,
            numeric,
            conventions: column.conventions,
            spelling: column.spelling,
            day_first: column.day_first,
            learned_day_first: column.day_first,
            skips_placeholders: column.skips_placeholders(),
            is_buffered: match action {
                Action::Skip | Action::Inactive => false,
                Action::Words | Action::Vector => true,
                _ => !column.sides.is_empty(),
            },
        }
    }
}
