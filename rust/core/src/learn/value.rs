//! Fitted attributes on their way to or from the caller.

use crate::Result;
use crate::base::memory;

/// The value of a fitted attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// The learner has no such attribute, or none yet.
    Absent,
    /// A count.
    Integer(i64),
    /// A number.
    Float(f64),
    /// A C-ordered `f32` array and its shape.
    Singles(Vec<f32>, Vec<usize>),
    /// A C-ordered `f64` array and its shape.
    Doubles(Vec<f64>, Vec<usize>),
    /// A C-ordered integer array and its shape.
    Integers(Vec<i64>, Vec<usize>),
    /// Several values.
    List(Vec<Value>),
}

impl Value {
    /// A one-dimensional `f64` array.
    pub fn vector(values: Vec<f64>) -> Self {
        let shape = vec![values.len()];
        Self::Doubles(values, shape)
    }

    /// An `f64` array of `shape` from its values in C order, unless it does not fit in memory.
    pub fn array(shape: Vec<usize>, values: impl IntoIterator<Item = f64>) -> Result<Self> {
        Ok(Self::Doubles(memory::collect(shape.iter().product(), values)?, shape))
    }
}
