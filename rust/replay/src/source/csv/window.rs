//! Finds the structure of a table 64 bytes at a time, one bit a byte.

use onepass_core::base::simd::vectors::u8x64;
use onepass_core::base::simd::{Simd, SimdBase, SimdMask};

use super::record::Syntax;
use crate::source::positions::load;

/// What each of 64 bytes is.
pub struct Window<S: Simd> {
    pub bytes: u8x64<S>,
    /// Separators and line breaks that end a cell.
    pub delimiters: u64,
    pub newlines: u64,
    /// Quotes, padding and carriage returns that are no part of any cell.
    pub dropped: u64,
    /// From the first of these on, the masks cannot be trusted: the record needs `Syntax::split`.
    pub irregular: u64,
}

/// What a window must know of the last byte of the one before, each as 0 or 1.
#[derive(Clone, Copy, Default)]
pub struct Scanner {
    within_cell: u64,
    quoted: u64,
    pad: u64,
    close: u64,
    carriage_return: u64,
    space: u64,
}

/// Each bit becomes the parity of the bits up to it.
#[inline(always)]
fn running_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// Marks the bytes that follow those of `bits`, and updates the carry between windows.
#[inline(always)]
fn after(bits: u64, carry: &mut u64) -> u64 {
    bits << 1 | std::mem::replace(carry, bits >> 63)
}

impl Scanner {
    /// Classifies the next window. A new scanner must start at the start of a record.
    #[inline(always)]
    pub fn scan<S: Simd>(&mut self, simd: S, syntax: Syntax, text: &[u8], at: usize) -> Window<S> {
        let bytes = load(simd, text, at);
        let newlines = bytes.simd_eq(syntax.newline).to_bitmask();
        let separators = bytes.simd_eq(syntax.separator).to_bitmask();
        let spaces = bytes.simd_eq(b' ').to_bitmask();
        let returns = bytes.simd_eq(b'\r').to_bitmask() & !newlines;
        let quotes = if syntax.quotes { bytes.simd_eq(b'"').to_bitmask() } else { 0 };
        let carried = self.quoted | self.pad | self.close | self.carriage_return | self.space;
        if spaces | returns | quotes | carried == 0 {
            let delimiters = separators | newlines;
            self.within_cell = !delimiters >> 63;
            return Window { bytes, delimiters, newlines, dropped: 0, irregular: 0 };
        }

        // An opening quote counts as inside, and a closing one does not.
        let inside = running_parity(quotes) ^ self.quoted.wrapping_neg();
        self.quoted = inside >> 63;
        let (opens, closes) = (quotes & inside, quotes & !inside);
        let (spaces, returns) = (spaces & !inside, returns & !inside);
        let delimiters = (separators | newlines) & !inside;
        let starts = !after(!delimiters, &mut self.within_cell);
        let pads = spaces & starts;
        let after_pad = after(pads, &mut self.pad);
        let after_close = after(closes, &mut self.close);
        let irregular = newlines & inside
            | separators & spaces
            | opens & !(starts | after_pad | after_close)
            | after_close & !(delimiters | opens | returns)
            | after(returns, &mut self.carriage_return) & !newlines
            | after(spaces & !pads, &mut self.space) & (delimiters | returns)
            | after_pad & spaces;
        // Of a doubled quote, which closes and opens again, the second is kept.
        let dropped = pads | returns | closes | opens & !after_close;
        Window { bytes, delimiters, newlines, dropped, irregular }
    }
}

impl<S: Simd> Window<S> {
    /// The line breaks before the first irregular byte. Each ends a record.
    #[inline(always)]
    pub fn record_ends(&self) -> u64 {
        self.newlines & self.irregular.wrapping_sub(1) & !self.irregular
    }
}
