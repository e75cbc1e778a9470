//! What a learner is, and the small parts that learners share.

pub mod adwin;
pub mod learner;
pub mod loss;
pub mod merge;
pub mod penalty;
pub mod schedule;
pub mod settings;
pub mod value;
