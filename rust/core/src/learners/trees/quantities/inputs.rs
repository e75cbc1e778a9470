//! A row as the leaves' linear models take it: the z-score of each number, and for a category that
//! of its mean target. A missing value is 0.

use serde::{Deserialize, Serialize};

use crate::base::moments::Moments;
use crate::base::robust::RobustMoments;
use crate::learners::columns::schema::{Schema, code};

/// Inputs are clipped here, so that no model extrapolates far.
const FURTHEST: f64 = 4.0;
/// Codes share this many means, by their remainder.
const CATEGORIES: usize = 1 << 10;
/// A category's mean is shrunk as if it had this many more rows at the mean of all.
const PRIOR_ROWS: f64 = 2.0;
/// After as many rows, the scales are only worked out this often.
const RESCALE_EVERY: u64 = 32;

#[derive(Clone, Serialize, Deserialize)]
enum Column {
    Number {
        values: RobustMoments,
        mean: f64,
        per_deviation: f64,
    },
    /// For each code, its rows and the sum of their targets' z-scores.
    Category(Vec<(f64, f64)>),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scaler {
    columns: Vec<Column>,
    rows: u64,
    grown_bytes: usize,
}

impl Scaler {
    pub fn widen(&mut self, schema: &Schema) {
        for column in self.columns.len()..schema.width {
            self.columns.push(match schema.holds_codes(column) {
                true => Column::Category(Vec::new()),
                false => {
                    Column::Number { values: Default::default(), mean: 0.0, per_deviation: 0.0 }
                }
            });
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.columns[..]) + self.grown_bytes
    }

    pub fn scale(&self, row: &[f64], inputs: &mut Vec<f64>) {
        inputs.clear();
        inputs.extend(self.columns.iter().zip(row).map(|(column, &value)| {
            let score = match column {
                _ if value.is_nan() => 0.0,
                Column::Number { mean, per_deviation, .. } => (value - mean) * per_deviation,
                Column::Category(totals) => {
                    let total = code(value).and_then(|code| totals.get(code as usize % CATEGORIES));
                    total.map_or(0.0, |(rows, sum)| sum / (rows + PRIOR_ROWS))
                }
            };
            score.clamp(-FURTHEST, FURTHEST)
        }));
    }

    /// Takes a `row` whose target is `y`, among all `targets`. Returns whether it grew.
    pub fn learn(&mut self, row: &[f64], y: f64, targets: &Moments) -> bool {
        self.rows += 1;
        let rescales = self.rows < RESCALE_EVERY || self.rows.is_multiple_of(RESCALE_EVERY);
        let score = targets.standardised(y);
        let bytes = self.grown_bytes;
        for (column, &value) in self.columns.iter_mut().zip(row) {
            match column {
                Column::Number { values, mean, per_deviation } => {
                    if !value.is_nan() {
                        values.add(value, 1.0);
                    }
                    if rescales {
                        let deviation = values.deviation();
                        *mean = values.mean();
                        *per_deviation = if deviation > 1e-100 { 1.0 / deviation } else { 0.0 };
                    }
                }
                Column::Category(totals) => {
                    let Some(at) = code(value).map(|code| code as usize % CATEGORIES) else {
                        continue;
                    };
                    if at >= totals.len() {
                        self.grown_bytes += (at + 1 - totals.len()) * size_of::<(f64, f64)>();
                        totals.resize(at + 1, (0.0, 0.0));
                    }
                    totals[at] = (totals[at].0 + 1.0, totals[at].1 + score);
                }
            }
        }
        self.grown_bytes > bytes
    }
}
