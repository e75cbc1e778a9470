//! Tells the format of a text log from its first lines.

use std::sync::Arc;

use super::options::Format;
use super::text::Layout;
use super::{Context, csv};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Names what a file is, if it starts like something that is not a text log.
pub fn refuse_binary(start: &[u8]) -> Result<(), String> {
    let (kind, remedy) = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=127, 0, 1..=127, 0, ..] => {
            ("UTF-16 text", "save it as UTF-8")
        }
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a workbook", "unpack it, or save it as CSV"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a workbook", "save it as CSV"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("bzip2 data", "pipe it through bzcat"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("xz data", "pipe it through xzcat"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("Parquet", "give it as an uncompressed file"),
        _ => return Ok(()),
    };
    Err(format!("this is {kind}; {remedy}"))
}

/// The layout of a file that starts with the whole lines `head`, and where its records start.
pub fn layout(
    head: &[u8],
    newline: u8,
    _format: Option<Format>,
    ended: bool,
    context: &mut Context,
) -> Result<(Layout, usize), String> {
    let (dialect, start) = csv::sniff(head, newline, ended, context)?;
    Ok((Layout::Table(Arc::new(dialect)), start))
}
