//! Splits text into `name` and `name:value` words, 64 bytes at a time.

use std::ops::Range;

use onepass_core::base::simd::{Simd, SimdBase, SimdMask};
use onepass_core::data::record_list::RecordList;
use onepass_core::dispatch;

use crate::source::positions::{Positions, load};

/// What lies between two spaces, tabs, bars or line breaks. It may be empty.
pub struct Word {
    /// Up to the first colon.
    pub name: Range<usize>,
    /// The end of the whole word.
    pub end: usize,
    /// The byte after it.
    pub stop: u8,
}

impl Word {
    #[inline(always)]
    pub fn whole(&self) -> Range<usize> {
        self.name.start..self.end
    }

    /// What follows the first colon, if there is one.
    #[inline(always)]
    pub fn value<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        text.get(self.name.end + 1..self.end)
    }
}

/// The words of a text that ends with a line break.
pub struct Words<'a> {
    text: &'a [u8],
    marks: std::slice::Iter<'a, u32>,
    at: usize,
}

impl<'a> Words<'a> {
    pub fn new(text: &'a [u8], marks: &'a mut Positions) -> Self {
        marks.truncate(0);
        dispatch!(simd => find_marks(simd, text, marks));
        Self { text, marks: marks.iter(), at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.marks.len() == 0
    }

    /// The next word. Past the end there are empty lines.
    #[inline(always)]
    pub fn next(&mut self) -> Word {
        let start = self.at;
        let (first, mut stop) = self.mark();
        let mut end = first;
        while stop == b':' {
            (end, stop) = self.mark();
        }
        self.at = end + 1;
        Word { name: start..first, end, stop }
    }

    /// Adds the next words as features of this `value`, for as long as each has no colon and one
    /// space after it.
    #[inline(always)]
    pub fn add_bare_features(&mut self, list: &mut RecordList, value: f64) {
        let marks = self.marks.as_slice();
        if marks.first().is_some_and(|&end| self.text[end as usize] == b' ') {
            let count = add_spaced(self.text, marks, self.at as u32, value, list);
            self.at = marks[..count].last().map_or(self.at, |&end| end as usize + 1);
            self.marks = marks[count..].iter();
        }
    }

    #[inline(always)]
    fn mark(&mut self) -> (usize, u8) {
        match self.marks.next() {
            Some(&at) => (at as usize, self.text[at as usize]),
            None => (self.at, b'\n'),
        }
    }

    /// Passes over what is left of the line whose latest word was followed by `stop`.
    pub fn finish_line(&mut self, mut stop: u8) {
        while stop != b'\n' {
            stop = self.next().stop;
        }
    }
}

/// Returns how many it has added. Alone, this loop keeps all that it needs in registers.
#[inline(never)]
fn add_spaced(
    text: &[u8],
    ends: &[u32],
    mut start: u32,
    value: f64,
    list: &mut RecordList,
) -> usize {
    for (count, &end) in ends.iter().enumerate() {
        if end == start || text.get(end as usize) != Some(&b' ') {
            return count;
        }
        list.add_feature(start as usize..end as usize, value);
        start = end + 1;
    }
    ends.len()
}

#[inline(always)]
fn find_marks<S: Simd>(simd: S, text: &[u8], marks: &mut Positions) {
    for at in (0..text.len()).step_by(64) {
        let bytes = load(simd, text, at);
        let mut found = 0;
        for mark in *b" \t\r\n|:" {
            found |= bytes.simd_eq(mark).to_bitmask();
        }
        marks.push_bits(simd, found, at as u32);
    }
}
