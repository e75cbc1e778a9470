//! Linear learners with a learning rate per feature: AdaGrad and FTRL-Proximal.
//!
//! Both keep `f32` state in one slot per feature. A step gathers a row's slots, computes their
//! changes as vectors and adds those back, so features that share a slot count in any order.

mod adagrad;
mod explain;
mod features;
mod ftrl;
mod learner;
mod link;
mod merge;
mod rule;
mod settings;
mod slots;

/// Models that run side by side in one slot, one per learning rate.
const LANES: usize = 4;
/// A number for each model of a slot.
type Lanes = [f32; LANES];

/// Gradients are clipped here, so that their squares can be summed in an `f32`.
const MAX_GRADIENT: f32 = 1e12;
