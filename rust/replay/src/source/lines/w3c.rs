//! The W3C extended log format, as IIS, CloudFront and Zeek write it: a `#Fields:` directive names
//! the columns of the lines below it, and `-` is missing.

use memchr::memmem;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use super::{numbered_lines, words_of};
use crate::source::block::Ledger;
use crate::source::csv::{Ending, Quoting, Syntax, unescaped};
use crate::source::{check_names, wrong_width};

const DIRECTIVES: [&[u8]; 2] = [b"#Fields:", b"#fields\t"];

/// The columns that one directive names.
pub struct Fields {
    pub names: Vec<String>,
}

fn directive(line: &[u8]) -> Option<&[u8]> {
    DIRECTIVES.iter().find_map(|start| line.strip_prefix(*start))
}

/// The length of the lines before the next directive that names columns.
pub fn section_len(lines: &[u8]) -> usize {
    let mut remarks = memmem::find_iter(lines, b"\n#").map(|at| at + 1);
    remarks.find(|&at| directive(&lines[at..]).is_some()).unwrap_or(lines.len())
}

impl Fields {
    /// The columns of a file that starts with `head`, if it is a log of this kind.
    pub fn of_file(head: &[u8]) -> Result<Option<Self>, String> {
        let mut remarks = numbered_lines(head).take_while(|(line, _)| line.starts_with(b"#"));
        let found = remarks.find(|(line, _)| directive(line).is_some());
        found.map_or(Ok(None), |(line, _)| Self::at_start(line))
    }

    /// The columns that the first line of `text` names, if it does.
    pub fn at_start(text: &[u8]) -> Result<Option<Self>, String> {
        let Some((listed, _)) = directive(text).and_then(|rest| numbered_lines(rest).next()) else {
            return Ok(None);
        };
        let names: Vec<_> =
            words_of(listed).map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        check_names(&names)?;
        Ok(Some(Self { names }))
    }

    pub fn parse(&self, text: &[u8], list: &mut RecordList, ledger: &mut Ledger) {
        list.fix_fields(&self.names.iter().map(String::as_bytes).collect::<Vec<_>>());
        let mut cells = Vec::new();
        for (line, number) in numbered_lines(text).filter(|(line, _)| line[0] != b'#') {
            split(line, &mut cells);
            let outcome = self.record(&cells, list);
            ledger.close(list, outcome, number);
        }
    }

    fn record(&self, cells: &[(&[u8], Quoting)], list: &mut RecordList) -> Result<(), String> {
        if cells.len() != self.names.len() {
            return Err(wrong_width(cells.len(), "#Fields names", self.names.len()));
        }
        for (field, &(cell, quoting)) in cells.iter().enumerate() {
            match quoting {
                _ if cell == b"-" => {}
                Quoting::Bare | Quoting::Stray => list.push(field, Cell::Text(cell)),
                _ => list.push(field, Cell::Text(&unescaped(cell, quoting).collect::<Vec<_>>())),
            }
        }
        Ok(())
    }
}

/// Cells stand between tabs or else spaces. Most servers write a client's quotes as they come, so
/// those that do not pair up on their line are text.
fn split<'a>(line: &'a [u8], cells: &mut Vec<(&'a [u8], Quoting)>) {
    let separator = if line.contains(&b'\t') { b'\t' } else { b' ' };
    for quotes in [true, false] {
        cells.clear();
        let syntax = Syntax { separator, newline: b'\n', quotes };
        let ending = syntax.split(line, 0, true, |cell, quoting| cells.push((cell, quoting)));
        if matches!(ending, Ending::Whole(_)) {
            return;
        }
    }
}
