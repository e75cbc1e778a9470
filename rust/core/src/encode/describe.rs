//! The features of one record, with their names.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use super::encoded::Encoded;
use super::keys::{COARSE_SHIFT, FINE_SHIFT};
use super::schema::Schema;
use super::terms::{self, Role, Term};
use super::{Encoder, cells, keys, time};
use crate::data::records::{Cell, Records};
use crate::{Error, Result};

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

/// A feature whose name is made only if it is wanted.
pub(super) struct Unnamed<'a> {
    pub index: u32,
    pub value: f64,
    pub parts: &'a [Term],
    schema: &'a Schema,
    cells: &'a [(usize, Cell<'a>)],
    fields: &'a [String],
}

impl Encoder {
    /// Encodes one record for prediction in `block`, and visits each feature that has a place.
    pub(super) fn each_feature(
        &self,
        records: &impl Records,
        record: usize,
        block: &mut Encoded,
        visit: &mut dyn FnMut(Unnamed),
    ) -> Result<(), String> {
        block.begin(&self.schema, records);
        block.terms.read(&self.schema, &block.plan.fields, records, record, &[]);
        self.schema.write_terms(0, block)?;
        self.fill(block);
        let mut cells = Vec::with_capacity(block.terms.list.len());
        records.visit(record, |field, cell| cells.push((field, cell)));
        self.visit_placed(block, &cells, records.fields(), visit);
        Ok(())
    }

    fn visit_placed(
        &self,
        block: &Encoded,
        cells: &[(usize, Cell)],
        fields: &[String],
        visit: &mut dyn FnMut(Unnamed),
    ) {
        let schema = &*self.schema;
        let mut report = |entry: usize, parts: &[Term]| {
            let (index, value) = match block.entries.get(entry) {
                None => (Some(block.indices[entry]), block.values[entry].into()),
                Some(entry) => (self.slots.slot(&schema.declared.geometry, entry), entry.value),
            };
            if let Some(index) = index {
                visit(Unnamed { index, value, parts, schema, cells, fields });
            }
        };
        let terms = &block.terms.list;
        for (term, entries) in terms.iter().zip(block.placed.windows(2)) {
            if entries[1] > entries[0] {
                report(entries[0] as usize, &[*term]);
            }
        }
        let (mut entry, mut parts) = (block.placed[terms.len()] as usize, Vec::new());
        block.sides.each_run(schema, &mut |run| {
            for last in run.terms {
                parts.clear();
                parts.extend(run.parts.iter().chain([last]).map(|&part| terms[part as usize]));
                report(entry, &parts);
                entry += 1;
            }
        });
    }
}

impl Unnamed<'_> {
    /// Appends the name to `out`.
    pub fn write_name(&self, out: &mut String) {
        let write = |term, out: &mut String| self.write_part(term, out).unwrap_or_default();
        if let [only] = self.parts {
            return write(only, out);
        }
        let mut names = vec![String::new(); self.parts.len()];
        self.parts.iter().zip(&mut names).for_each(|(term, name)| write(term, name));
        names.sort();
        out.push_str(&names.join(" * "));
    }

    fn write_part(&self, term: &Term, out: &mut String) -> fmt::Result {
        let column = &self.schema.columns()[term.column as usize];
        let (name, value) = (&column.name, term.value);
        let (field, cell) =
            self.cells.get(term.cell as usize).copied().unwrap_or((0, Cell::Missing));
        let number = || terms::quantity(cell).unwrap_or(value);
        let clock = || {
            let wall = time::wall_clock(cell, column.day_first.unwrap_or_default());
            time::hour_and_weekday(wall.unwrap_or_default())
        };
        let category = |cell, out: &mut String| {
            out.extend([name, "=", &*shortened(&cells::spell(cell))]);
            Ok(())
        };
        match (term.role, cell) {
            (Role::Value | Role::Scaled, _) => out.write_str(name),
            (Role::Fine, _) if keys::is_whole(number()) => category(Cell::Number(number()), out),
            (Role::Fine, _) => write!(out, "{name} in {}", bucket(number(), FINE_SHIFT)),
            (Role::Coarse, _) => write!(out, "{name} in {}", bucket(number(), COARSE_SHIFT)),
            (Role::Missing, _) => write!(out, "{name} is missing"),
            (Role::Hour, _) => write!(out, "{name} at hour {}", clock()[0]),
            (Role::Weekday, _) => write!(out, "{name} on {}", time::WEEKDAYS[clock()[1] as usize]),
            (Role::Words(start, end), Cell::Text(text)) => {
                let mut words = Vec::new();
                let span = text.get(start as usize..end as usize).unwrap_or(text);
                terms::each_word(span, &mut Vec::new(), |_, _, word| words.push(word.to_vec()));
                write!(out, "{name} has {}", shortened(&words.join(&b' ')))
            }
            (Role::Feature, Cell::Feature { name: own, .. }) => {
                write!(out, "{name}{}{}", if name.is_empty() { "" } else { "." }, shortened(own))
            }
            (Role::Feature, _) => out.write_str(&self.fields[field]),
            (Role::Stray, _) => category(terms::as_stray(cell), out),
            (Role::Category | Role::Words(..), _) => category(cell, out),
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

impl Encoder {
    /// The features of one record as they are for prediction, and their row.
    pub fn describe(
        &self,
        records: &impl Records,
        record: usize,
    ) -> Result<(Vec<Feature>, Encoded)> {
        let (mut block, mut features) = (Encoded::default(), Vec::new());
        let mut describe = |feature: Unnamed| {
            let mut name = String::new();
            feature.write_name(&mut name);
            let column = |term: &Term| self.schema.columns()[term.column as usize].name.clone();
            features.push(Feature {
                name,
                columns: feature.parts.iter().map(column).collect(),
                is_number: feature
                    .parts
                    .iter()
                    .all(|t| matches!(t.role, Role::Value | Role::Scaled)),
                index: feature.index as usize,
                value: feature.value,
            });
        };
        self.each_feature(records, record, &mut block, &mut describe).map_err(Error::Input)?;
        Ok((features, block))
    }
}
