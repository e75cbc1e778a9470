//! Linear models, learned by gradient steps.

pub mod adaptive;
pub mod sag;
pub mod sgd;
