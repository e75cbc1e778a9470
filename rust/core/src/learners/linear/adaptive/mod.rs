//! Linear learners with a learning rate per feature: AdaGrad and FTRL-Proximal.
//!
//! One engine runs both. It is generic over an [`UpdateRule`](rule::UpdateRule), which names the
//! state of a weight and how a gradient changes it. The [`Objective`](objective::Objective) turns
//! scores into predictions, and into the slopes of any loss.
//!
//! A row has one *score* per rate, and per class if there are more than two. Four rates share the
//! *lanes* of a vector and form a *bank*; a *unit* is one bank of one class.

mod adagrad;
mod engine;
mod explain;
mod features;
mod ftrl;
mod learner;
mod merge;
mod mixture;
mod objective;
mod outliers;
mod rule;
mod settings;
mod states;
mod stored;

/// The rates of a bank.
const LANES: usize = 4;
/// A number for each rate of a bank.
type Lanes = [f32; LANES];
/// The most banks.
const MAX_BANKS: usize = 4;

/// Gradients are clipped here, so that their squares can be summed in an `f32`.
const MAX_GRADIENT: f32 = 1e12;
