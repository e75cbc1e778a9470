//! Predictions files. One appears whole when its run ends; a pipe gets its rows as they come.

mod cells;
mod ids;
mod packed;
mod parquet;
mod parquet_columns;
mod parts;
mod schema;
mod spool;
mod target;
mod widen;

use std::path::Path;

use onepass_core::base::store::AtomicFile;
use onepass_core::{Error, Result};
use rustc_hash::FxHashSet;

pub use cells::{RowBuffer, Style};
pub use ids::IdColumn;
pub use parts::{Part, write_parts};
pub use schema::{Listing, OutputSchema, prediction_columns};
pub use spool::{Mark, Spool};
use target::{Container, Destination, Target};

const TEXT_PIECE_BYTES: usize = 1 << 16;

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
        let is_parquet =
            writer.target.as_ref().is_some_and(|own| own.container == Container::Parquet);
        let mut met = FxHashSet::default();
        if let Some(name) = writer.names.iter().find(|&name| is_parquet && !met.insert(name)) {
            return Err(Error::Parameter(format!(
                "the predictions would have two columns called {name:?}; rename that id column"
            )));
        }
        match &mut writer.target {
            Some(_) if writer.spool.is_some() => {}
            Some(target) if target.container == Container::Plain => {
                target.write_header(&writer.names)?;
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

    pub fn write(&mut self, rows: &RowBuffer) -> Result<()> {
        match (&mut self.spool, &mut self.target) {
            (Some(spool), _) => spool.append(&rows.bytes),
            (None, Some(target)) => target.write(rows),
            (None, None) => {
                self.held.extend_from_slice(&rows.bytes);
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
    pub fn finish(self, notes: &mut Vec<String>) -> Result<Option<AtomicFile>> {
        let Some(mut target) = self.target else { return Ok(None) };
        if let Some(spool) = &self.spool {
            target.write_spool(spool, &self.names).map_err(Error::at(&target.path))?;
        }
        notes.extend((target.guarded > 0).then(|| guard_note(target.guarded)));
        match target.destination {
            Destination::File(file) => Ok(Some(file)),
            Destination::Stream(_) => Ok(None),
        }
    }
}

fn guard_note(count: u64) -> String {
    let (noun, verb) = if count == 1 { ("cell", "was") } else { ("cells", "were") };
    format!(
        "{count} {noun} of the predictions {verb} given a leading apostrophe, lest a spreadsheet \
         run a formula; Parquet keeps every cell as it is"
    )
}
