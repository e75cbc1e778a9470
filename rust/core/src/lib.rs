//! Online learners, feature encoding, metrics and model files.
//!
//! The folders are layers, listed from the bottom up. Each imports only from those before it.
//! This crate knows neither Python nor log formats.

pub mod base;

pub mod data;

pub mod learn;

pub mod encode;

pub mod learners;

pub mod compose;

pub mod model;

pub mod eval;

pub use base::error::{Error, Result};
