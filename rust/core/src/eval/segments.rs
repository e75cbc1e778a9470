//! Metrics kept apart by the value of one column.

use std::collections::BTreeMap;

use super::histogram::ScoreHistogram;
use super::outcome::Outcome;
use super::ranking::GroupSums;
use super::sums::Sums;
use crate::stored_as;

/// The most segments that are kept apart. Later ones are pooled under [`OTHER_SEGMENTS`].
pub const MAX_SEGMENTS: usize = 1000;
/// The name of the pool.
pub const OTHER_SEGMENTS: &str = "(all others)";
const RESOLUTION: u32 = 4;

/// The segment of each row of a block.
#[derive(Clone, Debug, Default)]
pub struct SegmentCodes {
    /// The names, in order of first appearance.
    pub names: Vec<String>,
    /// A position in `names` per row; empty if there is no segment column.
    pub codes: Vec<u32>,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub sums: Sums,
    pub histogram: Option<ScoreHistogram>,
    /// Of the groups that begin in it.
    pub groups: GroupSums,
}

stored_as!(Segment { "sums" => sums, "ranking" => histogram, #[serde(default)] "groups" => groups });

#[derive(Clone, Default)]
pub(super) struct Segments {
    places: BTreeMap<String, usize>,
    segments: Vec<Segment>,
}

stored_as!(Segments { "places" => places, "segments" => segments });

impl Segments {
    pub fn add(&mut self, outcomes: &[Outcome], names: &[String], codes: &[u32], has_auc: bool) {
        let mut places = vec![None; names.len()];
        for (outcome, &code) in outcomes.iter().zip(codes) {
            let name = &names[code as usize];
            let place = *places[code as usize].get_or_insert_with(|| self.place(name, has_auc));
            let segment = &mut self.segments[place];
            segment.sums.add(outcome);
            if let Some(histogram) = &mut segment.histogram {
                histogram.add(std::slice::from_ref(outcome));
            }
        }
    }

    /// Where the rows of a name that has been added are counted.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).or_else(|| self.places.get(OTHER_SEGMENTS)).copied()
    }

    pub fn add_group(&mut self, place: usize, group: &GroupSums) {
        self.segments[place].groups.merge(group);
    }

    fn place(&mut self, name: &str, has_auc: bool) -> usize {
        if let Some(&place) = self.places.get(name) {
            return place;
        }
        if self.segments.len() >= MAX_SEGMENTS && name != OTHER_SEGMENTS {
            return self.place(OTHER_SEGMENTS, has_auc);
        }
        let histogram = has_auc.then(|| ScoreHistogram::new(RESOLUTION));
        self.places.insert(name.to_owned(), self.segments.len());
        self.segments.push(Segment {
            sums: Sums::default(),
            histogram,
            groups: GroupSums::default(),
        });
        self.segments.len() - 1
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, theirs) in other.iter() {
            let place = self.place(name, theirs.histogram.is_some());
            let mine = &mut self.segments[place];
            mine.sums.merge(&theirs.sums);
            if let Some((mine, theirs)) = mine.histogram.as_mut().zip(theirs.histogram.as_ref()) {
                mine.merge(theirs);
            }
        }
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Segment)> {
        self.places.iter().map(|(name, &place)| (name.as_str(), &self.segments[place]))
    }
}
