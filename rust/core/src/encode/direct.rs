//! The shortcuts from a plain record to its row. They give the features of `terms` in the same
//! order, and leave rare records to it.

use std::hint::select_unpredictable;

use super::cells::{self, LARGEST_EXACT};
use super::dense::{Entry, Place};
use super::encoded::{Encoded, Pending};
use super::keys::{self, Tag};
use super::numerals::{EMPTY, UNREAD};
use super::plan::{Action, Field};
use super::schema::Schema;
use super::terms::quantity;
use super::tile::Strip;
use super::{Numeric, time};
use crate::data::records::{Cell, Records, TILE};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::settings::Layout;

/// The least and the most room for a row that takes the shortcut. Writes wrap around within it,
/// so none is checked.
const WINDOW: (usize, usize) = (1 << 11, 1 << 16);

/// Room for one row. Numbers are taken as they are if `RAW`.
struct Writer<'a, const RAW: bool> {
    indices: &'a mut [u32],
    values: &'a mut [f32],
    /// One less than their length, a power of two.
    last: usize,
    pending: &'a mut Vec<Pending>,
    first: u32,
    len: usize,
    shift: u32,
    buckets: bool,
    present: u64,
    /// If `RAW`, its top bit says whether a value may be negative.
    signs: u32,
}

/// What a cell needs beyond the shortcut.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing = 0,
    NewColumn = 1,
    GeneralWay = 2,
}

impl<const RAW: bool> Writer<'_, RAW> {
    /// Writes an entry, and keeps it if `kept`.
    #[inline(always)]
    fn put(&mut self, key: u64, value: f32, kept: bool) {
        self.indices[self.len & self.last] = (key >> self.shift) as u32;
        self.values[self.len & self.last] = value;
        self.len += usize::from(kept);
        if RAW {
            self.signs |= value.to_bits();
        }
    }

    #[inline(always)]
    fn mark(&mut self, field: &Field, present: bool) {
        if !RAW {
            self.present |= select_unpredictable(present, field.watch, 0);
        }
    }

    #[inline(always)]
    fn number(&mut self, field: &Field, value: f64, present: bool) {
        if RAW {
            return self.put(field.value_key, value as f32, value as f32 != 0.0);
        }
        let (entry, waiting) = (self.first + self.len as u32, self.pending.len());
        self.pending.push(Pending { entry, column: field.column, value });
        self.pending.truncate(waiting + usize::from(present));
        self.put(field.value_key, 0.0, present);
        if self.buckets {
            self.put(field.salts.coarse(value), 1.0, present);
            self.put(field.salts.fine(value), 1.0, present);
        }
    }

    #[inline(always)]
    fn cell(&mut self, field: &Field, cell: Cell) -> Needs {
        let unless_missing = |needs| if cells::is_missing(cell) { Needs::Nothing } else { needs };
        match cell {
            Cell::Number(value)
                if field.action == Action::Number && value.abs() < LARGEST_EXACT as f64 =>
            {
                self.number(field, value, true);
            }
            Cell::Text(text) if field.action == Action::Category && cells::is_plain(text) => {
                self.put(field.salts.text(text), 1.0, true);
            }
            Cell::Feature { name, value }
                if field.action == Action::Category && value.abs() <= MAX_MAGNITUDE =>
            {
                self.put(field.salts.text(name), value as f32, value as f32 != 0.0);
            }
            Cell::Missing | Cell::Text([]) => return Needs::Nothing,
            _ => match field.action {
                Action::Number if let Some(value) = quantity(cell) => {
                    self.number(field, value, true)
                }
                Action::Category if !matches!(cell, Cell::Feature { .. }) => {
                    let Some(key) = keys::category(field.salts.seed, cell) else {
                        return Needs::Nothing;
                    };
                    self.put(key, 1.0, true);
                }
                Action::Time if let Some(wall) = time::wall_clock(cell, field.day_first) => {
                    let [hour, weekday] = time::hour_and_weekday(wall);
                    self.put(keys::tagged(field.salts.seed, Tag::Hour, hour), 1.0, true);
                    self.put(keys::tagged(field.salts.seed, Tag::Weekday, weekday), 1.0, true);
                }
                Action::Skip => return Needs::Nothing,
                Action::Inactive => return unless_missing(Needs::NewColumn),
                _ => return unless_missing(Needs::GeneralWay),
            },
        }
        self.mark(field, true);
        Needs::Nothing
    }

    /// Takes leading cells that are empty or their own spelling, and returns their count.
    /// Whether a cell is empty cannot be predicted, so nothing here branches on it.
    #[inline(always)]
    fn ids(&mut self, fields: &[Field], text: &[u8], starts: &[u32]) -> usize {
        for (taken, (field, bounds)) in fields.iter().zip(starts.windows(2)).enumerate() {
            let (start, len) = (bounds[0] as usize, bounds[1].wrapping_sub(bounds[0] + 1) as usize);
            let four = |bytes: &[u8; 12], at: usize| *bytes[at..].first_chunk().unwrap_or(&[0; 4]);
            let Some(bytes) = text.get(start..start + 12).and_then(<[u8]>::first_chunk) else {
                return taken;
            };
            let (head, tail) = (four(bytes, 0), four(bytes, len.wrapping_sub(4) % 8));
            let key = match cells::is_short_and_plain(head, tail, len) {
                true => field.salts.short(head, tail, len),
                false => match text.get(start..start + len) {
                    Some(id) if cells::is_plain(id) => field.salts.text(id),
                    _ => return taken,
                },
            };
            self.put(key, 1.0, len != 0);
            self.mark(field, len != 0);
        }
        fields.len()
    }

    /// As [`Self::ids`], for the [`Numerals`](super::numerals::Numerals) that could be read.
    #[inline(always)]
    fn numbers(&mut self, fields: &[Field], values: &[f64]) -> usize {
        for (taken, (field, value)) in fields.iter().zip(values).enumerate() {
            // As bits, so that the tests do not wait for a move between kinds of register.
            let bits = value.to_bits();
            if bits == UNREAD.to_bits() {
                return taken;
            }
            let present = bits != EMPTY.to_bits();
            let value = f64::from_bits(select_unpredictable(present, bits, 0));
            self.number(field, value, present);
            self.mark(field, present);
        }
        fields.len().min(values.len())
    }

    /// Takes the record at `offset` of a tile.
    #[inline(always)]
    fn strips(&mut self, fields: &[Field], strips: &[Strip], offset: usize) {
        for (field, strip) in fields.iter().zip(strips) {
            let (word, present) = (strip.words[offset], strip.present >> offset & 1 != 0);
            match field.action {
                Action::Number => self.number(field, f64::from_bits(word), present),
                _ => self.put(word, 1.0, present),
            }
            self.mark(field, present);
        }
    }

    #[inline(always)]
    fn line(&mut self, fields: &[Field], text: &[u8], starts: &[u32], numerals: &[f64]) -> u8 {
        let (mut at, mut needs) = (0, 0);
        while let Some(field) = fields.get(at) {
            let run = &fields[at..field.run_end as usize];
            let taken = match field.action {
                Action::Category => self.ids(run, text, &starts[at..]),
                Action::Number => {
                    self.numbers(run, numerals.get(field.rank as usize..).unwrap_or(&[]))
                }
                Action::Skip => run.len(),
                _ => 0,
            };
            at += taken;
            if taken < run.len() {
                let cell = Cell::Text(&text[starts[at] as usize..starts[at + 1] as usize - 1]);
                needs |= self.cell(&fields[at], cell) as u8;
                at += 1;
            }
        }
        needs
    }
}

impl Schema {
    /// Appends the row of a record and says whether it is novel, unless the record is a rare one.
    #[inline(never)]
    pub(super) fn write_direct<const RAW: bool, R: Records>(
        &self,
        records: &R,
        record: usize,
        out: &mut Encoded,
    ) -> Option<bool> {
        let (first, pending) = (out.len(), out.pending.len());
        let last = (4 * out.plan.fields.len()).clamp(WINDOW.0, WINDOW.1).next_power_of_two() - 1;
        out.reserve(last + 1);
        let mut row = Writer::<RAW> {
            indices: &mut out.indices[first..][..=last],
            values: &mut out.values[first..][..=last],
            last,
            pending: &mut out.pending,
            first: first as u32,
            len: 0,
            shift: u64::BITS - self.settings().bits,
            buckets: self.settings().numeric == Numeric::Auto,
            present: 0,
            signs: 0,
        };
        let (fields, mut previous, mut needs) = (&out.plan.fields[..], usize::MAX, 0);
        match records.line(record) {
            _ if !RAW && R::BY_COLUMN && out.tile.has(record) => {
                row.strips(fields, &out.tile.strips, record % TILE)
            }
            Some((text, starts)) => needs = row.line(fields, text, starts, out.numerals.of(record)),
            None => records.visit(
                record,
                #[inline(always)]
                |field, cell| {
                    if field == previous && !matches!(cell, Cell::Feature { .. }) {
                        needs |= Needs::GeneralWay as u8;
                    }
                    previous = field;
                    needs |= row.cell(&fields[field], cell) as u8;
                },
            ),
        }
        let all = u64::MAX.unbounded_shr(u64::BITS - self.watched.len() as u32);
        let mut absent = all & !row.present;
        while !RAW && absent != 0 {
            row.put(self.watched[absent.trailing_zeros() as usize].1, 1.0, true);
            absent &= absent - 1;
        }
        let len = row.len;
        let refused = || self.declared.layout == Layout::Counts && row.signs >> 31 != 0;
        if needs >= Needs::GeneralWay as u8 || len > last || RAW && refused() {
            out.pending.truncate(pending);
            return None;
        }
        out.starts.push((first + len) as u32);
        Some(needs == Needs::NewColumn as u8)
    }

    /// Appends the entries of a dense row, if the record is a line of plain numbers.
    #[inline]
    pub(super) fn write_numerals(&self, record: usize, out: &mut Encoded) -> Option<()> {
        let (slots, values) = (out.plan.slots.as_ref()?, out.numerals.of(record));
        if values.is_empty() || !values.iter().fold(true, |all, value| all & value.is_finite()) {
            return None;
        }
        if self.numeric() != Numeric::Raw {
            let numbers = out.plan.numbers.iter().zip(values).zip(out.entries.len() as u32..);
            out.pending.extend(numbers.map(|((&field, &value), entry)| Pending {
                entry,
                column: out.plan.fields[field as usize].column,
                value,
            }));
        }
        // A number that has a place of its own needs no key.
        let entry = |(&slot, &value)| Entry { key: 0, value, place: Place::Number(slot) };
        out.entries.extend(slots.iter().zip(values).map(entry));
        out.starts.push(out.entries.len() as u32);
        Some(())
    }
}
