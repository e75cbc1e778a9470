//! One folder for each family of learners.

pub mod bayes;
mod boosted_trees;
pub mod cluster;
pub(crate) mod columns;
pub mod decompose;
mod fm;
mod half_space;
pub mod kernel;
pub mod least_squares;
pub mod linear;
pub mod minibatch;
mod neural;
pub mod oco;
mod trees;

#[cfg(test)]
pub(crate) mod testing;
