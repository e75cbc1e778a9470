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
mod judging;
mod learner;
mod merge;
mod objective;
mod row_weights;
mod rule;
mod scales;
mod settings;
mod snapshot;
mod states;
mod stored;
mod target;

use crate::learn::mixer::{LANES, MAX_BANKS};

/// A number for each rate of a bank.
type Lanes = [f32; LANES];

/// Gradients are clipped here, so that their squares can be summed in an `f32`.
const MAX_GRADIENT: f32 = 1e12;
