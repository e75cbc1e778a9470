//! Where predictions go: a file that appears whole, or a stream.

use std::fs::{self, File};
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use onepass_core::base::store::{AtomicFile, descriptor};
use onepass_core::data::records::Cell;
use onepass_core::{Error, Result};

use super::packed::{Item, unpack};
use super::{RowBuffer, Spool, Style, TEXT_PIECE_BYTES, parquet};

const STANDARD_OUTPUT: &str = "-";

pub enum Destination {
    /// Standard output, another open descriptor, a named pipe or a device.
    Stream(Box<dyn Write + Send>),
    File(AtomicFile),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Plain,
    Gzip,
    Zstd,
    Parquet,
}

/// The file that the user asked for.
pub struct Target {
    pub path: PathBuf,
    pub destination: Destination,
    pub container: Container,
    pub text: Style,
    /// The sum of [`RowBuffer::guarded`] so far.
    pub guarded: u64,
}

impl Target {
    pub fn open(path: &Path) -> Result<Self> {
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
        } else if let Some(stream) = open_stream(path).map_err(Error::at(path))? {
            let terminal = stream.is_terminal();
            (Destination::Stream(Box::new(stream)), terminal)
        } else {
            (Destination::File(AtomicFile::create(path)?), false)
        };
        let text = Style::Text { separator: if tabs { b'\t' } else { b',' }, terminal };
        Ok(Self { path: path.to_owned(), destination, container, text, guarded: 0 })
    }

    fn out(&mut self) -> &mut (dyn Write + Send) {
        match &mut self.destination {
            Destination::Stream(stream) => stream,
            Destination::File(file) => file,
        }
    }

    pub fn write(&mut self, rows: &RowBuffer) -> Result<()> {
        self.guarded += rows.guarded;
        let out = self.out();
        out.write_all(&rows.bytes).and_then(|()| out.flush()).map_err(Error::at(&self.path))
    }

    pub fn write_header(&mut self, names: &[String]) -> Result<()> {
        self.write(&header(names, self.text))
    }

    /// Appends `packed` rows of so many `columns` as plain text.
    pub fn write_packed(&mut self, packed: &[u8], columns: usize) -> Result<()> {
        let style = self.text;
        let written = write_text(RowBuffer::default(), packed, columns, style, self.out());
        self.guarded += written.map_err(Error::at(&self.path))?;
        Ok(())
    }

    /// Writes the whole file.
    pub fn write_spool(&mut self, spool: &Spool, names: &[String]) -> io::Result<()> {
        let Self { container, text: style, .. } = *self;
        let out = self.out();
        let as_text = |out: &mut dyn Write| {
            write_text(header(names, style), spool.read()?, names.len(), style, out)
        };
        self.guarded = match container {
            Container::Parquet => return parquet::write(spool, names, out),
            Container::Plain => as_text(out)?,
            Container::Gzip => {
                let mut compressed = GzEncoder::new(out, flate2::Compression::fast());
                let guarded = as_text(&mut compressed)?;
                compressed.try_finish().map(|()| guarded)?
            }
            Container::Zstd => {
                let mut compressed = zstd::Encoder::new(out, 0)?;
                let guarded = as_text(&mut compressed)?;
                compressed.do_finish().map(|()| guarded)?
            }
        };
        Ok(())
    }
}

/// What `path` names, unless that is a file which can be replaced.
fn open_stream(path: &Path) -> io::Result<Option<File>> {
    match descriptor(path) {
        #[cfg(unix)]
        Some(number) => duplicate(number).map(Some),
        _ if fs::metadata(path).is_ok_and(|found| !found.is_file()) => {
            File::options().write(true).open(path).map(Some)
        }
        _ => Ok(None),
    }
}

/// Another handle on an open descriptor, which shares its position and its appending.
#[cfg(unix)]
fn duplicate(number: i32) -> io::Result<File> {
    use std::os::fd::FromRawFd;
    // SAFETY: the request touches no memory, and fails for a number that is not open.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the new descriptor is open, and has no other owner.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

fn header(names: &[String], style: Style) -> RowBuffer {
    let mut row = RowBuffer::default();
    names.iter().for_each(|name| style.push(Cell::Text(name.as_bytes()), &mut row));
    style.end_row(&mut row);
    row
}

/// Writes `text` and then the `packed` rows, and counts the cells that were guarded.
fn write_text(
    mut text: RowBuffer,
    packed: impl BufRead,
    columns: usize,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<u64> {
    unpack(packed, columns, |column, item| {
        let Item::Cell(cell) = item else { return Ok(()) };
        style.push(cell, &mut text);
        if column + 1 == columns {
            style.end_row(&mut text);
            if text.bytes.len() >= TEXT_PIECE_BYTES {
                out.write_all(&text.bytes)?;
                text.bytes.clear();
            }
        }
        Ok(())
    })?;
    out.write_all(&text.bytes)?;
    out.flush().map(|()| text.guarded)
}
