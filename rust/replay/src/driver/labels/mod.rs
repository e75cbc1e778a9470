//! What the labels of a log mean, and how they are read with their weights and times.

pub mod classes;
mod columns;
pub mod groups;
mod kind;
mod occurrences;
mod setup;

pub use columns::{LabelColumns, Times};
pub use setup::Setup;
