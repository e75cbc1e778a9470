//! The rows that the emitter's features are written into.

use super::dense::{Entry, Place};
use super::emitter::{Role, Sink, Term};
use crate::data::rows::MAX_MAGNITUDE;
use crate::data::views::{MAX_KEYED_FIELDS, Views};

/// A number that waits for its z-score.
#[derive(Clone, Copy)]
pub(super) struct Unscaled {
    pub entry: u32,
    pub column: u32,
    pub value: f64,
}

/// The entries of a block's rows, one row after another.
#[derive(Default)]
pub(super) struct Entries {
    /// Where each row starts, and where the last ends.
    pub starts: Vec<u32>,
    /// Those of sparse rows. These two run on past the last row.
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
    /// Those of dense rows.
    pub dense: Vec<Entry>,
    pub unscaled: Vec<Unscaled>,
    /// Entries of interactions, each with the entry of a z-score that multiplies it.
    pub factors: Vec<(u32, u32)>,
    /// The open row's view of numbers and its view by field, which go after its hashed entries.
    viewed: [Vec<(u32, f32)>; 2],
}

impl Entries {
    /// The number of entries in finished rows.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }

    /// Ends the open row, whose sinks have written up to the entry `end`.
    #[inline(always)]
    pub fn end_row(&mut self, mut end: usize) {
        if self.viewed.iter().any(|view| !view.is_empty()) {
            end = self.append_views(end);
        }
        self.starts.push(end as u32);
    }

    #[inline(never)]
    fn append_views(&mut self, mut end: usize) -> usize {
        self.reserve(end + self.viewed[0].len() + self.viewed[1].len());
        for view in &mut self.viewed {
            let out = self.indices[end..].iter_mut().zip(&mut self.values[end..]);
            out.zip(&*view).for_each(|((index, value), &entry)| (*index, *value) = entry);
            end += view.len();
            view.clear();
        }
        end
    }

    #[inline(always)]
    pub fn reserve(&mut self, len: usize) {
        if self.indices.len() < len {
            self.indices.resize(len + len / 8, 0);
            self.values.resize(len + len / 8, 0.0);
        }
    }

    #[inline(always)]
    pub fn of_dense_row(&self, row: usize) -> &[Entry] {
        &self.dense[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.starts.clear();
        self.starts.push(0);
        self.dense.clear();
        self.unscaled.clear();
        self.factors.clear();
    }

    /// Takes back everything after the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        self.starts.truncate(rows + 1);
        self.viewed.iter_mut().for_each(Vec::clear);
        let end = self.starts[rows];
        self.dense.truncate(end as usize);
        self.unscaled.truncate(self.unscaled.partition_point(|number| number.entry < end));
        self.factors.truncate(self.factors.partition_point(|&(entry, _)| entry < end));
    }
}

/// A sink that appends to the open row of [`Entries`].
pub(super) trait RowSink: Sink {
    /// Where the next entry goes.
    fn end(&self) -> usize;

    /// Takes features of an interaction, as keys and values.
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>);
}

/// Evaluates `$body` with the sink of a schema's layout, which can take `$capacity` more features
/// from the entry `$end` on.
macro_rules! with_sink {
    ($schema:expr, $entries:expr, $end:expr, $capacity:expr, $sink:ident => $body:expr) => {
        if $schema.is_dense() {
            let $sink =
                &mut $crate::encode::sinks::DenseSink::new($entries, $schema.keeps_strays());
            $body
        } else if let Some(views) = $schema.views() {
            let $sink = &mut $crate::encode::sinks::ViewSink::new($entries, $end, $capacity, views);
            $body
        } else {
            let bits = $schema.settings().bits;
            let $sink =
                &mut $crate::encode::sinks::HashedSink::new($entries, $end, $capacity, bits);
            $body
        }
    };
}
pub(super) use with_sink;

/// A feature's column is the top bits of its key.
pub(super) struct HashedSink<'a> {
    indices: &'a mut [u32],
    values: &'a mut [f32],
    unscaled: &'a mut Vec<Unscaled>,
    end: usize,
    shift: u32,
}

impl<'a> HashedSink<'a> {
    #[inline(always)]
    pub fn new(entries: &'a mut Entries, end: usize, capacity: usize, bits: u32) -> Self {
        Self::beside_views(entries, end, capacity, bits).0
    }

    #[inline(always)]
    fn beside_views(
        entries: &'a mut Entries,
        end: usize,
        capacity: usize,
        bits: u32,
    ) -> (Self, &'a mut [Vec<(u32, f32)>; 2]) {
        // An absent feature is written too, and then written over.
        let len = end + capacity + 1;
        entries.reserve(len);
        let Entries { indices, values, unscaled, viewed, .. } = entries;
        let (indices, values) = (&mut indices[..len], &mut values[..len]);
        (Self { indices, values, unscaled, end, shift: u64::BITS - bits }, viewed)
    }
}

impl Sink for HashedSink<'_> {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        self.indices[self.end] = (term.key >> self.shift) as u32;
        if term.role == Role::Scaled {
            defer_scaling(self.unscaled, self.end, term, present);
            self.end += usize::from(present);
        } else {
            self.values[self.end] = term.value as f32;
            self.end += usize::from(present & ((term.value as f32).to_bits() << 1 != 0));
        }
    }
}

impl RowSink for HashedSink<'_> {
    #[inline(always)]
    fn end(&self) -> usize {
        self.end
    }

    #[inline(always)]
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>) {
        let entries = self.end..self.end + crosses.len();
        self.end = entries.end;
        let out = self.indices[entries.clone()].iter_mut().zip(&mut self.values[entries]);
        for ((index, stored), (key, value)) in out.zip(crosses) {
            (*index, *stored) = ((key >> self.shift) as u32, value as f32);
        }
    }
}

/// A feature goes to the hashed row, and to each other view that it belongs in.
pub(super) struct ViewSink<'a> {
    hashed: HashedSink<'a>,
    viewed: &'a mut [Vec<(u32, f32)>; 2],
    views: Views,
}

impl<'a> ViewSink<'a> {
    #[inline(always)]
    pub fn new(entries: &'a mut Entries, end: usize, capacity: usize, views: Views) -> Self {
        let (hashed, viewed) =
            HashedSink::beside_views(entries, end, capacity, views.hashed_width.ilog2());
        Self { hashed, viewed, views }
    }
}

impl Sink for ViewSink<'_> {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        self.hashed.put(term, present);
        let (Some(field), [numbers, keys]) = (term.place, &mut *self.viewed) else { return };
        if matches!(term.role, Role::Raw | Role::Scaled | Role::Hour | Role::Weekday) {
            let column = self.views.number_column(field, term.role == Role::Weekday);
            // Readers differ on the sign of a zero, which adding one takes away.
            push_if(numbers, (column, term.quantity + 0.0), present);
        }
        if term.role != Role::Scaled && field < MAX_KEYED_FIELDS {
            let entry = (self.views.key_column(field, term.key), term.value as f32);
            push_if(keys, entry, present & term.crosses);
        }
    }
}

impl RowSink for ViewSink<'_> {
    #[inline(always)]
    fn end(&self) -> usize {
        self.hashed.end
    }

    #[inline(always)]
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>) {
        self.hashed.put_crosses(crosses);
    }
}

/// A feature goes to its column's place, or to the pool that the sequential stage shares out.
pub(super) struct DenseSink<'a> {
    entries: &'a mut Vec<Entry>,
    unscaled: &'a mut Vec<Unscaled>,
    keeps_strays: bool,
}

impl<'a> DenseSink<'a> {
    #[inline(always)]
    pub fn new(entries: &'a mut Entries, keeps_strays: bool) -> Self {
        Self { entries: &mut entries.dense, unscaled: &mut entries.unscaled, keeps_strays }
    }
}

impl Sink for DenseSink<'_> {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        let place = match (term.role, term.place) {
            (Role::Raw | Role::Scaled, Some(place)) => Place::Number(place),
            (Role::Category | Role::Hour, Some(place)) => Place::Code(place),
            (Role::Weekday, Some(place)) => Place::Code(place + 1),
            (Role::Stray, _) if !self.keeps_strays => return,
            _ => Place::Pool,
        };
        let end = self.entries.len();
        if term.role == Role::Scaled {
            defer_scaling(self.unscaled, end, term, present);
        }
        push_if(self.entries, Entry { key: term.key, value: term.value, place }, present);
    }
}

impl RowSink for DenseSink<'_> {
    #[inline(always)]
    fn end(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>) {
        self.entries.extend(crosses.map(|(key, value)| Entry { key, value, place: Place::Pool }));
    }
}

#[inline(always)]
fn defer_scaling(unscaled: &mut Vec<Unscaled>, entry: usize, term: Term, present: bool) {
    push_if(
        unscaled,
        Unscaled { entry: entry as u32, column: term.column, value: term.value },
        present,
    );
}

/// Pushes without a branch on `wanted`.
#[inline(always)]
fn push_if<T>(items: &mut Vec<T>, item: T, wanted: bool) {
    let len = items.len();
    items.push(item);
    items.truncate(len + usize::from(wanted));
}

/// A product, kept within what learners take.
#[inline(always)]
pub(super) fn bounded(value: f64) -> f64 {
    let below = if value < MAX_MAGNITUDE { value } else { MAX_MAGNITUDE };
    if below > -MAX_MAGNITUDE { below } else { -MAX_MAGNITUDE }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::data::record_list::RecordList;
    use crate::data::records::Cell;
    use crate::data::rows::Row;
    use crate::encode::{Encoded, Encoder, EncoderSettings};
    use crate::learn::settings::Layout;

    #[test]
    fn views_hold_the_hashed_row_and_each_column_by_field() {
        let mut records = RecordList::default();
        let cells =
            ["2024-03-01 13:30", "", "0", "news", "a", "b", "2024-03-04 06:00", "2.5", "7", "shop"];
        for record in [&cells[..6], &cells[6..]] {
            for (name, cell) in ["at", "price", "seen", "site", "tags", "tags"].iter().zip(record) {
                let field = records.field(name.as_bytes());
                records.push(field, Cell::Text(cell.as_bytes()));
            }
            records.end_record();
        }
        let encode = |layout| {
            let mut encoder = Encoder::new(EncoderSettings::default(), layout).unwrap();
            let mut block = Encoded::default();
            encoder.start(&records).unwrap();
            encoder.learn(&records, &mut block, None);
            (encoder.shape(1).views, block)
        };
        let ((_, plain), (views, viewed)) = (encode(Layout::Hashed), encode(Layout::Views));
        let numbers =
            [vec![(0, 13.5), (1, 4.0), (4, 0.0)], vec![(0, 6.0), (1, 0.0), (2, 2.5), (4, 7.0)]];
        let fields = [vec![0, 0, 2, 3, 4, 4], vec![0, 0, 1, 2, 3]];
        for record in 0..2 {
            let rows = (plain.rows().row(record), viewed.rows().row(record));
            let (Row::Sparse32(plain), Row::Sparse32(viewed)) = rows else { panic!("not sparse") };
            let event = views.unwrap().split(viewed);
            let [hashed, plain] = [event.hashed, plain]
                .map(|row| BTreeMap::from_iter(row.indices.iter().zip(row.values)));
            assert_eq!(hashed, plain);
            let mut found: Vec<_> = event.numbers().collect();
            found.sort_by_key(|&(column, _)| column);
            assert_eq!(found, numbers[record]);
            let mut found: Vec<_> = event.keys().map(|entry| entry.field).collect();
            found.sort_unstable();
            assert_eq!(found, fields[record]);
        }
    }
}
