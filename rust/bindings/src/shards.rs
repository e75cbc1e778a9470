//! Listing a log's shards, and scoring them apart.

use std::path::PathBuf;

use onepass_replay::driver::{self, Part};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};

use crate::errors::{OrRaise, carry};
use crate::model::Core;
use crate::replay::{Log, open, watched};
use crate::values::{from_json, to_json};

/// The files and Parquet row groups of a log, as JSON.
#[pyfunction]
fn list_shards(log: Log) -> PyResult<String> {
    to_json(&open(&log)?.shards().or_raise()?)
}

/// The column names, the packed predictions and the counts. No other thread may change `model`.
#[pyfunction]
fn predict_part<'py>(
    model: &Core,
    log: Log<'py>,
    ids: Vec<String>,
    controls: &str,
) -> PyResult<(Vec<String>, Bound<'py, PyBytes>, String)> {
    let (py, source, controls) = (log.0.py(), open(&log)?, from_json(controls)?);
    let pipeline = &*model.state.read(py)?;
    let (part, counts) =
        watched(py, None, |watch| driver::predict_part(pipeline, source, &ids, &controls, watch))?;
    Ok((part.names, PyBytes::new(py, &part.rows), to_json(&counts)?))
}

/// Writes one predictions file from the names and rows that `predict_part` gave, and returns notes.
#[pyfunction]
fn write_parts(path: PathBuf, parts: Bound<PyIterator>) -> PyResult<Vec<String>> {
    let part = |item: PyResult<Bound<PyAny>>| {
        let (names, rows): (_, Bound<PyBytes>) = item?.extract()?;
        Ok(Part { names, rows: rows.as_bytes().to_vec() })
    };
    driver::write_parts(&path, parts.map(|item| part(item).map_err(carry))).or_raise()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(list_shards, module)?)?;
    module.add_function(wrap_pyfunction!(predict_part, module)?)?;
    module.add_function(wrap_pyfunction!(write_parts, module)?)
}
