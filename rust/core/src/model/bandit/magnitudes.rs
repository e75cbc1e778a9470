//! The usual size of each ready-made feature, such as those of a Vowpal Wabbit namespace.
//!
//! An encoder leaves their values as they are. Scaling them before they are crossed takes a look-up
//! for each feature, where the learner would need one for each pair.

use bytemuck::{cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::robust::Magnitude;
use crate::base::table::Table;
use crate::data::rows::Row;

/// Those of the contexts, or those of the actions.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Magnitudes {
    /// The hashed columns. Those of other views come after, and are left alone.
    width: usize,
    /// Absent while every value has been 1.
    table: Option<Table<f32>>,
}

impl Magnitudes {
    pub fn new(width: usize) -> Self {
        Self { width, table: None }
    }

    pub fn bytes(&self) -> usize {
        self.table.as_ref().map_or(0, Table::bytes)
    }

    /// Puts the `values` of these `features` in units of their usual sizes.
    #[inline]
    pub fn scale(&self, features: &[u32], values: &mut [f32]) {
        if self.table.is_none() && values.iter().all(|&value| value == 1.0) {
            return;
        }
        let known: &[Magnitude] = self.table.as_deref().map_or(&[], cast_slice);
        for at in (0..values.len()).filter(|&at| (features[at] as usize) < self.width) {
            let own = known.get(features[at] as usize).copied().unwrap_or_default();
            values[at] = own.scaled(values[at]);
        }
    }

    pub fn learn(&mut self, row: Row) -> Result<()> {
        let Row::Sparse32(row) = row else { return Ok(()) };
        if self.table.is_none() && row.values.iter().any(|&value| value != 1.0) {
            let len = size_of::<Magnitude>() / size_of::<f32>();
            self.table = Some(Table::zeros(&[self.width, len])?);
        }
        let Some(table) = &mut self.table else { return Ok(()) };
        let known: &mut [Magnitude] = cast_slice_mut(table);
        for (&feature, &value) in row.indices.iter().zip(row.values) {
            if let Some(own) = known.get_mut(feature as usize)
                && own.is_changed_by(value)
                // Not writing leaves the pages of indicators unused.
                && !(own.is_empty() && value == 1.0)
            {
                own.add(value);
            }
        }
        Ok(())
    }
}
