//! Online convex optimisation: play a point, suffer a convex loss, update.

mod domain;
mod game;
mod hindsight;
mod method;
mod player;
mod quadratic;
mod rounds;

pub use domain::Domain;
pub use game::{Game, Outcome};
pub use player::{Player, Setup};
pub use rounds::LossKind;
