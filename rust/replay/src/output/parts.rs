//! One predictions file from parts that were scored in other processes.

use std::path::Path;

use onepass_core::base::store::AtomicFile;
use onepass_core::{Error, Result};

use super::{Style, Writer, write_rows};

/// The predictions for one shard.
pub struct Part {
    /// The columns.
    pub names: Vec<String>,
    /// The rows, packed.
    pub rows: Vec<u8>,
}

/// Writes `parts` to `path`, in order. After an error, no file appears.
pub fn write_parts(path: &Path, parts: impl Iterator<Item = Result<Part>>) -> Result<()> {
    let (mut writer, mut names) = (None::<Writer>, Vec::new());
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
            (Style::Packed, _) | (_, None) => writer.write(&part.rows)?,
            (style, Some(target)) => {
                let written = write_rows(&part.rows[..], names.len(), style, target.out());
                written.map_err(Error::at(path))?;
            }
        }
    }
    let writer = writer.map_or_else(|| Writer::open(Some(path), names, None), Ok)?;
    AtomicFile::commit(writer.finish()?)
}
