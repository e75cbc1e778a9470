//! The times of evenly spaced rows, so that a report can put time on its axes.

use onepass_core::encode::{Encoder, Kind, cells, day_order};
use onepass_core::stored_as;

use super::block::PreparedBlock;
use crate::driver::labels::Setup;
use crate::with_records;

const MOST_MARKS: u64 = 256;
const MOST_COLUMNS: usize = 4;

/// For each column that may be the log's clock, a count of rows and the time of the last of them.
#[derive(Clone, Default)]
pub struct Timeline {
    rows: u64,
    pub columns: Vec<(String, Vec<(u64, f64)>)>,
}

stored_as!(Timeline { "rows" => rows, "columns" => columns });

impl Timeline {
    /// Follows the `time` option, or else the columns that `encoder` reads as timestamps.
    pub fn new(setup: &Setup, encoder: Option<&Encoder>) -> Self {
        let mut names = Vec::from_iter(setup.options.log.time.clone());
        if names.is_empty() {
            let columns = encoder.into_iter().flat_map(Encoder::columns);
            let times = columns.filter(|column| column.kind == Kind::Time);
            names.extend(times.map(|column| column.name).take(MOST_COLUMNS));
        }
        Self { rows: 0, columns: names.into_iter().map(|name| (name, Vec::new())).collect() }
    }

    pub fn add(&mut self, setup: &Setup, PreparedBlock { block, rows, .. }: &PreparedBlock) {
        if rows.is_empty() {
            return;
        }
        let first = self.rows;
        self.rows += rows.len() as u64;
        let stride = self.rows.div_ceil(MOST_MARKS).next_power_of_two();
        for (name, marks) in &mut self.columns {
            marks.retain(|(count, _)| (count - 1).is_multiple_of(stride));
            let Some(field) = block.field(name) else { continue };
            let day_first = with_records!(block, records => day_order::day_first(records, field));
            let spaced = (first.next_multiple_of(stride)..self.rows - 1).step_by(stride as usize);
            marks.extend(spaced.chain([self.rows - 1]).filter_map(|row| {
                let cell = block.cell(rows[(row - first) as usize] as usize, field).untyped();
                Some((row + 1, cells::seconds(cell, day_first.or(setup.options.day_first))?))
            }));
        }
    }
}
