//! A record as a list of features that know where they came from.
//!
//! This is the general way, which every layout, interactions and explanations take. Plain hashed
//! rows have a shortcut in `direct`.

use super::amounts::Amount;
use super::cells::{self, LARGEST_EXACT};
use super::keys::{self, Tag};
use super::plan::{Action, Field};
use super::schema::Schema;
use super::{Numeric, infer, time};
use crate::data::records::{Cell, Records};
use crate::data::rows::MAX_MAGNITUDE;

/// What a feature says about its cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A number as it is.
    Value,
    /// A number whose z-score the sequential stage fills in.
    Scaled,
    Coarse,
    Fine,
    Category,
    /// A value that does not fit its column's type, kept as a category.
    Stray,
    Missing,
    Hour,
    Weekday,
    /// The words in this span of the cell.
    Words(u32, u32),
    Feature,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub key: u64,
    pub value: f64,
    pub column: u32,
    /// The position of its cell within the record.
    pub cell: u32,
    pub role: Role,
}

/// The features of one record, before interactions.
#[derive(Default)]
pub(super) struct Terms {
    pub list: Vec<Term>,
    /// Whether learning from the record would change the schema.
    pub novel: bool,
    /// A column that has several values.
    pub listed: Option<u32>,
    lowered: Vec<u8>,
}

/// The number or amount in a cell of a numeric column, unless it is an id that would lose digits.
#[inline(always)]
pub(super) fn quantity(cell: Cell) -> Option<f64> {
    cells::number(cell)
        .filter(|value| value.abs() < LARGEST_EXACT as f64 || !infer::is_long_integer(cell))
        .or_else(|| Amount::of(cell)?.value())
}

impl Terms {
    /// `numerals` are those of the record, if they have been read.
    pub fn read(
        &mut self,
        schema: &Schema,
        fields: &[Field],
        records: &impl Records,
        at: usize,
        numerals: &[f64],
    ) {
        self.list.clear();
        (self.novel, self.listed) = (false, None);
        let (mut present, mut position, mut previous) = (0, 0, usize::MAX);
        records.visit(at, |index, cell| {
            let (field, before) = (&fields[index], self.list.len());
            let cell = match numerals.get(field.rank as usize) {
                Some(&value) if field.action == Action::Number && value.is_finite() => {
                    Cell::Number(value)
                }
                _ => cell,
            };
            self.add_cell(schema, field, position, cell);
            if self.list.len() > before {
                present |= field.watch;
                if previous == index && !matches!(cell, Cell::Feature { .. }) {
                    self.listed = Some(field.column);
                }
                previous = index;
            }
            position += 1;
        });
        for (bit, &(column, key)) in schema.watched.iter().enumerate() {
            if present & 1 << bit == 0 {
                self.list.push(Term { key, value: 1.0, column, cell: 0, role: Role::Missing });
            }
        }
    }

    #[inline(always)]
    fn add_cell(&mut self, schema: &Schema, field: &Field, position: u32, cell: Cell) {
        let (salts, seed, column) = (&field.salts, field.salts.seed, field.column);
        let term = |role, key, value| Term { key, value, column, cell: position, role };
        let fits = match (field.action, cell) {
            (Action::Skip, _) | (_, Cell::Missing) => true,
            (Action::Inactive, _) | (Action::Named, Cell::Feature { .. }) => {
                self.novel |= !cells::is_missing(cell);
                true
            }
            (_, Cell::Feature { name, value }) => {
                let fits = value.abs() <= MAX_MAGNITUDE;
                if fits {
                    self.list.push(term(Role::Feature, salts.text(name), value));
                }
                fits
            }
            (Action::Named, _) => quantity(cell)
                .map(|value| self.list.push(term(Role::Feature, field.value_key, value)))
                .is_some(),
            (Action::Words, Cell::Text(text)) => {
                self.add_words(seed, text, schema.settings().ngrams, term);
                true
            }
            (Action::Category | Action::Words, _) => {
                if let Some(key) = keys::category(seed, cell) {
                    self.list.push(term(Role::Category, key, 1.0));
                }
                true
            }
            (Action::Number, _) => quantity(cell)
                .map(|value| match schema.numeric() {
                    Numeric::Raw => self.list.push(term(Role::Value, field.value_key, value)),
                    Numeric::Standardize => {
                        self.list.push(term(Role::Scaled, field.value_key, value))
                    }
                    Numeric::Auto => self.list.extend([
                        term(Role::Scaled, field.value_key, value),
                        term(Role::Coarse, salts.coarse(value), 1.0),
                        term(Role::Fine, salts.fine(value), 1.0),
                    ]),
                })
                .is_some(),
            (Action::Time, _) => time::wall_clock(cell, field.day_first)
                .map(time::hour_and_weekday)
                .map(|[hour, weekday]| {
                    self.list.extend([
                        term(Role::Hour, keys::tagged(seed, Tag::Hour, hour), 1.0),
                        term(Role::Weekday, keys::tagged(seed, Tag::Weekday, weekday), 1.0),
                    ])
                })
                .is_some(),
        };
        if !fits && !cells::is_missing(cell) {
            self.novel |= schema.shows_hex(&schema.columns()[column as usize], cell);
            let key = keys::category(seed, as_stray(cell)).unwrap_or_default();
            self.list.push(term(Role::Stray, key, 1.0));
        }
    }

    fn add_words(
        &mut self,
        seed: u64,
        text: &[u8],
        ngrams: usize,
        term: impl Fn(Role, u64, f64) -> Term,
    ) {
        if cells::is_missing(Cell::Text(text)) {
            return;
        }
        let first = self.list.len();
        each_word(text, &mut self.lowered, |start, end, word| {
            let role = Role::Words(start as u32, end as u32);
            self.list.push(term(role, keys::text(seed, word), 1.0));
        });
        let end = self.list.len();
        for start in first..end {
            let mut run = self.list[start];
            for next in start + 1..end.min(start + ngrams) {
                let word = self.list[next];
                if let (Role::Words(from, _), Role::Words(_, to)) = (run.role, word.role) {
                    run = term(Role::Words(from, to), keys::gram(run.key, word.key), 1.0);
                    self.list.push(run);
                }
            }
        }
    }

    /// Makes one term of each repeated word or list item, with the sum of their values.
    pub fn sum_repeats(&mut self) {
        self.list.sort_unstable_by_key(|term| (term.key, term.cell));
        self.list.dedup_by(|next, kept| {
            // Z-scores are not known yet, and each stray is counted.
            let same = next.key == kept.key && !matches!(kept.role, Role::Scaled | Role::Stray);
            if same {
                kept.value = (kept.value + next.value).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            }
            same
        });
    }
}

/// The cell that stands for a value which does not fit its column. All numbers that are too
/// large share two categories, however they are spelled.
pub(super) fn as_stray(cell: Cell) -> Cell {
    let value = match cell {
        Cell::Number(value) | Cell::Feature { value, .. } => value,
        Cell::Text(text) if !infer::is_hex_id(cell) => fast_float2::parse(text).unwrap_or(0.0),
        _ => 0.0,
    };
    if value.abs() > MAX_MAGNITUDE { Cell::Number(f64::INFINITY.copysign(value)) } else { cell }
}

/// Visits each run of letters and digits as `(start, end, lower case)`. Bytes that are not UTF-8
/// count as letters.
pub(super) fn each_word(
    text: &[u8],
    word: &mut Vec<u8>,
    mut visit: impl FnMut(usize, usize, &[u8]),
) {
    let (mut start, mut at) = (0, 0);
    word.clear();
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let end = at + letter.len_utf8();
            if letter.is_ascii_alphanumeric() {
                word.push(letter.to_ascii_lowercase() as u8);
            } else if !letter.is_ascii() && letter.is_alphanumeric() {
                for lower in letter.to_lowercase() {
                    word.extend(lower.encode_utf8(&mut [0; 4]).bytes());
                }
            } else {
                if !word.is_empty() {
                    visit(start, at, word);
                }
                word.clear();
                start = end;
            }
            at = end;
        }
        word.extend(chunk.invalid());
        at += chunk.invalid().len();
    }
    if !word.is_empty() {
        visit(start, at, word);
    }
}
