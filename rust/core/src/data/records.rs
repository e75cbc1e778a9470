//! Raw records: what a source hands to the encoder.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::data::timestamp::Timestamp;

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
    /// A date or time from a frame.
    Time(Timestamp),
    /// The bytes of a value whose container gave it a type of its own.
    Typed(Type, &'a [u8]),
    /// A ready-made feature, as in libsvm or a Vowpal Wabbit namespace: it is hashed by name
    /// and its value is taken as it is.
    Feature {
        /// The feature's name within its field.
        name: &'a [u8],
        /// Its value.
        value: f64,
    },
}

impl Cell<'_> {
    /// The cell as text, if it has a type of its own and its bytes are its text.
    #[inline]
    pub fn untyped(self) -> Self {
        match self {
            Self::Typed(Type::Uuid, bytes) if bytes.len() == UUID_BYTES => self,
            Self::Typed(_, text) => Self::Text(text),
            _ => self,
        }
    }

    /// An equal cell, to pass to a call that is not inlined. Passing this one would keep it in
    /// memory in the hot loop too, which doubles the time of encoding.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        match self {
            Self::Text(text) => Self::Text(text),
            Self::Integer(whole) => Self::Integer(whole),
            Self::Number(value) => Self::Number(value),
            Self::Bool(value) => Self::Bool(value),
            Self::Time(time) => Self::Time(time),
            Self::Typed(kind, bytes) => Self::Typed(kind, bytes),
            Self::Feature { name, value } => Self::Feature { name, value },
            Self::Missing => Self::Missing,
        }
    }
}

/// The length of a UUID that is not spelled out.
pub const UUID_BYTES: usize = 16;

/// The type of a [`Cell::Typed`]. Unless stated, its bytes are its text as Python prints it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// Any bytes.
    Binary,
    /// A date, with or without a time of day and a zone.
    DateTime,
    /// The same from NumPy.
    Datetime64,
    /// A decimal number.
    Decimal,
    /// A span of time, as its seconds.
    Duration,
    /// A time without a date.
    TimeOfDay,
    /// A UUID, as its text or from a frame as its 16 bytes.
    Uuid,
}

impl Type {
    /// All the types, in the order of their numbers.
    pub const ALL: [Self; 7] = [
        Self::Binary,
        Self::DateTime,
        Self::Datetime64,
        Self::Decimal,
        Self::Duration,
        Self::TimeOfDay,
        Self::Uuid,
    ];

    /// The cell that format 1 took such a value for.
    pub fn in_format_1(self, bytes: &[u8]) -> Cell<'_> {
        match self {
            Self::Duration => fast_float2::parse(bytes).map_or(Cell::Missing, Cell::Number),
            Self::Datetime64 => {
                Cell::Text(bytes.split(|&byte| byte == b'.').next().unwrap_or(bytes))
            }
            _ => Cell::Text(bytes),
        }
    }
}

/// What holds for the whole file or frame that some records are from.
pub trait Origin: Send + Sync {
    /// Whether a column only names the rows, as a stored pandas index does.
    fn is_index(&self, column: &str) -> bool;

    /// Whether `01/04/2016` is in April in a column, if that can be told.
    fn day_first(&self, column: &str) -> Option<bool>;
}

/// A number that this process has not used before; never 0.
pub fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The number of records that [`Records::tile`] covers.
pub const TILE: usize = 64;

/// One field of a tile as it lies in memory. A record without a value may hold anything.
pub enum Packed<'a> {
    /// [`Cell::Integer`]s.
    Integers(&'a [i64]),
    /// [`Cell::Number`]s.
    Numbers(&'a [f64]),
    /// Positions in a dictionary, and its values' keys as categories.
    Coded(&'a [i32], &'a [u64]),
    /// [`Cell::Text`]s. They are read a word at a time, so `text` should run on past the last.
    Text {
        /// The cells, each followed by one delimiter.
        text: &'a [u8],
        /// Where each starts.
        starts: &'a [u32],
        /// The tile's own, as positions in `starts`.
        cells: &'a [u32],
    },
    /// Cells that have to be visited.
    Other,
}

/// A [`Cell::Feature`] whose name lies in a longer text.
#[derive(Clone, Copy)]
pub struct FeatureSpan {
    /// Where the name starts. Features come only from the chunks of a log, so this is small.
    pub start: u32,
    /// Its length.
    pub len: u32,
    /// The feature's value.
    pub value: f64,
}

impl FeatureSpan {
    /// The cell, for the `text` that holds its name.
    #[inline(always)]
    pub fn within(self, text: &[u8]) -> Cell<'_> {
        let start = self.start as usize;
        Cell::Feature { name: &text[start..start + self.len as usize], value: self.value }
    }
}

/// Cells of one field that lie together.
pub enum Cells<'a> {
    /// A single one.
    One(Cell<'a>),
    /// Ready-made features, and the text that holds their names.
    Features(&'a [FeatureSpan], &'a [u8]),
}

/// A block of records. The encoder is generic over this, so cells are hashed where they lie.
pub trait Records {
    /// Whether every record has every field. A table offers [`Self::tile`].
    const IS_TABLE: bool = false;

    /// The names of the fields that occur in this block.
    fn fields(&self) -> &[String];

    /// The position of a field among those.
    fn find_field(&self, name: &str) -> Option<usize> {
        self.fields().iter().position(|field| field == name)
    }

    /// A [`new_version`] for each set of fields, which spares the encoder looking them up again
    /// for each block.
    fn fields_version(&self) -> u64;

    /// The columns in their order, if the records are or were a table.
    fn header(&self) -> Option<&[String]> {
        Self::IS_TABLE.then(|| self.fields())
    }

    /// A bound on the cells of a record, where a list that is no ready-made features counts once.
    #[inline(always)]
    fn most_cells(&self, _record: usize) -> usize {
        self.fields().len()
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

    /// [`Self::visit`], where the features of a namespace may come at once.
    #[inline(always)]
    fn visit_runs<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cells<'a>)) {
        self.visit(
            record,
            #[inline(always)]
            |field, cell| visit(field, Cells::One(cell)),
        );
    }

    /// The first cell of one field of a record that is not [`Cell::Missing`].
    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let mut found = Cell::Missing;
        self.visit(record, |at, cell| {
            if at == field && found == Cell::Missing {
                found = cell;
            }
        });
        found
    }

    /// The file or frame that the records are from.
    #[inline]
    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        None
    }

    /// One field of the [`TILE`] records from `first`, a multiple of that, with a bit for each
    /// record that has a value. Nothing if a record may have several cells there.
    fn tile(&self, _field: usize, _first: usize) -> Option<(u64, Packed<'_>)> {
        None
    }

    /// Visits the `chosen` values of a [`Self::tile`] as `(offset from first, cell)`.
    #[inline(always)]
    fn visit_tile<'a>(
        &'a self,
        field: usize,
        first: usize,
        mut chosen: u64,
        mut visit: impl FnMut(usize, Cell<'a>),
    ) {
        while chosen != 0 {
            let offset = chosen.trailing_zeros() as usize;
            visit(offset, self.cell(first + offset, field));
            chosen &= chosen - 1;
        }
    }
}
