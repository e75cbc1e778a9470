//! Several views of one event in one sparse row, each over its own range of columns.
//!
//! Whatever holds or slices rows, such as the queue of late labels, so carries every view.

use super::rows::{Row, SparseRow};

/// The bits of a key in the view by field.
const KEY_BITS: u32 = 19;
/// The fields that can have keys. Later ones have only their numbers and hashed features.
pub const MAX_KEYED_FIELDS: u32 = 2046;
/// The columns of the view of numbers: two for each field.
const NUMBER_COLUMNS: u32 = 1 << 19;

/// Where the views of a row lie. A field is a column of the records, numbered from 0.
///
/// | view | an entry for |
/// |---|---|
/// | hashed | each feature of a linear learner |
/// | numbers | each number as it is; for a time, the hour with its fraction and the weekday |
/// | keys | each feature that stands for its cell in interactions, with its field |
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Views {
    /// The columns of the hashed view, which come first.
    pub hashed_width: u32,
}

/// The entries of one row, view by view.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a, T> {
    /// The hashed view, which is a row of its own.
    pub hashed: SparseRow<'a, T>,
    numbers: SparseRow<'a, T>,
    keys: SparseRow<'a, T>,
    views: Views,
}

/// An entry of the view by field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keyed<T> {
    /// The column of the records that it came from.
    pub field: u32,
    /// A hash of the feature, which tells it from the others of its field.
    pub key: u32,
    /// 1 for an indicator, or else a count or a ready-made feature's value.
    pub value: T,
}

impl<T> Keyed<T> {
    /// Tells it from the features of every field.
    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.field << KEY_BITS | self.key
    }
}

impl Views {
    /// The columns of a whole row.
    pub fn width(self) -> usize {
        (self.first_key() + (MAX_KEYED_FIELDS << KEY_BITS)) as usize
    }

    #[inline(always)]
    fn first_key(self) -> u32 {
        self.hashed_width + NUMBER_COLUMNS
    }

    /// The column of a field's first or second number.
    #[inline(always)]
    pub fn number_column(self, field: u32, is_second: bool) -> u32 {
        self.hashed_width + 2 * field + u32::from(is_second)
    }

    /// The column of a feature of one of the first [`MAX_KEYED_FIELDS`].
    #[inline(always)]
    pub fn key_column(self, field: u32, key: u64) -> u32 {
        // The low bits, because the hashed view has the high ones.
        self.first_key() + (field << KEY_BITS | key as u32 & ((1 << KEY_BITS) - 1))
    }

    /// The views of an encoder's row.
    #[inline(always)]
    pub fn event(self, row: Row<'_>) -> Option<Event<'_, f32>> {
        if let Row::Sparse32(row) = row { Some(self.split(row)) } else { None }
    }

    /// The hashed view of an encoder's row, and the others as a row of their own.
    #[inline(always)]
    pub fn divide(self, row: Row<'_>) -> Option<[Row<'_>; 2]> {
        let Row::Sparse32(SparseRow { indices, values }) = row else { return None };
        let end = indices.partition_point(|&index| index < self.hashed_width);
        let hashed = SparseRow { indices: &indices[..end], values: &values[..end] };
        let others = SparseRow { indices: &indices[end..], values: &values[end..] };
        Some([hashed, others].map(Row::Sparse32))
    }

    /// Takes apart a row whose entries come view by view.
    #[inline(always)]
    pub fn split<T>(self, row: SparseRow<'_, T>) -> Event<'_, T> {
        let start = |first: u32| row.indices.partition_point(|&index| index < first);
        let (numbers, keys) = (start(self.hashed_width), start(self.first_key()));
        let part = |range: std::ops::Range<usize>| SparseRow {
            indices: &row.indices[range.clone()],
            values: &row.values[range],
        };
        Event {
            hashed: part(0..numbers),
            numbers: part(numbers..keys),
            keys: part(keys..row.indices.len()),
            views: self,
        }
    }
}

impl<'a, T: Copy> Event<'a, T> {
    /// The entries of each view, in the order in which a row has them.
    #[inline(always)]
    pub fn parts(&self) -> [SparseRow<'a, T>; 3] {
        [self.hashed, self.numbers, self.keys]
    }

    /// Each number, zeros included, after twice its field. A weekday has one more than that.
    #[inline(always)]
    pub fn numbers(&self) -> impl Iterator<Item = (u32, T)> {
        let first = self.views.hashed_width;
        self.numbers.indices.iter().zip(self.numbers.values).map(move |(&at, &x)| (at - first, x))
    }

    /// Each feature by field. A text, a list or a time gives its field several.
    #[inline(always)]
    pub fn keys(&self) -> impl Iterator<Item = Keyed<T>> {
        let first = self.views.first_key();
        self.keys.indices.iter().zip(self.keys.values).map(move |(&at, &value)| {
            let at = at - first;
            Keyed { field: at >> KEY_BITS, key: at & ((1 << KEY_BITS) - 1), value }
        })
    }
}

impl Event<'_, f32> {
    /// Each feature by field, and whether it is a category: an indicator that is its field's only one.
    #[inline(always)]
    pub fn keys_by_kind(&self) -> impl Iterator<Item = (Keyed<f32>, bool)> {
        let first = self.views.first_key();
        let indices = self.keys.indices;
        let field_at = move |at: usize| indices.get(at).map(|index| (index - first) >> KEY_BITS);
        self.keys().enumerate().map(move |(at, keyed)| {
            let own = Some(keyed.field);
            let is_alone = field_at(at.wrapping_sub(1)) != own && field_at(at + 1) != own;
            (keyed, is_alone && keyed.value == 1.0)
        })
    }
}
