//! Which columns are numbers and which are categories.

use crate::base::simd::{LANES, Lanes};
use crate::learn::prelude::*;

/// Category codes are below this.
pub const CODE_LIMIT: u32 = 1 << 24;
/// The most columns of a model that keeps statistics for each.
const MAX_WIDTH: usize = 1 << 24;

/// The parameter `categorical_features`. It is an enum only to have a message of its own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a list of column positions from 0, such as [0, 3]; to give names, use \
                 categorical=... on a pipeline's Encoder"
)]
pub enum Positions {
    List(Vec<usize>),
}

impl Positions {
    pub fn list(given: &Option<Self>) -> Vec<usize> {
        given.clone().map(|Self::List(columns)| columns).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub width: usize,
    /// The columns that hold codes, ascending.
    pub categorical: Vec<usize>,
    /// Added to a row, this leaves the numbers and turns all else into NaN. It ends with the
    /// last vector that holds a number.
    pub numbers_only: Vec<Lanes>,
}

impl Schema {
    /// Categorical columns are those that an encoder marks or, without one, those `named`.
    pub fn new(shape: &Shape, named: impl IntoIterator<Item = usize>) -> Result<Self> {
        let width = shape.width;
        if width > MAX_WIDTH {
            return Err(Error::TooLarge(format!(
                "X has {width} columns, and this learner takes up to {MAX_WIDTH}; \
                 for sparse counts use MultinomialNB or BernoulliNB"
            )));
        }
        let mut is_code = shape.categorical.clone();
        is_code.resize(width, false);
        for column in named.into_iter().take_while(|_| shape.categorical.is_empty()) {
            *is_code.get_mut(column).ok_or_else(|| {
                Error::Parameter(format!(
                    "categorical_features names column {column}, but X has {width} columns"
                ))
            })? = true;
        }
        Ok(Self::of(&is_code))
    }

    pub fn numbers_then_codes(numbers: usize, codes: usize) -> Self {
        Self::of(&(0..numbers + codes).map(|column| column >= numbers).collect::<Vec<_>>())
    }

    fn of(is_code: &[bool]) -> Self {
        let width = is_code.len();
        let end = is_code.iter().rposition(|&is_code| !is_code).map_or(0, |last| last + 1);
        let mut numbers_only = vec![[f64::NAN; LANES]; end.div_ceil(LANES)];
        for column in (0..end).filter(|&column| !is_code[column]) {
            numbers_only.as_flattened_mut()[column] = 0.0;
        }
        let categorical = (0..width).filter(|&column| is_code[column]).collect();
        Self { width, categorical, numbers_only }
    }

    pub fn holds_codes(&self, column: usize) -> bool {
        self.categorical.binary_search(&column).is_ok()
    }

    /// The columns that hold numbers.
    pub fn numeric(&self) -> impl Iterator<Item = usize> {
        let lanes = self.numbers_only.as_flattened().iter();
        lanes.enumerate().filter_map(|(column, &lane)| (lane == 0.0).then_some(column))
    }

    /// Refuses a categorical value that is not a code.
    pub fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        if self.categorical.is_empty() {
            return Ok(());
        }
        let mut buffer = Vec::new();
        let mut find = |is_bad: fn(f64) -> bool| {
            (0..rows.len()).find_map(|index| {
                let row: &[f64] = rows.row(index).to_dense(self.width, &mut buffer);
                let &column = self.categorical.iter().find(|&&column| is_bad(row[column]))?;
                Some((row[column], first_row + index, column))
            })
        };
        let is_no_code =
            |value: f64| f64::from((value as u32).min(CODE_LIMIT - 1)) != value && !value.is_nan();
        if let Some(first) = find(is_no_code) {
            // Programs written for scikit-learn match on this opening, whatever else is wrong.
            let (value, row, column) = find(|value| value < 0.0).unwrap_or(first);
            let opening = if value < 0.0 { "Negative values in data: " } else { "" };
            return Err(Error::Input(format!(
                "{opening}X is {value} at row {row}, column {column}, and a category is a whole \
                 number from 0 to {}; use onepass.Pipeline(onepass.Encoder(), learner) or an \
                 OrdinalEncoder",
                CODE_LIMIT - 1
            )));
        }
        Ok(())
    }
}

/// The code in a categorical cell, unless it is missing.
#[inline(always)]
pub fn code(value: f64) -> Option<u32> {
    (value >= 0.0).then(|| (value as u32).min(CODE_LIMIT - 1))
}
