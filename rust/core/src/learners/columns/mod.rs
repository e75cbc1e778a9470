//! Per-class statistics of numeric and categorical columns, for naive Bayes and a tree's leaves.

pub mod categories;
pub mod gaussians;
pub mod padded;
pub mod schema;
pub mod statistics;

/// A sum of logarithms that takes few of them, for factors within `1e±150`.
#[derive(Clone, Copy)]
pub struct LogProduct {
    product: f64,
    logarithm: f64,
}

impl LogProduct {
    pub const ONE: Self = Self { product: 1.0, logarithm: 0.0 };

    #[inline(always)]
    pub fn times(&mut self, factor: f64) {
        self.product *= factor;
        if !(1e-150..1e150).contains(&self.product) {
            *self = Self { product: 1.0, logarithm: self.ln() };
        }
    }

    #[inline(always)]
    pub fn ln(self) -> f64 {
        self.logarithm + self.product.ln()
    }
}
