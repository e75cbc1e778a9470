//! Signs in a sample that a column is more than plain numbers or categories.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{cells, keys, time, words};
use crate::data::records::Cell;

const DAY: f64 = 86_400.0;
const TIME_WORDS: [&str; 14] = [
    "time",
    "timestamp",
    "ts",
    "t",
    "date",
    "datetime",
    "at",
    "epoch",
    "unix",
    "utc",
    "created",
    "updated",
    "stamp",
    "when",
];
const OTHER_WORDS: [&str; 21] = [
    "id", "user", "customer", "order", "item", "sku", "no", "number", "key", "code", "account",
    "phone", "ip", "amount", "price", "revenue", "value", "total", "count", "size", "bytes",
];

/// The words of a column's name in lower case: `createdAt` and `created_at` have the same.
pub(super) fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(std::iter::once(' ').chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// The numbers that could count seconds, or milli-, micro- or nanoseconds, since 1970.
#[derive(Clone, Default)]
pub(super) struct Epochs {
    count: usize,
    /// In seconds.
    earliest: f64,
    latest: f64,
    previous: f64,
    rises: usize,
    falls: usize,
    /// Whether they would be nanoseconds, which is also the size of many a service's ordered ids.
    are_long: bool,
}

impl Epochs {
    pub fn add(&mut self, number: f64) {
        let Some(seconds) = time::usual_epoch(number) else { return };
        if self.count == 0 {
            (self.earliest, self.previous) = (seconds, seconds);
        }
        self.rises += usize::from(seconds > self.previous);
        self.falls += usize::from(seconds < self.previous);
        self.earliest = self.earliest.min(seconds);
        self.latest = self.latest.max(seconds);
        self.previous = seconds;
        self.are_long |= number > 1e17;
        self.count += 1;
    }

    /// Whether the column `name`, of so many `values`, holds times. Ids and large amounts can have
    /// the same size, but they spread over decades or not even over a day, and come in no order.
    pub fn are_times(&self, name: &str, values: usize) -> bool {
        let words = name_words(name);
        let last_is = |among: &[&str]| words.last().is_some_and(|word| among.contains(&&**word));
        if 10 * self.count < 9 * values || last_is(&OTHER_WORDS) {
            return false;
        }
        let is_named = words.iter().any(|word| TIME_WORDS.contains(&&**word));
        let is_ordered = 4 * self.rises.min(self.falls) <= self.rises.max(self.falls);
        let spans_a_log = (DAY..1100.0 * DAY).contains(&(self.latest - self.earliest));
        is_named || !self.are_long && (is_ordered || spans_a_log)
    }
}

/// The values of several words.
#[derive(Clone, Default)]
pub(super) struct Phrases {
    count: usize,
    words: f64,
    distinct: FxHashSet<u64>,
}

impl Phrases {
    pub fn add(&mut self, text: &[u8]) {
        let words = count_words(text);
        if words >= 2.0 {
            self.count += 1;
            self.words += words;
            self.distinct.insert(keys::text(0, text));
        }
    }

    /// Whether a column of so many `values` is free text. The shorter its phrases are, the more of
    /// them must differ, because a category's name may have a few words too.
    pub fn are_text(&self, values: usize) -> bool {
        let distinct = self.distinct.len() as f64 / self.count as f64;
        2 * self.count > values
            && match self.words / self.count as f64 {
                7.0.. => true,
                4.0.. => distinct > 0.3,
                _ => distinct > 0.6 && self.count >= 50,
            }
    }
}

/// The words between spaces. In a script without spaces, a word is its usual number of characters.
pub(super) fn count_words(text: &[u8]) -> f64 {
    let count = |piece: &str| {
        let lengths = piece.chars().filter_map(words::unspaced_word_length);
        let unspaced: f64 = lengths.map(|length| 1.0 / length as f64).sum();
        unspaced.max(piece.chars().any(char::is_alphanumeric).into())
    };
    text.utf8_chunks().flat_map(|chunk| chunk.valid().split_whitespace()).map(count).sum()
}

/// The lengths of a column's lists.
#[derive(Clone, Default)]
pub(super) struct Lists {
    /// The latest record, its items, and how many of those are numbers and how many missing.
    record: usize,
    items: usize,
    numbers: usize,
    gaps: usize,
    /// The records with a value, and by length those that have a list of numbers.
    records: usize,
    lengths: FxHashMap<usize, usize>,
    has_floats: bool,
}

impl Lists {
    pub fn add(&mut self, record: usize, cell: Cell) {
        if record != self.record {
            self.end_record();
            self.record = record;
        }
        cells::each_item(cell, |item| {
            let (is_number, is_float) = match item {
                Cell::Number(value) => (!value.is_nan(), true),
                Cell::Integer(_) => (true, false),
                Cell::Text(text) => (cells::number(item).is_some(), text.contains(&b'.')),
                _ => (false, false),
            };
            self.items += 1;
            self.numbers += usize::from(is_number);
            self.gaps += usize::from(!is_number && cells::is_missing(item));
            self.has_floats |= is_number && is_float;
        });
    }

    fn end_record(&mut self) {
        self.records += usize::from(self.items > self.gaps);
        if self.numbers > 0 && self.items > 1 && self.numbers + self.gaps == self.items {
            *self.lengths.entry(self.items).or_default() += 1;
        }
        (self.items, self.numbers, self.gaps) = (0, 0, 0);
    }

    /// The length of nearly all the lists, if they hold floats. Whole numbers are likelier ids.
    pub fn vector_length(&mut self) -> Option<usize> {
        self.end_record();
        let usual = self.lengths.iter().find(|&(_, &count)| 10 * count > 9 * self.records);
        usual.map(|(&length, _)| length).filter(|_| self.has_floats)
    }
}
