//! The features of one record, with their names.

use std::borrow::Cow;
use std::fmt::{self, Display};

use super::emitter::{self, Role, Term};
use super::encoded::Encoded;
use super::field::Field;
use super::keys::{COARSE_SHIFT, FINE_SHIFT};
use super::schema::Schema;
use super::{Encoder, cells, keys, time, words};
use crate::Result;
use crate::data::records::{Cell, Records};

/// A value is cut to this many characters in a feature's name.
const LONGEST_VALUE: usize = 100;

/// One feature of a record.
#[derive(Clone, Debug)]
pub struct Feature {
    /// Such as `site=abc`, `price` or `site=abc * app=7`.
    pub name: String,
    /// The column of each of its parts.
    pub columns: Vec<String>,
    /// Whether it is a number itself or its z-score, and no indicator.
    pub is_number: bool,
    /// Its column in the learner's row.
    pub index: usize,
    /// Its value there.
    pub value: f64,
}

/// Stands in a name for a value that is not remembered.
pub const HIDDEN: &str = "(hidden)";

/// The cells of one record, from which its features can be named.
pub(super) struct Namer<'a> {
    schema: &'a Schema,
    names: &'a [String],
    fields: &'a [Field],
    cells: Vec<(usize, Cell<'a>)>,
    /// Each feature that is no interaction, with its position in `cells`.
    pub terms: &'a [(Term, u32)],
}

/// A feature that has a place in the learner's row.
pub(super) struct Placed<'a> {
    pub index: u32,
    pub value: f64,
    /// Its positions in [`Namer::terms`]: several for an interaction.
    pub parts: &'a [u32],
}

impl Encoder {
    /// Encodes one record for prediction, so that its features can be listed and named.
    pub(super) fn encode_alone(&self, records: &impl Records, record: usize, block: &mut Encoded) {
        block.begin(&self.schema, records);
        self.schema.write_buffered_row(records, record, 0, block);
        self.fill_rows(block);
    }

    /// Visits up to `most` features of the record that [`Self::encode_alone`] put in `block`.
    pub(super) fn each_feature(&self, block: &Encoded, most: usize, visit: &mut dyn FnMut(Placed)) {
        let mut report = |entry: usize, parts: &[u32]| {
            let (index, value) = match block.entries.dense.get(entry) {
                None => (Some(block.entries.indices[entry]), block.entries.values[entry].into()),
                Some(entry) => {
                    (self.places.place(&self.schema.declared.geometry, entry), entry.value)
                }
            };
            if let Some(index) = index {
                visit(Placed { index, value, parts });
            }
        };
        for (term, entries) in (0..).zip(block.term_entries.windows(2)) {
            if entries[1] > entries[0] {
                report(entries[0] as usize, &[term]);
            }
        }
        let (mut entry, mut parts) =
            (block.term_entries[block.buffer.terms.len()] as usize, vec![]);
        block.sides.each_run(&self.schema, &mut |run| {
            for last in run.terms.iter().take(most.saturating_sub(entry)) {
                parts.clear();
                parts.extend(run.parts.iter().chain([last]));
                report(entry, &parts);
                entry += 1;
            }
        });
    }

    /// The features of the first record, as they are for prediction.
    pub fn describe(&self, records: &impl Records) -> Result<Vec<Feature>> {
        if !self.has_history() {
            return self.describe_cells(records);
        }
        self.with_history(records, |records| records.check().and(self.describe_cells(records)))
    }

    /// The same without history, whose columns the record may give itself.
    pub fn describe_cells(&self, records: &impl Records) -> Result<Vec<Feature>> {
        let (mut block, mut features) = (Encoded::default(), Vec::new());
        self.encode_alone(records, 0, &mut block);
        block.check(None)?;
        let namer = Namer::new(&self.schema, records, 0, &block);
        self.each_feature(&block, usize::MAX, &mut |Placed { index, value, parts }| {
            let terms = parts.iter().map(|&part| namer.terms[part as usize].0);
            let column =
                |term: Term| self.schema.columns()[term.column as usize].field_name().into();
            features.push(Feature {
                name: namer.name(parts, |_| false),
                columns: terms.clone().map(column).collect(),
                is_number: terms.clone().all(|term| matches!(term.role, Role::Raw | Role::Scaled)),
                index: index as usize,
                value,
            });
        });
        Ok(features)
    }
}

impl<'a> Namer<'a> {
    pub fn new(
        schema: &'a Schema,
        records: &'a impl Records,
        record: usize,
        block: &'a Encoded,
    ) -> Self {
        let mut cells = Vec::with_capacity(records.most_cells(record));
        records.visit(record, |field, cell| cells.push((field, cell)));
        Self {
            schema,
            names: records.fields(),
            fields: &block.fields.list,
            cells,
            terms: &block.buffer.terms,
        }
    }

    /// The name of the feature with these parts, without the values of those that are `hidden`.
    pub fn name(&self, parts: &[u32], hidden: impl Fn(u32) -> bool) -> String {
        let mut names: Vec<_> =
            parts.iter().map(|&part| self.part_name(part, hidden(part))).collect();
        names.sort();
        names.join(" * ")
    }

    /// Whether a term's name would hold a value from the record, and not just a range or an hour.
    pub fn tells_value(&self, part: u32) -> bool {
        let (term, cell, _) = self.part(part);
        match (term.role, cell) {
            (Role::Fine, _) => emitter::quantity(cell).is_some_and(keys::is_whole),
            // The numbers of libsvm's features.
            (Role::Feature, Cell::Feature { name, .. }) => !cells::is_whole(name) || name.len() > 6,
            (Role::Category | Role::Stray | Role::Words(..) | Role::Feature, _) => true,
            _ => false,
        }
    }

    /// The value that such a term tells.
    pub fn value(&self, part: u32) -> Cow<'a, [u8]> {
        let (term, cell, field) = self.part(part);
        match (term.role, cell) {
            (Role::Words(start, end), Cell::Text(text)) => {
                let span = text.get(start as usize..end as usize).unwrap_or(text);
                let mut words = Vec::new();
                words::each(span, false, |word| words.push(word.lowered.to_vec()));
                if words.is_empty() { span.into() } else { words.join(&b' ').into() }
            }
            (Role::Feature, Cell::Feature { name, .. }) => name.into(),
            (Role::Feature, _) => {
                let name = &self.names[field];
                self.schema.namespace_of(name).map_or(&**name, |(_, own)| own).as_bytes().into()
            }
            (Role::Fine, _) => cells::spell(emitter::quantity(cell).map_or(cell, Cell::Number)),
            (Role::Stray, _) => cells::spell(emitter::as_stray(cell)),
            _ => cells::spell(cell),
        }
    }

    /// A term, its cell and that cell's field.
    fn part(&self, part: u32) -> (Term, Cell<'a>, usize) {
        let (term, position) = self.terms[part as usize];
        let (field, cell) =
            self.cells.get(position as usize).copied().unwrap_or((0, Cell::Missing));
        (term, self.fields.get(field).map_or(cell, |own| own.resolve(cell)), field)
    }

    fn part_name(&self, part: u32, is_hidden: bool) -> String {
        let (term, cell, _) = self.part(part);
        let column = &self.schema.columns()[term.column as usize];
        let name = &column.name;
        let value =
            || if is_hidden { HIDDEN.into() } else { shortened(&self.value(part)).into_owned() };
        let range = |shift| bucket(emitter::quantity(cell).unwrap_or(0.0), shift);
        let clock = || time::hour_and_weekday(time::wall_clock(cell).unwrap_or_default());
        match term.role {
            Role::Raw | Role::Scaled => name.clone(),
            Role::Coarse => format!("{name} in {}", range(COARSE_SHIFT)),
            Role::Fine if !self.tells_value(part) => format!("{name} in {}", range(FINE_SHIFT)),
            Role::Fine | Role::Category | Role::Stray => format!("{name}={}", value()),
            Role::Missing => format!("{name} is missing"),
            Role::Hour => format!("{name} at hour {}", clock()[0]),
            Role::Weekday => format!("{name} on {}", time::WEEKDAYS[clock()[1] as usize]),
            Role::Words(..) => format!("{name} has {}", value()),
            Role::Feature if name.is_empty() => value(),
            Role::Feature => format!("{name}.{}", value()),
        }
    }
}

fn shortened(text: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * LONGEST_VALUE + 4)]);
    match (text.len() > LONGEST_VALUE).then(|| text.char_indices().nth(LONGEST_VALUE)).flatten() {
        None => text,
        Some((end, _)) => format!("{}...", &text[..end]).into(),
    }
}

/// The numbers whose bits above `shift` are those of `value`.
fn bucket(value: f64, shift: u32) -> impl Display {
    let bits = value.abs().to_bits() >> shift;
    let [low, high] = [bits, bits + 1].map(|bits| f64::from_bits(bits << shift) as f32);
    fmt::from_fn(move |out| match value {
        0.0 => write!(out, "[0, 0]"),
        ..0.0 => write!(out, "(-{high}, -{low}]"),
        _ => write!(out, "[{low}, {high})"),
    })
}
