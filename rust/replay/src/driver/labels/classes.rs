//! The classes of a run, in the order of its prediction columns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use onepass_core::data::label::{Label, MAX_CLASSES};
use onepass_core::data::positive;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::{Error, Result, stored_as};

use super::kind::LabelKind;

/// A list that only grows, so a class keeps its column. Of two, the second is written as positive.
#[derive(Clone, Debug, Default)]
pub struct ClassList {
    labels: Arc<Vec<Label>>,
    /// The columns whose label is only a guess, because the log has not shown two classes yet.
    placeholders: Vec<usize>,
    /// The rows so far of the first two, unless the positive class is given.
    rows: Option<[u64; 2]>,
}

stored_as!(ClassList {
    "labels" => labels,
    "vacant" => placeholders,
    #[serde(default)] "rows" => rows,
});

impl ClassList {
    /// Starts from the `known` classes and their rows in the sample.
    pub(super) fn new(
        known: &BTreeMap<Label, u64>,
        kind: &LabelKind,
        positive: Option<&Label>,
    ) -> Result<Self> {
        let mut labels: Vec<Label> = known.keys().cloned().collect();
        match (&labels[..], positive) {
            ([only], Some(positive)) if only != positive => labels.push(positive.clone()),
            ([] | [_], _) => labels = kind.pair_with(labels.first().or(positive)).into(),
            ([first, second], None) => {
                let event = positive::event([first, second], [known[first], known[second]]);
                labels.swap(event, 1);
            }
            _ => {}
        }
        if let Some(positive) = positive {
            let column = labels.iter().position(|label| label == positive);
            let Some(column) = column.filter(|_| labels.len() == 2) else {
                return Err(Error::Parameter(format!(
                    "the positive label {:?} must be one of two classes, and the classes are {}",
                    positive.to_string(),
                    list(&labels)
                )));
            };
            labels.swap(column, 1);
        }
        let is_guess = |label| !known.contains_key(label) && Some(label) != positive;
        let placeholders = (0..2).filter(|&column| is_guess(&labels[column])).collect();
        Ok(Self { labels: labels.into(), placeholders, rows: positive.is_none().then_some([0, 0]) })
    }

    /// The classes as a model's predictions are written.
    pub fn of_model(model: &Model) -> Result<Self> {
        if model.task() != Task::Classification {
            return Ok(Self::default());
        }
        Self::of_labels(model.classes().labels(), model.positive_class())
    }

    /// Starts from classes whose rows have not been counted.
    pub fn of_labels(labels: &[Label], positive: Option<&Label>) -> Result<Self> {
        let mut kind = LabelKind::Numbers;
        kind.follow(labels);
        let known = labels.iter().map(|label| (label.clone(), 1)).collect();
        Self::new(&known, &kind, positive)
    }

    /// The classes that are more than a guess.
    pub fn known(&self) -> impl Iterator<Item = &Label> {
        let columns = (0..self.labels.len()).filter(|column| !self.placeholders.contains(column));
        columns.map(|column| &self.labels[column])
    }

    pub fn labels(&self) -> &Arc<Vec<Label>> {
        &self.labels
    }

    /// The positive class, if it was asked for or came with a model.
    pub fn given_positive(&self) -> Option<&Label> {
        self.labels.get(1).filter(|_| self.rows.is_none())
    }

    /// Keeps the positive class as it is, whatever later rows show.
    pub fn settle_positive(&mut self) {
        self.rows = None;
    }

    pub fn rows(&self) -> Option<[u64; 2]> {
        self.rows
    }

    #[inline]
    pub fn count_row(&mut self, column: usize) {
        if let Some(rows) = self.rows.as_mut().and_then(|rows| rows.get_mut(column)) {
            *rows += 1;
        }
    }

    pub fn has_placeholder(&self) -> bool {
        !self.placeholders.is_empty()
    }

    /// The column of `label`, which is added if it is new and there are fewer than `most`.
    pub fn column(&mut self, label: &Label, most: usize) -> Option<usize> {
        let exact = self.labels.iter().position(|known| known == label);
        let respelled = || {
            let word = caseless(label)?;
            let same = |known: &str| lowered(known).eq(lowered(word));
            self.labels.iter().position(|known| caseless(known).is_some_and(same))
        };
        if let Some(column) = exact.or_else(respelled) {
            self.placeholders.retain(|&placeholder| placeholder != column);
            return Some(column);
        }
        if !self.has_placeholder() && self.labels.len() >= most.min(MAX_CLASSES) {
            return None;
        }
        // Blocks under way keep the list as it was.
        let mut labels = Vec::clone(&self.labels);
        let column =
            if self.has_placeholder() { self.placeholders.remove(0) } else { labels.len() };
        labels.splice(column..labels.len().min(column + 1), [label.clone()]);
        self.labels = labels.into();
        Some(column)
    }
}

/// The text of a label whose letter case does not matter. That of a single letter does.
fn caseless(label: &Label) -> Option<&str> {
    match label {
        Label::Text(word) if word.chars().nth(1).is_some() => Some(word),
        _ => None,
    }
}

fn lowered(word: &str) -> impl Iterator<Item = char> {
    word.chars().flat_map(char::to_lowercase)
}

/// The first spelling of each class, among those that differ only in letter case.
pub struct Spellings {
    /// Classes that a model tells apart already stay apart.
    learned: BTreeSet<Label>,
    by_lowered: BTreeMap<String, Label>,
}

impl Spellings {
    pub fn of(learned: &[Label]) -> Self {
        let keyed = |label: &Label| Some((lowered(caseless(label)?).collect(), label.clone()));
        let by_lowered = learned.iter().rev().filter_map(keyed).collect();
        Self { learned: learned.iter().cloned().collect(), by_lowered }
    }

    pub fn first(&mut self, label: Label) -> Label {
        match caseless(&label).filter(|_| !self.learned.contains(&label)) {
            Some(word) => self.by_lowered.entry(lowered(word).collect()).or_insert(label).clone(),
            None => label,
        }
    }
}

/// The first few labels, for a message.
pub fn list(labels: &[Label]) -> String {
    let shown: Vec<_> =
        labels.iter().take(5).map(|label| format!("{:?}", label.to_string())).collect();
    shown.join(", ") + if labels.len() > shown.len() { ", …" } else { "" }
}
