//! Naive Bayes.

mod column_bayes;
mod count_bayes;
mod priors;
mod settings;

/// Moves per-class items: class `slot` takes what `order[slot]` had.
fn reorder<T: Clone>(classes: &mut [T], order: &[usize]) {
    crate::learn::merge::reorder(classes, order, 1, classes.len());
}
