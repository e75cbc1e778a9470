//! Linear learners by stochastic gradient descent, with scikit-learn's numbers.
//!
//! One score is computed with vectors along the row. Several classes lie side by side per feature,
//! a cache line of them at a time, and are computed with vectors across the classes.

mod class_steps;
mod columns;
mod dense;
mod epochs;
mod features;
mod fit;
mod learner;
mod linear;
mod rule;
mod score;
mod settings;
mod single_steps;
mod sparse;
mod steps;
