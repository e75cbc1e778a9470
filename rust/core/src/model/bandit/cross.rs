//! The row of an action in a context: the features of each, and the product of every pair.
//!
//! An encoder's interactions take one feature of each cell. Here the z-score of a number is crossed
//! as well as its buckets, so each action has a whole model of the context.

use serde::{Deserialize, Serialize};

use super::magnitudes::Magnitudes;
use crate::base::random::scramble;
use crate::data::rows::{MAX_MAGNITUDE, Rows, Sparse, SparseRow};
use crate::data::views::{MAX_KEYED_FIELDS, Views};
use crate::encode::MAX_CROSSED;
use crate::{Error, Result};

/// Where the features of a context and of an action go. This is part of the model format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Crossing {
    /// Hashed rows have `2^bits` columns.
    pub bits: u32,
    /// The factor on the context's own features, and that on all the others.
    pub shared_factor: f32,
    pub action_factor: f32,
    pub views: Option<Views>,
    /// In rows with views, so many fields are the action's, and the context's come after.
    pub action_fields: u32,
}

/// Sparse rows, in buffers that are reused.
#[derive(Default)]
pub(super) struct SparseRows {
    starts: Vec<u32>,
    /// These two run on past the last row.
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl SparseRows {
    #[inline]
    pub fn clear(&mut self) {
        self.starts.clear();
        self.starts.push(0);
    }

    #[inline]
    pub fn entries(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }

    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        let Self { starts, indices, values } = self;
        Rows::Sparse32(Sparse { starts, indices, values })
    }

    /// Becomes a copy of an encoder's `rows`, in units of their `magnitudes` if there are any.
    #[inline]
    pub fn load(&mut self, rows: Rows, magnitudes: Option<&Magnitudes>) {
        let Rows::Sparse32(rows) = rows else { unreachable!("both encoders make sparse rows") };
        self.clear();
        let (indices, values) = self.push(rows.values.len());
        indices.copy_from_slice(rows.indices);
        values.copy_from_slice(rows.values);
        magnitudes.inspect(|own| own.scale(indices, values));
        self.starts.clear();
        self.starts.extend_from_slice(rows.starts);
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> SparseRow<'_, f32> {
        let entries = self.starts[index] as usize..self.starts[index + 1] as usize;
        SparseRow { indices: &self.indices[entries.clone()], values: &self.values[entries] }
    }

    /// Appends a row of `len` entries, which the caller fills.
    #[inline(always)]
    fn push(&mut self, len: usize) -> (&mut [u32], &mut [f32]) {
        let entries = self.entries()..self.entries() + len;
        if self.indices.len() < entries.end {
            self.indices.resize(entries.end, 0);
            self.values.resize(entries.end, 0.0);
        }
        self.starts.push(entries.end as u32);
        (&mut self.indices[entries.clone()], &mut self.values[entries])
    }

    /// Ends the last row with the other views of `row`, in the fields that `renumber` gives.
    fn add_views(&mut self, views: Views, row: SparseRow<f32>, renumber: impl Fn(u32) -> u32) {
        let event = views.split(row);
        let number = |(at, value)| (views.number_column(renumber(at / 2), at % 2 == 1), value);
        let keys = event.keys();
        let keys =
            keys.map(|own| (views.key_column(renumber(own.field), own.key.into()), own.value));
        let (indices, values) = self.push(row.values.len() - event.hashed.values.len());
        for (at, entry) in event.numbers().map(number).chain(keys).enumerate() {
            (indices[at], values[at]) = entry;
        }
        self.starts.remove(self.starts.len() - 2);
    }
}

impl Crossing {
    #[inline(always)]
    fn hashed<'a>(&self, row: SparseRow<'a, f32>) -> SparseRow<'a, f32> {
        let Some(views) = self.views else { return row };
        views.split(row).hashed
    }

    /// Writes the part of the row that is the same for every action.
    pub fn write_shared(&self, context: SparseRow<f32>, out: &mut SparseRows) {
        let hashed = self.hashed(context);
        out.clear();
        let (indices, values) = out.push(hashed.values.len());
        indices.copy_from_slice(hashed.indices);
        (0..values.len()).for_each(|at| values[at] = hashed.values[at] * self.shared_factor);
        if let Some(views) = self.views {
            let first = self.action_fields;
            out.add_views(views, context, |field| first + field % (MAX_KEYED_FIELDS - first));
        }
    }

    /// Appends the rest of the row of an action, unless that is past the limit. A product's column is
    /// that of the context's feature, moved along by the action's.
    #[inline(always)]
    pub fn append(
        &self,
        context: SparseRow<f32>,
        whole: SparseRow<f32>,
        out: &mut SparseRows,
    ) -> Result<()> {
        let (context, action) = (self.hashed(context), self.hashed(whole));
        let count = context.values.len();
        if action.values.len() * (1 + count) > MAX_CROSSED {
            return Err(too_many(count, action.values.len()));
        }
        let (mask, limit) = ((1 << self.bits) - 1, MAX_MAGNITUDE as f32);
        let (indices, values) = out.push(action.values.len() * (1 + count));
        for feature in 0..action.values.len() {
            let shift = (scramble(u64::from(action.indices[feature]) + 1) >> 32) as u32;
            let (factor, start) =
                (action.values[feature] * self.action_factor, feature * (1 + count));
            (indices[start], values[start]) = (shift & mask, factor);
            let (indices, from) = (&mut indices[start + 1..][..count], &context.indices[..count]);
            let values = &mut values[start + 1..][..count];
            for at in 0..count {
                indices[at] = from[at].wrapping_add(shift) & mask;
                // Unlike `min` and `max`, each comparison is one vector instruction.
                let product = context.values[at] * factor;
                let below = if product < limit { product } else { limit };
                values[at] = if below > -limit { below } else { -limit };
            }
        }
        if let Some(views) = self.views {
            out.add_views(views, whole, |field| field % self.action_fields);
        }
        Ok(())
    }
}

#[cold]
fn too_many(of_context: usize, of_action: usize) -> Error {
    Error::Input(format!(
        "a context of {of_context} features and an action of {of_action} make more than \
         {MAX_CROSSED} pairs, the limit; ignore some columns"
    ))
}
