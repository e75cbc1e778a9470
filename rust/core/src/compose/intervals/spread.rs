//! How large a row's error is likely to be: a Poisson regression of the errors' sizes.
//!
//! It sees each value, and the prediction, as the indicator of a coarse range. So it takes the rows
//! of any learner, scaled or not. It also sees the logarithm of the prediction's size, by which it
//! carries over to sizes that it has not met.

use crate::base::random::scramble;
use crate::base::robust::RobustMoments;
use crate::data::rows::{Precision, Sparse};
use crate::data::views::Views;
use crate::learn::prelude::*;
use crate::learn::settings::{Checked, Spec};

const BITS: u32 = 16;
/// One slow rate: a fast one would follow runs of errors that are over when their labels arrive.
const RATE: f64 = 0.08;
/// An `f32` without so many of its last bits has four ranges for each doubling.
const FINE_BITS: u32 = 21;
/// The feature that holds the logarithm.
const SIZE_FEATURE: u32 = 0;
/// Predictions this far below or above the usual size are not told apart.
const SIZE_RANGE: f64 = 1000.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Spread {
    learner: Box<dyn Learner>,
    views: Option<Views>,
    /// Of the predictions, without their signs.
    sizes: RobustMoments,
}

impl Spread {
    pub fn new(views: Option<Views>) -> Result<Self> {
        let params =
            [("loss".into(), "poisson".into()), ("eta0".into(), RATE.into())].into_iter().collect();
        let shape = Shape { is_scaled: true, ..Shape::plain(1 << BITS, 1, Precision::Single) };
        let checked = Checked::try_from(Spec { name: "AdaGradRegressor".into(), params })?;
        Ok(Self { learner: checked.build(&shape, 0)?, views, sizes: RobustMoments::default() })
    }

    pub fn freeze(&self) -> Self {
        Self { learner: self.learner.freeze(), sizes: self.sizes.clone(), ..*self }
    }

    pub fn bytes(&self) -> usize {
        self.learner.bytes()
    }

    /// That of each row, whose prediction is in `values`.
    pub fn predict(&self, rows: Rows, values: &[f64]) -> Result<Vec<f64>> {
        let mut spreads = vec![0.0; values.len()];
        let predict = |rows: Rows| self.learner.predict(Output::Value, rows, &mut spreads);
        let sized = values.iter().map(|&value| (value, log_size(value, &self.sizes)));
        with_features(self.views, rows, sized, predict).map(|()| spreads)
    }

    /// Learns the errors of `values`, and returns what it had expected of each.
    pub fn step(&mut self, batch: Batch, values: &[f64]) -> Result<Vec<f64>> {
        let size = |(target, value): (&f64, &f64)| (target - value).abs().min(1e30);
        let targets = &Vec::from_iter(batch.targets.iter().zip(values).map(size));
        let mut spreads = vec![0.0; values.len()];
        let step = |rows: Rows| self.learner.step(Batch { rows, targets, ..batch }, &mut spreads);
        let sized = values.iter().map(|&value| {
            let size = log_size(value, &self.sizes);
            self.sizes.add(value.abs().min(1e30), 1.0);
            (value, size)
        });
        with_features(self.views, batch.rows, sized, step).map(|()| spreads)
    }
}

/// Scaled to lie within ±3.5, as a z-score would.
fn log_size(value: f64, sizes: &RobustMoments) -> f32 {
    let ratio = if sizes.mean() > 0.0 { value.abs() / sizes.mean() } else { 1.0 };
    (0.5 * (ratio + SIZE_RANGE.recip()).min(SIZE_RANGE).ln()) as f32
}

/// `sized` has each row's prediction and its [`log_size`].
fn with_features(
    views: Option<Views>,
    rows: Rows,
    sized: impl Iterator<Item = (f64, f32)>,
    work: impl FnOnce(Rows) -> Result<()>,
) -> Result<()> {
    let indicator = |column: usize, value: f64| {
        let range = (value as f32).to_bits() >> FINE_BITS;
        (scramble((column as u64) << 32 | u64::from(range)) >> (64 - BITS)) as u32
    };
    let mut starts = vec![0];
    let (mut indices, mut values) = (Vec::new(), Vec::new());
    for (index, (value, size)) in sized.enumerate() {
        indices.push(SIZE_FEATURE);
        values.push(size);
        let row = rows.row(index);
        let row = views.and_then(|views| views.divide(row)).map_or(row, |[hashed, _]| hashed);
        indices.push(indicator(usize::MAX, value));
        row.for_each(|column, value| {
            indices.extend((value.abs() > 0.0).then(|| indicator(column, value)));
        });
        values.resize(indices.len(), 1.0);
        starts.push(indices.len() as u32);
    }
    work(Rows::Sparse32(Sparse { starts: &starts, indices: &indices, values: &values }))
}
