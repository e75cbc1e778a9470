//! What the learners' Rust tests share.

use serde_json::Value as Json;

use crate::base::random::Random;
use crate::data::rows::{Dense, Precision};
use crate::learn::prelude::*;
use crate::learn::settings::Spec;

pub const WIDTH: usize = 11;

/// Rows, and a class of 0 or 1 for each that mostly follows from them.
pub fn stream(len: usize) -> (Vec<[f64; WIDTH]>, Vec<f64>) {
    let mut random = Random::new(1, 0);
    let rows: Vec<[f64; WIDTH]> =
        (0..len).map(|_| std::array::from_fn(|_| random.normal())).collect();
    let classes = rows.iter().map(|x| f64::from(x[0] - x[1] > random.normal())).collect();
    (rows, classes)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn batch<'a>(rows: &'a [[f64; WIDTH]], targets: &'a [f64]) -> Batch<'a> {
    let rows = Rows::Dense64(Dense { values: rows.as_flattened(), width: WIDTH });
    Batch { rows, targets, target_len: 1, weights: None }
}

/// The learner that Python calls `name`, told of the classes 0 and 1.
pub fn build(name: &str, params: Json) -> Box<dyn Learner> {
    let spec = Spec { name: name.into(), params: serde_json::from_value(params).unwrap() };
    let shape = Shape {
        width: WIDTH,
        inputs: WIDTH,
        targets: 1,
        precision: Precision::Double,
        categorical: Vec::new(),
        views: None,
        is_scaled: false,
        has_any_units: false,
    };
    let mut learner = spec.settings().unwrap().build(&shape, 0).unwrap();
    (0..2).for_each(|slot| learner.add_class(slot, &Label::Integer(slot as i64)).unwrap());
    learner
}

/// Checks that a learner, after `batch`, gives each of its rows the `expected` value or score.
pub fn assert_learns(
    mut learner: Box<dyn Learner>,
    batch: Batch,
    output: Output,
    tolerance: f64,
    expected: impl Fn(usize) -> f64,
) {
    let mut found = vec![0.0; batch.rows.len()];
    learner.step(batch, &mut []).unwrap();
    learner.predict(output, batch.rows, &mut found).unwrap();
    for (row, found) in found.into_iter().enumerate() {
        assert!(
            (found - expected(row)).abs() < tolerance,
            "row {row}: {found}, not {}",
            expected(row)
        );
    }
}
