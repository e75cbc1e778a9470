//! Dense linear algebra, on one thread. Stored matrices are in C order.

mod factor;
mod queue;
mod triangle;

pub use factor::{
    Spectrum, View, add_gram, eigen, multiply, power_of_two, singular, triangle, view,
};
pub use queue::{QUEUE_ROWS, Queue, Strips, Ticket};
pub use triangle::{SMALLEST_PIVOT, Triangle};
