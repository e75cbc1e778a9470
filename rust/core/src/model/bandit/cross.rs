//! The row of an action in a context: the features of each, and the product of every pair.
//!
//! An encoder's interactions take one feature of each cell. Here the z-score of a number is crossed
//! as well as its buckets, so each action has a whole model of the context.

use serde::{Deserialize, Serialize};

use crate::base::random::scramble;
use crate::data::rows::{MAX_MAGNITUDE, Row, Rows, Sparse, SparseRow};
use crate::data::views::{MAX_KEYED_FIELDS, Views};
use crate::encode::MAX_CROSSED;
use crate::{Error, Result};

/// Where the features of a context and of an action go. This is part of the model format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Crossing {
    /// Hashed rows have `2^bits` columns.
    pub bits: u32,
    /// Trees find the products for themselves.
    pub has_products: bool,
    pub views: Option<Views>,
    /// In rows with views, so many fields are the action's, and the context's come after.
    pub action_fields: u32,
}

/// Sparse rows, in buffers that are reused.
#[derive(Default)]
pub(super) struct Crossed {
    starts: Vec<u32>,
    /// These two run on past the last row.
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl Crossed {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.starts.push(0);
    }

    pub fn entries(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }

    pub fn rows(&self) -> Rows<'_> {
        let Self { starts, indices, values } = self;
        Rows::Sparse32(Sparse { starts, indices, values })
    }

    /// Appends a row of `len` entries, which the caller fills.
    #[inline]
    fn push(&mut self, len: usize) -> (&mut [u32], &mut [f32]) {
        let entries = self.entries()..self.entries() + len;
        if self.indices.len() < entries.end {
            self.indices.resize(entries.end, 0);
            self.values.resize(entries.end, 0.0);
        }
        self.starts.push(entries.end as u32);
        (&mut self.indices[entries.clone()], &mut self.values[entries])
    }
}

fn sparse(row: Row<'_>) -> SparseRow<'_, f32> {
    let Row::Sparse32(row) = row else { unreachable!("both encoders make sparse rows") };
    row
}

impl Crossing {
    /// Appends the row of `action` in `context`, unless it is past the limit.
    #[inline]
    pub fn append(&self, context: Row, action: Row, out: &mut Crossed) -> Result<()> {
        let (context, action) = (sparse(context), sparse(action));
        let Some(views) = self.views else {
            return self.append_hashed(context, action, &[], out);
        };
        let (context, action) = (views.split(context), views.split(action));
        let of_action = |field: u32| field % self.action_fields;
        let of_context =
            |field: u32| self.action_fields + field % (MAX_KEYED_FIELDS - self.action_fields);
        let sides: [(_, &dyn Fn(u32) -> u32); 2] = [(action, &of_action), (context, &of_context)];
        let mut viewed = Vec::new();
        for (event, field) in sides {
            let column = |at: u32| views.number_column(field(at / 2), at % 2 == 1);
            viewed.extend(event.numbers().map(|(at, number)| (column(at), number)));
        }
        for (event, field) in sides {
            let column = |own, key: u32| views.key_column(field(own), key.into());
            viewed.extend(event.keys().map(|own| (column(own.field, own.key), own.value)));
        }
        self.append_hashed(context.hashed, action.hashed, &viewed, out)
    }

    /// A product's column is that of the context's feature, moved along by the action's.
    #[inline]
    fn append_hashed(
        &self,
        context: SparseRow<f32>,
        action: SparseRow<f32>,
        viewed: &[(u32, f32)],
        out: &mut Crossed,
    ) -> Result<()> {
        let (own, crossed) = (context.values.len(), usize::from(self.has_products));
        let len = own + action.values.len() * (1 + crossed * own);
        if len > MAX_CROSSED {
            return Err(too_many(own, action.values.len()));
        }
        let mask = (1 << self.bits) - 1;
        let limit = MAX_MAGNITUDE as f32;
        let (indices, values) = out.push(len + viewed.len());
        indices[..own].copy_from_slice(context.indices);
        values[..own].copy_from_slice(context.values);
        let mut end = own;
        for (&index, &factor) in action.indices.iter().zip(action.values) {
            let shift = (scramble(u64::from(index) + 1) >> 32) as u32;
            (indices[end], values[end]) = (shift & mask, factor);
            let products = end + 1..end + 1 + crossed * own;
            end = products.end;
            for (out, &index) in indices[products.clone()].iter_mut().zip(context.indices) {
                *out = index.wrapping_add(shift) & mask;
            }
            for (out, &value) in values[products].iter_mut().zip(context.values) {
                *out = (value * factor).clamp(-limit, limit);
            }
        }
        for (at, &entry) in (end..).zip(viewed) {
            (indices[at], values[at]) = entry;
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
