//! The features, targets and weights of one call, read together a block at a time.

use std::ops::Range;

use crate::data::batch::Batch;
use crate::data::label::{Classes, Label};
use crate::data::rows::{Array, Block, Matrix, NumberType, check_values};
use crate::{Error, Result};

/// Asked now and then during a long call; an error stops the call.
pub type Interrupt<'a> = &'a (dyn Fn() -> Result<()> + Sync);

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

/// Everything that one call learns from.
pub struct Dataset<'a> {
    /// The features.
    pub matrix: &'a Matrix<'a>,
    /// Long loops call this between blocks.
    pub interrupt: Interrupt<'a>,
    /// Named numbers that only the caller can supply, such as NumPy's random draws.
    pub given: &'a [(String, Vec<f64>)],
    targets: Targets<'a>,
    weights: Option<Array<'a>>,
    /// For a classifier, each number that occurs in the targets, ascending, and its class's code.
    codes: Vec<(f64, f64)>,
}

/// Reused room for one block of a [`Dataset`].
#[derive(Default)]
pub struct DatasetBlock {
    pub(super) rows: Block,
    pub(super) targets: Vec<f64>,
    pub(super) weights: Vec<f64>,
    pub(super) sorted: Vec<u32>,
    pub(super) ranks: Vec<u32>,
}

impl<'a> Dataset<'a> {
    /// Checks that the parts have the same length.
    pub fn new(
        matrix: &'a Matrix<'a>,
        targets: Targets<'a>,
        weights: Option<Array<'a>>,
        interrupt: Interrupt<'a>,
    ) -> Result<Self> {
        let data = Self { matrix, interrupt, given: &[], targets, weights, codes: Vec::new() };
        for (name, array) in [("y", data.target_array()), ("sample_weight", weights)] {
            if let Some(array) = array.filter(|array| array.len != matrix.len()) {
                return Err(Error::Input(format!(
                    "inconsistent numbers of samples: X has {} rows and {name} has {}",
                    matrix.len(),
                    array.len
                )));
            }
        }
        if weights.is_some_and(|weights| weights.width != 1) {
            return Err(Error::Input("sample_weight must hold one number per row".into()));
        }
        Ok(data)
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

    /// The numbers that the caller gave as `name`.
    pub fn given(&self, name: &str) -> Option<&'a [f64]> {
        self.given.iter().find(|entry| entry.0 == name).map(|entry| &entry.1[..])
    }

    /// Whether the rows come with weights.
    pub fn has_weights(&self) -> bool {
        self.weights.is_some()
    }

    /// Whether some row has a weight other than 0.
    pub fn has_a_weighted_row(&self) -> bool {
        let mut blocks = self.matrix.blocks(0..self.matrix.len());
        blocks.any(|rows| self.weights(rows).is_none_or(|all| all.iter().any(|&w| w != 0.0)))
    }

    /// Visits the position, target and weight of each checked row, without reading its features.
    pub fn each_target(&self, mut visit: impl FnMut(u32, &[f64], f64)) {
        let (len, each) = (self.matrix.len() as u32, self.target_len());
        let (mut targets, mut weights) = (Vec::new(), Vec::new());
        for start in (0..len).step_by(1024) {
            let positions: Vec<u32> = (start..len).take(1024).collect();
            let (targets, weights) = self.gather(&positions, &mut targets, &mut weights);
            for (index, &row) in positions.iter().enumerate() {
                visit(row, &targets[index * each..][..each], weights.map_or(1.0, |w| w[index]));
            }
        }
    }

    /// The given rows, checked. Weights may be zero. In a learner's hands, a classifier's
    /// targets are class slots.
    pub fn block<'b>(
        &'b self,
        rows: Range<usize>,
        room: &'b mut DatasetBlock,
    ) -> Result<Batch<'b>> {
        self.read(rows, room, true)
    }

    /// [`Self::block`], which leaves the features unchecked unless `check`.
    pub(crate) fn read<'b>(
        &'b self,
        rows: Range<usize>,
        room: &'b mut DatasetBlock,
        check: bool,
    ) -> Result<Batch<'b>> {
        let target_len = self.target_len();
        let features = self.matrix.read(rows.clone(), &mut room.rows, check)?;
        let targets: &[f64] = match self.target_array() {
            None => &[],
            Some(array) if self.codes.is_empty() => {
                let targets = array.read(rows.clone(), &mut room.targets);
                check_values("y", targets, rows.start, (target_len > 1).then_some(target_len))?;
                targets
            }
            Some(array) => {
                room.targets.resize(rows.len(), 0.0);
                array.copy_to(rows.clone(), &mut room.targets, 1);
                self.recode(&mut room.targets);
                &room.targets
            }
        };
        let weights = self.weights.map(|array| array.read(rows.clone(), &mut room.weights));
        check_weights(weights.unwrap_or_default(), rows.start)?;
        Ok(Batch { rows: features, targets, target_len, weights })
    }

    /// The weights of the given checked rows, unless all are 1.
    pub fn weights(&self, rows: Range<usize>) -> Option<Vec<f64>> {
        self.weights.map(|array| array.read(rows, &mut Vec::new()).to_vec())
    }

    /// The targets and weights of the checked rows at `positions`.
    pub fn gather<'b>(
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
        let (mut numbers, mut spare_targets, mut spare_weights) = (vec![], vec![], vec![]);
        for start in (0..array.len).step_by(1024) {
            let rows = start..array.len.min(start + 1024);
            let targets: &[f64] = array.read(rows.clone(), &mut spare_targets);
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
            let weights = self.weights.map(|array| array.read::<f64>(rows, &mut spare_weights));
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

    /// Makes [`Self::block`] give `code(label)` in place of each class's number.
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
