//! Tells the format of a text log from its first lines.

use std::sync::Arc;

use super::encoding::{Encoding, NOT_UTF8};
use super::layout::Layout;
use super::lines::{arff, decisions, dsjson, json, libffm, libsvm, vw, vw_cb, w3c};
use super::options::Format;
use super::{Context, Roles, csv};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const NEEDS_LINE_FEEDS: &str = "lines end in a carriage return alone; save it with line feeds";

/// Names what a file is, if it starts like something that is not a text log.
pub fn refuse_binary(start: &[u8]) -> Result<(), String> {
    let (kind, remedy) = match start {
        [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..] | [1..=127, 0, 0, 0, ..] => (
            "UTF-32, or UTF-16 without a byte-order mark",
            "save it as UTF-8, or name utf-16le or utf-16be with --encoding",
        ),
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
    let declared = format.is_none_or(|format| format == Format::Csv);
    let declared = if declared { declared_layout(head, newline, context)? } else { None };
    let format = match format.unwrap_or_else(|| guess(head)) {
        Format::Vw => vw_cb::format_of(head).unwrap_or(Format::Vw),
        Format::Jsonl if context.options.format.is_none() && dsjson::resembles(head) => {
            Format::Dsjson
        }
        format => format,
    };
    let (layout, start, roles) = match format {
        _ if let Some((layout, start)) = declared => (layout, start, Roles::default()),
        Format::Csv | Format::Parquet => {
            let skipped = match arff::Header::of(head, newline) {
                arff::Header::Whole(len) => len,
                _ => 0,
            };
            let (dialect, start) = csv::sniff(head, skipped, newline, context)?;
            (Layout::Table(Arc::new(dialect)), start, Roles::default())
        }
        _ if newline != b'\n' => return Err(NEEDS_LINE_FEEDS.into()),
        Format::Jsonl if is_document(head) => {
            return Err("this is one JSON document, and a log has one object a line; convert it \
                        with jq -c '.[]'"
                .into());
        }
        Format::Jsonl => (Layout::Lines(json::parse), 0, Roles::default()),
        Format::Libsvm => (Layout::Lines(libsvm::parse), 0, libsvm::ROLES),
        Format::Libffm => (Layout::Lines(libffm::parse), 0, libsvm::ROLES),
        Format::Vw => (Layout::Lines(vw::parse), 0, vw::ROLES),
        Format::VwCb => (Layout::Lines(vw_cb::parse_lines), 0, decisions::ROLES),
        Format::VwAdf => (Layout::Paragraphs(vw_cb::parse_paragraphs), 0, decisions::ROLES),
        Format::Dsjson => (Layout::Lines(dsjson::parse), 0, decisions::ROLES),
    };
    if *context.roles.get_or_insert(roles) != roles {
        return Err("its format differs from that of an earlier file; if both are libsvm or VW \
                    text, say so with --format"
            .into());
    }
    Ok((layout, start))
}

/// The layout of a table that declares its columns above its rows. One whose columns are asked for
/// by position is read as plain separated values.
fn declared_layout(
    head: &[u8],
    newline: u8,
    context: &Context,
) -> Result<Option<(Layout, usize)>, String> {
    let options = &context.options;
    let (names, layout, start) = if let arff::Header::Whole(len) = arff::Header::of(head, newline) {
        let attributes = arff::Attributes::declared_in(&head[..len])?;
        (attributes.names.clone(), Layout::Arff(Arc::new(attributes)), len)
    } else if let Some(fields) = w3c::Fields::of_file(head)? {
        (fields.names.clone(), Layout::W3c(Arc::new(fields)), 0)
    } else {
        return Ok(None);
    };
    let is_garbled = |name: &String| name.contains(char::REPLACEMENT_CHARACTER);
    if options.prefers_positions_to(&names) {
        Ok(None)
    } else if options.encoding == Encoding::default() && names.iter().any(is_garbled) {
        Err(NOT_UTF8.into())
    } else if newline != b'\n' {
        Err(NEEDS_LINE_FEEDS.into())
    } else {
        Ok(Some((layout, start)))
    }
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
    // A table with spaces between a number and times of day differs by its header.
    let has_label = |line: &[u8]| matches!(line, [b'0'..=b'9' | b'+' | b'-', ..]);
    if is_document(head) || mostly(is_object) {
        Format::Jsonl
    } else if (mostly(vw::resembles) && vw::resembles(lines[0])) || vw_cb::format_of(head).is_some()
    {
        Format::Vw
    } else if mostly(libsvm::resembles) {
        Format::Libsvm
    } else if mostly(libffm::resembles) && has_label(lines[0]) {
        Format::Libffm
    } else {
        Format::Csv
    }
}
