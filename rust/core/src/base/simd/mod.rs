//! Vector code, chosen at run time.
//!
//! Enter through [`dispatch!`] once per batch. Everything called from there must be
//! `#[inline(always)]`, closures included, or it silently loses the CPU features.

mod math;
mod slices;

use std::sync::LazyLock;

pub use fearless_simd::prelude::*;
pub use fearless_simd::{self as vectors, Level};
pub use math::{
    exp, ln, map_in_place, sigmoid, sigmoid_pairs, softmax, softmax_rows, take_logarithms,
};
pub use slices::{
    all_within, argmax, at_most, axpy, dot, first_eight, gather, largest, padded, scale, sum, tame,
    within,
};

/// The number of values in a vector of doubles, at every level.
pub const LANES: usize = 8;
/// The values of one such vector, in memory.
pub type Lanes = [f64; LANES];

/// Runs an expression with `simd` bound to the token of the chosen level.
#[macro_export]
macro_rules! dispatch {
    ($simd:pat => $body:expr) => {
        $crate::base::simd::vectors::dispatch!($crate::base::simd::level(), $simd => $body)
    };
}

/// The levels that this CPU has, best first.
pub(crate) fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let found = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("portable", Some(Level::baseline())),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let found = [(if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, Some(best))];
    found.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let levels = levels();
    let wanted = std::env::var("ONEPASS_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

/// The level in use: the one `ONEPASS_SIMD` names if the CPU has it, otherwise the best.
#[inline]
pub fn level() -> Level {
    CHOSEN.1
}

/// The name of the level in use.
pub fn level_name() -> &'static str {
    CHOSEN.0
}

/// Starts loading `items[index]` into the cache. An index out of range is harmless.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    let _address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes no visible state, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Whether `table` is too large to stay in cache by itself.
#[inline(always)]
pub fn outgrows_cache<T>(table: &[T]) -> bool {
    size_of_val(table) > 600 << 10
}

/// Starts loading `table[column * pitch]` for each of `columns`.
#[inline(always)]
pub fn prefetch_each<T>(table: &[T], columns: &[u32], pitch: usize) {
    let (eights, rest) = columns.as_chunks::<8>();
    let fetch = |&column: &u32| prefetch(table, column as usize * pitch);
    eights.iter().for_each(|eight| eight.iter().for_each(fetch));
    rest.iter().for_each(fetch);
}

/// Runs a test body once for each level that this CPU has.
#[cfg(test)]
#[macro_export]
macro_rules! at_each_level {
    ($simd:pat => $body:expr) => {
        for (_, level) in $crate::base::simd::levels() {
            $crate::base::simd::vectors::dispatch!(level, $simd => $body)
        }
    };
}
