//! Dense linear algebra, on one thread. Stored matrices are in C order.

mod factor;
mod queue;
mod rank_one;
mod rotation;
mod solve;
mod strip;
mod triangle;
mod tridiagonal;

pub use factor::{
    Spectrum, View, add_gram, eigen, multiply, power_of_two, singular, triangle, view,
};
pub use queue::{Columns, QUEUE_ROWS, Queue, Ticket};
pub use rank_one::RankOne;
pub use strip::{Ahead, Strip, TILE_ROWS, Term, has_wide_tiles};
pub use triangle::{SMALLEST_PIVOT, Triangle};
