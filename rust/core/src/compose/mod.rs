//! Learners that are made of other learners.

mod auto;
pub mod ensemble;
mod feature_map;
pub mod intervals;
