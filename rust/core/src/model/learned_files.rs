//! The log files that a model has learned, known by hashes of their content and not by name.

use std::collections::HashSet;

use crate::stored_as;

/// The most files that a model remembers. Those that it has not met for longest are forgotten.
pub const MAX_LEARNED_FILES: usize = 100_000;

/// A file as it was when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileMark {
    /// Its bytes.
    pub size: u64,
    /// A hash of its start.
    pub head: u64,
    /// A hash of pieces from all over it.
    pub probes: u64,
}

stored_as!(FileMark { "size" => size, "head" => head, "probes" => probes });

/// The files in the order in which they were last met.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LearnedFiles {
    marks: Vec<FileMark>,
}

stored_as!(LearnedFiles { "marks" => marks });

impl LearnedFiles {
    /// Each file.
    pub fn marks(&self) -> &[FileMark] {
        &self.marks
    }

    /// Adds files, or moves them to the end.
    pub fn extend(&mut self, marks: &[FileMark]) {
        let mut met = HashSet::new();
        let newest_first = self.marks.iter().chain(marks).rev().filter(|mark| met.insert(**mark));
        self.marks = newest_first.take(MAX_LEARNED_FILES).copied().collect();
        self.marks.reverse();
    }
}
