//! Scoring many rows that have some of their entries in common.

use crate::data::rows::{Row, Rows, Sparse, SparseRow};
use crate::data::views::Views;
use crate::learn::learner::{Learner, Output};
use crate::{Error, Result};

/// Rows are joined to their context until they have about so many entries.
const JOINED_ENTRIES: usize = 1 << 14;

/// Does the work for a context once, however many rows share it.
pub trait ContextScoring {
    /// [`Learner::predict`], as if each of an encoder's sparse `rows` had the entries of `context`
    /// too. No field is in both.
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()>;
}

/// Rows with the entries of their context.
#[derive(Default)]
pub struct Joined {
    starts: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl Joined {
    /// Joins the leading `rows` to `context`, view by view; at least one.
    pub fn of(&mut self, context: Row, rows: Rows, views: Option<Views>) -> Result<Rows<'_>> {
        let (Row::Sparse32(context), Rows::Sparse32(rows)) = (context, rows) else {
            return Err(Error::Unsupported("only an encoder's sparse rows have a context".into()));
        };
        let Self { starts, indices, values } = self;
        starts.clear();
        starts.push(0);
        indices.clear();
        values.clear();
        let none = SparseRow { indices: &[], values: &[] };
        let parts = |row| views.map_or([row, none, none], |views| views.split(row).parts());
        let shared = parts(context);
        for index in 0..rows.starts.len() - 1 {
            for pair in shared.into_iter().zip(parts(rows.row(index))) {
                for part in <[_; 2]>::from(pair).iter().filter(|part| !part.indices.is_empty()) {
                    indices.extend_from_slice(part.indices);
                    values.extend_from_slice(part.values);
                }
            }
            starts.push(indices.len() as u32);
            if indices.len() >= JOINED_ENTRIES {
                break;
            }
        }
        Ok(Rows::Sparse32(Sparse { starts, indices, values }))
    }
}

impl dyn Learner {
    /// [`ContextScoring::predict_in_context`], for any learner of sparse rows with these `views`.
    pub fn predict_in_context(
        &self,
        output: Output,
        (context, views): (Row, Option<Views>),
        mut rows: Rows,
        mut out: &mut [f64],
    ) -> Result<()> {
        if let Some(own) = self.ability::<dyn ContextScoring>() {
            return own.predict_in_context(output, context, rows, out);
        }
        let mut joined = Joined::default();
        while !rows.is_empty() {
            let whole = joined.of(context, rows, views)?;
            let out = out.split_off_mut(..whole.len() * self.columns(output)).unwrap_or_default();
            self.predict(output, whole, out)?;
            rows = rows.slice(whole.len()..rows.len());
        }
        Ok(())
    }
}
