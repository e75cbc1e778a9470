//! A long list that is cheap to copy, so that it can be saved while it goes on changing.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PAGE_LEN: usize = 256;

/// Copies share each page until one of them changes it. It is saved as a plain list.
#[derive(Clone)]
pub struct Paged<T> {
    pages: Vec<Arc<[T; PAGE_LEN]>>,
    len: usize,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T> Paged<T> {
    /// The item at `index`, if the list is that long.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.len).then(|| &self[index])
    }

    /// Each item, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        (0..self.len).map(|index| &self[index])
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE_LEN][index % PAGE_LEN]
    }
}

/// The list grows with default items to reach the index.
impl<T: Clone + Default> IndexMut<usize> for Paged<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        if index >= self.len {
            self.len = index + 1;
            let blank = || Arc::new(std::array::from_fn(|_| T::default()));
            self.pages.resize_with(self.len.div_ceil(PAGE_LEN), blank);
        }
        &mut Arc::make_mut(&mut self.pages[index / PAGE_LEN])[index % PAGE_LEN]
    }
}

impl<T: Serialize> Serialize for Paged<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de> + Clone + Default> Deserialize<'de> for Paged<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut list = Self::default();
        for (index, item) in Vec::deserialize(input)?.into_iter().enumerate() {
            list[index] = item;
        }
        Ok(list)
    }
}
