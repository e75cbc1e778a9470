//! The targets and weights of one call, apart from its rows.

use std::ops::Range;

use crate::data::batch::Batch;
use crate::data::label::{Classes, Label};
use crate::data::rows::{Array, NumberType, Rows, check_values};
use crate::{Error, Result};

/// Targets and weights are gone through this many at a time.
const BLOCK_ROWS: usize = 1024;

/// The targets of a call.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// There are none.
    Absent,
    /// A regressor's values, or a classifier's numeric labels.
    Numbers(Array<'a>),
    /// A classifier's labels, as positions in a list.
    Coded(Array<'a>, &'a [Label]),
}

/// What goes with each row of a call.
pub struct Supervision<'a> {
    targets: Targets<'a>,
    pub(super) weights: Option<Array<'a>>,
    /// For a classifier, each number that occurs in the targets, ascending, and its class's code.
    codes: Vec<(f64, f64)>,
    /// Whether a negative target is refused.
    pub(crate) are_counts: bool,
}

impl<'a> Supervision<'a> {
    /// Checks that the two have the same length.
    pub fn new(targets: Targets<'a>, weights: Option<Array<'a>>) -> Result<Self> {
        if weights.is_some_and(|weights| weights.width != 1) {
            return Err(Error::Input("sample_weight must hold one number per row".into()));
        }
        let supervision = Self { targets, weights, codes: Vec::new(), are_counts: false };
        if let Some((y, weights)) = supervision.target_array().zip(weights) {
            same_len(("y", y.len), ("sample_weight", weights.len))?;
        }
        Ok(supervision)
    }

    fn target_array(&self) -> Option<Array<'a>> {
        match self.targets {
            Targets::Absent => None,
            Targets::Numbers(array) | Targets::Coded(array, _) => Some(array),
        }
    }

    /// Numbers per target.
    pub fn target_len(&self) -> usize {
        self.target_array().map_or(0, |array| array.width)
    }

    /// The number of rows, unless there are neither targets nor weights.
    pub fn rows(&self) -> Option<usize> {
        self.target_array().or(self.weights).map(|array| array.len)
    }

    /// Refuses features of another number of `rows`.
    pub fn check_len(&self, rows: usize) -> Result<()> {
        let name = if self.target_array().is_some() { "y" } else { "sample_weight" };
        self.rows().map_or(Ok(()), |len| same_len(("X", rows), (name, len)))
    }

    /// Refuses now any target or weight that [`Self::batch`] would.
    pub fn check(&self) -> Result<()> {
        let (len, mut targets, mut weights) = (self.rows().unwrap_or(0), vec![], vec![]);
        (0..len).step_by(BLOCK_ROWS).try_for_each(|start| {
            let rows = start..len.min(start + BLOCK_ROWS);
            if self.codes.is_empty() {
                self.targets(rows.clone(), &mut targets)?;
            }
            self.weights(rows, &mut weights).map(drop)
        })
    }

    /// Whether it has weights, and all are 0.
    pub fn is_weightless(&self) -> bool {
        let (Some(array), mut buffer) = (self.weights, Vec::new()) else { return false };
        (0..array.len).step_by(BLOCK_ROWS).all(|start| {
            let weights = array.read::<f64>(start..array.len.min(start + BLOCK_ROWS), &mut buffer);
            weights.iter().all(|&weight| weight == 0.0)
        })
    }

    /// `rows`, which begin at `first`, with their checked targets and weights. Those may be zero.
    pub fn batch<'b>(
        &'b self,
        rows: Rows<'b>,
        first: usize,
        targets: &'b mut Vec<f64>,
        weights: &'b mut Vec<f64>,
    ) -> Result<Batch<'b>> {
        let range = first..first + rows.len();
        let targets = self.targets(range.clone(), targets)?;
        Ok(Batch {
            rows,
            targets,
            target_len: self.target_len(),
            weights: self.weights(range, weights)?,
        })
    }

    fn targets<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> Result<&'b [f64]> {
        let Some(array) = self.target_array() else { return Ok(&[]) };
        if self.codes.is_empty() {
            let targets = array.read(rows.clone(), buffer);
            let columns = (array.width > 1).then_some(array.width);
            check_values("y", targets, rows.start, columns)?;
            return check_counts(if self.are_counts { targets } else { &[] }, rows.start)
                .map(|()| targets);
        }
        buffer.resize(rows.len(), 0.0);
        array.copy_to(rows, buffer, 1);
        self.recode(buffer);
        Ok(buffer)
    }

    /// The checked targets of some rows as they were given: numbers, or positions in a list.
    pub fn given<'b>(
        &'b self,
        rows: Range<usize>,
        buffer: &'b mut Vec<f64>,
    ) -> Result<(&'b [f64], Option<&'a [Label]>)> {
        let targets = self.target_array().map_or(&[][..], |array| array.read(rows.clone(), buffer));
        check_values("y", targets, rows.start, None)?;
        Ok((
            targets,
            if let Targets::Coded(_, labels) = self.targets { Some(labels) } else { None },
        ))
    }

    /// The checked weights of some rows, unless all are 1.
    pub fn weights<'b>(
        &'b self,
        rows: Range<usize>,
        buffer: &'b mut Vec<f64>,
    ) -> Result<Option<&'b [f64]>> {
        let weights = self.weights.map(|array| array.read(rows.clone(), buffer));
        check_weights(weights.unwrap_or_default(), rows.start).map(|()| weights)
    }

    /// The targets and weights of the checked rows at `positions`.
    pub(super) fn gather<'b>(
        &self,
        positions: &[u32],
        targets: &'b mut Vec<f64>,
        weights: &'b mut Vec<f64>,
    ) -> (&'b [f64], Option<&'b [f64]>) {
        for (array, out) in [(self.target_array(), &mut *targets), (self.weights, &mut *weights)] {
            out.resize(positions.len() * array.map_or(0, |array| array.width), 0.0);
            if let Some(array) = array {
                array.gather_to(positions, out, array.width);
            }
        }
        if !self.codes.is_empty() {
            self.recode(targets);
        }
        (targets, self.weights.map(|_| &weights[..]))
    }

    fn recode(&self, targets: &mut [f64]) {
        if let [(low, low_code), (_, high_code)] = self.codes[..] {
            targets.iter_mut().for_each(|y| *y = if *y == low { low_code } else { high_code });
            return;
        }
        let (lowest, last) = (self.codes[0].0, self.codes.len() - 1);
        if self.codes[last].0 - lowest == last as f64 {
            let place = |y: f64| ((y - lowest) as u32 as usize).min(last);
            targets.iter_mut().for_each(|y| *y = self.codes[place(*y)].1);
            return;
        }
        for y in targets {
            *y = self.codes[self.codes[..last].partition_point(|(number, _)| number < y)].1;
        }
    }

    /// Adds the labels of the rows that have weight to `classes`. Returns every distinct number
    /// among the targets with its label.
    pub(crate) fn find_classes(&self, classes: &mut Classes) -> Result<Vec<(f64, Label)>> {
        let Some(array) = self.target_array() else { return Ok(Vec::new()) };
        let mut found: Vec<(f64, Label)> = Vec::new();
        let (mut numbers, mut target_buffer, mut weight_buffer) = (vec![], vec![], vec![]);
        for start in (0..array.len).step_by(BLOCK_ROWS) {
            let rows = start..array.len.min(start + BLOCK_ROWS);
            let targets: &[f64] = array.read(rows.clone(), &mut target_buffer);
            if let [a, b] = numbers[..]
                && targets.iter().fold(true, |known, &y| known & ((y == a) | (y == b)))
            {
                continue;
            }
            if let [low, _, .., high] = numbers[..]
                && high - low == (numbers.len() - 1) as f64
                && targets
                    .iter()
                    .fold(true, |known, &y| known & is_whole_within(y - low, high - low))
            {
                continue;
            }
            check_values("y", targets, start, None)?;
            let weights = self.weights.map(|array| array.read::<f64>(rows, &mut weight_buffer));
            for (index, &y) in targets.iter().enumerate() {
                let position = numbers.partition_point(|&number| number < y);
                if numbers.get(position) != Some(&y) && weights.is_none_or(|w| w[index] != 0.0) {
                    let label = self.label(y, start + index)?;
                    classes.insert(&label)?;
                    numbers.insert(position, y);
                    found.insert(position, (y, label));
                }
            }
        }
        Ok(found)
    }

    /// Makes [`Self::batch`] give `code(label)` in place of each class's number.
    pub(crate) fn code_classes(&mut self, found: &[(f64, Label)], code: impl Fn(&Label) -> usize) {
        self.codes = found.iter().map(|(number, label)| (*number, code(label) as f64)).collect();
    }

    fn label(&self, y: f64, row: usize) -> Result<Label> {
        let label = match self.targets {
            Targets::Coded(_, labels) => labels.get(y as usize).cloned(),
            Targets::Numbers(array) => Label::from_float(y).map(|float| match array.number_type {
                NumberType::Bool => Label::Bool(y != 0.0),
                NumberType::F32 | NumberType::F64 => float,
                _ => Label::Integer(y as i64),
            }),
            Targets::Absent => None,
        };
        label.ok_or_else(|| {
            Error::Input(format!(
                "Unknown label type: continuous. y is {y} at row {row}, and a class is a string \
                 or a whole number below 2^53; for a quantity, use a regressor"
            ))
        })
    }
}

#[inline]
fn is_whole_within(value: f64, largest: f64) -> bool {
    // Adding 2^52 rounds to a whole number, in a way that vectorises everywhere.
    const ROUNDER: f64 = (1u64 << 52) as f64;
    (value >= 0.0) & (value <= largest) & (value + ROUNDER - ROUNDER == value)
}

/// Refuses weights that are negative, not finite or too large.
#[inline]
pub fn check_weights(weights: &[f64], first_row: usize) -> Result<()> {
    check_values("sample_weight", weights, first_row, None)?;
    match weights.iter().position(|&weight| weight < 0.0) {
        None => Ok(()),
        Some(at) => Err(Error::Input(format!(
            "sample_weight is negative ({}) at row {}; use 0 to leave a row out",
            weights[at],
            first_row + at
        ))),
    }
}

/// Refuses a negative target.
pub fn check_counts(targets: &[f64], first_row: usize) -> Result<()> {
    let Some(at) = targets.iter().position(|&target| target < 0.0) else { return Ok(()) };
    Err(Error::Input(format!(
        "y is negative ({}) at row {}; the Poisson loss is for counts and rates",
        targets[at],
        first_row + at
    )))
}

fn same_len((first, len): (&str, usize), (second, other): (&str, usize)) -> Result<()> {
    if len == other {
        return Ok(());
    }
    Err(Error::Input(format!(
        "inconsistent numbers of samples: {first} has {len} rows and {second} has {other}"
    )))
}
