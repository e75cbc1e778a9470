//! Kernel learners, and feature maps that bring kernels to linear learners.

mod basis;
pub(crate) mod centers;
mod fourier;
mod function;
mod least_squares;
mod nystroem;
mod recent;
mod sgd;
