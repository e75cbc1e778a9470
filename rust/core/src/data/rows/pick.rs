//! The rows of a checked matrix in any order, for learners that make several passes.

use super::{Block, Dense, Matrix, Precision, Real, Rows};
use crate::Result;

/// The most values held at a time of a matrix that cannot be read in place.
pub const GATHERED_ENTRIES: usize = 1 << 21;

impl<'a> Matrix<'a> {
    /// All the rows of a checked matrix at once, if they can be read in place or are few.
    /// Reading an array in place makes a shuffled `fit` 2.3 to 2.6 times as fast as gathering.
    pub fn whole(&self, scratch: &'a mut Block) -> Result<Option<Rows<'a>>> {
        let in_place = match self.precision() {
            Precision::Single => self.in_place::<f32>()?,
            Precision::Double => self.in_place::<f64>()?,
        };
        if in_place.is_some() || self.entries().max(self.len()) > GATHERED_ENTRIES {
            return Ok(in_place);
        }
        self.block(0..self.len(), scratch).map(Some)
    }

    fn in_place<T: Real>(&self) -> Result<Option<Rows<'a>>> {
        let width = self.width();
        Ok(match self {
            Self::Array(array) => {
                array.in_place::<T>(0..array.len).map(|values| Rows::from(Dense { values, width }))
            }
            Self::Csr(csr) => csr.in_place::<T>(self.blocks(0..self.len()))?.map(Rows::from),
            Self::Columns(_) => None,
        })
    }

    /// Copies the rows at `positions` of a checked matrix into `scratch`.
    pub fn gather(&self, positions: &[u32], scratch: &'a mut Block) -> Rows<'a> {
        match self.precision() {
            Precision::Single => {
                self.gather_as(positions, &mut scratch.indices, &mut scratch.singles)
            }
            Precision::Double => {
                self.gather_as(positions, &mut scratch.indices, &mut scratch.doubles)
            }
        }
    }

    fn gather_as<T: Real>(
        &self,
        positions: &[u32],
        indices: &'a mut super::csr::IndexScratch,
        values: &'a mut Vec<T>,
    ) -> Rows<'a> {
        if let Self::Csr(csr) = self {
            return Rows::from(csr.gather(positions, indices, values));
        }
        let width = self.width();
        values.resize(positions.len() * width, T::default());
        if self.is_by_column() {
            self.gather_columns(positions, values);
        } else {
            self.side_by_side(values, |array, out| array.gather_to(positions, out, width));
        }
        Rows::from(Dense { values, width })
    }
}
