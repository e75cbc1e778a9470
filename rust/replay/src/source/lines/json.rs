//! JSON Lines. Nested objects give dotted names, and lists several cells of one field.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use super::flat;
use crate::source::block::Ledger;
use crate::source::positions::Positions;
use crate::source::{MAX_COLUMNS, MAX_DEPTH};

/// The longest dotted name. Without a limit, names could take far more memory than their line.
pub const MAX_NAME_BYTES: usize = 1024;

pub fn parse(text: &[u8], marks: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    flat::find_marks(text, marks);
    let mut marks = if simdutf8::basic::from_utf8(text).is_ok() { &marks[..] } else { &[] };
    let mut parser = Parser::new(text, list);
    let mut start = 0;
    let mut line = 0;
    while start < text.len() {
        if let Some(used) = flat::record(text, start, marks, parser.list) {
            ledger.close(parser.list, Ok(()), line);
            (start, marks) = (marks[used - 1] as usize + 1, &marks[used..]);
        } else {
            parser.list.drop_open_record();
            let end = memchr::memchr(b'\n', &text[start..]).map_or(text.len(), |len| start + len);
            if !text[start..end].trim_ascii_start().is_empty() {
                let outcome = parser.record(&text[start..end]).map_err(|Fault(cause)| cause);
                ledger.close(parser.list, outcome, line);
            }
            (start, marks) = (end + 1, &marks[marks.partition_point(|&at| at as usize <= end)..]);
        }
        line += 1;
    }
}

/// Vowpal Wabbit passes over nearly any key that starts with `_`, but a user's `_id` is a feature.
fn is_private(key: &str) -> bool {
    matches!(key, "_multi" | "_tag") || key.starts_with("_label") || key.starts_with("__")
}

pub(super) struct Fault(pub String);

impl From<JiterError> for Fault {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self(format!("this is not JSON: {} at byte {}", error.error_type, error.index + 1))
    }
}

pub(super) struct Parser<'a> {
    text: &'a [u8],
    pub list: &'a mut RecordList,
    /// The name of the object being read, and a dot.
    path: Vec<u8>,
    /// How many keys the record has had so far.
    keys: usize,
    /// Whether the keys that Vowpal Wabbit reserves are passed over.
    pub hides_private_keys: bool,
    /// Where in its line the value of such a key `_multi` starts.
    pub multi: Option<usize>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], list: &'a mut RecordList) -> Self {
        Self { text, list, path: Vec::new(), keys: 0, hides_private_keys: false, multi: None }
    }

    fn record(&mut self, line: &[u8]) -> Result<(), Fault> {
        let mut json = Jiter::new(line).with_allow_inf_nan();
        if json.peek()? != Peek::Object {
            return Err(Fault("the line is not a JSON object; write one object a line".into()));
        }
        self.top_object(&mut json)?;
        Ok(json.finish()?)
    }

    /// Adds the cells of the object that comes next to the open record.
    pub fn top_object(&mut self, json: &mut Jiter) -> Result<(), Fault> {
        self.path.clear();
        self.keys = 0;
        self.object(json, 1)
    }

    fn object(&mut self, json: &mut Jiter, depth: usize) -> Result<(), Fault> {
        let parent = self.path.len();
        let mut key = json.known_object()?;
        while let Some(name) = key {
            if self.hides_private_keys && is_private(name) {
                if name == "_multi" && depth == 1 {
                    self.multi = Some(json.current_index());
                }
                json.next_skip()?;
                key = json.next_key()?;
                continue;
            }
            if parent + name.len() > MAX_NAME_BYTES {
                return Err(Fault(format!("a name is over {MAX_NAME_BYTES} bytes, the limit")));
            }
            self.keys += 1;
            if self.keys > MAX_COLUMNS {
                return Err(Fault(format!("there are more than {MAX_COLUMNS} keys, the limit")));
            }
            self.path.extend_from_slice(name.as_bytes());
            let peek = json.peek()?;
            self.value(json, peek, depth)?;
            self.path.truncate(parent);
            key = json.next_key()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, json: &mut Jiter, peek: Peek, depth: usize) -> Result<(), Fault> {
        let (cell, text) = match peek {
            Peek::Array | Peek::Object => return self.nested(json, peek, depth + 1),
            Peek::Null => (json.known_null().map(|()| Cell::Missing)?, 0..0),
            Peek::True | Peek::False => (Cell::Bool(json.known_bool(peek)?), 0..0),
            Peek::String => (Cell::Text(&[]), self.locate(json.known_str()?.as_bytes())),
            // As text, a number keeps every digit and reads as it would in a table.
            _ => (Cell::Text(&[]), self.locate(json.known_number_bytes(peek)?)),
        };
        let field = self.list.field(&self.path);
        self.list.push_span(field, cell, text);
        Ok(())
    }

    #[inline(never)]
    fn nested(&mut self, json: &mut Jiter, peek: Peek, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault(format!("it is nested more than {MAX_DEPTH} deep, the limit")));
        }
        if peek == Peek::Object {
            self.path.push(b'.');
            self.object(json, depth)?;
            self.path.pop();
            return Ok(());
        }
        let mut item = json.known_array()?;
        while let Some(peek) = item {
            self.value(json, peek, depth)?;
            item = json.array_step()?;
        }
        Ok(())
    }

    /// Where `bytes` lie in the chunk. A string that had escapes lies elsewhere, and is copied.
    #[inline(always)]
    pub fn locate(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = bytes.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if start < self.text.len() { start..start + bytes.len() } else { self.list.keep(bytes) }
    }
}
