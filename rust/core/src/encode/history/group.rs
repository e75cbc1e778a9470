//! The rows of a group, which history remembers only once all of them have their features.

use serde::{Deserialize, Serialize};

use super::feature::Moment;
use crate::data::records::Cell;
use crate::encode::keys;

/// Tells the rows of a group from those of the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupKey(u64);

impl GroupKey {
    /// That of a row which is a group by itself.
    pub const ALONE: Self = Self(0);

    /// The same for a value from any container. A row without one is alone.
    pub fn of(cell: Cell) -> Self {
        keys::category(0, cell).map_or(Self::ALONE, Self)
    }

    /// Whether a row is in the group of the `earlier` one just before it.
    #[inline]
    pub fn continues(self, earlier: Self) -> bool {
        self == earlier && self != Self::ALONE
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenGroup {
    pub key: GroupKey,
    /// By row and feature.
    pub keys: Vec<u64>,
    pub values: Vec<f64>,
    /// By row.
    pub moments: Vec<Moment>,
}
