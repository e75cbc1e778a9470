//! Asking a Python function about an event.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::{Error, Result};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

/// The probabilities that `rule` gives, which may return a cause to refuse the event instead.
/// An exception is left in `raised`, and ends the run.
pub fn ask(
    rule: &Py<PyAny>,
    (records, field): (&RecordList, &str),
    raised: &Mutex<Option<PyErr>>,
) -> Result<Vec<f64>> {
    let answer = Python::attach(|py| {
        let dicts = (0..records.len()).map(|record| dict(py, records, record));
        let answer = rule.bind(py).call1((dicts.collect::<PyResult<Vec<_>>>()?, field))?;
        Ok(if answer.is_instance_of::<PyList>() {
            Ok(answer.extract()?)
        } else {
            Err(Error::Input(answer.extract()?))
        })
    });
    answer.unwrap_or_else(|error: PyErr| {
        raised.lock().get_or_insert(error);
        Err(Error::Interrupted)
    })
}

/// Several values of a field are a list, and ready-made features are a dict.
fn dict<'py>(py: Python<'py>, records: &RecordList, record: usize) -> PyResult<Bound<'py, PyDict>> {
    let mut all = Vec::new();
    records.visit(record, |field, cell| all.push((field, cell)));
    all.sort_by_key(|&(field, _)| field);
    let out = PyDict::new(py);
    for run in all.chunk_by(|a, b| a.0 == b.0) {
        let mut values = run.iter().map(|&(_, cell)| value(py, cell));
        let whole = match run {
            [(_, Cell::Feature { .. }), ..] => {
                let features = PyDict::new(py);
                for (&(_, cell), value) in run.iter().zip(&mut values) {
                    if let Cell::Feature { name, .. } = cell {
                        features.set_item(String::from_utf8_lossy(name), value?)?;
                    }
                }
                features.into_any()
            }
            [(_, cell)] => value(py, *cell)?,
            _ => values.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?,
        };
        out.set_item(&records.fields()[run[0].0], whole)?;
    }
    Ok(out)
}

fn value<'py>(py: Python<'py>, cell: Cell) -> PyResult<Bound<'py, PyAny>> {
    match cell {
        Cell::Missing => Ok(py.None().into_bound(py)),
        Cell::Number(number) if number.is_nan() => value(py, Cell::Missing),
        Cell::Number(value) | Cell::Feature { value, .. } => value.into_bound_py_any(py),
        Cell::Integer(whole) => whole.into_bound_py_any(py),
        Cell::Bool(flag) => flag.into_bound_py_any(py),
        Cell::Time(time) => time.to_string().into_bound_py_any(py),
        _ => cells::word(cell.untyped()).into_bound_py_any(py),
    }
}
