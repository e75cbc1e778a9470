//! The shortcut from a plain record to its hashed row. It gives the features of `terms`, and
//! leaves rare records to it.

use super::encoded::{Encoded, Pending};
use super::keys::{self, Tag};
use super::plan::{Action, Field};
use super::schema::Schema;
use super::terms::quantity;
use super::{Numeric, cells, time};
use crate::records::{Cell, Records};
use crate::rows::MAX_MAGNITUDE;

/// The longest row that takes the shortcut. Writes wrap around within it, so none is checked.
pub(super) const WINDOW: usize = 1 << 11;

struct Writer<'a> {
    indices: &'a mut [u32; WINDOW],
    values: &'a mut [f32; WINDOW],
    pending: &'a mut Vec<Pending>,
    first: u32,
    len: usize,
    shift: u32,
    numeric: Numeric,
    present: u64,
    novel: bool,
    rare: bool,
}

impl Writer<'_> {
    #[inline(always)]
    fn put(&mut self, key: u64, value: f32) {
        self.indices[self.len % WINDOW] = (key >> self.shift) as u32;
        self.values[self.len % WINDOW] = value;
        self.len += usize::from(value != 0.0);
    }

    #[inline(always)]
    fn number(&mut self, field: &Field, value: f64) {
        if self.numeric == Numeric::Raw {
            return self.put(field.value_key, value as f32);
        }
        let entry = self.first + self.len as u32;
        self.pending.push(Pending { entry, column: field.column, value });
        self.put(field.value_key, 1.0);
        if self.numeric == Numeric::Auto {
            self.put(keys::coarse(field.seed, value), 1.0);
            self.put(keys::fine(field.seed, value), 1.0);
        }
    }

    #[inline(always)]
    fn cell(&mut self, field: &Field, cell: Cell) {
        match (field.action, cell) {
            (_, Cell::Missing | Cell::Text([])) | (Action::Skip, _) => return,
            (Action::Inactive, _) => return self.novel |= !cells::is_missing(cell),
            (Action::Named, _) => return self.rare = true,
            (_, Cell::Feature { name, value }) => {
                self.rare |= !(-MAX_MAGNITUDE..=MAX_MAGNITUDE).contains(&value);
                self.put(keys::text(field.seed, name), value as f32);
            }
            (Action::Category, Cell::Text(text @ [_, _, _, _, .., dot, _])) if *dot != b'.' => {
                self.put(keys::text(field.seed, text), 1.0);
            }
            (Action::Category, _) => match keys::category(field.seed, cell) {
                Some(key) => self.put(key, 1.0),
                None => return,
            },
            (Action::Number, _) if let Some(value) = quantity(cell) => self.number(field, value),
            (Action::Time, _) if let Some(wall) = time::wall_clock(cell, field.day_first) => {
                let [hour, weekday] = time::hour_and_weekday(wall);
                self.put(keys::tagged(field.seed, Tag::Hour, hour), 1.0);
                self.put(keys::tagged(field.seed, Tag::Weekday, weekday), 1.0);
            }
            _ => return self.rare |= !cells::is_missing(cell),
        }
        self.present |= field.watch;
    }
}

impl Schema {
    /// Appends the row of a record and says whether it is novel, unless the record is a rare one.
    #[inline(always)]
    pub(super) fn write_direct(
        &self,
        records: &impl Records,
        record: usize,
        out: &mut Encoded,
    ) -> Option<bool> {
        let (first, pending) = (out.len(), out.pending.len());
        out.reserve(WINDOW);
        let mut row = Writer {
            indices: out.indices[first..].first_chunk_mut()?,
            values: out.values[first..].first_chunk_mut()?,
            pending: &mut out.pending,
            first: first as u32,
            len: 0,
            shift: u64::BITS - self.settings().bits,
            numeric: self.numeric(),
            present: 0,
            novel: false,
            rare: false,
        };
        let (fields, mut previous) = (&out.plan.fields[..], usize::MAX);
        records.visit(
            record,
            #[inline(always)]
            |field, cell| {
                row.rare |= field == previous && !matches!(cell, Cell::Feature { .. });
                previous = field;
                row.cell(&fields[field], cell);
            },
        );
        let all = u64::MAX.unbounded_shr(u64::BITS - self.watched.len() as u32);
        let mut absent = all & !row.present;
        while absent != 0 {
            row.put(self.watched[absent.trailing_zeros() as usize].1, 1.0);
            absent &= absent - 1;
        }
        let Writer { len, novel, rare, .. } = row;
        if rare || len >= WINDOW {
            out.pending.truncate(pending);
            return None;
        }
        out.starts.push((first + len) as u32);
        Some(novel)
    }
}
