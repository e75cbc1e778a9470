//! Python's dicts as records.

mod in_place;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records, Type};
use onepass_replay::source::MAX_DEPTH;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};

pub use in_place::{InPlace, Items};
use in_place::{Keys, plain_cell};

/// Copies dicts into a list of records. Nested keys are joined by dots.
#[derive(Default)]
pub struct DictReader {
    pub list: RecordList,
    keys: Keys,
    /// Whether a record since the last clearing held more than [`plain_cell`]s.
    saw_rare: bool,
}

impl DictReader {
    /// Forgets the records, and the fields too if many have gone out of use.
    #[inline]
    pub fn clear(&mut self) {
        self.saw_rare = false;
        if self.list.recycle() {
            self.keys = Keys::default();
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

    /// [`Self::push`] for one of many records, whose `place` an error then names.
    #[inline]
    pub fn push_at(&mut self, record: &Bound<PyAny>, place: std::fmt::Arguments) -> PyResult<()> {
        self.push(record).map_err(|error| {
            let py = record.py();
            PyErr::from_type(error.get_type(py), format!("{place}: {}", error.value(py)))
        })
    }

    /// Appends the record that has only this `value`, in `column`.
    pub fn push_value(&mut self, column: &str, value: &Bound<PyAny>) -> PyResult<()> {
        let field = self.list.field(column.as_bytes());
        let outcome = self.read_value(field, value, 0);
        outcome.map(|()| self.list.end_record()).inspect_err(|_| self.list.drop_open_record())
    }

    #[inline]
    fn read_dict(&mut self, dict: &Bound<PyDict>) -> PyResult<()> {
        let (mut cursor, mut key, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        let mut expected = 0;
        loop {
            // SAFETY: the GIL is held. The dict keeps both borrowed objects alive until Python
            // code runs, and every step below that may run any takes its own references first.
            let (key, value) = unsafe {
                if ffi::PyDict_Next(dict.as_ptr(), &mut cursor, &mut key, &mut value) == 0 {
                    return Ok(());
                }
                (Borrowed::from_ptr(dict.py(), key), Borrowed::from_ptr(dict.py(), value))
            };
            expected = 1 + match self.keys.find(&key, expected) {
                Some(field) => self.read_value(field, &value, 0).map(|()| field)?,
                None => self.read_item(key.to_owned(), value.to_owned())?,
            };
        }
    }

    /// Reads an item whose key has to be looked up by its text, and returns its field.
    fn read_item(&mut self, key: Bound<PyAny>, value: Bound<PyAny>) -> PyResult<usize> {
        let field = self.list.field(key_name(&key)?.to_string_lossy().as_bytes());
        self.keys.remember(field, key);
        self.read_value(field, &value, 0).map(|()| field)
    }

    /// A mapping of another type, or a row whose columns are named by position.
    fn read_other(&mut self, record: &Bound<PyAny>) -> PyResult<()> {
        if !(record.is_exact_instance_of::<PyList>() || record.is_exact_instance_of::<PyTuple>()) {
            let plain = helpers(record.py())?.call_method1("plain_record", (record,))?;
            return self.read_dict(plain.cast()?);
        }
        record.try_iter()?.enumerate().try_for_each(|(position, value)| {
            let field = self.list.field(position.to_string().as_bytes());
            self.read_value(field, &value?, 0)
        })
    }

    #[inline(always)]
    fn read_value(&mut self, field: usize, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        match plain_cell(value.as_borrowed()) {
            Ok(cell) => self.list.push(field, cell),
            Err(rare) => return self.read_rare(field, rare, depth),
        }
        Ok(())
    }

    #[inline(never)]
    fn read_rare(&mut self, field: usize, value: Bound<PyAny>, depth: usize) -> PyResult<()> {
        self.saw_rare = true;
        let column = |list: &RecordList| list.fields()[field].clone();
        if depth == MAX_DEPTH {
            let top = column(&self.list);
            return Err(PyValueError::new_err(format!(
                "column {:?} is nested more than {MAX_DEPTH} deep; flatten it",
                top.split('.').next().unwrap_or_default()
            )));
        }
        if let Ok(bytes) = value.cast::<PyBytes>() {
            self.list.push(field, Cell::Typed(Type::Binary, bytes.as_bytes()));
        } else if (is_sequence(&value) || value.is_instance_of::<PyDict>())
            && depth == 0
            && value.is_empty()?
        {
            // The key is still known, though it has no value.
            self.list.push(field, Cell::Missing);
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let parent = column(&self.list);
            for item in dict.items() {
                let (key, value): (Bound<PyAny>, Bound<PyAny>) = item.extract()?;
                let field = self.list.field(format!("{parent}.{}", key_name(&key)?).as_bytes());
                self.read_value(field, &value, depth + 1)?;
            }
        } else if is_sequence(&value) {
            value.try_iter()?.try_for_each(|item| self.read_value(field, &item?, depth + 1))?;
        } else {
            let py = value.py();
            let arguments = (&value, column(&self.list));
            let plain = helpers(py)?.call_method1(intern!(py, "typed_value"), arguments)?;
            match plain.extract::<(Option<usize>, Bound<PyAny>)>()? {
                (Some(kind), text) => {
                    let text = text.cast::<PyString>()?.to_str()?;
                    self.list.push(field, Cell::Typed(Type::ALL[kind], text.as_bytes()));
                }
                (None, plain) => self.read_value(field, &plain, depth + 1)?,
            }
        }
        Ok(())
    }
}

fn is_sequence(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    Ok(MODULE
        .get_or_try_init(py, || py.import("onepass.inputs.records").map(Bound::unbind))?
        .bind(py))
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
