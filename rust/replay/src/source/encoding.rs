//! The character encoding of a text log.

use std::io::Read;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

/// The cause of a bad row or header whose bytes are not UTF-8.
pub const NOT_UTF8: &str = "the text is not UTF-8; name its encoding, as in --encoding cp1252";

/// Names from Python and Windows that the Encoding Standard spells in another way.
const ALIASES: [(&str, &str); 9] = [
    ("utf8sig", "utf-8"),
    ("utf16le", "utf-16le"),
    ("utf16be", "utf-16be"),
    ("macroman", "macintosh"),
    ("cp874", "windows-874"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
];

/// How bytes become text, unless a file starts with a byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Encoding {
    /// One of those in the WHATWG Encoding Standard.
    Standard(&'static encoding_rs::Encoding),
    /// The bytes are kept as they are, UTF-8 or not.
    Bytes,
}

impl Default for Encoding {
    fn default() -> Self {
        Self::Standard(UTF_8)
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let joined = name.to_lowercase().replace(['-', '_'], "");
        if joined == "bytes" {
            return Ok(Self::Bytes);
        }
        let alias = ALIASES.iter().find(|(alias, _)| *alias == joined);
        let labels: [&str; 3] =
            [&name, &name.replace('_', "-"), alias.map_or(&*joined, |(_, label)| label)];
        let known = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        labels.into_iter().find_map(known).map(Self::Standard).ok_or_else(|| {
            format!(
                "the encoding {name:?} is unknown; choose one such as utf-8, utf-16, cp1252, \
                 latin-1, shift_jis or gbk, or convert the file with iconv"
            )
        })
    }
}

impl Encoding {
    /// `bytes`, whose first few are `start`, as UTF-8. What is UTF-8 already is checked later, on
    /// the threads that parse it.
    pub(super) fn decode(self, start: &[u8], bytes: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        let marked = encoding_rs::Encoding::for_bom(start).map(|(encoding, _)| encoding);
        match marked.map_or(self, Self::Standard) {
            Self::Standard(encoding) if encoding != UTF_8 => {
                Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes))
            }
            _ => bytes,
        }
    }
}

/// The lines of `text`, counted from 0, that are not UTF-8.
pub fn undecodable_lines(text: &[u8], newline: u8) -> Vec<u32> {
    let is_valid = |text| simdutf8::basic::from_utf8(text).is_ok();
    if is_valid(text) {
        return Vec::new();
    }
    let lines = text.split(|&byte| byte == newline).zip(0..);
    lines.filter(|(line, _)| !is_valid(line)).map(|(_, number)| number).collect()
}
