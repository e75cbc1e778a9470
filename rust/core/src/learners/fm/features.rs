//! The features that a machine has met, and a row as a list of them.

use crate::base::random::scramble;
use crate::base::robust::{Magnitude, RobustMoments};
use crate::base::simd;
use crate::base::store::packed;
use crate::data::views::Views;
use crate::learn::prelude::*;

/// Plain rows with more columns than this share places.
const MOST_PLACES: usize = 1 << 22;
/// The bound on the z-score of a number.
const FURTHEST: f64 = 4.0;

/// One feature of a row.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Its number among the features met, or none until it has been admitted.
    pub block: Option<u32>,
    /// Whether it had a block when the row was scored.
    pub was_scored: bool,
    /// Its field in pairs. A z-score is in no pair: its number's bucket is.
    pub field: Option<u16>,
    /// In units of the feature's usual size.
    pub value: f32,
    /// The column of the records that it came from.
    pub source: u32,
    place: u32,
    raw: f32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Features {
    views: Option<Views>,
    /// For each place that a feature can hash to, one more than its block; or 0.
    blocks: Table<u32>,
    /// For each block, the place that it was made for and the size of its values.
    #[serde(with = "packed")]
    places: Vec<u32>,
    #[serde(with = "packed")]
    sizes: Vec<Magnitude>,
    /// By column of the view of numbers.
    numbers: Vec<RobustMoments>,
}

impl Features {
    pub fn new(shape: &Shape) -> Result<Self> {
        let blocks = Table::zeros(&[shape.hashed().width.min(MOST_PLACES)])?;
        let (places, sizes, numbers) = Default::default();
        Ok(Self { views: shape.views, blocks, places, sizes, numbers })
    }

    pub fn places(&self) -> &[u32] {
        &self.places
    }

    pub fn bytes(&self) -> usize {
        self.blocks.bytes() + size_of_val(&self.places[..]) + size_of_val(&self.sizes[..])
    }

    #[inline(always)]
    fn place_of(&self, id: u64) -> u32 {
        (((scramble(id) >> 32) * self.blocks.len() as u64) >> 32) as u32
    }

    #[inline(always)]
    pub fn block_at(&self, place: u32) -> Option<u32> {
        self.blocks[place as usize].checked_sub(1)
    }

    /// Hands `take` the place of each key of a row.
    #[inline(always)]
    pub fn each_place(&self, row: Row, mut take: impl FnMut(u32)) {
        if let Some(event) = self.views.and_then(|views| views.event(row)) {
            for keyed in event.keys() {
                take(self.place_of(keyed.id().into()));
            }
        }
    }

    /// Starts loading what [`Self::block_at`] reads for a row.
    #[inline(always)]
    pub fn prefetch(&self, row: Row) {
        self.each_place(row, |place| simd::prefetch(&self.blocks, place as usize));
    }

    /// Lists the features of a row. Columns past so many `fields` share them in turn.
    #[inline(always)]
    pub fn read(&self, row: Row, fields: usize, entries: &mut Vec<Entry>) {
        entries.clear();
        let Some(event) = self.views.and_then(|views| views.event(row)) else {
            return row.for_each(
                #[inline(always)]
                |column, value| {
                    if value as f32 != 0.0 {
                        let place = (column % self.blocks.len()) as u32;
                        entries.push(self.entry(place, 0, Some(0), value as f32));
                    }
                },
            );
        };
        for keyed in event.keys().filter(|keyed| keyed.value != 0.0) {
            let field = if (keyed.field as usize) < fields {
                keyed.field
            } else {
                keyed.field % fields as u32
            };
            let place = self.place_of(keyed.id().into());
            entries.push(self.entry(place, keyed.field, Some(field as u16), keyed.value));
        }
        for (column, raw) in event.numbers() {
            let place = self.place_of(!u64::from(column));
            let block = self.block_at(place);
            let moments = self.numbers.get(column as usize);
            let score = moments.map_or(0.0, |moments| moments.standardised(raw.into()));
            let value = score.clamp(-FURTHEST, FURTHEST) as f32;
            // A weekday is the second number of its column, and is no quantity.
            if column.is_multiple_of(2) {
                let was_scored = block.is_some();
                entries.push(Entry {
                    block,
                    was_scored,
                    field: None,
                    value,
                    source: column / 2,
                    place,
                    raw,
                });
            }
        }
    }

    #[inline(always)]
    fn entry(&self, place: u32, source: u32, field: Option<u16>, raw: f32) -> Entry {
        let block = self.block_at(place);
        let value = match block {
            Some(block) if !self.is_indicator(raw) => self.sizes[block as usize].clipped(raw),
            _ => raw.signum(),
        };
        Entry { block, was_scored: block.is_some(), field, value, source, place, raw }
    }

    /// An encoder's indicators need no scale, which saves looking it up.
    #[inline(always)]
    fn is_indicator(&self, raw: f32) -> bool {
        raw == 1.0 && self.views.is_some()
    }

    /// Learns the size of an entry, and gives it a block. Returns whether that is a new one.
    #[inline(always)]
    pub fn admit(&mut self, entry: &mut Entry, limit: usize) -> bool {
        let count = self.places.len();
        let block = *entry.block.get_or_insert_with(|| self.admit_place(entry.place, limit));
        if entry.field.is_none() {
            let column = 2 * entry.source as usize;
            if self.numbers.len() <= column {
                self.numbers.resize(column + 1, RobustMoments::default());
            }
            self.numbers[column].add(entry.raw.into(), 1.0);
        } else if !self.is_indicator(entry.raw)
            && self.sizes[block as usize].is_changed_by(entry.raw)
        {
            self.sizes[block as usize].add(entry.raw);
        }
        self.places.len() > count
    }

    /// The block of a place: its own while there are fewer than `limit`, and then another's.
    pub fn admit_place(&mut self, place: u32, limit: usize) -> u32 {
        let count = self.places.len() as u32;
        if self.block_at(place).is_none() {
            let has_own = (count as usize) < limit.max(1);
            self.blocks[place as usize] = 1 + if has_own { count } else { place % count };
            if has_own {
                self.places.push(place);
                self.sizes.push(Magnitude::default());
            }
        }
        self.blocks[place as usize] - 1
    }

    /// Takes in the other's scales. Each of its places must have been admitted.
    pub fn merge(&mut self, merge: &Merge<Self>) {
        let Merge { other, start, .. } = merge;
        for (&place, size) in other.places.iter().zip(&other.sizes) {
            self.sizes[self.blocks[place as usize] as usize - 1].merge(size);
        }
        let blank = RobustMoments::default();
        self.numbers.resize(self.numbers.len().max(other.numbers.len()), blank.clone());
        for (column, (own, other)) in self.numbers.iter_mut().zip(&other.numbers).enumerate() {
            own.merge(other, start.numbers.get(column).unwrap_or(&blank));
        }
    }
}
