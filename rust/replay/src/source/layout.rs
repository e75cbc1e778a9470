//! What the first lines of a text log settle: where its records end, and how they are parsed.

use std::sync::Arc;

use onepass_core::data::record_list::RecordList;

use super::BLOCK_ROWS;
use super::block::Ledger;
use super::csv::Dialect;
use super::lines::{arff, vw_cb, w3c};
use super::positions::Positions;

/// How the chunks of one file are parsed.
#[derive(Clone)]
pub(super) enum Layout {
    Table(Arc<Dialect>),
    Arff(Arc<arff::Attributes>),
    W3c(Arc<w3c::Fields>),
    /// A format that has no header.
    Lines(Parse),
    /// The same, with events that end at a blank line.
    Paragraphs(Parse),
}

type Parse = fn(&[u8], &mut Positions, &mut RecordList, &mut Ledger);

impl Layout {
    /// How many bytes of `lines` can make a chunk. They are `last` if nothing can follow.
    pub fn whole_records(&self, lines: &[u8], last: bool) -> usize {
        match self {
            Self::Table(dialect) => dialect.whole_records(lines, last),
            Self::W3c(_) => w3c::section_len(lines),
            Self::Paragraphs(_) if !last => vw_cb::whole_paragraphs(lines),
            Self::Arff(_) | Self::Lines(_) | Self::Paragraphs(_) => lines.len(),
        }
    }

    /// Where a row of totals starts, if `records` end with one.
    pub fn totals(&self, records: &[u8]) -> Option<usize> {
        if let Self::Table(dialect) = self { dialect.totals(records) } else { None }
    }

    /// The columns that only name the rows.
    pub fn index(&self) -> &[String] {
        if let Self::Table(dialect) = self { dialect.index() } else { &[] }
    }

    /// The most lines of a chunk.
    pub fn max_lines(&self) -> usize {
        if let Self::Arff(attributes) = self { attributes.block_rows() } else { BLOCK_ROWS }
    }

    /// The layout of `chunk` and those after it, if it starts by naming other columns.
    pub fn changed_by(&self, chunk: &[u8]) -> Result<Option<Self>, String> {
        let Self::W3c(_) = self else { return Ok(None) };
        Ok(w3c::Fields::at_start(chunk)?.map(|fields| Self::W3c(Arc::new(fields))))
    }
}
