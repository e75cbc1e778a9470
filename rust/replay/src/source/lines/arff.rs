//! Weka's ARFF: `@attribute` lines name the columns of the rows below `@data`.

use std::borrow::Cow;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use super::numbered_lines;
use crate::source::block::Ledger;
use crate::source::{BLOCK_ROWS, check_names, excerpt, wrong_width};

/// A short sparse row has a cell for every column, so blocks are bounded in cells as well.
const BLOCK_CELLS: usize = 1 << 18;

/// The declared columns.
pub struct Attributes {
    pub names: Vec<String>,
    /// What a sparse row means by leaving each column out: 0, or the first of its listed values.
    zeros: Vec<Vec<u8>>,
}

/// How the first lines of a file stand to ARFF.
pub enum Header {
    /// It is another format.
    Absent,
    /// They are all declarations and remarks, and `@data` is yet to come.
    Unfinished,
    /// So many bytes, up to the first row.
    Whole(usize),
}

impl Header {
    pub fn of(head: &[u8], newline: u8) -> Self {
        let mut end = 0;
        for line in head.split_inclusive(|&byte| byte == newline) {
            end += line.len();
            match line.trim_ascii() {
                line if after_keyword(line, "@data").is_some() => return Self::Whole(end),
                [] | [b'%' | b'@', ..] => {}
                _ => return Self::Absent,
            }
        }
        Self::Unfinished
    }
}

/// What follows `keyword`, which may be in any case, at the start of `text`.
fn after_keyword<'a>(text: &'a [u8], keyword: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(keyword.len())?;
    let is_whole = rest.first().is_none_or(u8::is_ascii_whitespace);
    (start.eq_ignore_ascii_case(keyword.as_bytes()) && is_whole).then(|| rest.trim_ascii_start())
}

impl Attributes {
    pub fn declared_in(header: &[u8]) -> Result<Self, String> {
        let mut attributes = Self { names: Vec::new(), zeros: Vec::new() };
        let lines = header.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
        for declaration in lines.filter_map(|line| after_keyword(line, "@attribute")) {
            let mut rest = Cursor(declaration);
            let name = String::from_utf8_lossy(&rest.value(|b| b <= b' ' || b == b'{')?).into();
            if after_keyword(rest.0, "relational").is_some() {
                return Err(format!("the attribute {name:?} is relational; flatten it"));
            }
            let zero = if rest.skip(b'{') { rest.value(ends_item)? } else { b"0".into() };
            attributes.names.push(name);
            attributes.zeros.push(zero.into_owned());
        }
        check_names(&attributes.names).map(|()| attributes)
    }

    pub fn block_rows(&self) -> usize {
        (BLOCK_CELLS / self.names.len().max(1)).clamp(1, BLOCK_ROWS)
    }

    pub fn parse(&self, text: &[u8], list: &mut RecordList, ledger: &mut Ledger) {
        list.fix_fields(&self.names.iter().map(String::as_bytes).collect::<Vec<_>>());
        for (line, number) in numbered_lines(text) {
            let mut rest = Cursor(line.trim_ascii());
            let outcome = if rest.skip(b'%') {
                continue;
            } else if rest.skip(b'{') {
                self.sparse_row(rest, list)
            } else {
                self.dense_row(rest, list)
            };
            ledger.close(list, outcome, number);
        }
    }

    fn dense_row(&self, mut rest: Cursor, list: &mut RecordList) -> Result<(), String> {
        let has_commas = rest.0.contains(&b',');
        let ends = |byte| byte == b',' || byte == b'\t' || (byte == b' ' && !has_commas);
        let mut count = 0;
        loop {
            let value = rest.value(ends)?;
            if count < self.names.len() {
                push(list, count, &value);
            } else if value.starts_with(b"{") {
                return Err(WEIGHTED.into());
            }
            count += 1;
            let has_more = rest.skip(b',') && count < self.names.len();
            if !has_more && rest.is_done() {
                break;
            }
        }
        if count != self.names.len() {
            return Err(wrong_width(count, "the attributes are", self.names.len()));
        }
        Ok(())
    }

    /// `index value, index value}`, in rising order.
    fn sparse_row(&self, mut rest: Cursor, list: &mut RecordList) -> Result<(), String> {
        let width = self.names.len();
        let mut next = 0;
        while !rest.skip(b'}') {
            let spelled = rest.value(|byte| byte <= b' ')?;
            let index = str::from_utf8(&spelled).ok().and_then(|text| text.parse().ok());
            let Some(index) = index.filter(|index| (next..width).contains(index)) else {
                return Err(format!(
                    "a sparse row needs rising indices below {width} and a closing brace; found {}",
                    excerpt(&spelled)
                ));
            };
            (next..index).for_each(|field| push(list, field, &self.zeros[field]));
            push(list, index, &rest.value(ends_item)?);
            rest.skip(b',');
            next = index + 1;
        }
        (next..width).for_each(|field| push(list, field, &self.zeros[field]));
        if rest.is_done() { Ok(()) } else { Err(WEIGHTED.into()) }
    }
}

const WEIGHTED: &str = "a weight in braces follows the row; make it an attribute, for --weight";

fn ends_item(byte: u8) -> bool {
    matches!(byte, b',' | b'}')
}

#[inline(always)]
fn push(list: &mut RecordList, field: usize, value: &[u8]) {
    if value != b"?" {
        list.push(field, Cell::Text(value));
    }
}

/// What is left of a line. It never starts with a space.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn advance(&mut self, len: usize) {
        self.0 = self.0[len..].trim_ascii_start();
    }

    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.0.first() == Some(&byte);
        self.advance(is_next.into());
        is_next
    }

    fn is_done(&self) -> bool {
        matches!(self.0, [] | [b'%', ..])
    }

    /// A value in either kind of quotes, or else up to a byte that `ends` it or a remark.
    #[inline(always)]
    fn value(&mut self, ends: impl Fn(u8) -> bool) -> Result<Cow<'a, [u8]>, String> {
        let text = self.0;
        if let [quote @ (b'\'' | b'"'), inner @ ..] = text {
            let mut len = 0;
            let mut has_escapes = false;
            while inner.get(len).ok_or("a quote is opened and not closed")? != quote {
                has_escapes |= inner[len] == b'\\';
                len += 1 + usize::from(inner[len] == b'\\');
            }
            self.advance(len + 2);
            let inner = &inner[..len];
            return Ok(if has_escapes { unescaped(inner).into() } else { inner.into() });
        }
        let is_remark = |at: usize| text[at] == b'%' && text[..at].ends_with(b" ");
        let len = (0..text.len()).find(|&at| ends(text[at]) || is_remark(at)).unwrap_or(text.len());
        self.advance(len);
        Ok(text[..len].trim_ascii_end().into())
    }
}

fn unescaped(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => bytes.next().map(|escaped| match escaped {
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            other => other,
        }),
        byte => Some(byte),
    };
    std::iter::from_fn(next).collect()
}
