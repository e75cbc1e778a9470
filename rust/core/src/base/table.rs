//! Large arrays of state: zeroed, aligned, on huge pages, and compact when saved.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::ser::{Error as _, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use super::image::{self, Image};
use super::memory;
use crate::Result;

const HUGE_PAGE: usize = 2 << 20;
/// Saving works through this many 8-byte words at a time.
const CHUNK_WORDS: usize = 1 << 14;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

enum Memory {
    Heap(Vec<CacheLine>),
    Mapped(MmapMut),
    /// Other processes have the same pages.
    Shared {
        map: MmapMut,
        _image: Arc<Image>,
    },
}

/// A fixed number of values, starting on a cache line.
pub struct Table<T> {
    /// Owns the values, which are only ever reached through `start`: finding them in here on
    /// every use costs a small step a tenth of its time.
    _memory: Memory,
    start: NonNull<T>,
    len: usize,
}

// SAFETY: a table owns its values as a `Vec` does.
unsafe impl<T: Send> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Table<T> {}

impl<T: Pod> Table<T> {
    /// A table of zeros with the product of `dimensions` as its length, unless that is past the
    /// limit or does not fit in memory.
    pub fn zeros(dimensions: &[usize]) -> Result<Self> {
        let len = dimensions.iter().fold(1, |len: usize, &next| len.saturating_mul(next));
        let bytes = len.saturating_mul(size_of::<T>());
        let state = || {
            let shape: Vec<_> = dimensions.iter().map(usize::to_string).collect();
            format!("the model's state of {} values", shape.join(" x "))
        };
        memory::check_limit(bytes, state)?;
        memory::require(bytes, state)?;
        Self::allocate(len).ok_or_else(|| memory::refused(bytes, state()))
    }

    fn allocate(len: usize) -> Option<Self> {
        let bytes = len * size_of::<T>();
        if bytes < HUGE_PAGE {
            let lines = bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<CacheLine>())).ok()?;
            return Some(Self::within(Memory::Heap(lines), len));
        }
        let map = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE)).ok()?;
        // Only a hint. Huge pages make work on hashed features 1.2 to 1.7 times as fast.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Some(Self::within(Memory::Mapped(map), len))
    }

    fn within(mut memory: Memory, len: usize) -> Self {
        const { assert!(align_of::<T>() <= align_of::<CacheLine>()) };
        let lines: &mut [CacheLine] = match &mut memory {
            Memory::Heap(lines) => lines,
            Memory::Mapped(map) | Memory::Shared { map, .. } => bytemuck::cast_slice_mut(map),
        };
        assert!(len * size_of::<T>() <= size_of_val(lines));
        Self { start: NonNull::from(lines).cast(), len, _memory: memory }
    }

    /// [`Self::zeros`] for a table that is small, or whose memory [`memory::require`] has found.
    pub fn of_len(len: usize) -> Self {
        Self::allocate(len).unwrap_or_else(|| handle_alloc_error(Layout::new::<T>()))
    }

    /// Pads each row of `from` values with zeros to `to`.
    pub fn widen(&mut self, from: usize, to: usize) -> Result<()> {
        let mut wider = Self::zeros(&[self.len / from, to])?;
        for (new, old) in wider.chunks_exact_mut(to).zip(self.chunks_exact(from)) {
            new[..from].copy_from_slice(old);
        }
        *self = wider;
        Ok(())
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn words(&self) -> &[u64] {
        // SAFETY: as in `deref`; the memory ends on a cache line, so it holds the last word whole.
        unsafe { std::slice::from_raw_parts(self.start.cast().as_ptr(), self.bytes().div_ceil(8)) }
    }

    fn words_mut(&mut self) -> &mut [u64] {
        let len = self.words().len();
        // SAFETY: as in `words`, under an exclusive borrow.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast().as_ptr(), len) }
    }
}

/// Appends room for `len` values, into which a block can be predicted.
pub fn append_room<T: Clone + Default>(values: &mut Vec<T>, len: usize) -> &mut [T] {
    let start = values.len();
    values.resize(start + len, T::default());
    &mut values[start..]
}

/// Pads each of so many `rows` with `blank` to `width` values.
pub fn widen_rows<T: Clone>(values: &mut Vec<T>, rows: usize, width: usize, blank: T) {
    let old_width = values.len() / rows;
    let mut old = std::mem::take(values).into_iter();
    for row in 1..=rows {
        values.extend(old.by_ref().take(old_width));
        values.resize(row * width, blank.clone());
    }
}

impl<T: Pod> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `within` checked the size and alignment of memory that never moves and lives as
        // long as the table, and any bits are a `Pod` value.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, under an exclusive borrow.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> From<&[T]> for Table<T> {
    fn from(values: &[T]) -> Self {
        let mut table = Self::of_len(values.len());
        table.copy_from_slice(values);
        table
    }
}

impl<T: Pod> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl<T: Pod> Default for Table<T> {
    fn default() -> Self {
        Self::of_len(0)
    }
}

/// The length, then one byte string per chunk: a bit for each word that is not zero, then those
/// words. A chunk of zeros is an empty string. In an [`image`], the length and an offset.
impl<T: Pod> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(offset) = image::put(bytemuck::cast_slice(self)) {
            return (self.len, offset.map_err(S::Error::custom)?).serialize(serializer);
        }
        let chunks = self.words().chunks(CHUNK_WORDS);
        let mut sequence = serializer.serialize_seq(Some(1 + chunks.len()))?;
        sequence.serialize_element(&self.len)?;
        let longest = self.words().len().min(CHUNK_WORDS);
        let mut packed = vec![0u64; longest + longest.div_ceil(64)];
        for chunk in chunks {
            let masks = chunk.len().div_ceil(64);
            let mut end = masks;
            for (group, words) in chunk.chunks(64).enumerate() {
                let mut mask = 0u64;
                if words.iter().fold(0, |any, word| any | word) != 0 {
                    for (bit, &word) in words.iter().enumerate() {
                        packed[end] = word;
                        end += usize::from(word != 0);
                        mask |= u64::from(word != 0) << bit;
                    }
                }
                packed[group] = mask;
            }
            let used = if end == masks { &[] } else { &packed[..end] };
            sequence.serialize_element(Bytes::new(bytemuck::cast_slice(used)))?;
        }
        sequence.end()
    }
}

impl<'de, T: Pod> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(TableVisitor(PhantomData))
    }
}

struct TableVisitor<T>(PhantomData<T>);

impl<'de, T: Pod> Visitor<'de> for TableVisitor<T> {
    type Value = Table<T>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a table")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Table<T>, A::Error> {
        let short = || A::Error::custom("a table is cut short");
        let len: usize = sequence.next_element()?.ok_or_else(short)?;
        let bytes = len.saturating_mul(size_of::<T>());
        if let Some(image) = image::holding(bytes) {
            let offset = sequence.next_element()?.ok_or_else(short)?;
            let map = image.map(offset, bytes).map_err(A::Error::custom)?;
            return Ok(Table::within(Memory::Shared { map, _image: image }, len));
        }
        let mut table = Table::zeros(&[len]).map_err(A::Error::custom)?;
        for chunk in table.words_mut().chunks_mut(CHUNK_WORDS) {
            let packed: ByteBuf = sequence.next_element()?.ok_or_else(short)?;
            unpack(packed.as_chunks().0, chunk).ok_or_else(short)?;
        }
        Ok(table)
    }
}

fn unpack(packed: &[[u8; 8]], chunk: &mut [u64]) -> Option<()> {
    if packed.is_empty() {
        return Some(());
    }
    let (masks, words) = packed.split_at_checked(chunk.len().div_ceil(64))?;
    let mut words = words.iter();
    for (&mask, group) in masks.iter().zip(chunk.chunks_mut(64)) {
        let mut mask = u64::from_le_bytes(mask);
        while mask != 0 {
            *group.get_mut(mask.trailing_zeros() as usize)? = u64::from_le_bytes(*words.next()?);
            mask &= mask - 1;
        }
    }
    Some(())
}

#[cfg(target_endian = "big")]
compile_error!("model files hold tables in little-endian order");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_survive_serialisation_at_any_length_and_density() {
        for (len, every) in [(0, 1), (1, 1), (3, 2), (129, 1), (40_001, 7), (600_000, 50_000)] {
            let mut table = Table::<f32>::zeros(&[len]).unwrap();
            table.iter_mut().enumerate().step_by(every).for_each(|(i, x)| *x = i as f32 - 1.5);
            let bytes = rmp_serde::to_vec(&table).unwrap();
            assert_eq!(*rmp_serde::from_slice::<Table<f32>>(&bytes).unwrap(), *table);
            assert_eq!(table.as_ptr() as usize % 64, 0);
        }
    }

    #[test]
    fn an_oversized_table_is_refused_with_its_size() {
        let message = Table::<f64>::zeros(&[1 << 20, 1 << 20]).err().unwrap().to_string();
        assert!(message.contains("8192.0 GiB"), "{message}");
    }
}
