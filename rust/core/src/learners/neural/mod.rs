//! Multilayer perceptrons that learn row by row.

mod fit;
mod learner;
mod network;
mod settings;
mod tensor;
