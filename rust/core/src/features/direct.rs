//! The shortcut from a plain record to its hashed row. It gives the features of `terms` in the
//! same order, and leaves rare records to it.

use std::hint::select_unpredictable;

use super::cells::{self, LARGEST_EXACT};
use super::encoded::{Encoded, Pending};
use super::keys::{self, Tag};
use super::plan::{Action, Field};
use super::schema::Schema;
use super::terms::quantity;
use super::tile::Strip;
use super::{Numeric, time};
use crate::records::{Cell, Records, TILE};
use crate::rows::MAX_MAGNITUDE;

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
    }

    #[inline(always)]
    fn mark(&mut self, field: &Field, present: bool) {
        if !RAW {
            self.present |= select_unpredictable(present, field.watch, 0);
        }
    }

    #[inline(always)]
    fn number(&mut self, field: &Field, value: f64, present: bool, fine: fn(u64, f64) -> u64) {
        if RAW {
            return self.put(field.value_key, value as f32, present & (value as f32 != 0.0));
        }
        let (entry, waiting) = (self.first + self.len as u32, self.pending.len());
        self.pending.push(Pending { entry, column: field.column, value });
        self.pending.truncate(waiting + usize::from(present));
        self.put(field.value_key, 0.0, present);
        if self.buckets {
            self.put(keys::coarse(field.seed, value), 1.0, present);
            self.put(fine(field.seed, value), 1.0, present);
        }
    }

    #[inline(always)]
    fn cell(&mut self, field: &Field, cell: Cell) -> Needs {
        let unless_missing = |needs| if cells::is_missing(cell) { Needs::Nothing } else { needs };
        match cell {
            Cell::Number(value)
                if field.action == Action::Number && value.abs() < LARGEST_EXACT as f64 =>
            {
                self.number(field, value, true, keys::fine);
            }
            Cell::Text(text) if field.action == Action::Category && cells::is_plain(text) => {
                self.put(keys::text(field.seed, text), 1.0, true);
            }
            Cell::Feature { name, value }
                if field.action == Action::Category && value.abs() <= MAX_MAGNITUDE =>
            {
                self.put(keys::text(field.seed, name), value as f32, value as f32 != 0.0);
            }
            Cell::Missing | Cell::Text([]) => return Needs::Nothing,
            _ => match field.action {
                Action::Number if let Some(value) = quantity(cell) => {
                    self.number(field, value, true, keys::fine)
                }
                Action::Category if !matches!(cell, Cell::Feature { .. }) => {
                    let Some(key) = keys::category(field.seed, cell) else { return Needs::Nothing };
                    self.put(key, 1.0, true);
                }
                Action::Time if let Some(wall) = time::wall_clock(cell, field.day_first) => {
                    let [hour, weekday] = time::hour_and_weekday(wall);
                    self.put(keys::tagged(field.seed, Tag::Hour, hour), 1.0, true);
                    self.put(keys::tagged(field.seed, Tag::Weekday, weekday), 1.0, true);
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
            let Some(word) = word_at(text, start) else { return taken };
            let tail = word.wrapping_shr((8 * len as u32).wrapping_sub(32)) as u32;
            let is_short = cells::is_short_and_plain(word as u32, tail, len) | (len == 0);
            let key = match is_short {
                true => keys::short(field.seed, word as u32, tail, len),
                false => match text.get(start..start + len) {
                    Some(id) if cells::is_plain(id) => keys::text(field.seed, id),
                    _ => return taken,
                },
            };
            self.put(key, 1.0, len != 0);
            self.mark(field, len != 0);
        }
        fields.len()
    }

    /// As [`Self::ids`], for cells that are empty or a sign and up to eight bytes of a number.
    #[inline(always)]
    fn numbers(&mut self, fields: &[Field], text: &[u8], starts: &[u32]) -> usize {
        for (taken, (field, bounds)) in fields.iter().zip(starts.windows(2)).enumerate() {
            let (start, len) = (bounds[0] as usize, bounds[1].wrapping_sub(bounds[0] + 1) as usize);
            let Some(word) = word_at(text, start) else { return taken };
            let word = select_unpredictable(len == 0, ZEROS, word);
            if let (value, true) = cells::packed_digits(word, len)
                && len <= 8
            {
                self.number(field, value.into(), len != 0, keys::whole);
            } else {
                let minus = usize::from(word as u8 == b'-');
                let (Some(word), len @ 1..=8) = (word_at(text, start + minus), len - minus) else {
                    return taken;
                };
                let Some(size) = cells::packed_decimal(word, len) else { return taken };
                let value = f64::from_bits(size.to_bits() | (minus as u64) << 63);
                self.number(field, value, true, keys::fine);
            }
            self.mark(field, len != 0);
        }
        fields.len()
    }

    /// Takes the record at `offset` of a tile.
    #[inline(always)]
    fn strips(&mut self, fields: &[Field], strips: &[Strip], offset: usize) {
        for (field, strip) in fields.iter().zip(strips) {
            let (word, present) = (strip.words[offset], strip.present >> offset & 1 != 0);
            match field.action {
                Action::Number => self.number(field, f64::from_bits(word), present, keys::fine),
                _ => self.put(word, 1.0, present),
            }
            self.mark(field, present);
        }
    }

    #[inline(always)]
    fn line(&mut self, fields: &[Field], text: &[u8], starts: &[u32]) -> u8 {
        let (mut at, mut needs) = (0, 0);
        while let Some(field) = fields.get(at) {
            let run = &fields[at..field.run_end as usize];
            let taken = match field.action {
                Action::Category => self.ids(run, text, &starts[at..]),
                Action::Number => self.numbers(run, text, &starts[at..]),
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

const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

#[inline(always)]
fn word_at(text: &[u8], start: usize) -> Option<u64> {
    text.get(start..start + 8)?.first_chunk().map(|&bytes| u64::from_le_bytes(bytes))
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
        };
        let (fields, mut previous, mut needs) = (&out.plan.fields[..], usize::MAX, 0);
        match records.line(record) {
            _ if R::BY_COLUMN && out.tile.ready >> (record % TILE) & 1 != 0 => {
                row.strips(fields, &out.tile.strips, record % TILE)
            }
            Some((text, starts)) => needs = row.line(fields, text, starts),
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
        if needs >= Needs::GeneralWay as u8 || len > last {
            out.pending.truncate(pending);
            return None;
        }
        out.starts.push((first + len) as u32);
        Some(needs == Needs::NewColumn as u8)
    }
}
