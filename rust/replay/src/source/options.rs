//! What the caller may say about a log. Whatever is left out is inferred.

use std::path::Path;

use onepass_core::{Error, Result};
use serde::Deserialize;

use super::encoding::Encoding;

/// The most bytes in one record of a text log.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The most columns of a table, and the most keys of one JSON record.
pub const MAX_COLUMNS: usize = 100_000;
/// The deepest nesting of objects and lists.
pub const MAX_DEPTH: usize = 64;

/// The format of a log file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Separated values, whatever the separator.
    #[serde(alias = "tsv")]
    Csv,
    /// One JSON object a line.
    #[serde(alias = "json", alias = "ndjson")]
    Jsonl,
    /// A label, then `index:value` pairs.
    #[serde(alias = "svmlight")]
    Libsvm,
    /// A label, then `field:index:value` triples.
    #[serde(alias = "ffm")]
    Libffm,
    /// Vowpal Wabbit's text format.
    Vw,
    /// The same for `--cb`.
    #[serde(rename = "vw_cb")]
    VwCb,
    /// The same for `--cb_adf`.
    #[serde(rename = "vw_adf")]
    VwAdf,
    /// Vowpal Wabbit's JSON for decisions.
    Dsjson,
    /// Apache Parquet.
    Parquet,
}

impl Format {
    /// The format that a file's name announces.
    pub(super) fn named_by(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut endings = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev();
        match endings.find(|ending| !matches!(*ending, "gz" | "zst" | "zstd"))? {
            "csv" | "tsv" | "arff" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "libsvm" | "svm" | "svmlight" => Some(Self::Libsvm),
            "libffm" | "ffm" => Some(Self::Libffm),
            "parquet" | "pq" => Some(Self::Parquet),
            "vw" => Some(Self::Vw),
            "dsjson" => Some(Self::Dsjson),
            _ => None,
        }
    }
}

/// How to read the inputs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The format of every file.
    pub format: Option<Format>,
    /// The encoding of text files that have no byte-order mark.
    pub encoding: Encoding,
    /// Whether a table starts with the names of its columns.
    pub header: Option<bool>,
    /// What separates cells. A space stands for any run of spaces.
    pub separator: Option<char>,
    /// Whether a double quote at the start of a cell encloses it.
    pub quotes: Option<bool>,
    /// The decimal mark: a full stop or a comma.
    pub decimal: Option<char>,
    /// Whether `01/04/2016` is in April, in a column whose own dates do not tell.
    pub day_first: Option<bool>,
    /// How many lines to pass over at the start of each text file.
    pub skip_lines: u64,
    /// Columns that the caller will ask for. A line that names one is likely the header.
    pub expected: Vec<String>,
}

impl Options {
    /// Whether the caller asks for columns by position, though the file gives them these `names`.
    pub(super) fn prefers_positions_to(&self, names: &[String]) -> bool {
        let is_position = |name: &String| name.parse().is_ok_and(|at: usize| at < names.len());
        let by_position = self.expected.iter().any(is_position)
            && !self.expected.iter().any(|name| names.contains(name));
        by_position || self.header == Some(false)
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some(separator) = self.separator
            && (!separator.is_ascii() || matches!(separator, '"' | '\n' | '\r'))
        {
            return Err(Error::Parameter(format!(
                "the separator is {separator:?}; it must be an ASCII character other than a \
                 quote or a line break"
            )));
        }
        match self.decimal {
            None | Some('.' | ',') => Ok(()),
            Some(mark) => {
                Err(Error::Parameter(format!("the decimal mark is {mark:?}; it must be . or ,")))
            }
        }
    }
}
