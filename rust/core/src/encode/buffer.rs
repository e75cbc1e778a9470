//! The features of one record that are collected before they are written: words and list items,
//! which are summed, and those that take part in interactions or are being named.

use super::cells;
use super::emitter::{Role, Sink, Term, Value};
use super::field::{Action, Field, Fields};
use super::schema::Schema;
use crate::data::records::Cell;
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::settings::Layout;

#[derive(Default)]
pub(super) struct Buffer {
    /// Each term, with the position of its cell among those that were added.
    pub terms: Vec<(Term, u32)>,
    cells: u32,
    /// The column of the latest cell, and how many of its cells have come.
    latest: (u32, u32),
    /// A column that has several values.
    listed: Option<u32>,
    has_words: bool,
}

impl Sink for Buffer {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        if present {
            self.terms.push((term, self.cells));
        }
    }
}

impl Buffer {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.terms.clear();
        (self.cells, self.latest, self.listed, self.has_words) = (0, (0, 0), None, false);
    }

    /// Takes the features of a cell. `notice` sees each value that is read.
    #[inline(always)]
    pub fn add(
        &mut self,
        schema: &Schema,
        (fields, field): (&Fields, &Field),
        cell: Cell,
        mut notice: impl FnMut(Cell, Value),
    ) -> bool {
        let before = self.terms.len();
        match (field.action, cell) {
            (Action::Words, _)
                if let cell @ Cell::Text(text) = field.resolve(cell)
                    && !cells::is_missing(cell) =>
            {
                self.has_words = true;
                field.emit_words(text, schema.settings().ngrams, self);
            }
            (Action::Vector, _) => cells::each_item(cell, |item| {
                let (first, length) = field.items;
                let position = self.count_cell(field);
                let own = (position < length).then(|| &fields.items[(first + position) as usize]);
                // An item past the end is a stray of the vector itself.
                let own = own.unwrap_or(field);
                let value = own.read(item);
                notice(item, value);
                own.emit(value, self);
            }),
            _ => {
                let value = field.read(cell);
                notice(cell, value);
                let is_item =
                    field.action != Action::Named && !matches!(cell, Cell::Feature { .. });
                if field.emit(value, self) && is_item && self.count_cell(field) > 0 {
                    self.listed = Some(field.column);
                }
            }
        }
        self.cells += 1;
        self.terms.len() > before
    }

    /// Returns how many cells of `field` came just before this one.
    #[inline(always)]
    fn count_cell(&mut self, field: &Field) -> u32 {
        let earlier = if self.latest.0 == field.column { self.latest.1 } else { 0 };
        self.latest = (field.column, earlier + 1);
        earlier
    }

    /// Sums repeats, and refuses what the layout cannot hold.
    pub fn finish(&mut self, schema: &Schema) -> Result<(), String> {
        let name = |column: u32| &schema.columns()[column as usize].name;
        let negative = || self.terms.iter().map(|(term, _)| term).find(|term| term.value < 0.0);
        match schema.declared.layout {
            Layout::Coded if let Some(column) = self.listed => Err(format!(
                "column {:?} has several values, and this learner takes one per column; ignore \
                 the column or use a linear learner",
                name(column)
            )),
            Layout::Counts if let Some(term) = negative() => Err(format!(
                "column {:?} holds {}, and this learner takes counts; list the column as \
                 categorical or ignore it",
                name(term.column),
                term.value
            )),
            _ => {
                if self.listed.is_some() || self.has_words {
                    self.sum_repeats(schema);
                }
                Ok(())
            }
        }
    }

    /// Makes one term of each repeated word or list item, with the sum of their values.
    fn sum_repeats(&mut self, schema: &Schema) {
        // A column's terms stay together, which is how a learner tells a word from a category.
        let groups = schema.views().is_some();
        let group = |term: Term| if groups { term.column } else { 0 };
        self.terms.sort_unstable_by_key(|&(term, cell)| (group(term), term.key, cell));
        self.terms.dedup_by(|(next, _), (first, _)| {
            // Z-scores are not known yet.
            let same = next.key == first.key && !matches!(first.role, Role::Scaled | Role::Stray);
            if same {
                first.value = (first.value + next.value).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            }
            same
        });
    }
}
