//! A list of byte positions, filled from bit masks.

use std::ops::Deref;

use onepass_core::base::simd::vectors::{mask8x64, u8x64};
use onepass_core::base::simd::{Simd, SimdBase, SimdMask};

/// The 64 bytes at `at`, filled up with a letter past the end.
#[inline(always)]
pub fn load<S: Simd>(simd: S, text: &[u8], at: usize) -> u8x64<S> {
    match text.get(at..at + 64) {
        Some(bytes) => u8x64::from_slice(simd, bytes),
        None => {
            let mut bytes = [b'x'; 64];
            bytes[..text.len() - at].copy_from_slice(&text[at..]);
            u8x64::from_slice(simd, &bytes)
        }
    }
}

/// Like a `Vec<u32>`, but with slack past its end that vector stores may overwrite.
#[derive(Default)]
pub struct Positions {
    items: Vec<u32>,
    len: usize,
}

impl Positions {
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn shrink(&mut self) {
        self.items = self.to_vec();
    }

    pub fn push(&mut self, position: u32) {
        self.slack()[0] = position;
        self.len += 1;
    }

    /// Appends `base` plus the index of each set bit.
    #[inline(always)]
    pub fn push_bits<S: Simd>(&mut self, simd: S, mut bits: u64, base: u32) {
        let count = bits.count_ones() as usize;
        let slack = self.slack();
        // Whole groups are written, so that the number of rounds is easy to predict.
        if S::u8s::LEN == 64 {
            let indices = u8x64::from_fn(simd, |index| index as u8);
            let indices = indices.compress(mask8x64::from_bitmask(simd, bits)).to_array();
            for group in 0..4 {
                for lane in group * 16..group * 16 + 16 {
                    slack[lane] = base + u32::from(indices[lane]);
                }
                if count <= group * 16 + 16 {
                    break;
                }
            }
        } else {
            for group in slack.chunks_exact_mut(8) {
                for position in group {
                    *position = base + bits.trailing_zeros();
                    bits &= bits.wrapping_sub(1);
                }
                if bits == 0 {
                    break;
                }
            }
        }
        self.len += count;
    }

    #[inline(always)]
    fn slack(&mut self) -> &mut [u32] {
        if self.items.len() < self.len + 64 {
            self.grow();
        }
        &mut self.items[self.len..self.len + 64]
    }

    #[cold]
    fn grow(&mut self) {
        self.items.resize(self.len * 3 / 2 + 1024, 0);
    }
}

impl Deref for Positions {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.items[..self.len]
    }
}
