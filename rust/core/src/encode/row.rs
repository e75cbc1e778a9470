//! Writing the row of one record: each cell goes through the emitter, straight into the row or by
//! way of the buffer, and then come the indicators of missing values and the interactions.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::buffer::Buffer;
use super::decoded::Decoded;
use super::emitter::{Role, Sink, Term, Value};
use super::encoded::{Encoded, Notes};
use super::field::{Action, Field, Fields};
use super::schema::Schema;
use super::sinks::{RowSink, bounded, with_sink};
use super::{Numeric, cells, day_order};
use crate::data::records::{Cell, Cells, FeatureSpan, Records};
use crate::learn::settings::Layout;

/// The most features in one block, which keeps positions within 32 bits.
const MAX_ENTRIES: usize = 1 << 30;
/// The most features that the emitter makes of a cell that is not buffered.
const TERMS_PER_CELL: usize = 3;

/// The state of one record on its way into a row.
struct RowWriter<'a> {
    schema: &'a Schema,
    fields: &'a Fields,
    buffer: &'a mut Buffer,
    notes: &'a mut Notes,
    record: usize,
}

impl RowWriter<'_> {
    /// Emits a cell, and returns its column's bit among the watched ones if it has a value.
    #[inline(always)]
    fn cell(&mut self, field: &Field, cell: Cell, sink: &mut impl Sink) -> u64 {
        if field.is_buffered {
            return self.buffer_cell(field, cell.rebuilt());
        }
        let emitted = field.read_common(
            cell,
            #[inline(always)]
            |value| field.emit(value, sink),
        );
        let present = match emitted {
            Some(present) => present,
            None => field.emit(self.read_uncommon(field, cell.rebuilt()), sink),
        };
        if present { field.watch } else { 0 }
    }

    #[inline(never)]
    fn read_uncommon(&mut self, field: &Field, cell: Cell) -> Value {
        let value = field.read_uncommon(cell);
        self.notes.notice(self.schema, self.record, field, cell, value);
        value
    }

    #[inline(never)]
    fn buffer_cell(&mut self, field: &Field, cell: Cell) -> u64 {
        let (notes, schema, record) = (&mut *self.notes, self.schema, self.record);
        let notice = |cell: Cell, value| notes.notice(schema, record, field, cell, value);
        if self.buffer.add(schema, (self.fields, field), cell, notice) { field.watch } else { 0 }
    }

    /// Takes the cells of a table's record. Returns a bit for each watched column with a value.
    #[inline(always)]
    fn decoded(&mut self, decoded: &Decoded, records: &impl Records, sink: &mut impl Sink) -> u64 {
        let (fields, record, mut present) = (&self.fields.list[..], self.record, 0);
        for Range { mut start, end } in decoded.runs.iter().cloned() {
            while let alike @ [first, ..] = &fields[start..end] {
                let words = decoded.words(start..end, record);
                start += match first.is_buffered {
                    false => emit_run(alike, words, &mut present, sink),
                    true => emit_run(alike, words, &mut present, self.buffer),
                };
                let Some(unread) = fields[..end].get(start) else { break };
                let cell = decoded.cell(records, record, start);
                if unread.is_buffered {
                    present |= self.buffer_cell(unread, cell);
                } else if unread.emit(self.read_uncommon(unread, cell), sink) {
                    present |= unread.watch;
                }
                start += 1;
            }
        }
        present
    }

    /// As [`Self::decoded`], cell by cell. Returns nothing, unfinished, if the record holds a list.
    #[inline(always)]
    fn visited(&mut self, records: &impl Records, sink: &mut impl Sink) -> Option<u64> {
        let (fields, mut previous) = (&self.fields.list[..], usize::MAX);
        let (mut present, mut has_list) = (0, false);
        records.visit_runs(
            self.record,
            #[inline(always)]
            |position, cells| {
                let field = &fields[position];
                let cell = match cells {
                    Cells::One(cell) => cell,
                    Cells::Features(spans, text) => {
                        present |= self.features(field, spans, text, sink);
                        return;
                    }
                };
                if !matches!(cell, Cell::Feature { .. }) {
                    if position == previous && !field.is_buffered {
                        has_list |= field.action != Action::Skip;
                        return;
                    }
                    previous = position;
                }
                present |= self.cell(field, cell, sink);
            },
        );
        (!has_list).then_some(present)
    }

    /// [`Self::cell`] for the features of a namespace.
    #[inline(always)]
    fn features(
        &mut self,
        field: &Field,
        spans: &[FeatureSpan],
        text: &[u8],
        sink: &mut impl Sink,
    ) -> u64 {
        let is_direct = field.action == Action::Category && !field.is_buffered;
        let rest = if is_direct { field.emit_features(spans, text, sink) } else { spans };
        let mut present = if rest.len() < spans.len() { field.watch } else { 0 };
        for span in rest {
            present |= self.cell(field, span.within(text), sink);
        }
        present
    }

    #[inline(always)]
    fn missing(schema: &Schema, present: u64, sink: &mut impl Sink) {
        let all = u64::MAX.unbounded_shr(u64::BITS - schema.watched.len() as u32);
        let mut absent = all & !present;
        while absent != 0 {
            let (column, key) = schema.watched[absent.trailing_zeros() as usize];
            sink.put(Term::missing(column, key), true);
            absent &= absent - 1;
        }
    }
}

/// Emits the cells of a run up to the first that is unread, and returns their count.
#[inline(always)]
fn emit_run(
    fields: &[Field],
    words: impl Iterator<Item = Option<(u64, bool)>>,
    watched: &mut u64,
    sink: &mut impl Sink,
) -> usize {
    macro_rules! each {
        (|$field:ident, $word:ident, $present:ident| $emit:expr) => {{
            for (count, ($field, word)) in fields.iter().zip(words).enumerate() {
                let Some(($word, $present)) = word else { return count };
                *watched |= select_unpredictable($present, $field.watch, 0);
                $emit;
            }
            fields.len()
        }};
    }
    match (fields[0].action, fields[0].numeric) {
        (Action::Category, _) => {
            each!(|field, key, present| field.emit_category(key, present, sink))
        }
        (Action::Number, Numeric::Auto) => each!(|field, word, present| {
            field.emit_number(Numeric::Auto, f64::from_bits(word), present, sink)
        }),
        (Action::Number, Numeric::Raw) => each!(|field, word, present| {
            field.emit_number(Numeric::Raw, f64::from_bits(word), present, sink)
        }),
        (Action::Number, numeric) => each!(|field, word, present| {
            field.emit_number(numeric, f64::from_bits(word), present, sink)
        }),
        _ => 0,
    }
}

impl Schema {
    /// Appends the row of a record, or a blank one if the record is refused.
    #[inline(never)]
    pub(super) fn write_row<R: Records>(&self, records: &R, record: usize, out: &mut Encoded) {
        let Encoded { fields, entries, buffer, notes, decoded, .. } = out;
        let start = entries.len();
        if start > MAX_ENTRIES {
            let cause = format!("a block of records makes more than {MAX_ENTRIES} features");
            return out.refuse(record, cause);
        }
        buffer.clear();
        let mut row = RowWriter { schema: self, fields, buffer, notes, record };
        let capacity = TERMS_PER_CELL * records.most_cells(record) + self.watched.len();
        let end = with_sink!(self, entries, start, capacity, sink => {
            let present = match R::IS_TABLE && !decoded.runs.is_empty() {
                true => Some(row.decoded(decoded, records, sink)),
                false => row.visited(records, sink),
            };
            if sink.end() == start && row.buffer.terms.is_empty() {
                row.notes.blank.push(record);
            }
            RowWriter::missing(self, present.unwrap_or(0) | row.fields.elsewhere, sink);
            present.map(|_| sink.end())
        });
        let takes_counts = self.declared.layout == Layout::Counts;
        let has_negative =
            |end: usize| entries.values[start..end].iter().fold(false, |any, &x| any | (x < 0.0));
        if let Some(cause) = notes.fault.take() {
            return out.refuse(record, cause);
        }
        match end.filter(|&end| !(takes_counts && has_negative(end))) {
            Some(end) if buffer.terms.is_empty() => entries.end_row(end),
            Some(end) => self.finish_row(record, end, out),
            None => {
                out.truncate(record);
                self.write_buffered_row(records, record, record, out);
            }
        }
    }

    /// Appends a record as the block's `row`, with all its features left in the buffer.
    #[inline(never)]
    pub(super) fn write_buffered_row(
        &self,
        records: &impl Records,
        record: usize,
        row: usize,
        out: &mut Encoded,
    ) {
        let Encoded { fields, buffer, notes, .. } = out;
        buffer.clear();
        let mut writer = RowWriter { schema: self, fields, buffer, notes, record: row };
        let mut present = 0;
        records.visit(record, |at, cell| present |= writer.buffer_cell(&fields.list[at], cell));
        RowWriter::missing(self, present | fields.elsewhere, buffer);
        if let Some(cause) = notes.fault.take() {
            return out.refuse(row, cause);
        }
        self.finish_row(row, out.entries.len(), out);
    }

    /// Writes the buffer and its interactions from the entry `end` on, and ends the row.
    #[inline(never)]
    fn finish_row(&self, row: usize, end: usize, out: &mut Encoded) {
        let Encoded { entries, buffer, sides, term_entries, .. } = out;
        let crosses = match buffer.finish(self).and_then(|()| sides.gather(self, &buffer.terms)) {
            Ok(count) => count,
            Err(cause) => return out.refuse(row, cause),
        };
        term_entries.clear();
        let mut factors = std::mem::take(&mut entries.factors);
        let end = with_sink!(self, entries, end, buffer.terms.len() + crosses, sink => {
            for &(term, _) in &buffer.terms {
                term_entries.push(sink.end() as u32);
                sink.put(term, true);
            }
            term_entries.push(sink.end() as u32);
            sides.each_run(self, &mut |run| {
                for (entry, last) in (sink.end() as u32..).zip(run.terms).take_while(|_| sides.scaled) {
                    let parts = run.parts.iter().chain([last]).map(|&part| part as usize);
                    let scaled = parts.filter(|&part| buffer.terms[part].0.role == Role::Scaled);
                    factors.extend(scaled.map(|part| (entry, term_entries[part])));
                }
                let lasts = run.shares.iter().zip(run.values);
                sink.put_crosses(lasts.map(|(share, value)| {
                    (share.wrapping_add(run.share), bounded(value * run.value))
                }));
            });
            sink.end()
        });
        entries.factors = factors;
        entries.end_row(end);
    }
}

impl Notes {
    /// Takes note of a value that is a stray or would change the schema.
    #[inline(always)]
    fn notice(&mut self, schema: &Schema, record: usize, field: &Field, cell: Cell, value: Value) {
        match value {
            Value::Novel => self.novel = true,
            Value::Stray(_) => self.stray(schema, record, field, cell),
            _ => {}
        }
    }

    #[cold]
    fn stray(&mut self, schema: &Schema, record: usize, field: &Field, cell: Cell) {
        let column = &schema.columns()[field.column as usize];
        self.strays.push((record, field.column));
        self.novel |= schema.shows_hex(column, cell);
        if field.lacks_day_order(cell) {
            self.fault = Some(day_order::doubt(&column.name, &cells::word(cell)));
        }
    }
}
