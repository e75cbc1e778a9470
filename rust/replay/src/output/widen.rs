//! Rewriting a predictions file whose first rows were written before some classes had appeared.

use std::io::{self, BufRead, BufReader};

use onepass_core::{Error, Result};

use super::packed::Item;
use super::{Destination, RowBuffer, Spool, Style, TEXT_PIECE_BYTES, Target, Writer};

impl Writer {
    /// Whether rows can still be changed. Those that went to a pipe cannot.
    pub fn can_widen(&self) -> bool {
        self.spool.is_some()
            || matches!(self.target, Some(Target { destination: Destination::File(_), .. }))
    }

    /// A writer with the columns `names`, which holds what `widen` makes of each row so far.
    pub fn widened(
        mut self,
        names: Vec<String>,
        widen: impl Fn(&[&[u8]], Style, &mut RowBuffer),
    ) -> Result<Self> {
        let style = self.style();
        let mut row = WrittenRow::new(self.names.len());
        let Some(target) = self.target.take() else { return Ok(self) };
        let path = target.path.clone();
        let mut out = RowBuffer { guarded: target.guarded, ..RowBuffer::default() };
        let (narrow, mut wide): (io::Result<Box<dyn BufRead>>, _) =
            match (&self.spool, &target.destination) {
                (Some(spool), _) => {
                    let fresh = Some(Spool::nameless(spool.path())?);
                    let wide = Self { names, target: Some(target), spool: fresh, held: Vec::new() };
                    (spool.read().map(|rows| Box::new(rows) as _), wide)
                }
                (None, Destination::File(draft)) => {
                    let without_header = draft.reopen().map(BufReader::new).and_then(|mut rows| {
                        row.read(style, &mut rows).map(|_| Box::new(rows) as _)
                    });
                    (without_header, Self::open(Some(&path), names, None)?)
                }
                (None, Destination::Stream(_)) => return Ok(Self { target: Some(target), ..self }),
            };
        let mut narrow = narrow.map_err(Error::at(&path))?;
        while let Some(cells) = row.read(style, &mut narrow).map_err(Error::at(&path))? {
            widen(&cells, style, &mut out);
            if out.bytes.len() >= TEXT_PIECE_BYTES {
                wide.write(&out)?;
                out.clear();
            }
        }
        wide.write(&out).map(|()| wide)
    }
}

/// Reads rows back, each cell as the bytes that were written for it.
struct WrittenRow {
    columns: usize,
    bytes: Vec<u8>,
}

impl WrittenRow {
    /// For rows that have `columns` cells until another number is announced.
    fn new(columns: usize) -> Self {
        Self { columns, bytes: Vec::new() }
    }

    /// The next row, if there is one.
    fn read(&mut self, style: Style, rows: &mut impl BufRead) -> io::Result<Option<Vec<&[u8]>>> {
        self.bytes.clear();
        match style {
            Style::Text { separator, .. } => self.read_text(separator, rows),
            Style::Packed => self.read_packed(rows),
        }
    }

    fn read_text(
        &mut self,
        separator: u8,
        rows: &mut impl BufRead,
    ) -> io::Result<Option<Vec<&[u8]>>> {
        let mut quoted = false;
        while let len @ 1.. = rows.read_until(b'\n', &mut self.bytes)? {
            let line = &self.bytes[self.bytes.len() - len..];
            quoted ^= memchr::memchr_iter(b'"', line).count() % 2 == 1;
            if !quoted {
                let ends_cell = |&byte: &u8| {
                    quoted ^= byte == b'"';
                    byte == separator && !quoted
                };
                self.bytes.pop();
                return Ok(Some(self.bytes.split(ends_cell).collect()));
            }
        }
        Ok(None)
    }

    fn read_packed(&mut self, rows: &mut impl BufRead) -> io::Result<Option<Vec<&[u8]>>> {
        let mut bounds = vec![0];
        while bounds.len() <= self.columns {
            let start = self.bytes.len();
            match Item::read(rows, &mut self.bytes)? {
                None => return Ok(None),
                Some(Item::Width(columns)) => {
                    self.columns = columns;
                    self.bytes.truncate(start);
                }
                // It stays in front of its cell.
                Some(Item::Declaration(_)) => {}
                Some(Item::Cell(_)) => bounds.push(self.bytes.len()),
            }
        }
        Ok(Some(bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]]).collect()))
    }
}
