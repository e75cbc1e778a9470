//! What to do with each field of a block, worked out once for all its records.

use super::schema::Schema;
use super::{Kind, keys};
use crate::data::records::Records;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Action {
    Category,
    Number,
    Time,
    Words,
    /// One ready-made feature, named by its field.
    Named,
    /// A column that gives no feature yet, and joins the schema if its value is learned from.
    Inactive,
    #[default]
    Skip,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field {
    pub salts: keys::Salts,
    /// The key of a number's own feature.
    pub value_key: u64,
    /// Its bit among the columns that have a missing-value indicator, or 0.
    pub watch: u64,
    pub column: u32,
    /// The fields from this one up to that position have the same action.
    pub run_end: u32,
    /// For a number, its position in [`Plan::numbers`].
    pub rank: u32,
    pub action: Action,
    pub day_first: bool,
}

#[derive(Default)]
pub(super) struct Plan {
    pub fields: Vec<Field>,
    /// Whether records may take the direct way to a hashed row.
    pub direct: bool,
    /// The fields that are numbers.
    pub numbers: Vec<u32>,
    /// If rows are dense and there are only numbers, the place of each.
    pub slots: Option<Vec<u32>>,
    schema_version: u64,
    /// Absent once [`Self::update`] has left runs short, and the two lists above out of date.
    fields_version: Option<u64>,
}

impl Plan {
    #[inline]
    pub fn refresh(&mut self, schema: &Schema, records: &impl Records) {
        let versions = (schema.version, Some(records.fields_version()));
        if versions != (self.schema_version, self.fields_version) {
            self.rebuild(schema, records.fields());
            self.fields_version = versions.1;
        }
    }

    fn rebuild(&mut self, schema: &Schema, names: &[String]) {
        self.fields.clear();
        self.fields.resize(names.len(), Field::default());
        self.direct = !schema.is_dense() && schema.crosses.is_empty();
        self.update(schema, names, 0..names.len());
        let mut end = 0;
        for run in self.fields.chunk_by_mut(|a, b| a.action == b.action) {
            end += run.len() as u32;
            run.iter_mut().for_each(|field| field.run_end = end);
        }
        self.numbers.clear();
        for (position, field) in (0..).zip(&mut self.fields) {
            field.rank = self.numbers.len() as u32;
            self.numbers.extend((field.action == Action::Number).then_some(position));
        }
        let slot = |field: &Field| match field.action {
            Action::Number if schema.crosses.is_empty() => {
                schema.columns()[field.column as usize].slot
            }
            _ => None,
        };
        let read = self.fields.iter().filter(|field| field.action != Action::Skip);
        self.slots = read.map(slot).collect();
    }

    /// Catches up with a schema in which only the fields at `changed` differ.
    pub fn update(
        &mut self,
        schema: &Schema,
        names: &[String],
        changed: impl IntoIterator<Item = usize>,
    ) {
        for position in changed {
            self.fields[position] =
                Field { run_end: position as u32 + 1, ..field(schema, &names[position]) };
            // A run that crossed this field ends before it.
            let before = self.fields[..position].iter_mut().rev();
            before
                .take_while(|field| field.run_end as usize > position)
                .for_each(|field| field.run_end = position as u32);
            self.direct &= self.fields[position].action != Action::Words;
        }
        (self.schema_version, self.fields_version) = (schema.version, None);
    }

    pub fn is_for(&self, schema: &Schema) -> bool {
        self.schema_version == schema.version
    }
}

fn field(schema: &Schema, name: &str) -> Field {
    let Some(id) = schema.id(name) else {
        let Some((column, name)) = schema.namespace_of(name) else {
            return Field { action: Action::Inactive, ..Field::default() };
        };
        let value_key = keys::text(schema.columns()[column as usize].seed, name.as_bytes());
        return Field { action: Action::Named, column, value_key, ..Field::default() };
    };
    let column = &schema.columns()[id as usize];
    let action = match column.kind {
        Some(Kind::Ignored) => Action::Skip,
        _ if !column.active => Action::Inactive,
        Some(Kind::Number) => Action::Number,
        Some(Kind::Time) => Action::Time,
        Some(Kind::Text) => Action::Words,
        _ => Action::Category,
    };
    Field {
        salts: keys::Salts::new(column.seed),
        value_key: keys::tagged(column.seed, keys::Tag::Value, 0),
        watch: column.watch.map_or(0, |bit| 1 << bit),
        column: id,
        run_end: 0,
        rank: 0,
        action,
        day_first: column.day_first.unwrap_or_default(),
    }
}
