//! What the driver reads from a block besides the features: labels, weights, times and segments.

use std::borrow::Cow;

use onepass_core::data::label::Label;
use onepass_core::data::records::Cell;
use onepass_core::encode::cells::{self, word};
use onepass_core::eval::SegmentCodes;
use onepass_core::learn::settings::Task;
use rustc_hash::FxHashMap;

use super::delay::Times;
use super::labels::{quantity, quoted};
use super::setup::Setup;
use crate::source::Block;

/// A record that cannot be used.
pub struct Fault {
    pub record: usize,
    pub cause: String,
}

/// One entry per record, in each list that applies.
#[derive(Default)]
pub struct Facts {
    /// A quantity, or a position in `labels`; NaN where the label is empty.
    pub targets: Vec<f64>,
    /// 0 for a record that is not learned.
    pub weights: Vec<f64>,
    /// The classes that occur.
    pub labels: Vec<Label>,
    /// What a regressor's prediction starts from. The targets are what is left.
    pub offsets: Vec<f64>,
    pub times: Vec<Times>,
    pub segments: SegmentCodes,
    /// In no order, and perhaps several for one record.
    pub faults: Vec<Fault>,
}

/// The position of a column among the fields of a block.
fn field_of(block: &Block, column: &str) -> Option<usize> {
    block.fields().iter().position(|name| name == column)
}

/// Each record's cell of a column, with every spelling of a missing value made one.
#[inline(always)]
fn column<'a>(block: &'a Block, name: &Option<String>) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    let field = name.as_ref().and_then(|name| field_of(block, name));
    (0..block.len()).map(
        #[inline(always)]
        move |record| {
            let Some(field) = field else { return Cell::Missing };
            let cell = block.cell(record, field);
            if cells::is_missing(cell) { Cell::Missing } else { cell }
        },
    )
}

fn key(cell: Cell<'_>) -> Cow<'_, [u8]> {
    if let Cell::Text(text) = cell { text.into() } else { cells::spell(cell) }
}

/// A key of up to seven bytes as one number, which is quicker to hash and compare.
#[inline(always)]
fn short_key(cell: Cell) -> Option<u64> {
    match cell {
        Cell::Text(text) if text.len() < 8 => {
            Some(text.iter().fold(1, |key, &byte| key << 8 | u64::from(byte)))
        }
        Cell::Integer(whole @ -0xFFFF..=0xFFFF) => Some(whole as u64 | 0xFF << 56),
        Cell::Number(value @ (-1.0 | 0.0 | 1.0)) => Some(value as i64 as u64 | 0xFF << 56),
        Cell::Bool(flag) => Some(u64::from(flag) | 0xFE << 56),
        _ => None,
    }
}

/// The code of each spelling that a block has shown.
#[derive(Default)]
struct Codes<'a> {
    short: FxHashMap<u64, u32>,
    long: FxHashMap<Cow<'a, [u8]>, u32>,
}

impl<'a> Codes<'a> {
    /// The position in `values` of what `read` makes of the cell.
    #[inline(always)]
    fn code<T>(&mut self, cell: Cell<'a>, values: &mut Vec<T>, read: impl FnOnce() -> T) -> u32 {
        let add = || {
            values.push(read());
            values.len() as u32 - 1
        };
        match short_key(cell) {
            Some(key) => *self.short.entry(key).or_insert_with(add),
            None => *self.long.entry(key(cell)).or_insert_with(add),
        }
    }
}

impl Facts {
    pub fn read(&mut self, setup: &Setup, block: &Block) {
        self.faults.clear();
        self.targets.clear();
        self.weights.clear();
        self.weights.resize(block.len(), 1.0);
        let label = setup.options.label.as_ref().filter(|_| setup.task() != Task::Unsupervised);
        if let Some(field) = label.and_then(|name| field_of(block, name)) {
            for record in block.lists(field) {
                self.reject(record, "the label has several values; a row takes one".into());
            }
        }
        match setup.task() {
            Task::Classification => self.read_classes(setup, block),
            Task::Regression => self.read_quantities(setup, block),
            Task::Unsupervised => self.targets.resize(block.len(), 0.0),
        }
        self.read_weights(setup, block);
        self.read_offsets(&setup.offset, block);
        for (target, offset) in self.targets.iter_mut().zip(&self.offsets) {
            *target -= offset;
        }
        self.read_times(setup, block);
        self.read_segments(setup, block);
    }

    /// Takes a record out of the run.
    #[cold]
    pub fn reject(&mut self, record: usize, cause: String) {
        self.faults.push(Fault { record, cause });
        self.weights[record..].iter_mut().take(1).for_each(|weight| *weight = 0.0);
    }

    #[inline(always)]
    fn accept(&mut self, record: usize, value: Result<f64, String>) -> f64 {
        value.unwrap_or_else(|cause| {
            self.reject(record, cause);
            0.0
        })
    }

    fn read_classes(&mut self, setup: &Setup, block: &Block) {
        let (mut codes, mut found) = (Codes::default(), Vec::new());
        for (record, cell) in column(block, &setup.options.label).enumerate() {
            if cell == Cell::Missing {
                self.targets.push(f64::NAN);
                self.weights[record] = 0.0;
                continue;
            }
            let code = codes.code(cell, &mut found, || setup.reading.class(cell));
            self.targets.push(code.into());
            if let Err(cause) = &found[code as usize] {
                self.reject(record, cause.clone());
            }
        }
        // The rows of an unreadable label weigh nothing, so its stand-in is never looked at.
        self.labels.clear();
        self.labels.extend(found.into_iter().map(|label| label.unwrap_or(Label::Integer(0))));
    }

    fn read_quantities(&mut self, setup: &Setup, block: &Block) {
        for (record, cell) in column(block, &setup.options.label).enumerate() {
            let target = if cell == Cell::Missing {
                self.weights[record] = 0.0;
                f64::NAN
            } else {
                self.accept(record, quantity("label", cell))
            };
            self.targets.push(target);
        }
    }

    fn read_weights(&mut self, setup: &Setup, block: &Block) {
        if setup.options.weight.is_none() {
            return;
        }
        for (record, cell) in column(block, &setup.options.weight).enumerate() {
            let weight = match cell {
                _ if self.weights[record] == 0.0 => continue,
                Cell::Missing if setup.optional_weight => continue,
                Cell::Missing => Err("the weight is empty; use 0 to leave a row out".into()),
                _ => match quantity("weight", cell) {
                    Ok(..0.0) => Err(format!("the weight {} is negative", quoted(cell))),
                    weight => weight,
                },
            };
            self.weights[record] = self.accept(record, weight);
        }
    }

    pub fn read_offsets(&mut self, name: &Option<String>, block: &Block) {
        self.offsets.clear();
        if name.as_ref().is_none_or(|name| field_of(block, name).is_none()) {
            return;
        }
        for (record, cell) in column(block, name).enumerate() {
            let given = (cell != Cell::Missing).then(|| quantity("initial prediction", cell));
            let offset = self.accept(record, given.unwrap_or(Ok(0.0)));
            self.offsets.push(offset);
        }
    }

    fn read_times(&mut self, setup: &Setup, block: &Block) {
        self.times.clear();
        let options = &setup.options;
        if options.time.is_none() {
            return;
        }
        let cells = column(block, &options.time).zip(column(block, &options.label_time));
        for (record, (time, arrival)) in cells.enumerate() {
            let now = self.accept(record, instant("time", time, options.day_first));
            let due = match (arrival, options.delay) {
                (Cell::Missing, Some(delay)) => Ok(now + delay),
                _ if self.weights[record] == 0.0 => Ok(now),
                (Cell::Missing, None) => {
                    Err("the label's time is empty; add --delay to say when such labels arrive"
                        .into())
                }
                _ => instant("label's time", arrival, options.day_first),
            };
            let due = self.accept(record, due);
            self.times.push(Times { now, due });
        }
    }

    fn read_segments(&mut self, setup: &Setup, block: &Block) {
        let SegmentCodes { names, codes } = &mut self.segments;
        names.clear();
        codes.clear();
        if setup.options.segment.is_some() {
            let mut known = Codes::default();
            let code = |cell| known.code(cell, names, || word(Cell::Text(&cells::spell(cell))));
            codes.extend(column(block, &setup.options.segment).map(code));
        }
    }
}

fn instant(what: &str, cell: Cell, day_first: Option<bool>) -> Result<f64, String> {
    cells::seconds(cell, day_first).ok_or_else(|| {
        let cause = if day_first.is_some() && cells::seconds(cell, None).is_some() {
            "has its day and month in the other order"
        } else if cells::seconds(cell, Some(true)).is_some() {
            "could start with the day or the month; say which with --day-first or --month-first"
        } else {
            "is neither a number nor a date such as 2024-05-31 14:00"
        };
        format!("the {what} {} {cause}", quoted(cell))
    })
}
