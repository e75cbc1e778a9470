//! How often each key has come, and with what labels. These are what let a tree use an id.
//!
//! Time is cut into *epochs*. A row is learned with the statistics from before its own epoch, so
//! the trees trust them only as far as they hold up in a model that has stopped learning.

use bytemuck::{Pod, Zeroable};

use crate::base::simd;
use crate::learn::prelude::*;

/// There are `2^BITS` entries.
const BITS: u32 = 19;
/// What is left of a count after each number of epochs.
const FADING: [f32; 64] = {
    let mut fading = [1.0; 64];
    let mut age = 1;
    while age < fading.len() {
        fading[age] = 0.9 * fading[age - 1];
        age += 1;
    }
    fading
};
/// An epoch lasts for this share of the rows before it, within these limits.
const EPOCH_SHARE: u64 = 14;
const EPOCH_ROWS: (u64, u64) = (8, 1 << 15);
/// A key's mean is shrunk as if it also had this many rows of the overall mean.
const PRIOR_ROWS: f32 = 2.0;

#[derive(Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Tally {
    pub count: f32,
    /// Of each label less the overall mean of its time.
    sum: f32,
}

impl Tally {
    #[inline(always)]
    pub fn mean(self) -> f32 {
        self.sum / (self.count + PRIOR_ROWS)
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
struct Entry {
    /// Tells the key from the others that hash here.
    tag: u16,
    epoch: u16,
    earlier: Tally,
    current: Tally,
}

impl Entry {
    /// Its tally from before `epoch`.
    #[inline(always)]
    fn before(&self, epoch: u16) -> Tally {
        let Self { earlier, current, .. } = *self;
        let age = usize::from(epoch.wrapping_sub(self.epoch));
        let fading = FADING.get(age).copied().unwrap_or(0.0);
        let counts = if age > 0 { 1.0 } else { 0.0 };
        Tally {
            count: fading * (earlier.count + counts * current.count),
            sum: fading * (earlier.sum + counts * current.sum),
        }
    }

    #[inline(always)]
    fn add(&mut self, epoch: u16, deviation: f32) {
        if self.epoch != epoch {
            *self = Self { epoch, earlier: self.before(epoch), current: Tally::default(), ..*self };
        }
        self.current.count += 1.0;
        self.current.sum += deviation;
    }
}

/// Whether the rows of the current epoch count.
#[derive(Clone, Copy)]
pub enum AsOf {
    EpochStart,
    Now,
}

/// Two keys share a bucket, and a third takes the place of the rarer.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyStatistics {
    buckets: Table<[Entry; 2]>,
    all_rows: Entry,
    epoch: u16,
    epoch_end: u64,
}

impl KeyStatistics {
    /// Rows without keys need no table.
    pub fn new(has_keys: bool) -> Result<Self> {
        let buckets = Table::zeros(&[usize::from(has_keys) << (BITS - 1)])?;
        Ok(Self { buckets, all_rows: Entry::default(), epoch: 0, epoch_end: EPOCH_ROWS.0 })
    }

    pub fn bytes(&self) -> usize {
        self.buckets.bytes()
    }

    #[inline(always)]
    fn locate(hash: u64) -> (usize, u16) {
        ((hash >> (u64::BITS - BITS + 1)) as usize, (hash >> 24) as u16 | 1)
    }

    #[inline(always)]
    fn next_epoch(&self, as_of: AsOf) -> u16 {
        self.epoch.wrapping_add(as_of as u16)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        simd::prefetch(&self.buckets, Self::locate(hash).0);
    }

    #[inline(always)]
    pub fn of(&self, hash: u64, as_of: AsOf) -> Tally {
        let (bucket, tag) = Self::locate(hash);
        let bucket = &self.buckets[bucket];
        let entry = &bucket[usize::from(bucket[1].tag == tag)];
        let tally = entry.before(self.next_epoch(as_of));
        std::hint::select_unpredictable(entry.tag == tag, tally, Tally::default())
    }

    /// The count of a key that was in every row.
    #[inline(always)]
    pub fn rows(&self, as_of: AsOf) -> f32 {
        self.all_rows.before(self.next_epoch(as_of)).count
    }

    /// Counts a label's `deviation` from the overall mean, and says whether the key is new.
    #[inline(always)]
    pub fn add(&mut self, hash: u64, deviation: f32) -> bool {
        let (bucket, tag) = Self::locate(hash);
        let later = self.next_epoch(AsOf::Now);
        let bucket = &mut self.buckets[bucket];
        let mut way = usize::from(bucket[1].tag == tag);
        let is_new = bucket[way].tag != tag;
        if is_new {
            way = usize::from(bucket[1].before(later).count < bucket[0].before(later).count);
            bucket[way] = Entry { tag, epoch: self.epoch, ..Entry::default() };
        }
        bucket[way].add(self.epoch, deviation);
        is_new
    }

    /// Ends a row, after which there have been so many `rows`.
    #[inline(always)]
    pub fn end_row(&mut self, rows: u64) {
        self.all_rows.add(self.epoch, 0.0);
        if rows >= self.epoch_end {
            self.epoch = self.next_epoch(AsOf::Now);
            self.epoch_end = rows + (rows / EPOCH_SHARE).clamp(EPOCH_ROWS.0, EPOCH_ROWS.1);
        }
    }
}
