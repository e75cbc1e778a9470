//! One feature's memory of each key, within a limit, and with changes that can be undone.
//!
//! Keys live in two generations. When the recent one is full it replaces the older, so a key is
//! forgotten only after a full generation of other keys has come without it.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::feature::Memory;
use crate::Result;
use crate::base::memory;

/// About what a key takes, with the empty part of a hash table.
const BYTES_PER_KEY: usize = 96;

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<(u64, Memory)>")]
struct Generation {
    memories: FxHashMap<u64, Memory>,
    /// The sum of their [`Memory::size`]s.
    size: usize,
}

impl From<Vec<(u64, Memory)>> for Generation {
    fn from(memories: Vec<(u64, Memory)>) -> Self {
        let size = memories.iter().map(|(_, memory)| memory.size()).sum();
        Self { memories: memories.into_iter().collect(), size }
    }
}

impl Serialize for Generation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut memories = Vec::from_iter(self.memories.iter().map(|(&key, memory)| (key, memory)));
        memories.sort_unstable_by_key(|&(key, _)| key);
        memories.serialize(serializer)
    }
}

/// What it takes to go back to the start of a call.
#[derive(Clone, Default)]
struct Journal {
    /// What the recent generation had for each key that has changed, and its size.
    replaced: FxHashMap<u64, Option<Memory>>,
    size: usize,
    /// Both generations at their first turn, after which nothing more needs noting.
    before_turn: Option<(Generation, Generation)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KeyTable {
    recent: Generation,
    older: Generation,
    #[serde(skip)]
    journal: Option<Box<Journal>>,
}

impl KeyTable {
    #[inline]
    pub fn get(&self, key: u64) -> Option<&Memory> {
        self.recent.memories.get(&key).or_else(|| self.older.memories.get(&key))
    }

    /// Changes the memory of `key`, which starts `blank`. A generation holds `limit` keys.
    #[inline]
    pub fn update(
        &mut self,
        key: u64,
        limit: usize,
        blank: impl FnOnce() -> Memory,
        change: impl FnOnce(&mut Memory),
    ) -> Result<()> {
        let Generation { memories, size } = &mut self.recent;
        if memories.len() == memories.capacity() {
            require_keys(2 * *size)?;
            memories.reserve(1);
        }
        if let Some(journal) = self.journal.as_mut().filter(|own| own.before_turn.is_none()) {
            journal.replaced.entry(key).or_insert_with(|| memories.get(&key).cloned());
        }
        let memory = match memories.entry(key) {
            Entry::Occupied(known) => {
                *size -= known.get().size();
                known.into_mut()
            }
            Entry::Vacant(new) => {
                new.insert(self.older.memories.get(&key).cloned().unwrap_or_else(blank))
            }
        };
        change(memory);
        *size += memory.size();
        if *size >= limit {
            self.turn();
        }
        Ok(())
    }

    #[cold]
    fn turn(&mut self) {
        let forgotten = std::mem::replace(&mut self.older, std::mem::take(&mut self.recent));
        if let Some(journal) = &mut self.journal {
            journal.before_turn.get_or_insert_with(|| (self.older.clone(), forgotten));
        }
    }

    /// Starts noting changes, for [`Self::end`].
    pub fn begin(&mut self) {
        self.journal = Some(Box::new(Journal { size: self.recent.size, ..Journal::default() }));
    }

    /// Stops noting changes, and undoes them unless they are to `last`.
    pub fn end(&mut self, last: bool) {
        let Some(journal) = self.journal.take().filter(|_| !last) else { return };
        if let Some(generations) = journal.before_turn {
            (self.recent, self.older) = generations;
        }
        for (key, memory) in journal.replaced {
            match memory {
                Some(memory) => self.recent.memories.insert(key, memory),
                None => self.recent.memories.remove(&key),
            };
        }
        self.recent.size = journal.size;
    }

    pub fn bytes(&self) -> usize {
        BYTES_PER_KEY * (self.recent.size + self.older.size)
    }
}

fn require_keys(count: usize) -> Result<()> {
    memory::require(BYTES_PER_KEY * count, || format!("the history of {count} keys"))
}
