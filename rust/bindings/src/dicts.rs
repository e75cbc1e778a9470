//! Python's dicts as records.

use onepass_core::features::RecordList;
use onepass_core::records::{Cell, Records};
use onepass_replay::source::MAX_DEPTH;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};

/// A key out of its usual order is sought by identity among this many, before it is hashed.
const SEARCHED_KEYS: usize = 48;

/// Copies dicts into a list of records. Nested keys are joined by dots.
#[derive(Default)]
pub struct DictReader {
    pub list: RecordList,
    /// By field, the object that last named it. Most dicts repeat these, in much the same order.
    keys: Vec<Option<Py<PyAny>>>,
}

impl DictReader {
    /// Forgets the records, and the fields too if many have gone out of use.
    #[inline]
    pub fn clear(&mut self) {
        if self.list.recycle() {
            self.keys.clear();
        }
    }

    /// Appends one record, or fails and appends nothing.
    #[inline]
    pub fn push(&mut self, record: &Bound<PyAny>) -> PyResult<()> {
        let outcome = match record.cast_exact::<PyDict>() {
            Ok(dict) => self.read_dict(dict),
            Err(_) => self.read_other(record),
        };
        match outcome {
            Ok(()) => self.list.end_record(),
            Err(_) => self.list.drop_open_record(),
        }
        outcome
    }

    #[inline]
    fn read_dict(&mut self, dict: &Bound<PyDict>) -> PyResult<()> {
        let (mut cursor, mut key, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        let mut expected = 0;
        loop {
            // SAFETY: the GIL is held. The dict keeps both borrowed objects alive until Python
            // code runs, and every step below that may run any takes its own references first.
            // This saves four reference counts per item, a third of the time of a prediction.
            let (key, value) = unsafe {
                if ffi::PyDict_Next(dict.as_ptr(), &mut cursor, &mut key, &mut value) == 0 {
                    break;
                }
                (Borrowed::from_ptr(dict.py(), key), Borrowed::from_ptr(dict.py(), value))
            };
            let names_it = |known: &Option<Py<PyAny>>| known.as_ref().is_some_and(|k| k.is(&*key));
            let known = match self.keys.get(expected).is_some_and(names_it) {
                true => Some(expected),
                false => self.keys.iter().take(SEARCHED_KEYS).position(names_it),
            };
            expected = 1 + match known {
                Some(field) => self.read_value(field, &value, 0).map(|()| field)?,
                None => self.read_item(expected, key.to_owned(), value.to_owned())?,
            };
        }
        Ok(())
    }

    /// Reads an item whose key has to be looked up by its text, and returns its field.
    fn read_item(
        &mut self,
        expected: usize,
        key: Bound<PyAny>,
        value: Bound<PyAny>,
    ) -> PyResult<usize> {
        let name = key_name(&key)?;
        let name = name.to_string_lossy();
        let as_expected = self.list.fields().get(expected).is_some_and(|known| *known == name);
        let field = if as_expected { expected } else { self.list.field(&name) };
        self.keys.resize_with(self.keys.len().max(field + 1), || None);
        self.keys[field] = Some(key.unbind());
        self.read_value(field, &value, 0).map(|()| field)
    }

    /// A mapping of another type, or a row whose columns are named by position.
    fn read_other(&mut self, record: &Bound<PyAny>) -> PyResult<()> {
        if !(record.is_exact_instance_of::<PyList>() || record.is_exact_instance_of::<PyTuple>()) {
            let plain = helpers(record.py())?.call_method1("plain_record", (record,))?;
            return self.read_dict(plain.cast()?);
        }
        record.try_iter()?.enumerate().try_for_each(|(position, value)| {
            let field = self.list.field(&position.to_string());
            self.read_value(field, &value?, 0)
        })
    }

    #[inline(always)]
    fn read_value(&mut self, field: usize, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        if value.is_exact_instance_of::<PyFloat>() {
            // SAFETY: the GIL is held and the object is a float, so this cannot fail.
            self.list.push(field, Cell::Number(unsafe { ffi::PyFloat_AsDouble(value.as_ptr()) }));
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            match text.to_str() {
                Ok(text) => self.list.push(field, Cell::Text(text.as_bytes())),
                Err(_) => return self.read_rare(field, value.clone(), depth),
            }
        } else if value.is_exact_instance_of::<PyInt>()
            && let Ok(whole) = value.extract()
        {
            self.list.push(field, Cell::Integer(whole));
        } else if !value.is_none() {
            return self.read_rare(field, value.clone(), depth);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_rare(&mut self, field: usize, value: Bound<PyAny>, depth: usize) -> PyResult<()> {
        let column = |list: &RecordList| list.fields()[field].clone();
        if depth == MAX_DEPTH {
            let top = column(&self.list);
            return Err(PyValueError::new_err(format!(
                "column {:?} is nested more than {MAX_DEPTH} deep; flatten it",
                top.split('.').next().unwrap_or_default()
            )));
        }
        if let Ok(flag) = value.cast::<PyBool>() {
            self.list.push(field, Cell::Bool(flag.is_true()));
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.list.push(field, Cell::Number(float.value()));
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            self.list.push(field, Cell::Text(bytes.as_bytes()));
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let parent = column(&self.list);
            for item in dict.items() {
                let (key, value): (Bound<PyAny>, Bound<PyAny>) = item.extract()?;
                let field = self.list.field(&format!("{parent}.{}", key_name(&key)?));
                self.read_value(field, &value, depth + 1)?;
            }
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            value.try_iter()?.try_for_each(|item| self.read_value(field, &item?, depth + 1))?;
        } else {
            let (py, arguments) = (value.py(), (&value, column(&self.list)));
            let plain = helpers(py)?.call_method1(intern!(py, "plain_value"), arguments)?;
            self.read_value(field, &plain, depth + 1)?;
        }
        Ok(())
    }
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("onepass._records").map(Bound::unbind))?.bind(py))
}

fn key_name<'py>(key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyString>> {
    match key.cast::<PyString>() {
        Ok(name) => Ok(name.clone()),
        Err(_) if key.is_none() => Err(PyTypeError::new_err(
            "a key is None, as csv.DictReader gives for a row with too many fields; mend the row",
        )),
        Err(_) => key.str(),
    }
}
