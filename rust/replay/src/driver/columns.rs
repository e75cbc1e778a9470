//! Finding the columns that options and models name.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::{cells, unknown_column};
use onepass_core::{Error, Result};

use crate::source::{Block, Parsed, Roles};

/// The cells of `column` that hold a value.
pub fn values<'a>(sample: &'a RecordList, column: Option<&str>) -> Vec<Cell<'a>> {
    let field = column.and_then(|name| sample.find_field(name));
    let cells = (0..sample.len()).filter_map(|record| Some(sample.cell(record, field?).untyped()));
    cells.filter(|&cell| !cells::is_missing(cell)).collect()
}

/// Refuses a `column` that is not among `fields`. The message starts with `who` asks for it.
pub fn require_column(who: &str, column: &str, fields: &[String]) -> Result<()> {
    if fields.iter().any(|field| field == column) {
        return Ok(());
    }
    Err(Error::Input(format!("{who}: {}", unknown_column(column, fields))))
}

/// Refuses a table that lacks one of `columns`. In other formats a record may leave any out.
pub fn require_columns<'a>(
    block: &Block,
    mut columns: impl Iterator<Item = &'a String>,
) -> Result<()> {
    if matches!(block.records(), Parsed::List(_)) || block.is_empty() {
        return Ok(());
    }
    let input = block.place(0).input;
    columns.try_for_each(|column| require_column(&input, column, block.fields()))
}

/// The id columns: those asked for, or else the tags of a format that has them.
pub fn id_columns(asked: &[String], roles: Roles, sample: &RecordList) -> Result<Vec<String>> {
    asked.iter().try_for_each(|id| require_column("id", id, sample.fields()))?;
    let tag = roles.tag.filter(|_| asked.is_empty() && !values(sample, roles.tag).is_empty());
    Ok(asked.iter().cloned().chain(tag.map(str::to_owned)).collect())
}
