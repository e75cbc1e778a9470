//! What a learner is, and the small parts that learners share.

pub mod abilities;
pub mod adwin;
pub mod calibration;
pub mod class_weight;
pub mod context;
pub mod late_classes;
pub mod learner;
pub mod link;
pub mod log_link;
pub mod loss;
pub mod merge;
pub mod mixer;
pub mod penalty;
pub(crate) mod prelude;
pub mod resampling;
pub mod schedule;
pub mod served;
pub mod settings;
pub mod standardised;
mod unknown_parameter;
pub mod value;
