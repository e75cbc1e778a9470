//! Online learners, feature encoding, metrics and model files.
//!
//! Data flows one way: records → encoder → rows → learner → predictions → metrics.
//! This crate knows neither Python nor log formats.

pub mod adaptive;
mod bayes;
pub mod dictionary;
pub mod drift;
pub mod ensemble;
pub mod error;
pub mod features;
pub mod kernel;
pub mod kmeans;
pub mod label;
pub mod learner;
pub mod linalg;
pub mod loss;
pub mod merge;
pub mod metrics;
pub mod minibatch;
mod mlp;
pub mod model;
pub mod oco;
pub mod parallel;
pub mod pca;
pub mod penalty;
pub mod pipeline;
pub mod random;
pub mod records;
pub mod rls;
pub mod rows;
pub mod sag;
pub mod schedule;
pub mod settings;
mod sgd;
pub mod simd;
pub mod store;
pub mod table;
mod tree;
pub mod value;

pub use error::{Error, Result};
