//! Log readers and the progressive driver.

pub mod driver;
mod output;
pub mod source;
