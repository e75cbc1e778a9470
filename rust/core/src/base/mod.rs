//! Numbers, memory, threads and files: nothing here knows about learning.

pub mod error;
pub mod linalg;
pub mod memory;
pub mod moments;
pub mod parallel;
pub mod random;
pub mod real;
pub mod robust;
pub mod simd;
pub mod store;
pub mod table;
