//! A column's type, from its values in the leading sample.

use super::amounts::{self, Amount};
use super::cells::{self, LARGEST_EXACT};
use super::clues::{Epochs, Lists, Phrases};
use super::column::{Column, Kind};
use super::schema::Schema;
use super::spelling::{SpelledNumbers, Spelling};
use super::{day_order, time};
use crate::data::records::{Cell, Records};

/// The length of the shortest hex id that is told from a number by its length.
const HEX_ID: usize = 8;

/// What the values of one column look like.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    values: usize,
    features: usize,
    numbers: usize,
    has_fractions: bool,
    /// Numbers that are written as only an id would be.
    ids: usize,
    /// Numbers that are written as a time of day or a duration.
    durations: usize,
    times: usize,
    /// Dates that are valid only with the day first, only with the month first, and either way.
    day_first: usize,
    month_first: usize,
    either_order: Option<String>,
    /// Values of hex digits alone, and whether their lengths differ.
    hex: usize,
    hex_len: usize,
    ragged: bool,
    amounts: Amounts,
    epochs: Epochs,
    phrases: Phrases,
    lists: Lists,
    /// Only for a column that is listed as categorical.
    spelled_numbers: Option<SpelledNumbers>,
}

/// What the values with a currency or percent sign look like.
#[derive(Clone, Default)]
struct Amounts {
    count: usize,
    unit: Option<char>,
    /// Whether they have several units, and so cannot be compared.
    mixed: bool,
    /// Whether one has a decimal comma beyond doubt.
    has_comma: bool,
    /// One whose value depends on the decimal mark, and one for which custom does not settle it.
    twofold: Option<String>,
    unsettled: Option<String>,
}

impl Amounts {
    fn add(&mut self, amount: Amount, text: &[u8]) {
        self.count += 1;
        self.mixed |= *self.unit.get_or_insert(amount.unit) != amount.unit;
        self.has_comma |= amount.with_point.is_none();
        if amount.is_twofold() {
            let example =
                if amount.value().is_some() { &mut self.twofold } else { &mut self.unsettled };
            example.get_or_insert_with(|| String::from_utf8_lossy(text).into());
        }
    }

    fn doubtful(&self) -> Option<&String> {
        self.unsettled.as_ref().or(self.twofold.as_ref().filter(|_| self.has_comma))
    }
}

/// Whether a word in a column of digit strings shows that they were hex ids all along.
pub(super) fn is_hex_id(cell: Cell) -> bool {
    matches!(cell, Cell::Text(text) if text.len() >= HEX_ID && is_hex(text))
}

fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

/// Leading zeros, more digits than a float holds, or hex digits that read as an exponent.
fn is_id(text: &[u8]) -> bool {
    if !text.iter().all(u8::is_ascii_digit) {
        return is_hex_id(Cell::Text(text));
    }
    matches!(text, [b'0', _, ..]) || is_long_integer(Cell::Text(text))
}

/// Whether the cell is a whole number that would lose digits as a float.
pub(super) fn is_long_integer(cell: Cell) -> bool {
    match cell {
        Cell::Integer(value) => value.unsigned_abs() >= LARGEST_EXACT,
        Cell::Text(text) if text.len() > 15 && cells::is_whole(text) => {
            cells::number(cell).is_none_or(|value| value.abs() >= LARGEST_EXACT as f64)
        }
        _ => false,
    }
}

impl Evidence {
    /// For a column that has this `kind` already.
    pub fn new(kind: Option<Kind>) -> Self {
        let spelled_numbers = (kind == Some(Kind::Category)).then(SpelledNumbers::default);
        Self { spelled_numbers, ..Self::default() }
    }

    pub fn add(&mut self, record: usize, mut cell: Cell) {
        if let Some(numbers) = &mut self.spelled_numbers {
            numbers.add(cell);
        }
        if let Cell::Typed(..) = cell {
            cell = Spelling::Text.resolve(cell, None);
        }
        self.lists.add(record, cell);
        // The usual case first: a number with a fraction can be nothing else.
        if let Cell::Text(text) = cell
            && cells::short_decimal(text).is_some_and(|value| value != f64::from(value as i32))
        {
            (self.values, self.numbers) = (self.values + 1, self.numbers + 1);
            self.has_fractions = true;
            return;
        }
        if cells::is_missing(cell) || cells::is_placeholder(cell) {
            return;
        }
        self.values += 1;
        self.has_fractions =
            self.has_fractions || cells::number(cell).is_some_and(|x| x.fract() != 0.0);
        match cell {
            Cell::Feature { .. } => self.features += 1,
            Cell::Time(_) => self.times += 1,
            Cell::Integer(_) | Cell::Number(_) => {
                self.numbers += 1;
                self.ids += usize::from(is_long_integer(cell));
                self.epochs.add(cells::number(cell).unwrap_or(0.0));
            }
            Cell::Text(text) if cells::boolean(cell).is_none() => self.add_text(text.trim_ascii()),
            _ => {}
        }
    }

    fn add_text(&mut self, text: &[u8]) {
        if is_hex(text) {
            self.ragged |= self.hex > 0 && self.hex_len != text.len();
            (self.hex, self.hex_len) = (self.hex + 1, text.len());
        }
        if let Ok(number) = fast_float2::parse(text) {
            if !text.contains(&b'e') {
                self.epochs.add(number);
            }
            self.numbers += 1;
            self.ids += usize::from(is_id(text));
            return;
        }
        if let Some(number) = amounts::with_commas(text) {
            self.has_fractions |= number.fract() != 0.0;
            self.numbers += 1;
            return;
        }
        if let Some(seconds) = time::duration(text) {
            self.has_fractions |= seconds.fract() != 0.0;
            self.numbers += 1;
            self.durations += 1;
            return;
        }
        if let Some(amount) = Amount::of(Cell::Text(text)) {
            self.has_fractions |= amount.value().is_some_and(|number| number.fract() != 0.0);
            return self.amounts.add(amount, text);
        }
        match [true, false].map(|day_first| time::parse(text, day_first)) {
            [None, None] => return self.phrases.add(text),
            [Some(_), None] => self.day_first += 1,
            [None, Some(_)] => self.month_first += 1,
            [Some(parsed), _] if parsed.needs_order => {
                self.either_order.get_or_insert_with(|| String::from_utf8_lossy(text).into());
            }
            _ => {}
        }
        self.times += 1;
    }

    fn is_all_hex(&self) -> bool {
        self.hex == self.values && !self.ragged
    }

    /// The type of the column `name`, whose rows may have no place for words.
    fn kind(&self, name: &str, takes_text: bool) -> Kind {
        let hex_ids = self.is_all_hex() && self.numbers < self.values;
        let numbers = self.numbers + if self.amounts.mixed { 0 } else { self.amounts.count };
        if self.features > 0 {
            Kind::Features
        } else if 2 * self.times > self.values || self.epochs.are_times(name, self.values) {
            Kind::Time
        } else if 2 * numbers > self.values && 100 * self.ids < numbers && !hex_ids {
            Kind::Number
        } else if takes_text && self.phrases.are_text(self.values) {
            Kind::Text
        } else {
            Kind::Category
        }
    }

    /// How much of a cell's spelling is to count in `column`, whose type is settled.
    fn spelling(&self, column: &Column) -> Spelling {
        let has_times = 2 * self.times > self.values
            && (self.either_order.is_none() || column.day_first.is_some());
        let has_values = 2 * self.durations > self.values
            || self.spelled_numbers.as_ref().is_some_and(SpelledNumbers::stand_for_values);
        match column.kind {
            Some(Kind::Number | Kind::Category) if has_times => Spelling::Times,
            Some(Kind::Number | Kind::Time) if !has_times && !column.may_be_hex => {
                Spelling::Numbers
            }
            Some(Kind::Category) if has_values => Spelling::Numbers,
            _ => Spelling::Text,
        }
    }

    /// Gives `column` what it still lacks of its type.
    pub fn settle(
        &mut self,
        column: &mut Column,
        schema: &Schema,
        records: &impl Records,
    ) -> Result<(), String> {
        if self.values == 0 {
            return Ok(());
        }
        if column.kind.is_none() {
            column.length = self.lists.vector_length().unwrap_or(0) as u32;
            let kind = match column.length {
                0 => self.kind(&column.name, schema.takes_text()),
                _ => Kind::Vector,
            };
            column.kind = Some(kind);
            column.spelling = Spelling::Unsettled;
            // Among measurements, a whole number is no id, and must pair up as its neighbours do.
            let is_measured =
                kind == Kind::Number && self.has_fractions && schema.views().is_some();
            column.conventions.whole_numbers_cross_by_value &= !is_measured;
            column.may_be_hex = kind == Kind::Number && self.is_all_hex() && self.hex_len >= HEX_ID;
        }
        if let (Some(Kind::Number), Some(example)) = (column.kind, self.amounts.doubtful()) {
            return Err(format!(
                "column {:?} has amounts such as {example:?}, which could have decimals or \
                 thousands; name the decimal mark of a CSV file with decimal=..., give \
                 plain numbers, or list the column as categorical",
                column.name
            ));
        }
        let shown =
            (self.day_first != self.month_first).then_some(self.day_first > self.month_first);
        let further = || self.either_order.as_ref().and(records.origin())?.day_first(&column.name);
        column.day_first =
            column.day_first.or(schema.settings().day_first).or(shown).or_else(further);
        if let (Some(Kind::Time), None, Some(example)) =
            (column.kind, column.day_first, &self.either_order)
        {
            return Err(day_order::doubt(&column.name, example));
        }
        if column.spelling == Spelling::Unsettled {
            column.spelling = self.spelling(column);
        }
        Ok(())
    }
}
