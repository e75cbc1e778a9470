//! Seeded random numbers. The streams are part of the model format.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// Spreads the bits of a small number over the high bits of a word, to index a table.
#[inline(always)]
pub fn scramble(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0xD6E8_FEB8_6659_FD93);
    (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

/// A stream of draws.
#[derive(Clone, Debug)]
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// Stream number `stream` of `seed`. Take one per step, and there is no generator to save.
    pub fn new(seed: u64, stream: u64) -> Self {
        let key = xxhash_rust::xxh3::xxh3_64_with_seed(&stream.to_le_bytes(), seed);
        Self(Xoshiro256PlusPlus::seed_from_u64(key))
    }

    /// Uniform on `[0, 1)`.
    #[inline(always)]
    pub fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform on `0..count`.
    #[inline(always)]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.0.next_u64()) * count as u128) >> 64) as usize
    }

    /// Standard normal, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// A position, in proportion to the weights whose running totals are `totals`.
    pub fn weighted(&mut self, totals: &[f64]) -> usize {
        let Some((last, others)) = totals.split_last() else { return 0 };
        let point = self.uniform() * last;
        others.partition_point(|&total| total <= point)
    }

    /// Moves a uniform sample of `count` items to the front, in random order.
    pub fn shuffle_front<T>(&mut self, items: &mut [T], count: usize) {
        for position in 0..count.min(items.len()) {
            items.swap(position, position + self.below(items.len() - position));
        }
    }
}

/// Term `index` of the golden-ratio sequence, in [0, 1). Any run of terms covers that range more
/// evenly than random draws would, and falls into step with no period of a log.
#[inline(always)]
pub fn evenly_spread(index: u64) -> f64 {
    f64::from((index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32) / (1u64 << 32) as f64
}
