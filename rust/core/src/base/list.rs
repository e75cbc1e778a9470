//! A large array that grows as a model learns, and that processes can share once it is frozen.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use serde::de::{self, SeqAccess, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::image;
use super::table::Table;
use crate::Result;

/// The first values of a table, whose others are zero. It is saved as one string of bytes.
pub struct List<T> {
    table: Table<T>,
    len: usize,
}

impl<T: Pod> List<T> {
    /// Appends zeros up to `len` values, unless they do not fit in memory.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.table.len() {
            let mut table = Table::zeros(&[len.max(2 * self.len)])?;
            table[..self.len].copy_from_slice(self);
            self.table = table;
        }
        self.len = self.len.max(len);
        Ok(())
    }
}

impl<T: Pod> From<Table<T>> for List<T> {
    fn from(table: Table<T>) -> Self {
        Self { len: table.len(), table }
    }
}

impl<T: Pod> Default for List<T> {
    fn default() -> Self {
        Table::default().into()
    }
}

impl<T: Pod> Clone for List<T> {
    fn clone(&self) -> Self {
        Table::from(&**self).into()
    }
}

impl<T: Pod> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.table[..self.len]
    }
}

impl<T: Pod> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.table[..self.len]
    }
}

impl<T: Pod> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let bytes = bytemuck::cast_slice(self);
        match image::put(bytes) {
            Some(offset) => (self.len, offset.map_err(S::Error::custom)?).serialize(out),
            None => out.serialize_bytes(bytes),
        }
    }
}

impl<'de, T: Pod> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ListVisitor(PhantomData)).map(Self::from)
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Pod> Visitor<'de> for ListVisitor<T> {
    type Value = Table<T>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a list of numbers")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Table<T>, E> {
        let mut table = Table::zeros(&[bytes.len().div_ceil(size_of::<T>())]).map_err(E::custom)?;
        bytemuck::cast_slice_mut(&mut table)[..bytes.len()].copy_from_slice(bytes);
        Ok(table)
    }

    /// In an image, it lies as a table does.
    fn visit_seq<A: SeqAccess<'de>>(self, sequence: A) -> Result<Table<T>, A::Error> {
        Table::deserialize(de::value::SeqAccessDeserializer::new(sequence))
    }
}
