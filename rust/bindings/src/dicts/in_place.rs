//! Reading a dict where it lies, without running Python code or counting references.

use std::cell::Cell as Flag;

use onepass_core::base::simd::prefetch;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};

use super::DictReader;

const GUESSES: usize = 512;

/// The fields of keys, known by identity. Most dicts repeat the same objects.
pub(super) struct Keys {
    /// By field, the object that last named it.
    objects: Vec<Option<Py<PyAny>>>,
    /// By a hash of its address, the likely field of a key.
    guesses: Box<[u16; GUESSES]>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { objects: Vec::new(), guesses: Box::new([0; GUESSES]) }
    }
}

#[inline(always)]
fn bucket(key: &Bound<PyAny>) -> usize {
    ((key.as_ptr().addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 55) as usize
}

impl Keys {
    #[inline(always)]
    fn names(&self, field: usize, key: *mut ffi::PyObject) -> bool {
        matches!(self.objects.get(field), Some(Some(known)) if known.as_ptr() == key)
    }

    /// The field of `key`. Keys that share a guess are found if they come where they are `expected`.
    #[inline(always)]
    pub fn find(&self, key: &Bound<PyAny>, expected: usize) -> Option<usize> {
        let names = |field: usize| self.names(field, key.as_ptr());
        let guess = usize::from(self.guesses[bucket(key)]);
        if names(guess) { Some(guess) } else { names(expected).then_some(expected) }
    }

    pub fn remember(&mut self, field: usize, key: Bound<PyAny>) {
        self.guesses[bucket(&key)] = field as u16;
        if self.objects.len() <= field {
            self.objects.resize_with(field + 1, || None);
        }
        if let Some(old) = self.objects[field].replace(key.clone().unbind()) {
            old.drop_ref(key.py());
        }
    }
}

/// The cell of a value that can be read without Python code, or else a reference to the value.
/// Code may have run by then.
#[inline(always)]
pub(super) fn plain_cell<'a, 'py>(
    value: Borrowed<'a, 'py, PyAny>,
) -> Result<Cell<'a>, Bound<'py, PyAny>> {
    let object = value.as_ptr();
    // SAFETY: the GIL is held and each function gets an object of its type. A string keeps its
    // UTF-8 form for as long as it lives.
    unsafe {
        if value.is_exact_instance_of::<PyFloat>() {
            return Ok(Cell::Number(ffi::PyFloat_AsDouble(object)));
        }
        if value.is_exact_instance_of::<PyString>() {
            let mut len = 0;
            let text = ffi::PyUnicode_AsUTF8AndSize(object, &mut len);
            if text.is_null() {
                let held = value.to_owned();
                ffi::PyErr_Clear();
                return Err(held);
            }
            return Ok(Cell::Text(std::slice::from_raw_parts(text.cast(), len as usize)));
        }
        if value.is_exact_instance_of::<PyInt>() {
            let mut overflow = 0;
            let whole = ffi::PyLong_AsLongLongAndOverflow(object, &mut overflow);
            return if overflow == 0 { Ok(Cell::Integer(whole)) } else { Err(value.to_owned()) };
        }
    }
    if value.is_none() {
        Ok(Cell::Missing)
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Ok(Cell::Bool(flag.is_true()))
    } else if let Ok(float) = value.cast::<PyFloat>() {
        Ok(Cell::Number(float.value()))
    } else {
        Err(value.to_owned())
    }
}

/// Starts loading the two cache lines that a short string may lie in.
#[inline(always)]
fn prefetch_at(object: *mut ffi::PyObject) {
    // SAFETY: an empty slice of bytes may start at any address but 0.
    let start = unsafe { std::slice::from_raw_parts(object.cast::<u8>(), 0) };
    prefetch(start, 8);
    prefetch(start, 55);
}

#[derive(Clone, Copy, Default)]
struct Item {
    key: *mut ffi::PyObject,
    value: *mut ffi::PyObject,
    field: usize,
}

/// Room for the items of a dict.
#[derive(Default)]
pub struct Items(Vec<Item>);

// SAFETY: the pointers are read only during the call that stored them.
unsafe impl Send for Items {}

/// One dict as a block of records.
pub struct InPlace<'a, 'py> {
    py: Python<'py>,
    list: &'a RecordList,
    items: &'a [Item],
    broken: Flag<bool>,
}

impl DictReader {
    /// Whether [`Self::in_place`] is worth a try, as the last copied record suggests.
    #[inline(always)]
    pub fn expects_plain(&self) -> bool {
        !self.saw_rare
    }

    /// A view of `dict`, unless a key needs more than a look-up.
    ///
    /// # Safety
    /// No Python code may run, on any thread, until the last visit of the view.
    #[inline(always)]
    pub unsafe fn in_place<'a, 'py>(
        &'a mut self,
        dict: &'a Bound<'py, PyDict>,
        Items(items): &'a mut Items,
    ) -> Option<InPlace<'a, 'py>> {
        items.resize(dict.len(), Item::default());
        let mut cursor = 0;
        for Item { key, value, .. } in items.iter_mut() {
            // SAFETY: the GIL is held, and the dict has as many items as are asked for.
            unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut cursor, key, value) };
            // All the values are on their way before the first is read.
            prefetch_at(*value);
        }
        let mut expected = 0;
        for Item { key, field, .. } in items.iter_mut() {
            // Most dicts have the keys of the last one.
            if !self.keys.names(*field, *key) {
                // SAFETY: the dict keeps the key alive.
                let key = unsafe { Borrowed::from_ptr(dict.py(), *key) };
                *field = self.keys.find(&key, expected).or_else(|| self.field_by_text(&key))?;
            }
            expected = *field + 1;
        }
        Some(InPlace { py: dict.py(), list: &self.list, items, broken: Flag::new(false) })
    }

    /// The known field of a new string object, such as each `json.loads` makes.
    #[inline(never)]
    fn field_by_text(&mut self, key: &Bound<PyAny>) -> Option<usize> {
        let Ok(Cell::Text(name)) = plain_cell(key.as_borrowed()) else { return None };
        let field = self.list.field(name);
        // A new field goes by way of a copy, which forgets those that are out of use. And only
        // freeing a string is sure to run no code.
        let old = self.keys.objects.get(field)?.as_ref()?;
        old.bind(key.py()).is_exact_instance_of::<PyString>().then(|| {
            self.keys.remember(field, key.clone());
            field
        })
    }
}

impl InPlace<'_, '_> {
    /// Whether the visits so far have seen every value. If not, the dict must be copied.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        !self.broken.get()
    }
}

impl Records for InPlace<'_, '_> {
    #[inline(always)]
    fn fields(&self) -> &[String] {
        self.list.fields()
    }

    #[inline(always)]
    fn fields_version(&self) -> u64 {
        self.list.fields_version()
    }

    #[inline(always)]
    fn most_cells(&self, _: usize) -> usize {
        self.items.len()
    }

    #[inline(always)]
    fn len(&self) -> usize {
        1
    }

    #[inline(always)]
    fn visit<'a>(&'a self, _: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        for &Item { field, value, .. } in if self.is_whole() { self.items } else { &[] } {
            // SAFETY: the dict has not changed, as the maker of the view promised. After a rare
            // value, nothing more is read.
            match plain_cell(unsafe { Borrowed::from_ptr(self.py, value) }) {
                // The usual kinds get their own copies of `visit`, which need not ask for the kind.
                Ok(Cell::Number(number)) => visit(field, Cell::Number(number)),
                Ok(Cell::Text(text)) => visit(field, Cell::Text(text)),
                Ok(cell) => visit(field, cell),
                Err(_) => return self.broken.set(true),
            }
        }
    }
}
