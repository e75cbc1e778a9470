//! Learners that are made of other learners.

pub mod ensemble;
mod feature_map;
