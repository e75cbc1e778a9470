//! A user's inputs as a source.

use onepass_replay::source::{Input, Source};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::values::from_json;

/// Opens the list that `onepass._sources.resolve` made. `options` is JSON.
pub fn open(inputs: &Bound<PyAny>, options: &str) -> PyResult<Source> {
    let inputs = inputs.try_iter()?.map(|pair| input(&pair?)).collect::<PyResult<_>>()?;
    Source::open(inputs, from_json(options)?).or_raise()
}

fn input(pair: &Bound<PyAny>) -> PyResult<Input> {
    let (kind, value): (String, Bound<PyAny>) = pair.extract()?;
    Ok(match kind.as_str() {
        "stdin" => Input::Stdin,
        "shard" => Input::Shard(from_json(&value.extract::<String>()?)?),
        _ => Input::Path(value.extract()?),
    })
}
