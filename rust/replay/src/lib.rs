//! Log readers and the progressive driver.

pub mod source;
