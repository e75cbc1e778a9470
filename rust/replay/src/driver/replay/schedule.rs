//! When a run takes a new frozen copy of its models, and when its metrics begin.

use onepass_core::{Error, Result, stored_as};

use crate::driver::labels::{LabelColumns, Setup, Times};
use crate::driver::options::Span;
use crate::source::Block;

/// A copy of the default model costs as much as learning about 12,000 rows. So copies for the
/// frozen metrics are at least the first of these apart, and in a long log the second.
const COPY_GAPS: [f64; 2] = [1e4, 1e6];

/// A place in a block at which the models are frozen anew.
#[derive(Clone, Copy)]
pub struct Refresh {
    /// The first record that the new copy scores.
    pub record: usize,
    /// The copy has the labels that arrived by this time.
    pub time: f64,
    /// The steps of the block that the copy has taken.
    pub step: usize,
    /// Whether any of them, or any earlier one, had a label.
    pub has_learned: bool,
    /// Whether the copy is held on to, for the columns that matter.
    pub is_held: bool,
}

/// A length of the log: in rows, or in the unit of its time column.
#[derive(Clone, Copy)]
struct Period {
    length: f64,
    is_time: bool,
}

stored_as!(Period { "length" => length, "is_time" => is_time });

impl Period {
    fn of(span: Span, setup: &Setup) -> Self {
        match span {
            Span::Rows(rows) => Self { length: rows as f64, is_time: false },
            Span::Seconds(seconds) => Self { length: setup.in_time_unit(seconds), is_time: true },
        }
    }
}

/// The good rows of a block, which follow `first` others.
#[derive(Clone, Copy)]
pub struct BlockRows<'a> {
    pub first: u64,
    pub records: &'a [u32],
    /// By record.
    pub times: &'a [Times],
    /// By record, if there are groups: whether it is in that of the row before.
    pub continues: &'a [bool],
}

impl BlockRows<'_> {
    /// Each row's time, or its number in the log.
    fn positions(self, by_time: bool) -> impl Iterator<Item = f64> {
        self.records.iter().zip(self.first..).map(move |(&record, row)| match by_time {
            true => self.times[record as usize].now,
            false => row as f64,
        })
    }
}

/// The refreshes that the user asked for, or else those for the frozen metrics.
pub struct Schedule {
    period: Option<Period>,
    /// The row or time of the next one.
    next: f64,
    /// The rows that the model had learned before this run.
    earlier_rows: f64,
    /// The first row at which another copy is held.
    next_held: u64,
}

stored_as!(Schedule { "period" => period, "next" => next, "earlier_rows" => earlier_rows, "next_held" => next_held });

impl Schedule {
    pub fn new(setup: &Setup, earlier_rows: u64) -> Self {
        let period = setup.options.update_every.map(|span| Period::of(span, setup));
        let next = match period {
            Some(_) => f64::NEG_INFINITY,
            // Even a short log has rows left to score.
            None => (setup.sample_rows / 2).saturating_sub(earlier_rows) as f64,
        };
        Self { period, next, earlier_rows: earlier_rows as f64, next_held: 0 }
    }

    fn period_in_time(&self) -> Option<f64> {
        self.period.filter(|period| period.is_time).map(|period| period.length)
    }

    /// Whether a block after so many `rows` may have a refresh. Its bad records are not known yet.
    pub fn may_refresh(&self, rows: u64, labels: &LabelColumns) -> bool {
        match self.period_in_time() {
            Some(_) => labels.times.iter().any(|times| times.now >= self.next),
            None => (rows + labels.weights.len() as u64) as f64 > self.next,
        }
    }

    /// Lists the refreshes of a block, as if each record were one step.
    pub fn advance(
        &mut self,
        block: &Block,
        rows: BlockRows,
        out: &mut Vec<Refresh>,
    ) -> Result<()> {
        let in_time = self.period_in_time();
        for ((now, &record), row) in
            rows.positions(in_time.is_some()).zip(rows.records).zip(rows.first..)
        {
            let record = record as usize;
            if now >= self.next && rows.continues.get(record) != Some(&true) {
                self.next = self.after(now);
                let time = in_time.map_or(f64::INFINITY, |period| self.next - period);
                let is_held = row >= self.next_held;
                if is_held {
                    self.next_held = row + row / 2;
                }
                out.push(Refresh { record, time, step: record, has_learned: true, is_held });
            } else if in_time.is_some_and(|period| now < self.next - 2.0 * period) {
                return Err(Error::Input(format!(
                    "{}: the log is not in order of time, so this row would be predicted by a \
                     model from after it; sort the log",
                    block.place(record)
                )));
            }
        }
        Ok(())
    }

    fn after(&self, now: f64) -> f64 {
        match self.period {
            Some(Period { length, .. }) => ((now / length).floor() + 1.0) * length,
            None => {
                let age = self.earlier_rows + now;
                now + (2.0 * age).clamp(COPY_GAPS[0], COPY_GAPS[1].max((age / 8.0).floor()))
            }
        }
    }
}

/// The start of the log that the metrics leave out.
#[derive(Default)]
pub struct Warmup {
    /// Until it is over.
    period: Option<Period>,
    /// The time or number of the first row.
    start: Option<f64>,
}

stored_as!(Warmup { "period" => period, "start" => start });

impl Warmup {
    pub fn new(setup: &Setup) -> Self {
        Self { period: setup.options.warmup.map(|span| Period::of(span, setup)), start: None }
    }

    /// How many leading rows of the next block it covers.
    pub fn advance(&mut self, rows: BlockRows) -> usize {
        let Some(Period { length, is_time }) = self.period else { return 0 };
        let is_over = |now| now >= *self.start.get_or_insert(now) + length;
        let end = rows.positions(is_time).position(is_over);
        self.period.take_if(|_| end.is_some());
        end.unwrap_or(rows.records.len())
    }
}
