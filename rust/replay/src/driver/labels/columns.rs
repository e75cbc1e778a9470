//! What the driver reads from a block besides the features: labels, weights, times and segments.

use std::borrow::Cow;
use std::sync::Arc;

use onepass_core::data::label::Label;
use onepass_core::data::records::{Cell, Records};
use onepass_core::data::rows::MAX_MAGNITUDE;
use onepass_core::encode::cells::{self, word};
use onepass_core::encode::{Arrival, GroupKey, Outcome, day_order};
use onepass_core::eval::SegmentCodes;
use onepass_core::learn::settings::Task;
use rustc_hash::FxHashMap;

use super::kind::{quantity, quoted};
use super::occurrences::occurred;
use super::setup::Setup;
use crate::driver::counts::{BadRecord, drop_bad};
use crate::source::Block;
use crate::with_records;

/// When a row happened, and when its label is due.
#[derive(Clone, Copy)]
pub struct Times {
    pub now: f64,
    pub due: f64,
}

/// One entry per record, in each list that applies.
#[derive(Default)]
pub struct LabelColumns {
    /// A quantity, or a position in `classes`; NaN where the label is empty.
    pub targets: Vec<f64>,
    /// 0 for a record that is not learned.
    pub weights: Vec<f64>,
    /// The classes that occur in the block.
    pub classes: Vec<Label>,
    /// Those of the whole run, among which the ordered stage gives each target its position.
    pub all_classes: Arc<Vec<Label>>,
    /// What a regressor's prediction starts from. The targets are what is left.
    pub offsets: Vec<f64>,
    pub times: Vec<Times>,
    /// When the labels that have a time of their own arrived, if the others take a delay.
    pub arrivals: Vec<Option<f64>>,
    pub segments: SegmentCodes,
    pub groups: Vec<GroupKey>,
    /// Whether a row is in the group of the good one before it. The ordered stage finds this.
    pub continues: Vec<bool>,
    /// In no order, and perhaps several for one record.
    pub bad: Vec<BadRecord>,
}

/// Each record's cell of a column, with every spelling of a missing value made one.
#[inline(always)]
fn column<'a>(block: &'a Block, name: &Option<String>) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    let field = name.as_ref().and_then(|name| block.field(name));
    (0..block.len()).map(move |record| with_records!(block, own => cell_of(own, record, field)))
}

/// Runs a loop over a [`column`] in a copy for each kind of block, where a cell stays in registers.
macro_rules! for_each_cell {
    (($record:ident, $cell:ident) in $block:expr, $name:expr => $body:expr) => {{
        let field = $name.as_ref().and_then(|name| $block.field(name));
        with_records!($block, records => for $record in 0..records.len() {
            let $cell = cell_of(records, $record, field);
            $body
        })
    }};
}

#[inline(always)]
fn cell_of(records: &impl Records, record: usize, field: Option<usize>) -> Cell<'_> {
    let Some(field) = field else { return Cell::Missing };
    let cell = records.cell(record, field).untyped();
    if cells::is_missing(cell) { Cell::Missing } else { cell }
}

/// A number or a short word as its type and its bits, which need no spelling to be compared.
#[inline(always)]
fn bits(cell: Cell) -> Option<(u8, u64)> {
    match cell {
        Cell::Text(text) if text.len() < 8 => {
            Some((0, text.iter().fold(1, |bits, &byte| bits << 8 | u64::from(byte))))
        }
        Cell::Integer(whole) => Some((1, whole as u64)),
        Cell::Number(number) => Some((2, number.to_bits())),
        Cell::Bool(flag) => Some((3, flag.into())),
        _ => None,
    }
}

/// The different cells of a column, each read once.
struct Distinct<'a, T> {
    by_bits: FxHashMap<(u8, u64), u32>,
    by_text: FxHashMap<Cow<'a, [u8]>, u32>,
    values: Vec<T>,
}

impl<'a, T> Distinct<'a, T> {
    fn new() -> Self {
        Self { by_bits: FxHashMap::default(), by_text: FxHashMap::default(), values: Vec::new() }
    }

    /// The position in `values` of what `read` makes of the cell.
    #[inline(always)]
    fn code(&mut self, cell: Cell<'a>, read: impl FnOnce(Cell) -> T) -> u32 {
        match bits(cell).and_then(|bits| self.by_bits.get(&bits)) {
            Some(&code) => code,
            None => self.find_or_add(cell.rebuilt(), read),
        }
    }

    #[inline(never)]
    fn find_or_add(&mut self, cell: Cell<'a>, read: impl FnOnce(Cell) -> T) -> u32 {
        let add = || {
            self.values.push(read(cell));
            self.values.len() as u32 - 1
        };
        match (bits(cell), cell) {
            (Some(bits), _) => *self.by_bits.entry(bits).or_insert_with(add),
            (None, Cell::Text(text)) => *self.by_text.entry(text.into()).or_insert_with(add),
            (None, _) => *self.by_text.entry(cells::spell(cell)).or_insert_with(add),
        }
    }
}

impl LabelColumns {
    pub fn read(&mut self, setup: &Setup, block: &Block) {
        self.bad.clear();
        self.targets.clear();
        self.weights.clear();
        self.weights.resize(block.len(), 1.0);
        if let Some(field) = setup.label().and_then(|name| block.field(name)) {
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
        self.read_exposures(setup, block);
        self.read_times(setup, block);
        self.read_segments(setup, block);
        self.read_groups(setup, block);
    }

    /// Takes a record out of the run.
    #[cold]
    pub fn reject(&mut self, record: usize, cause: String) {
        self.bad.push(BadRecord { record, cause });
        if let Some(weight) = self.weights.get_mut(record) {
            *weight = 0.0;
        }
    }

    /// Whether a record has been taken out. The bad records must be in order.
    #[inline]
    pub fn is_bad(&self, record: usize) -> bool {
        self.bad.binary_search_by_key(&record, |bad| bad.record).is_ok()
    }

    /// A record's label as history sees it, and when that arrives. The bad records must be in order.
    pub fn outcome(&self, setup: &Setup, record: usize) -> (Outcome<'_>, Arrival) {
        if self.is_bad(record) {
            return (Outcome::Omitted, Arrival::Prompt);
        }
        let target = self.targets[record];
        let outcome = match setup.task() {
            _ if target.is_nan() => Outcome::Unlabelled,
            _ if self.weights[record] == 0.0 => Outcome::Omitted,
            Task::Classification => Outcome::Class(&self.all_classes[target as usize]),
            Task::Regression => {
                Outcome::Quantity(target + self.offsets.get(record).unwrap_or(&0.0))
            }
            Task::Unsupervised => Outcome::Unlabelled,
        };
        let group = self.groups.get(record).copied();
        let arrival = match self.times.get(record).filter(|_| setup.has_late_labels()) {
            _ if !setup.holds_labels() => Arrival::Prompt,
            Some(&Times { now, due }) => Arrival::At { now, due, group },
            None => Arrival::AfterRows { delay: setup.delay().unwrap_or(0.0), group },
        };
        (outcome, arrival)
    }

    /// Removes the entries of the bad records, which must be in order.
    pub fn drop_bad_records(&mut self) {
        drop_bad(&mut self.targets, &self.bad);
        drop_bad(&mut self.weights, &self.bad);
        drop_bad(&mut self.offsets, &self.bad);
        drop_bad(&mut self.segments.codes, &self.bad);
        drop_bad(&mut self.continues, &self.bad);
    }

    /// Lets each row of the first class stand for those that a log with this `rate` left out.
    pub fn restore_negatives(&mut self, rate: f64) {
        let rows = self.weights.iter_mut().zip(&self.targets);
        rows.filter(|(_, target)| **target == 0.0).for_each(|(weight, _)| *weight /= rate);
    }

    #[inline(always)]
    fn accept(&mut self, record: usize, value: Result<f64, String>) -> f64 {
        value.unwrap_or_else(|cause| {
            self.reject(record, cause);
            0.0
        })
    }

    fn read_classes(&mut self, setup: &Setup, block: &Block) {
        let field = setup.label().and_then(|name| block.field(name));
        let mut found = Distinct::new();
        with_records!(block, records => for record in 0..block.len() {
            let cell = field.map_or(Cell::Missing, |field| records.cell(record, field).untyped());
            let class = |cell: Cell| setup.kind.is_label(cell).then(|| setup.kind.class(cell));
            let code = found.code(cell, class);
            self.targets.push(code.into());
            match &found.values[code as usize] {
                Some(Ok(_)) => {}
                Some(Err(cause)) => self.reject(record, cause.clone()),
                None => (self.targets[record], self.weights[record]) = (f64::NAN, 0.0),
            }
        });
        // The rows of an empty or unreadable label weigh nothing, so its stand-in is never looked at.
        let classes = found.values.into_iter().map(|class| class.and_then(Result::ok));
        self.classes = classes.map(|class| class.unwrap_or(Label::Integer(0))).collect();
    }

    fn read_quantities(&mut self, setup: &Setup, block: &Block) {
        for_each_cell!((record, cell) in block, setup.options.label => {
            let target = if matches!(cell, Cell::Missing) {
                self.weights[record] = 0.0;
                f64::NAN
            } else {
                let label = match quantity("label", cell.rebuilt()) {
                    Ok(number) if number < 0.0 && setup.are_counts => Err(format!(
                        "the label {} is negative; the Poisson loss is for counts and rates",
                        quoted(cell.rebuilt())
                    )),
                    label => label,
                };
                self.accept(record, label)
            };
            self.targets.push(target);
        })
    }

    fn read_weights(&mut self, setup: &Setup, block: &Block) {
        if setup.options.log.weight.is_none() {
            return;
        }
        for_each_cell!((record, cell) in block, setup.options.log.weight => {
            let weight = match cell {
                _ if self.weights[record] == 0.0 => continue,
                Cell::Missing if setup.optional_weight => continue,
                Cell::Missing => Err("the weight is empty; use 0 to leave a row out".into()),
                _ => match quantity("weight", cell.rebuilt()) {
                    Ok(..0.0) => Err(format!("the weight {} is negative", quoted(cell.rebuilt()))),
                    weight => weight,
                },
            };
            self.weights[record] = self.accept(record, weight);
        })
    }

    /// A count over an exposure is a rate that weighs as much as the exposure.
    fn read_exposures(&mut self, setup: &Setup, block: &Block) {
        if setup.options.log.exposure.is_none() {
            return;
        }
        for (record, cell) in column(block, &setup.options.log.exposure).enumerate() {
            let count = self.targets[record];
            let exposure = match cell {
                _ if self.weights[record] == 0.0 => continue,
                Cell::Missing => Err("the exposure is empty".into()),
                _ => match quantity("exposure", cell) {
                    Ok(own) if own < 0.0 || count.abs() > own * MAX_MAGNITUDE => {
                        Err(format!("the exposure {} must be above 0", quoted(cell)))
                    }
                    exposure => exposure,
                },
            };
            let exposure = self.accept(record, exposure);
            self.targets[record] = if exposure > 0.0 { count / exposure } else { 0.0 };
            self.weights[record] = (self.weights[record] * exposure).min(MAX_MAGNITUDE);
        }
    }

    pub fn read_offsets(&mut self, name: &Option<String>, block: &Block) {
        self.offsets.clear();
        if name.as_ref().and_then(|name| block.field(name)).is_none() {
            return;
        }
        for_each_cell!((record, cell) in block, name => {
            let offset = match cell {
                Cell::Missing => 0.0,
                _ => self.accept(record, quantity("initial prediction", cell.rebuilt())),
            };
            self.offsets.push(offset);
        })
    }

    fn read_times(&mut self, setup: &Setup, block: &Block) {
        self.times.clear();
        self.arrivals.clear();
        let options = &setup.options;
        if options.log.time.is_none() {
            return;
        }
        let times = |name| {
            column(block, name).map(|cell| match cell {
                Cell::Time(time) if !setup.times_keep_zones => Cell::Time(time.truncated()),
                _ => cell,
            })
        };
        let label_time = setup.label_time();
        let [time_order, arrival_order] = [&options.log.time, label_time]
            .map(|name| shown_day_first(block, name).or(options.day_first));
        let delay = setup.delay();
        let in_order = setup.options.log.in_order;
        for (record, (time, arrival)) in times(&options.log.time).zip(times(label_time)).enumerate()
        {
            let now = self.accept(record, instant("time", time, time_order));
            let arrival = match arrival {
                Cell::Missing if delay.is_some() => None,
                _ if self.weights[record] == 0.0 || !setup.has_late_labels() => None,
                _ if in_order && occurred(arrival) == Some(false) => None,
                Cell::Missing => {
                    Some(Err("the label's time is empty; add --delay to say how long \
                              a row waits before it counts as having none, as 7d"
                        .into()))
                }
                _ => Some(instant("label's time", arrival, arrival_order)),
            };
            let arrival = arrival.map(|time| self.accept(record, time));
            let due = arrival.unwrap_or(now + delay.unwrap_or(0.0));
            self.times.push(Times { now, due });
            self.arrivals.extend(in_order.then_some(arrival));
        }
    }

    fn read_groups(&mut self, setup: &Setup, block: &Block) {
        let Some(name) = &setup.options.log.group else { return };
        for record in block.field(name).map(|field| block.lists(field)).unwrap_or_default() {
            self.reject(record, "the group has several values; a row is in one".into());
        }
        self.groups = column(block, &setup.options.log.group).map(GroupKey::of).collect();
    }

    fn read_segments(&mut self, setup: &Setup, block: &Block) {
        if setup.options.segment.is_none() {
            return;
        }
        let mut found = Distinct::new();
        let code = |cell| found.code(cell, |cell| word(Cell::Text(&cells::spell(cell))));
        let codes = column(block, &setup.options.segment).map(code).collect();
        self.segments = SegmentCodes { names: found.values, codes };
    }
}

/// Whether the day comes first in a column, as its own file or frame shows.
fn shown_day_first(block: &Block, name: &Option<String>) -> Option<bool> {
    let field = block.field(name.as_ref()?)?;
    with_records!(block, records => day_order::day_first(records, field))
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
