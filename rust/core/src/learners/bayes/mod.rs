//! Naive Bayes. The statistics of numeric and categorical columns also serve the tree's leaves.

pub(crate) mod by_row;
pub(crate) mod categories;
mod column_bayes;
mod count_bayes;
pub(crate) mod gaussians;
mod priors;
pub(crate) mod schema;
mod settings;
pub(crate) mod statistics;

/// A sum of logarithms that takes few of them, for factors within `1e±150`.
#[derive(Clone, Copy)]
struct LogProduct {
    product: f64,
    logarithm: f64,
}

impl LogProduct {
    const ONE: Self = Self { product: 1.0, logarithm: 0.0 };

    #[inline(always)]
    fn times(&mut self, factor: f64) {
        self.product *= factor;
        if !(1e-150..1e150).contains(&self.product) {
            *self = Self { product: 1.0, logarithm: self.ln() };
        }
    }

    #[inline(always)]
    fn ln(self) -> f64 {
        self.logarithm + self.product.ln()
    }
}

/// Moves per-class items: class `slot` takes what `order[slot]` had.
fn reorder<T: Clone>(classes: &mut [T], order: &[usize]) {
    crate::learn::merge::reorder(classes, order, 1, classes.len());
}
