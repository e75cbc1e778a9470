//! Predictions files. One appears whole when its run ends; a pipe gets its rows as they come.

mod cells;
mod parquet;
mod parts;
mod schema;
mod spool;
mod widen;

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use onepass_core::base::store::AtomicFile;
use onepass_core::data::records::Cell;
use onepass_core::{Error, Result};

pub use cells::Style;
pub use parts::{Part, write_parts};
pub use schema::{Listing, OutputSchema};
pub use spool::{Mark, Spool};

const STANDARD_OUTPUT: &str = "-";
const TEXT_PIECE_BYTES: usize = 1 << 16;

enum Destination {
    /// Standard output, a named pipe or a device.
    Stream(Box<dyn Write + Send>),
    File(AtomicFile),
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Plain,
    Gzip,
    Zstd,
    Parquet,
}

/// The file that the user asked for.
struct Target {
    path: PathBuf,
    destination: Destination,
    container: Container,
    text: Style,
}

impl Target {
    fn open(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let container = match name.rsplit_once('.').unwrap_or_default().1 {
            "gz" => Container::Gzip,
            "zst" => Container::Zstd,
            "parquet" | "pq" => Container::Parquet,
            _ => Container::Plain,
        };
        let tabs = name.split('.').skip(1).any(|ending| ending == "tsv");
        let (destination, terminal) = if path == STANDARD_OUTPUT {
            (Destination::Stream(Box::new(io::stdout())), io::stdout().is_terminal())
        } else if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            let device = File::options().write(true).open(path).map_err(Error::at(path))?;
            let terminal = device.is_terminal();
            (Destination::Stream(Box::new(device)), terminal)
        } else {
            (Destination::File(AtomicFile::create(path)?), false)
        };
        let text = Style::Text { separator: if tabs { b'\t' } else { b',' }, terminal };
        Ok(Self { path: path.to_owned(), destination, container, text })
    }

    fn out(&mut self) -> &mut (dyn Write + Send) {
        match &mut self.destination {
            Destination::Stream(stream) => stream,
            Destination::File(file) => file,
        }
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        let out = self.out();
        out.write_all(text).and_then(|()| out.flush()).map_err(Error::at(&self.path))
    }

    fn write_spool(&mut self, spool: &Spool, names: &[String]) -> io::Result<()> {
        let (container, style, out) = (self.container, self.text, self.out());
        match container {
            Container::Parquet => parquet::write(spool, names, out),
            Container::Plain => write_text(spool, names, style, out),
            Container::Gzip => {
                let mut packed = GzEncoder::new(out, flate2::Compression::fast());
                write_text(spool, names, style, &mut packed)?;
                packed.try_finish()
            }
            Container::Zstd => {
                let mut packed = zstd::Encoder::new(out, 0)?;
                write_text(spool, names, style, &mut packed)?;
                packed.do_finish()
            }
        }
    }
}

fn header(names: &[String], style: Style) -> Vec<u8> {
    let mut text = Vec::new();
    names.iter().for_each(|name| style.push(Cell::Text(name.as_bytes()), &mut text));
    style.end_row(&mut text);
    text
}

fn write_text(
    spool: &Spool,
    names: &[String],
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    out.write_all(&header(names, style))?;
    write_rows(spool.read()?, names.len(), style, out)
}

fn write_rows(
    packed: impl io::BufRead,
    columns: usize,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut text = Vec::new();
    cells::unpack(packed, columns, |column, cell| {
        style.push(cell, &mut text);
        if column + 1 == columns {
            style.end_row(&mut text);
            if text.len() >= TEXT_PIECE_BYTES {
                out.write_all(&text)?;
                text.clear();
            }
        }
        Ok(())
    })?;
    out.write_all(&text).and_then(|()| out.flush())
}

/// Takes blocks of rows in [`Self::style`], in order.
pub struct Writer {
    names: Vec<String>,
    target: Option<Target>,
    spool: Option<Spool>,
    /// The rows, if there is nowhere else for them.
    held: Vec<u8>,
}

impl Writer {
    /// With a checkpoint's `spool`, the rows wait there until the run ends.
    pub fn open(path: Option<&Path>, names: Vec<String>, spool: Option<Spool>) -> Result<Self> {
        let mut writer =
            Self { names, target: path.map(Target::open).transpose()?, spool, held: Vec::new() };
        match &mut writer.target {
            Some(_) if writer.spool.is_some() => {}
            Some(target) if target.container == Container::Plain => {
                target.write(&header(&writer.names, target.text))?;
            }
            Some(target) => writer.spool = Some(Spool::nameless(&target.path)?),
            None => {}
        }
        Ok(writer)
    }

    pub fn style(&self) -> Style {
        let direct = self.target.as_ref().filter(|_| self.spool.is_none());
        direct.map_or(Style::Packed, |target| target.text)
    }

    pub fn write(&mut self, rows: &[u8]) -> Result<()> {
        match (&mut self.spool, &mut self.target) {
            (Some(spool), _) => spool.append(rows),
            (None, Some(target)) => target.write(rows),
            (None, None) => {
                self.held.extend_from_slice(rows);
                Ok(())
            }
        }
    }

    /// The rows of a writer that was opened with neither a path nor a spool.
    pub fn into_part(self) -> Part {
        Part { names: self.names, rows: self.held }
    }

    /// What a checkpoint needs to take up the rows so far.
    pub fn secure(&self) -> Result<Option<Mark>> {
        self.spool.as_ref().map(Spool::secure).transpose()
    }

    /// Writes what is left. A file is returned, for the caller to commit with its other outputs.
    pub fn finish(self) -> Result<Option<AtomicFile>> {
        let Some(mut target) = self.target else { return Ok(None) };
        if let Some(spool) = &self.spool {
            target.write_spool(spool, &self.names).map_err(Error::at(&target.path))?;
        }
        match target.destination {
            Destination::File(file) => Ok(Some(file)),
            Destination::Stream(_) => Ok(None),
        }
    }
}
