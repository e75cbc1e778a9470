//! Numbers, memory, threads and files: nothing here knows about learning.

pub mod error;
mod image;
pub mod linalg;
pub mod list;
pub mod memory;
mod message_pack;
pub mod moments;
pub mod paged;
pub mod parallel;
pub mod random;
pub mod real;
pub mod robust;
pub mod simd;
pub mod store;
pub mod table;
