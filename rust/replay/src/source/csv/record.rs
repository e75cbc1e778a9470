//! Splits one record, byte by byte. This defines the syntax; `window` only speeds up most of it.

use memchr::{memchr, memchr_iter, memchr2, memchr2_iter};

/// The bytes that give a table its structure.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// A space stands for any run of spaces.
    pub separator: u8,
    pub newline: u8,
    pub quotes: bool,
}

/// How a cell was written.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    /// Within quotes. Any quotes in its text are still doubled.
    Enclosed,
    /// Within quotes. Any quotes and backslashes in its text still follow a backslash, as Spark
    /// and R write them.
    Escaped,
    /// It starts with a quote but goes on after the closing one, so the quotes are text.
    Stray,
}

/// How a record ended. The number is where the next one starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole(usize),
    /// A quote is never properly closed, so the record is given up at the end of that line.
    Unclosed(usize),
    /// A quote is still open at the end of the text.
    Open,
}

impl Syntax {
    /// Visits the cells of the record at `at`. `text` ends with a line break, and is `last` if
    /// nothing can follow it.
    pub fn split<'a>(
        self,
        text: &'a [u8],
        mut at: usize,
        last: bool,
        mut cell: impl FnMut(&'a [u8], Quoting),
    ) -> Ending {
        let padding = |byte: u8| matches!(byte, b' ' | b'\r') && byte != self.newline;
        let skip_padding = |at: usize| at + text[at..].iter().take_while(|&&b| padding(b)).count();
        let spaced = self.separator == b' ';
        loop {
            let start = skip_padding(at);
            let mut quoting = Quoting::Bare;
            let mut end = start;
            if self.quotes && text[start] == b'"' {
                let line_end = |to: usize| memchr(self.newline, &text[start..to]);
                let unclosed = |end: usize| Ending::Unclosed(start + end + 1);
                let Some((close, enclosure)) = self.closing_quote(text, start + 1) else {
                    return line_end(text.len()).filter(|_| last).map_or(Ending::Open, unclosed);
                };
                end = if spaced && text[close + 1] == b' ' {
                    close + 1
                } else {
                    skip_padding(close + 1)
                };
                if text[end] == self.separator || text[end] == self.newline {
                    quoting = enclosure;
                    cell(&text[start + 1..close], quoting);
                } else if let Some(end) = line_end(close) {
                    return unclosed(end);
                } else {
                    quoting = Quoting::Stray;
                }
            }
            if matches!(quoting, Quoting::Bare | Quoting::Stray) {
                end += memchr2(self.separator, self.newline, &text[end..]).unwrap_or(0);
                let padded = text[start..end].iter().rev().take_while(|&&b| padding(b)).count();
                cell(&text[start..end - padded], quoting);
            }
            let next = if spaced { skip_padding(end) } else { end };
            if text[next] == self.newline {
                return Ending::Whole(next + 1);
            }
            at = end + 1;
        }
    }

    /// The end of the quoted cell whose text starts at `start`. Its first inner quote shows how all
    /// of them are escaped.
    fn closing_quote(self, text: &[u8], start: usize) -> Option<(usize, Quoting)> {
        let mut at = start + memchr(b'"', &text[start..])?;
        if follows_backslash(text, at) && self.is_within_cell(text, at) {
            return Some((unescaped_quote(text, at)?, Quoting::Escaped));
        }
        while text[at + 1] == b'"' {
            at += 2 + memchr(b'"', &text[at + 2..])?;
        }
        Some((at, Quoting::Enclosed))
    }

    /// Whether the quote at `at`, after a backslash, is text as in `"5\" tall"`, and not the end of
    /// the cell as in `"C:\"`. It is if it cannot end the cell, or else if the next quote does.
    fn is_within_cell(self, text: &[u8], at: usize) -> bool {
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\r') && **byte != self.separator;
        let is_delimiter = |&byte: &u8| byte == self.separator || byte == self.newline;
        let ends_cell = |at: usize| {
            let mut after = text[at + 1..].iter();
            after.find(|byte| !is_padding(byte) || is_delimiter(byte)).is_some_and(is_delimiter)
        };
        let starts_cell =
            |at: usize| text[..at].iter().rfind(|byte| !is_padding(byte)).is_some_and(is_delimiter);
        if text[at + 1] != b'"' && !ends_cell(at) {
            return true;
        }
        let mut marks = memchr2_iter(b'"', self.newline, &text[at..]).map(|offset| at + offset);
        let next = marks.find(|&at| text[at] != b'"' || !follows_backslash(text, at));
        next.is_some_and(|at| text[at] == b'"' && ends_cell(at) && !starts_cell(at))
    }
}

/// Whether an odd number of backslashes stands before `at`.
fn follows_backslash(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// The first quote from `start` on that no backslash escapes.
fn unescaped_quote(text: &[u8], start: usize) -> Option<usize> {
    let mut quotes = memchr_iter(b'"', &text[start..]).map(|offset| start + offset);
    quotes.find(|&at| !follows_backslash(text, at))
}

/// The text of a cell, without the quotes or backslashes that escape others.
pub fn unescaped(cell: &[u8], quoting: Quoting) -> impl Iterator<Item = u8> {
    let mut bytes = cell.iter().copied().peekable();
    std::iter::from_fn(move || {
        let byte = bytes.next()?;
        let escaped = match (quoting, byte) {
            (Quoting::Enclosed, b'"') => bytes.next(),
            (Quoting::Escaped, b'\\') => bytes.next_if(|next| matches!(next, b'"' | b'\\')),
            _ => None,
        };
        Some(escaped.unwrap_or(byte))
    })
}
