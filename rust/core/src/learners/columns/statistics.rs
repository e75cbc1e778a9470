//! Per-class statistics of every column, each by its type.

use serde::{Deserialize, Serialize};

use super::categories::Categories;
use super::gaussians::{Floor, Gaussians};
use super::schema::Schema;
use crate::base::simd::{Lanes, Simd};

/// What keeps a likelihood above zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Smoothing {
    /// Added to each category's count; above zero.
    pub alpha: f64,
    pub floor: Floor,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Statistics {
    pub gaussians: Gaussians,
    pub categories: Categories,
}

impl Statistics {
    pub fn new(schema: &Schema, classes: usize) -> Self {
        Self {
            gaussians: Gaussians::new(schema.numbers_only.len(), classes),
            categories: Categories::new(vec![0; schema.categorical.len()], classes),
        }
    }

    /// What a class takes before it has met any category.
    pub fn bytes_per_class(schema: &Schema) -> usize {
        Gaussians::bytes_per_class(schema.numbers_only.len())
            + Categories::bytes_per_class(schema.categorical.len())
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.gaussians.bytes() + self.categories.bytes()
    }

    pub fn add_class(&mut self) {
        self.gaussians.add_class();
        self.categories.add_class();
    }

    /// Takes the columns that `schema` has gained at its end.
    pub fn widen(&mut self, schema: &Schema, classes: usize) {
        self.gaussians.widen(schema.numbers_only.len(), classes);
        self.categories.widen(schema.categorical.len(), classes);
    }

    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        schema: &Schema,
        row: &[Lanes],
        class: usize,
        weight: f64,
    ) {
        self.gaussians.learn(simd, row, &schema.numbers_only, class, weight);
        if !schema.categorical.is_empty() {
            self.categories.learn(row.as_flattened(), &schema.categorical, class, weight);
        }
    }

    /// Writes each class's `ln(prior × likelihood)`.
    #[inline(always)]
    pub fn log_joint<S: Simd>(
        &self,
        simd: S,
        schema: &Schema,
        smoothing: Smoothing,
        row: &[Lanes],
        prior: impl Fn(usize) -> f64,
        out: &mut [f64],
    ) {
        self.gaussians.log_joint(simd, row, smoothing.floor, prior, out);
        if !schema.categorical.is_empty() {
            let row = row.as_flattened();
            self.categories.add_log_likelihood(row, &schema.categorical, smoothing.alpha, out);
        }
    }
}
