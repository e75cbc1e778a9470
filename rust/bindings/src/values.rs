//! Labels, parameters and attributes between Python and the core.

use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use onepass_core::data::label::Label;
use onepass_core::learn::settings::Spec;
use onepass_core::learn::value::Value;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::arrays::shaped;

fn plain_label(y: &Bound<PyAny>) -> Option<Label> {
    if let Ok(flag) = y.cast::<PyBool>() {
        Some(Label::Bool(flag.is_true()))
    } else if y.is_instance_of::<PyInt>() {
        y.extract().ok().map(Label::Integer)
    } else if let Ok(float) = y.cast::<PyFloat>() {
        Label::from_float(float.value())
    } else {
        y.cast::<PyString>().ok()?.to_str().ok().map(|text| Label::Text(text.to_owned()))
    }
}

/// `y` as a class label. `row` is its place, for the message.
#[inline]
pub fn label(y: &Bound<PyAny>, row: usize) -> PyResult<Label> {
    let numpy_scalar = || plain_label(&y.call_method0(pyo3::intern!(y.py(), "item")).ok()?);
    plain_label(y).or_else(numpy_scalar).ok_or_else(|| {
        PyValueError::new_err(format!(
            "Unknown label type: y is {y:?} at row {row}, and a class is a string or a whole \
             number; drop rows that have no label, and use a regressor for a continuous target"
        ))
    })
}

/// The distinct labels of an iterable, and each item's position among them.
pub fn code_labels(ys: &Bound<PyAny>) -> PyResult<(Vec<Label>, Vec<f32>)> {
    let (seen, mut labels, mut codes) = (PyDict::new(ys.py()), Vec::new(), Vec::new());
    for (row, y) in ys.try_iter()?.enumerate() {
        let y = y?;
        codes.push(match seen.get_item(&y) {
            Ok(Some(code)) => code.extract::<u32>()? as f32,
            _ => {
                labels.push(label(&y, row)?);
                seen.set_item(y, labels.len() - 1)?;
                (labels.len() - 1) as f32
            }
        });
    }
    Ok((labels, codes))
}

#[inline]
pub fn label_object<'py>(py: Python<'py>, label: &Label) -> PyResult<Bound<'py, PyAny>> {
    match label {
        Label::Bool(value) => value.into_bound_py_any(py),
        Label::Integer(value) => value.into_bound_py_any(py),
        Label::Float(value) => value.into_bound_py_any(py),
        Label::Text(text) => text.into_bound_py_any(py),
    }
}

/// Reads JSON that the Python layer wrote.
pub fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| {
        // Users never see the JSON, so a place in it would mislead them.
        let place = format!(" at line {} column {}", error.line(), error.column());
        PyValueError::new_err(error.to_string().replace(&place, ""))
    })
}

pub fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

pub fn spec(json: &str) -> PyResult<Spec> {
    from_json(json)
}

pub fn value_object(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Absent => Ok(py.None().into_bound(py)),
        Value::Integer(count) => count.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Singles(values, shape) => shaped(py, values, shape),
        Value::Doubles(values, shape) => shaped(py, values, shape),
        Value::Integers(values, shape) => shaped(py, values, shape),
        Value::List(items) => {
            let items = items.into_iter().map(|item| value_object(py, item));
            Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}

/// A Python number or an `f64` array as the new value of an attribute.
pub fn value(object: &Bound<PyAny>) -> PyResult<Value> {
    if let Ok(array) = object.cast::<PyArrayDyn<f64>>() {
        let values = array.try_readonly()?.as_array().iter().copied().collect();
        return Ok(Value::Doubles(values, array.shape().to_vec()));
    }
    object.extract().map(Value::Integer).or_else(|_| object.extract().map(Value::Float))
}
