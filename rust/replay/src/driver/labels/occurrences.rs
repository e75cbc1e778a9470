//! Labels that are written only where something happened, as a join with conversions leaves them.

use onepass_core::data::positive::is_affirmative;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::{cells, time};

/// So many empty cells show that a column of ones leaves out its zeros.
const FEWEST_GAPS: usize = 20;
/// The rows of each kind that show a column to be filled in with the label.
const FEWEST_WITH: usize = 3;
const FEWEST_WITHOUT: usize = 50;

/// Whether a cell tells of an occurrence, if it can be read so. Logs also write 0 or -1 for none.
pub fn occurred(cell: Cell) -> Option<bool> {
    if cells::is_missing(cell) {
        return Some(false);
    }
    let count = cells::seconds(cell, Some(true)).map(|count| count > 0.0);
    count.or_else(|| is_affirmative(&cells::word(cell)).then_some(true))
}

/// Whether the `labels` that a sample of so many `rows` has are times, or all 1, among gaps.
/// Only to a `new` model can ones alone show that the zeros were left out.
pub fn are_shown(labels: &[Cell], rows: usize, new: bool) -> bool {
    let gaps = rows - labels.len();
    let all = |is: fn(Cell) -> bool| !labels.is_empty() && labels.iter().all(|&cell| is(cell));
    let are_mostly_gaps = gaps >= FEWEST_GAPS.max(labels.len()) && labels.len() >= FEWEST_WITH;
    10 * gaps >= rows && all(is_date) || are_mostly_gaps && (all(is_epoch) || new && all(is_yes))
}

/// Whether the `labels` of occurrences say when they happened.
pub fn are_times(labels: &[Cell]) -> bool {
    labels.first().is_some_and(|&first| is_date(first) || is_epoch(first))
}

fn is_date(cell: Cell) -> bool {
    match cell {
        Cell::Text(text) => cells::number(cell).is_none() && time::read(text, Some(true)).is_some(),
        _ => matches!(cell, Cell::Time(_)),
    }
}

fn is_epoch(cell: Cell) -> bool {
    cells::number(cell).and_then(time::usual_epoch).is_some()
}

fn is_yes(cell: Cell) -> bool {
    cells::number(cell).map_or_else(|| is_affirmative(&cells::word(cell)), |number| number == 1.0)
}

/// The columns that are filled in when the `marker` is, such as an order's amount: they have one
/// value or none wherever nothing occurred, and nearly always another where something did.
pub fn filled_in_with(sample: &RecordList, marker: &str) -> Vec<String> {
    let Some(marker) = sample.find_field(marker) else { return Vec::new() };
    let (with, without): (Vec<_>, Vec<_>) = (0..sample.len())
        .partition(|&row| occurred(sample.cell(row, marker).untyped()) != Some(false));
    if with.len() < FEWEST_WITH || without.len() < FEWEST_WITHOUT {
        return Vec::new();
    }
    let follows = |field: usize| {
        let value = |row: usize| {
            let cell = sample.cell(row, field).untyped();
            (!cells::is_missing(cell)).then(|| cells::spell(cell))
        };
        let blank = value(without[0]);
        let still_blank = with.iter().filter(|&&row| value(row) == blank);
        still_blank.take(with.len() / 10 + 1).count() <= with.len() / 10
            && without.iter().all(|&row| value(row) == blank)
    };
    let fields = sample.fields().iter().enumerate();
    fields.filter(|&(field, _)| follows(field)).map(|(_, name)| name.clone()).collect()
}

/// Whether a tenth of the rows have no `label_time`, and all but one in a hundred of those have the
/// same `label`: the default, for an event that nothing came of.
pub fn untimed_rows_agree(sample: &RecordList, label: &str, label_time: &str) -> bool {
    let [label, label_time] = [label, label_time].map(|name| sample.find_field(name));
    let cell = |row, field: Option<usize>| field.map_or(Cell::Missing, |at| sample.cell(row, at));
    let untimed =
        (0..sample.len()).filter(|&row| occurred(cell(row, label_time).untyped()) == Some(false));
    let mut labels = Vec::from_iter(untimed.map(|row| cells::spell(cell(row, label))));
    labels.sort_unstable();
    let commonest = labels.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(0);
    10 * labels.len() >= sample.len() && 100 * commonest >= 99 * labels.len()
}
