//! One predictions file from parts that were scored in other processes.

use std::path::Path;

use onepass_core::base::store::AtomicFile;
use onepass_core::{Error, Result};

use super::{RowBuffer, Style, Writer};

/// The predictions for one shard.
pub struct Part {
    /// The columns.
    pub names: Vec<String>,
    /// The rows, packed.
    pub rows: Vec<u8>,
}

/// Writes `parts` to `path`, in order, and returns notes. After an error, no file appears.
pub fn write_parts(path: &Path, parts: impl Iterator<Item = Result<Part>>) -> Result<Vec<String>> {
    let mut writer = None::<Writer>;
    let mut names = Vec::new();
    for part in parts {
        let part = part?;
        names = part.names;
        if part.rows.is_empty() {
            continue;
        }
        let writer = match &mut writer {
            Some(writer) => writer,
            None => writer.insert(Writer::open(Some(path), names.clone(), None)?),
        };
        if names != writer.names {
            return Err(Error::Input(format!(
                "some shards give the columns {:?} and others {names:?}; name the ids with --id",
                writer.names
            )));
        }
        match (writer.style(), &mut writer.target) {
            (Style::Text { .. }, Some(target)) => target.write_packed(&part.rows, names.len())?,
            _ => writer.write(&RowBuffer { bytes: part.rows, guarded: 0 })?,
        }
    }
    let writer = writer.map_or_else(|| Writer::open(Some(path), names, None), Ok)?;
    let mut notes = Vec::new();
    AtomicFile::commit(writer.finish(&mut notes)?).map(|()| notes)
}
