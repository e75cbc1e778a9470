//! Log readers and the progressive driver.
