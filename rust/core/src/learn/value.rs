//! Fitted attributes on their way to or from the caller.

/// The value of a fitted attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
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
}
