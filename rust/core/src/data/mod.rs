//! What is learned from: raw records, rows of numbers, labels and batches.

pub mod batch;
pub mod dataset;
pub mod label;
pub mod late_labels;
pub mod merged;
pub mod positive;
pub mod record_list;
pub mod records;
pub mod rows;
pub mod shuffle;
pub mod span;
pub mod supervision;
pub mod timestamp;
pub mod views;
