//! Raw records: what a source hands to the encoder.

/// One value of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// No value. An absent field and NaN mean the same.
    Missing,
    /// Bytes as written, without quotes or padding. They may spell a number, a time or a missing
    /// value, and need not be UTF-8.
    Text(&'a [u8]),
    /// A whole number, with every digit. One too long for this comes as text.
    Integer(i64),
    /// Any other number.
    Number(f64),
    /// True or false.
    Bool(bool),
    /// Seconds since 1970 on the wall clock of the place where it was recorded.
    Time(i64),
    /// A ready-made feature, as in libsvm or a Vowpal Wabbit namespace: it is hashed by name
    /// and its value is taken as it is.
    Feature {
        /// The feature's name within its field.
        name: &'a [u8],
        /// Its value.
        value: f64,
    },
}

/// The number of records that [`Records::visit_tile`] covers.
pub const TILE: usize = 64;

/// A block of records. The encoder is generic over this, so cells are hashed where they lie.
pub trait Records {
    /// Whether the cells lie column by column, so that [`Self::visit_tile`] is the quick way.
    const BY_COLUMN: bool = false;

    /// The names of the fields that occur in this block.
    fn fields(&self) -> &[String];

    /// A number that is the same only for the same fields, or 0. It spares the encoder looking
    /// them up again for each small block.
    fn fields_version(&self) -> u64 {
        0
    }

    /// The number of records.
    fn len(&self) -> usize;

    /// Whether there is no record.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Visits the cells of one record as `(index into fields, cell)`. A field may be left out,
    /// and a list gives several cells of one field in a run.
    fn visit<'a>(&'a self, record: usize, visit: impl FnMut(usize, Cell<'a>));

    /// Visits one field of the [`TILE`] records from `first`, a multiple of that, as
    /// `(offset from first, cell)`. Returns false instead if a record may have several cells there.
    fn visit_tile<'a>(
        &'a self,
        _field: usize,
        _first: usize,
        _visit: impl FnMut(usize, Cell<'a>),
    ) -> bool {
        false
    }

    /// A record of text cells that lie in a line, as `(text, starts)`: field `i` is
    /// `text[starts[i]..starts[i + 1] - 1]`. The encoder reads those eight bytes at a time.
    #[inline(always)]
    fn line(&self, _record: usize) -> Option<(&[u8], &[u32])> {
        None
    }
}
