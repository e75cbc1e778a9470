//! A large array that grows as a model learns, and that processes can share once it is frozen.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::image;
use super::store::packed;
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
        match image::is_open() {
            true => self.clone().table.serialize(out),
            false => packed::serialize(self, out),
        }
    }
}

impl<'de, T: Pod> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match image::is_open() {
            true => Table::deserialize(input).map(Self::from),
            false => packed::deserialize::<T, D>(input).map(|values| Table::from(&*values).into()),
        }
    }
}
