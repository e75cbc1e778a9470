//! The events that are remembered, by their ids.

use onepass_core::base::paged::Paged;
use onepass_core::data::late_labels::PendingId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::items::Item;
use super::job::Labelled;

/// An event's id as a 128-bit hash, so that no identifier is kept or saved.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId([u64; 2]);

impl EventId {
    /// The id that is spelled by these bytes.
    pub fn new(spelling: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(spelling);
        Self([hash as u64, (hash >> 64) as u64])
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Open,
    /// Its label waits for the end of the window, or for the labels of earlier rows.
    Held(Labelled),
    /// Only the answer is left, for a request that comes again.
    Learned,
}

/// One row that was served. The names are those of the file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Event<S> {
    pub id: EventId,
    /// The rows that were served before it.
    pub row: u64,
    pub status: Status,
    /// In a ranking, the candidate that it was, and the place of the next row.
    pub item: Option<Item>,
    pub next: Option<PendingId>,
    pub served: S,
}

/// Each event lies where the label queue holds its row.
#[derive(Deserialize)]
#[serde(from = "Paged<Option<Event<S>>>", bound = "S: Clone + Deserialize<'de>")]
pub(super) struct Events<S> {
    places: Paged<Option<Event<S>>>,
    /// The place of the first row of each id.
    firsts: FxHashMap<EventId, PendingId>,
}

impl<S: Clone> Events<S> {
    pub fn new() -> Self {
        Paged::default().into()
    }

    /// The rows that were served under `id`, in order, with their places.
    pub fn of(&self, id: EventId) -> impl Iterator<Item = (PendingId, &Event<S>)> {
        let entry = |place| (place, self.get(place));
        let first = self.firsts.get(&id).copied().map(entry);
        std::iter::successors(first, move |(_, event)| event.next.map(entry))
    }

    pub fn get(&self, place: PendingId) -> &Event<S> {
        self.places[place as usize].as_ref().expect("the queue holds only remembered events")
    }

    /// The status of `row`, if it still lies at `place`.
    pub fn status(&self, row: u64, place: PendingId) -> Option<Status> {
        let event = self.places[place as usize].as_ref();
        event.filter(|event| event.row == row).map(|event| event.status)
    }

    pub fn get_mut(&mut self, place: PendingId) -> &mut Event<S> {
        self.places[place as usize].as_mut().expect("the queue holds only remembered events")
    }

    /// The rows of one id come, and go, in order.
    pub fn insert(&mut self, place: PendingId, event: Event<S>) {
        self.firsts.entry(event.id).or_insert(place);
        self.places[place as usize] = Some(event);
    }

    pub fn remove(&mut self, place: PendingId) -> Option<Event<S>> {
        let event = self.places[place as usize].take()?;
        match event.next {
            Some(next) => self.firsts.insert(event.id, next),
            None => self.firsts.remove(&event.id),
        };
        Some(event)
    }

    /// A quick copy that is good only for saving.
    pub fn snapshot(&self) -> Self {
        Self { places: self.places.clone(), firsts: FxHashMap::default() }
    }
}

impl<S> From<Paged<Option<Event<S>>>> for Events<S> {
    fn from(places: Paged<Option<Event<S>>>) -> Self {
        let mut firsts = FxHashMap::default();
        for (place, event) in (0..).zip(places.iter()) {
            let Some(event) = event else { continue };
            let first: &mut PendingId = firsts.entry(event.id).or_insert(place);
            if places[*first as usize].as_ref().is_some_and(|first| event.row < first.row) {
                *first = place;
            }
        }
        Self { places, firsts }
    }
}

impl<S: Serialize> Serialize for Events<S> {
    fn serialize<O: Serializer>(&self, out: O) -> Result<O::Ok, O::Error> {
        self.places.serialize(out)
    }
}
