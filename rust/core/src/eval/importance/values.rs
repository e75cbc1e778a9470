//! What each value of a column does to the prediction: its partial dependence (Friedman 2001).

use std::collections::BTreeMap;

use serde::Serialize;

use super::Shuffler;
use super::sample::{SampledRow, draw_records};
use crate::Result;
use crate::base::random::Random;
use crate::base::simd::argmax;
use crate::data::label::Label;
use crate::data::records::{Cell, Records};
use crate::encode::{Kind, cells, time};

/// A value that fewer sampled rows have is rare, and is not named.
const FEWEST_ROWS: usize = 10;
/// A column with more values in the sample may be an identifier, so none of them is named.
const MANY_VALUES: usize = 256;
/// This many of the commonest values are tried, each in so many rows.
const TRIED_VALUES: usize = 32;
const TRIED_ROWS: usize = 256;
const LISTED_VALUES: usize = 3;
/// A quantity with more values than this is cut into ranges with equal shares of the rows.
const RANGES: usize = 6;

/// What one value of a column does.
#[derive(Clone, Debug, Serialize)]
pub struct ValueEffect {
    /// The column's name.
    pub column: String,
    /// Such as `abc`, `3 to 4.5`, `hour 13` or `(missing)`.
    pub value: String,
    /// The share of the rows that have it.
    pub share: f64,
    /// How far the mean prediction would move if every row had it.
    pub effect: f64,
    /// Of more than two classes, the one that it favours most.
    pub label: Option<Label>,
}

/// The values of `column` with the largest effects, of those that may be shown.
pub(super) fn strongest(
    shuffler: &mut Shuffler,
    rows: &[SampledRow],
    column: usize,
    positive: usize,
) -> Result<Vec<ValueEffect>> {
    let weight = |rows: &[SampledRow]| rows.iter().map(|row| row.weight).sum::<f64>();
    let mut groups = Vec::from_iter(group_by_value(shuffler, rows, column));
    groups.retain(|(_, rows)| rows.len() >= FEWEST_ROWS);
    groups.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
    groups.truncate(TRIED_VALUES);

    let mut random = Random::new(0, 1);
    let records = draw_records(rows, TRIED_ROWS, &mut random);
    let mut mean_with = |donors: &[SampledRow]| -> Result<Vec<f64>> {
        let donors = draw_records(donors, TRIED_ROWS, &mut random);
        let predictions = shuffler.predict(&records, column, &donors)?;
        let width = predictions.len() / TRIED_ROWS;
        let total = |at| predictions.iter().skip(at).step_by(width).sum::<f64>();
        Ok((0..width).map(|at| total(at) / TRIED_ROWS as f64).collect())
    };
    let means = groups.iter().map(|(_, own)| mean_with(own)).collect::<Result<Vec<_>>>()?;
    // The overall mean is put together from the groups, which is far steadier than drawing it.
    let is_grouped = |row: &SampledRow| {
        groups.iter().any(|(_, own)| own.binary_search_by_key(&row.record, |r| r.record).is_ok())
    };
    let others = Vec::from_iter(rows.iter().copied().filter(|row| !is_grouped(row)));
    let of_others = (!others.is_empty()).then(|| mean_with(&others)).transpose()?;
    let shares = Vec::from_iter(groups.iter().map(|(_, own)| weight(own) / weight(rows)));
    let parts = means.iter().zip(shares.iter().copied());
    let parts = parts.chain(of_others.iter().map(|mean| (mean, weight(&others) / weight(rows))));
    let overall = |at: usize| parts.clone().map(|(mean, share)| share * mean[at]).sum::<f64>();

    let classes = shuffler.holdout.classes;
    let describe = |(at, (value, _)): (usize, &(String, _))| {
        let shifts = Vec::from_iter(means[at].iter().zip(0..).map(|(own, at)| own - overall(at)));
        // A class that the model never met has a score of minus infinity.
        let shifts = Vec::from_iter(shifts.iter().map(|&s| if s.is_finite() { s } else { 0.0 }));
        let (effect, label) = match (&shifts[..], classes.len()) {
            (&[score], 2) if positive == 0 => (-score, None),
            (&[only], _) => (only, None),
            (_, 2) => (shifts[positive], None),
            _ => (shifts[argmax(&shifts)], classes.get(argmax(&shifts)).cloned()),
        };
        let column = shuffler.columns.names[column].clone();
        ValueEffect { column, value: value.clone(), share: shares[at], effect, label }
    };
    let mut effects = Vec::from_iter(groups.iter().enumerate().map(describe));
    effects.sort_by(|a, b| b.effect.abs().total_cmp(&a.effect.abs()));
    effects.truncate(LISTED_VALUES);
    Ok(effects)
}

/// The rows that have each value, or range of values, that may be shown.
fn group_by_value(
    shuffler: &Shuffler,
    rows: &[SampledRow],
    column: usize,
) -> BTreeMap<String, Vec<SampledRow>> {
    let encoder = shuffler.holdout.encoder;
    let records = shuffler.holdout.sample.records();
    let field = shuffler.columns.fields[column];
    let name = &records.fields()[field];
    let kind = encoder.columns().into_iter().find(|own| own.name == *name).map(|own| own.kind);
    let is_quantity = kind == Some(Kind::Number) || column != field;

    // A row with a list of values is in no group.
    let only_cell = |row: &SampledRow| {
        let mut own = Vec::new();
        shuffler.columns.visit(records, row.record, |at, cell| {
            own.extend((at == column).then_some(cell.untyped()));
        });
        (own.len() < 2).then(|| (*row, own.pop().unwrap_or(Cell::Missing)))
    };
    let cells = Vec::from_iter(rows.iter().filter_map(only_cell));
    let numbers = cells.iter().filter_map(|(row, cell)| Some((cells::number(*cell)?, row.weight)));
    let cuts = if is_quantity { cuts(numbers.collect()) } else { Vec::new() };

    let mut groups = BTreeMap::<String, Vec<_>>::new();
    for (row, cell) in cells {
        let value = match cells::number(cell) {
            _ if cells::is_missing(cell) => Some("(missing)".into()),
            _ if kind == Some(Kind::Time) => time::hour(cell).map(|hour| format!("hour {hour}")),
            Some(number) if !cuts.is_empty() => Some(range(&cuts, number)),
            _ => Some(String::from_utf8_lossy(&cells::spell(cell)).into_owned()),
        };
        if let Some(value) = value {
            groups.entry(value).or_default().push(row);
        }
    }
    let is_identifier = groups.len() > MANY_VALUES;
    // A range tells no row's own value, however many digits it has.
    let told = |value: &'_ String| if cuts.is_empty() { value.clone() } else { String::new() };
    groups.retain(|value, _| !is_identifier && encoder.may_show(name, told(value).as_bytes()));
    groups
}

/// Round numbers that cut weighted `numbers` into even ranges; none if there are few values.
fn cuts(mut numbers: Vec<(f64, f64)>) -> Vec<f64> {
    numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
    if numbers.chunk_by(|a, b| a.0 == b.0).count() <= TRIED_VALUES {
        return Vec::new();
    }
    let per_range = numbers.iter().map(|&(_, weight)| weight).sum::<f64>() / RANGES as f64;
    let mut below = 0.0;
    let mut bounds = vec![numbers[0].0];
    for run in numbers.chunk_by(|a, b| a.0 == b.0) {
        if below >= per_range {
            bounds.push(run[0].0);
            below = 0.0;
        }
        below += run.iter().map(|&(_, weight)| weight).sum::<f64>();
    }
    // Each keeps the digits that tell it from the one before.
    let rounded = |pair: &[f64]| {
        let decimals = -((pair[1] - pair[0]) / 2.0).log10().floor() as i32;
        let scale = 10f64.powi(decimals.abs());
        match decimals {
            0.. => (pair[1] * scale).round() / scale + 0.0,
            _ => (pair[1] / scale).round() * scale + 0.0,
        }
    };
    let mut cuts = Vec::from_iter(bounds.windows(2).map(rounded));
    cuts.dedup_by(|later, earlier| later <= earlier);
    cuts
}

fn range(cuts: &[f64], number: f64) -> String {
    match cuts.split_at(cuts.partition_point(|&cut| cut <= number)) {
        ([.., low], [high, ..]) => format!("{low} to {high}"),
        ([.., low], []) => format!("{low} or more"),
        ([], above) => format!("below {}", above[0]),
    }
}
