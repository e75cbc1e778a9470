//! Records that lie column by column, read a tile at a time. Down a column the type stays the same
//! and nulls are a bit mask, so few branches are missed.

use super::cells::{self, LARGEST_EXACT};
use super::keys;
use super::plan::{Action, Field};
use super::terms::quantity;
use crate::records::{Cell, Records, TILE};

/// Wider records are read one by one, because their tile would not stay in cache.
const MOST_FIELDS: usize = 2048;

/// One field of a tile.
#[derive(Clone)]
pub(super) struct Strip {
    /// By record, a category's key or a number's bits; 0 if there is none.
    pub words: [u64; TILE],
    /// A bit for each record that has a value.
    pub present: u64,
}

#[derive(Default)]
pub(super) struct Tile {
    pub strips: Vec<Strip>,
    /// A bit for each record whose cells are all in the strips.
    pub ready: u64,
}

impl Tile {
    /// Reads the tile that starts at the record `first`.
    pub fn load(&mut self, fields: &[Field], records: &impl Records, first: usize) {
        self.ready = 0;
        if fields.len() > MOST_FIELDS || fields.iter().any(|field| field.action == Action::Time) {
            return;
        }
        self.strips.clear();
        self.strips.resize(fields.len(), Strip { words: [0; TILE], present: 0 });
        let mut ready = u64::MAX;
        for (index, (field, strip)) in fields.iter().zip(&mut self.strips).enumerate() {
            let mut present = 0;
            let flat = field.action == Action::Skip
                || records.visit_tile(
                    index,
                    first,
                    #[inline(always)]
                    |offset, cell| match word(field, cell) {
                        Some(word) => {
                            strip.words[offset % TILE] = word;
                            present |= 1 << offset;
                        }
                        None => ready &= !(u64::from(!cells::is_missing(cell)) << offset),
                    },
                );
            if !flat {
                return;
            }
            strip.present = present;
        }
        self.ready = ready;
    }
}

#[inline(always)]
fn word(field: &Field, cell: Cell) -> Option<u64> {
    match (field.action, cell) {
        (Action::Category, Cell::Text(text)) if cells::is_plain(text) => {
            Some(match text.try_into() {
                Ok(id) => keys::eight(field.seed, id),
                Err(_) => keys::text(field.seed, text),
            })
        }
        (Action::Number, Cell::Integer(value)) if value.unsigned_abs() < LARGEST_EXACT => {
            Some((value as f64).to_bits())
        }
        (Action::Number, Cell::Number(value)) if value.abs() < LARGEST_EXACT as f64 => {
            Some(value.to_bits())
        }
        (_, Cell::Feature { .. }) => None,
        (Action::Category, _) => keys::category(field.seed, cell),
        (Action::Number, _) => quantity(cell).map(f64::to_bits),
        _ => None,
    }
}
