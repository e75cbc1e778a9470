//! What a cell means. This is the one place that turns a cell into features.
//!
//! [`Field::read`] gives the cell its column's type, and [`Field::emit`] hands the features of that
//! value to a [`Sink`]. Both are compiled into each loop that uses them.

use super::amounts::{self, Amount};
use super::cells::{self, LARGEST_EXACT};
use super::field::{Action, Field};
use super::keys::{self, Tag};
use super::spelling::Spelling;
use super::{Numeric, infer, time, words};
use crate::data::records::{Cell, FeatureSpan};
use crate::data::rows::MAX_MAGNITUDE;

/// A cell under the type of its column.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Missing,
    /// The key of a category.
    Category(u64),
    Number(f64),
    /// Seconds since 1970 on the wall clock.
    Time(i64),
    /// The key and the value of a ready-made feature.
    Feature(u64, f64),
    /// The key, as a category, of a value that does not fit the type.
    Stray(u64),
    /// A value in a column that has no features yet.
    Novel,
}

/// What a feature says about its cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A number as it is.
    Raw,
    /// A number whose z-score the sequential stage fills in.
    Scaled,
    Coarse,
    Fine,
    Category,
    Stray,
    Missing,
    Hour,
    Weekday,
    /// The words in this span of the cell.
    Words(u32, u32),
    Feature,
}

/// One feature of one column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub key: u64,
    pub value: f64,
    pub role: Role,
    /// For a number, an hour or a weekday, that quantity.
    pub quantity: f32,
    pub column: u32,
    /// The column's own place in a row, if the layout gives it one.
    pub place: Option<u32>,
    /// Whether it stands for its cell in interactions.
    pub crosses: bool,
}

/// Where features go.
pub(super) trait Sink {
    /// Takes `term` if it is `present`. Whether a cell is empty cannot be predicted, so a sink
    /// should not branch on that.
    fn put(&mut self, term: Term, present: bool);
}

impl Field {
    #[inline(always)]
    pub fn read(&self, cell: Cell) -> Value {
        self.read_common(cell, |value| value).unwrap_or_else(|| self.read_uncommon(cell.rebuilt()))
    }

    /// Hands `take` the value of a cell of one of the usual forms. Each form gets its own copy of
    /// `take`, which need not ask again what kind of value it has.
    #[inline(always)]
    pub fn read_common<T>(&self, cell: Cell, take: impl FnOnce(Value) -> T) -> Option<T> {
        Some(match (self.action, cell) {
            (Action::Number, Cell::Number(value)) if value.abs() < LARGEST_EXACT as f64 => {
                take(Value::Number(value))
            }
            (Action::Category, Cell::Text(text)) if cells::is_plain(text) => {
                take(Value::Category(self.salts.text(text)))
            }
            (Action::Category, Cell::Feature { name, value }) if value.abs() <= MAX_MAGNITUDE => {
                take(Value::Feature(self.salts.text(name), value))
            }
            (Action::Number, _) if let Some(value) = quantity(cell) => take(Value::Number(value)),
            (Action::Skip, _) | (_, Cell::Missing) => take(Value::Missing),
            _ => return None,
        })
    }

    /// Emits the leading `features` of a namespace that need no closer look, and returns the rest.
    /// Their names are in `text`. Alone, this loop keeps all that it needs in registers.
    #[inline(never)]
    pub fn emit_features<'a>(
        &self,
        mut features: &'a [FeatureSpan],
        text: &[u8],
        sink: &mut impl Sink,
    ) -> &'a [FeatureSpan] {
        while let &[FeatureSpan { start, len, value }, ref rest @ ..] = features {
            let key = self.salts.span(text, start as usize, len as usize);
            // An indicator's copy of the sink has nothing to convert or check.
            if value.to_bits() == 1f64.to_bits() {
                self.emit(Value::Feature(key, 1.0), sink);
            } else if value.abs() <= MAX_MAGNITUDE {
                self.emit(Value::Feature(key, value), sink);
            } else {
                break;
            }
            features = rest;
        }
        features
    }

    /// The one cell that this column takes `cell` for, whichever container it came in.
    #[inline(always)]
    pub fn resolve<'a>(&self, cell: Cell<'a>) -> Cell<'a> {
        let cell = self.spelling.resolve(cell, self.day_first);
        match (self.action, cell) {
            (Action::Time, Cell::Text(text)) => {
                let time = match self.conventions.dates_follow_their_file {
                    true => time::read(text, self.day_first),
                    false => time::parse(text, self.day_first == Some(true)).map(|p| p.time),
                };
                time.map_or(cell, Cell::Time)
            }
            (Action::Time, _) => cell,
            (Action::Number, Cell::Text(text)) if self.spelling != Spelling::Container => {
                amounts::with_commas(text).map_or(cell, Cell::Number)
            }
            (Action::Number, Cell::Time(time)) if self.spelling == Spelling::Times => {
                Cell::Number(time.instant())
            }
            (_, Cell::Time(time)) => Cell::Time(time.in_utc()),
            _ => cell,
        }
    }

    /// Whether a stray is a date that could be read if the day's place were known.
    pub fn lacks_day_order(&self, cell: Cell) -> bool {
        let is_date = matches!(cell, Cell::Text(text) if time::parse(text, true).is_some());
        self.follows_file() && is_date
    }

    #[inline(never)]
    pub fn read_uncommon(&self, cell: Cell) -> Value {
        let cell = self.resolve(cell);
        let category = |cell| keys::category(self.salts.seed, cell);
        let fitting = match (self.action, cell) {
            (Action::Inactive, _) | (Action::Named, Cell::Feature { .. }) => {
                (!self.is_missing(cell)).then_some(Value::Novel)
            }
            (_, Cell::Feature { name, value }) => {
                (value.abs() <= MAX_MAGNITUDE).then(|| Value::Feature(self.salts.text(name), value))
            }
            (Action::Named, _) => quantity(cell).map(|value| Value::Feature(self.value_key, value)),
            (Action::Category | Action::ParsedCategory | Action::Words, _) => {
                category(cell).map(Value::Category)
            }
            (Action::Time, _) => time::wall_clock(cell).map(Value::Time),
            (Action::Number, _) => quantity(cell).map(Value::Number),
            (Action::Vector | Action::Skip, _) => None,
        };
        fitting.unwrap_or_else(|| match self.is_missing(cell) {
            true => Value::Missing,
            false => Value::Stray(category(as_stray(cell)).unwrap_or_default()),
        })
    }

    /// Emits the features of `value`, and says whether it has any. Tables call
    /// [`Self::emit_category`] and [`Self::emit_number`] directly, so those hold all of their own.
    #[inline(always)]
    pub fn emit(&self, value: Value, sink: &mut impl Sink) -> bool {
        match value {
            Value::Missing | Value::Novel => return false,
            Value::Category(key) => self.emit_category(key, true, sink),
            Value::Number(value) => self.emit_number(self.numeric, value, true, sink),
            Value::Time(wall) => {
                let [hour, weekday] = time::hour_and_weekday(wall);
                let key = |tag, number| keys::tagged(self.salts.seed, tag, number);
                let of_day = self.term(Role::Hour, key(Tag::Hour, hour), 1.0);
                let of_week = self.term(Role::Weekday, key(Tag::Weekday, weekday), 1.0);
                sink.put(
                    Term { quantity: wall.rem_euclid(86_400) as f32 / 3600.0, ..of_day },
                    true,
                );
                sink.put(Term { quantity: weekday as f32, ..of_week }, true);
            }
            Value::Feature(key, value) => sink.put(self.term(Role::Feature, key, value), true),
            Value::Stray(key) => sink.put(self.term(Role::Stray, key, 1.0), true),
        }
        true
    }

    #[inline(always)]
    pub fn emit_category(&self, key: u64, present: bool, sink: &mut impl Sink) {
        sink.put(self.term(Role::Category, key, 1.0), present);
    }

    /// `numeric` is the field's own. A loop over fields can state it as a constant.
    #[inline(always)]
    pub fn emit_number(&self, numeric: Numeric, value: f64, present: bool, sink: &mut impl Sink) {
        if numeric == Numeric::Raw {
            return sink.put(self.term(Role::Raw, self.value_key, value), present);
        }
        let scaled = self.term(Role::Scaled, self.value_key, value);
        if numeric == Numeric::Standardize {
            return sink.put(scaled, present);
        }
        // A whole number is often an id, which shares its size with all the others.
        let by_value = self.conventions.whole_numbers_cross_by_value && keys::is_whole(value);
        let coarse = self.term(Role::Coarse, self.salts.coarse(value), 1.0);
        let fine = self.term(Role::Fine, self.salts.fine(value), 1.0);
        sink.put(Term { crosses: false, ..scaled }, present);
        sink.put(Term { crosses: !by_value, ..coarse }, present);
        sink.put(Term { crosses: by_value, ..fine }, present);
    }

    /// Emits each word of `text`, and each run of up to `ngrams` words.
    pub fn emit_words(&self, text: &[u8], ngrams: usize, sink: &mut impl Sink) {
        // The key and the start of each run that ends at the latest word, shortest first.
        let mut runs = [(0, 0); words::MAX_NGRAMS];
        let (mut count, mut before) = (0, 1);
        words::each(text, self.conventions.splits_unspaced_scripts, |word| {
            let key = self.salts.text(word.lowered);
            count = (count + 1).min(ngrams.max(word.shortest_phrase.min(before)));
            before = word.shortest_phrase;
            for length in (1..count).rev() {
                let (shorter, start) = runs[length - 1];
                runs[length] = (keys::gram(shorter, key), start);
            }
            runs[0] = (key, word.span.start as u32);
            for &(key, start) in &runs[..count] {
                sink.put(self.term(Role::Words(start, word.span.end as u32), key, 1.0), true);
            }
        });
    }

    #[inline(always)]
    fn term(&self, role: Role, key: u64, value: f64) -> Term {
        Term {
            key,
            value,
            role,
            quantity: value as f32,
            column: self.column,
            place: self.place,
            crosses: true,
        }
    }

    pub fn is_missing(&self, cell: Cell) -> bool {
        cells::is_missing(cell) || self.skips_placeholders && cells::is_placeholder(cell)
    }
}

impl Term {
    /// The indicator that a column has no value.
    #[inline(always)]
    pub fn missing(column: u32, key: u64) -> Self {
        Self {
            key,
            value: 1.0,
            role: Role::Missing,
            quantity: 0.0,
            column,
            place: None,
            crosses: false,
        }
    }
}

/// The number or amount in a cell of a numeric column, unless it is an id that would lose digits.
#[inline(always)]
pub(super) fn quantity(cell: Cell) -> Option<f64> {
    let is_id = || infer::is_long_integer(cell.rebuilt());
    cells::number(cell)
        .filter(|value| value.abs() < LARGEST_EXACT as f64 || !is_id())
        .or_else(|| Amount::of(cell.rebuilt())?.value())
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
