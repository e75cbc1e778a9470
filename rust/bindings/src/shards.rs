//! Listing a log's shards, and scoring them apart.

use std::path::PathBuf;

use onepass_replay::driver::{self, Part, PredictSummary};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};

use crate::errors::{OrRaise, carry};
use crate::model::Core;
use crate::replay::{Log, monitored, open};
use crate::values::{from_json, to_json};

/// The files and Parquet row groups of a log, as JSON.
#[pyfunction]
fn list_shards(log: Log) -> PyResult<String> {
    to_json(&open(&log)?.shards().or_raise()?)
}

/// The column names, the packed predictions and the summary. No other thread may change `model`.
#[pyfunction]
fn predict_part<'py>(
    model: &Core,
    log: Log<'py>,
    ids: Vec<String>,
    controls: &str,
) -> PyResult<(Vec<String>, Bound<'py, PyBytes>, String)> {
    let py = log.0.py();
    let source = open(&log)?;
    let controls = from_json(controls)?;
    let pipeline = &*model.state.read(py)?;
    let (part, summary) = monitored(py, None, |monitor| {
        driver::predict_part(pipeline, source, &ids, &controls, monitor)
    })?;
    Ok((part.names, PyBytes::new(py, &part.rows), to_json(&summary)?))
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

/// The summary of two shards from those that `predict_part` gave.
#[pyfunction]
fn merge_summaries(first: &str, second: &str) -> PyResult<String> {
    let mut summary: PredictSummary = from_json(first)?;
    summary.merge(&from_json(second)?);
    to_json(&summary)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(list_shards, module)?)?;
    module.add_function(wrap_pyfunction!(predict_part, module)?)?;
    module.add_function(wrap_pyfunction!(merge_summaries, module)?)?;
    module.add_function(wrap_pyfunction!(write_parts, module)?)
}
