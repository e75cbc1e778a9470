//! Tells the format of a text log from its first lines.

use std::sync::Arc;

use super::lines::{json, libsvm, vw};
use super::options::Format;
use super::text::Layout;
use super::{Context, Roles, csv};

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
    format: Option<Format>,
    context: &mut Context,
) -> Result<(Layout, usize), String> {
    let format = format.unwrap_or_else(|| guess(head));
    let (layout, start, roles) = match format {
        Format::Csv | Format::Parquet => {
            let (dialect, start) = csv::sniff(head, newline, context)?;
            (Layout::Table(Arc::new(dialect)), start, Roles::default())
        }
        _ if newline != b'\n' => {
            return Err("lines end in a lone carriage return; save it with line feeds".into());
        }
        Format::Jsonl if is_document(head) => {
            return Err("this is one JSON document, and a log has one object a line; convert it \
                        with jq -c '.[]'"
                .into());
        }
        Format::Jsonl => (Layout::Lines(json::parse), 0, Roles::default()),
        Format::Libsvm => (Layout::Lines(libsvm::parse), 0, libsvm::ROLES),
        Format::Vw => (Layout::Lines(vw::parse), 0, vw::ROLES),
    };
    if *context.roles.get_or_insert(roles) != roles {
        return Err("its format differs from that of an earlier file; if both are libsvm or VW \
                    text, say so with --format (format)"
            .into());
    }
    Ok((layout, start))
}

/// Whether the text starts as a JSON array of objects, or as an object spread over lines.
fn is_document(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        text => text.starts_with(b"{\n") || text.starts_with(b"{\r"),
    }
}

fn guess(head: &[u8]) -> Format {
    let lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
    let lines: Vec<_> = lines.filter(|line| !matches!(line, [] | [b'#', ..])).take(20).collect();
    let mostly =
        |like: fn(&[u8]) -> bool| lines.iter().filter(|l| like(l)).count() * 2 > lines.len();
    let is_object = |line: &[u8]| {
        line.strip_prefix(b"{")
            .is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'"' | b'}', ..]))
    };
    if is_document(head) || mostly(is_object) {
        Format::Jsonl
    } else if mostly(vw::resembles) && vw::resembles(lines[0]) {
        Format::Vw
    } else if mostly(libsvm::resembles) {
        Format::Libsvm
    } else {
        Format::Csv
    }
}
