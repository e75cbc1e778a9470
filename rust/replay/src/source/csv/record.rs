//! Splits one record, byte by byte. This defines the syntax; `window` only speeds up most of it.

use memchr::{memchr, memchr2};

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
            let (mut quoting, mut end) = (Quoting::Bare, start);
            if self.quotes && text[start] == b'"' {
                let line_end = |to: usize| memchr(self.newline, &text[start..to]);
                let unclosed = |end: usize| Ending::Unclosed(start + end + 1);
                let Some(close) = closing_quote(text, start + 1) else {
                    return line_end(text.len()).filter(|_| last).map_or(Ending::Open, unclosed);
                };
                end = if spaced && text[close + 1] == b' ' {
                    close + 1
                } else {
                    skip_padding(close + 1)
                };
                if text[end] == self.separator || text[end] == self.newline {
                    quoting = Quoting::Enclosed;
                    cell(&text[start + 1..close], quoting);
                } else if let Some(end) = line_end(close) {
                    return unclosed(end);
                } else {
                    quoting = Quoting::Stray;
                }
            }
            if quoting != Quoting::Enclosed {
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
}

fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &text[at..])?;
        if text[at + 1] != b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// The text of a cell, with doubled quotes made single.
pub fn unescaped(cell: &[u8], quoting: Quoting) -> impl Iterator<Item = u8> {
    let mut second = false;
    cell.iter().copied().filter(move |&byte| {
        second = quoting == Quoting::Enclosed && byte == b'"' && !second;
        !second
    })
}
