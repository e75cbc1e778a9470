//! Learners of a basis in which to express rows.

pub mod dictionary;
pub mod pca;
