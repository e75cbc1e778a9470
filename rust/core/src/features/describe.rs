//! The features of one record, with their names.

use super::encoded::Encoded;
use super::keys::{COARSE_SHIFT, FINE_SHIFT};
use super::schema::Schema;
use super::terms::{self, Role, Term};
use super::{Encoder, RecordList, cells, keys, time};
use crate::records::{Cell, Records};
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

/// Reused room for one record on the general way through the encoder.
#[derive(Default)]
pub(super) struct Described {
    pub record: RecordList,
    pub block: Encoded,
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

impl Described {
    /// Copies one record of a block.
    pub fn load(&mut self, records: &impl Records, record: usize) {
        self.record.recycle();
        records.visit(record, |field, cell| {
            let field = self.record.field(&records.fields()[field]);
            self.record.push(field, cell);
        });
        self.record.end_record();
    }

    /// Encodes the loaded record for prediction, and visits each feature that has a place.
    pub fn each_feature(&mut self, encoder: &Encoder, mut visit: impl FnMut(Unnamed)) {
        let (schema, block) = (&*encoder.schema, &mut self.block);
        block.begin(schema, &self.record);
        schema.write_general(&self.record, 0, block);
        encoder.fill(block);
        if !block.refused.is_empty() {
            return;
        }
        let (mut cells, fields) = (Vec::new(), self.record.fields());
        self.record.visit(0, |field, cell| cells.push((field, cell)));
        let mut report = |entry: usize, parts: &[Term]| {
            let (index, value) = match block.entries.get(entry) {
                None => (Some(block.indices[entry]), block.values[entry].into()),
                Some(entry) => (encoder.slots.slot(&schema.declared.geometry, entry), entry.value),
            };
            if let Some(index) = index {
                visit(Unnamed { index, value, parts, schema, cells: &cells, fields });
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
    pub fn name(&self) -> String {
        let mut names: Vec<_> = self.parts.iter().map(|term| self.part_name(term)).collect();
        names.sort();
        if let [only] = &mut names[..] { std::mem::take(only) } else { names.join(" * ") }
    }

    fn part_name(&self, term: &Term) -> String {
        let column = &self.schema.columns()[term.column as usize];
        let (name, value) = (&column.name, term.value);
        let (field, cell) =
            self.cells.get(term.cell as usize).copied().unwrap_or((0, Cell::Missing));
        let number = || terms::quantity(cell).unwrap_or(value);
        let clock = || {
            let wall = time::wall_clock(cell, column.day_first.unwrap_or_default());
            time::hour_and_weekday(wall.unwrap_or_default())
        };
        let category = |cell| [name, "=", &shortened(&cells::spell(cell))].concat();
        match (term.role, cell) {
            (Role::Value | Role::Scaled, _) => name.clone(),
            (Role::Fine, _) if keys::is_whole(number()) => category(Cell::Number(number())),
            (Role::Fine, _) => format!("{name} in {}", bucket(number(), FINE_SHIFT)),
            (Role::Coarse, _) => format!("{name} in {}", bucket(number(), COARSE_SHIFT)),
            (Role::Missing, _) => format!("{name} is missing"),
            (Role::Hour, _) => format!("{name} at hour {}", clock()[0]),
            (Role::Weekday, _) => format!("{name} on {}", time::WEEKDAYS[clock()[1] as usize]),
            (Role::Words(start, end), Cell::Text(text)) => {
                let mut words = Vec::new();
                let span = text.get(start as usize..end as usize).unwrap_or(text);
                terms::each_word(span, &mut Vec::new(), |_, _, word| words.push(word.to_vec()));
                format!("{name} has {}", shortened(&words.join(&b' ')))
            }
            (Role::Feature, Cell::Feature { name: own, .. }) if name.is_empty() => shortened(own),
            (Role::Feature, Cell::Feature { name: own, .. }) => {
                format!("{name}.{}", shortened(own))
            }
            (Role::Feature, _) => self.fields[field].clone(),
            (Role::Stray, _) => category(terms::as_stray(cell)),
            (Role::Category | Role::Words(..), _) => category(cell),
        }
    }
}

fn shortened(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * LONGEST_VALUE + 4)]);
    match text.char_indices().nth(LONGEST_VALUE) {
        None => text.into_owned(),
        Some((end, _)) => format!("{}...", &text[..end]),
    }
}

/// The numbers whose bits above `shift` are those of `value`.
fn bucket(value: f64, shift: u32) -> String {
    let bits = value.abs().to_bits() >> shift;
    let [low, high] = [bits, bits + 1].map(|bits| f64::from_bits(bits << shift) as f32);
    match value {
        0.0 => "[0, 0]".into(),
        ..0.0 => format!("(-{high}, -{low}]"),
        _ => format!("[{low}, {high})"),
    }
}

impl Encoder {
    /// The features of one record as they are for prediction, and their row.
    pub fn describe(
        &self,
        records: &impl Records,
        record: usize,
    ) -> Result<(Vec<Feature>, Encoded)> {
        let (mut described, mut features) = (Described::default(), Vec::new());
        described.load(records, record);
        described.each_feature(self, |feature| {
            let column = |term: &Term| self.schema.columns()[term.column as usize].name.clone();
            features.push(Feature {
                name: feature.name(),
                columns: feature.parts.iter().map(column).collect(),
                is_number: feature
                    .parts
                    .iter()
                    .all(|t| matches!(t.role, Role::Value | Role::Scaled)),
                index: feature.index as usize,
                value: feature.value,
            });
        });
        match described.block.refused.pop() {
            None => Ok((features, described.block)),
            Some(refusal) => Err(Error::Input(refusal.cause)),
        }
    }
}
