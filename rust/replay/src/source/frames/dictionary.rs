//! Columns of codes into a dictionary of strings, which is hashed once for all its blocks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, Int32Array};
use onepass_core::encode::category_keys;
use parking_lot::Mutex;

use super::values::Values;

/// A dictionary is hashed once it has served one row for so many entries. A few rows of a frame
/// with millions of categories are better hashed one by one.
const ENTRIES_PER_ROW: usize = 8;

pub struct Dictionary {
    source: ArrayRef,
    pub values: Values,
    rows: AtomicUsize,
    pub keys: OnceLock<Vec<u64>>,
}

/// The dictionary that a field had last.
#[derive(Default)]
pub struct Latest(Mutex<Option<Arc<Dictionary>>>);

impl Latest {
    /// The values of the field `name`, if they are strings whose codes are all in range.
    pub fn coded(&self, name: &str, array: &dyn AnyDictionaryArray) -> Option<Values> {
        let dictionary = self.dictionary(array.values())?;
        let len = array.values().len();
        let codes = narrowed(array.keys()).filter(|codes| are_below(codes, len))?;
        if (dictionary.rows.fetch_add(codes.len(), Relaxed) + codes.len()) * ENTRIES_PER_ROW >= len
        {
            let entries = (0..len).map(|entry| dictionary.values.cell(entry));
            dictionary.keys.get_or_init(|| category_keys(name, entries));
        }
        Some(Values::Coded(codes, dictionary))
    }

    fn dictionary(&self, source: &ArrayRef) -> Option<Arc<Dictionary>> {
        if !source.data_type().is_string() || source.null_count() > 0 {
            return None;
        }
        let is_same = |known: &Arc<Dictionary>| {
            Arc::ptr_eq(&known.source, source) || known.source.to_data().ptr_eq(&source.to_data())
        };
        let mut latest = self.0.lock();
        if !latest.as_ref().is_some_and(is_same) {
            let values = Values::new(source).ok()?;
            let (rows, keys) = Default::default();
            *latest = Some(Arc::new(Dictionary { source: source.clone(), values, rows, keys }));
        }
        latest.clone()
    }
}

fn narrowed(codes: &dyn Array) -> Option<Int32Array> {
    codes.as_primitive_opt().cloned().or_else(|| match Values::new(codes) {
        Ok(Values::Integers(codes)) => Some(codes.unary(|code| code.try_into().unwrap_or(-1))),
        _ => None,
    })
}

fn are_below(codes: &Int32Array, len: usize) -> bool {
    codes.iter().flatten().all(|code| usize::try_from(code).is_ok_and(|code| code < len))
}
