//! A matrix among the parameters, such as the first centres.

use serde::Deserialize;

use crate::Result;
use crate::data::rows::check_values;

/// Rows of equal width.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct GivenRows {
    values: Vec<f64>,
    width: usize,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a two-dimensional array of numbers")]
enum Spelling {
    Lists(Vec<Vec<f64>>),
    /// The bits of each value as 16 hexadecimal digits, which is far quicker to write and read.
    Packed {
        doubles: String,
        width: usize,
    },
}

impl TryFrom<Spelling> for GivenRows {
    type Error = &'static str;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        let value =
            |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().map(f64::from_bits);
        let (values, width) = match &spelling {
            Spelling::Lists(rows) => {
                let width = rows.first().map_or(0, Vec::len);
                (rows.iter().all(|row| row.len() == width).then(|| rows.concat()), width)
            }
            Spelling::Packed { doubles, width } => {
                (doubles.as_bytes().chunks(16).map(value).collect(), *width)
            }
        };
        let values =
            values.filter(|values: &Vec<f64>| width > 0 && values.len().is_multiple_of(width));
        values.map(|values| Self { values, width }).ok_or("expected rows of equal length")
    }
}

impl GivenRows {
    /// The number of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.values.len() / self.width.max(1), self.width)
    }

    /// The rows, unless the parameter called `name` holds a value that no input may.
    pub fn checked(&self, name: &str) -> Result<impl Iterator<Item = &[f64]>> {
        check_values(name, &self.values, 0, Some(self.width))?;
        Ok(self.values.chunks_exact(self.width.max(1)))
    }
}
