//! The classes of a run, in the order of its prediction columns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use onepass_core::data::label::{Label, MAX_CLASSES};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::labels::Reading;

/// A list that only grows, so a class keeps its column. With two classes, the second is positive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClassList {
    labels: Arc<Vec<Label>>,
    /// The columns whose label is only a guess, because the log has not shown two classes yet.
    vacant: Vec<usize>,
}

impl ClassList {
    /// Starts from the `known` classes, which are ascending and distinct.
    pub fn new(known: Vec<Label>, reading: &Reading, positive: Option<&Label>) -> Result<Self> {
        let mut labels = match (&known[..], positive) {
            ([only], Some(positive)) if only != positive => vec![only.clone(), positive.clone()],
            ([] | [_], _) => reading.pair_with(known.first()).into(),
            _ => known.clone(),
        };
        // Whatever their case, the words of a well-known pair keep their sides.
        if matches!(reading, Reading::Words(pair) if pair.first() == Some(&labels[1].to_string()))
            && labels.len() == 2
        {
            labels.reverse();
        }
        match (positive, &labels[..]) {
            (None, _) => {}
            (Some(positive), [first, _]) if positive == first => labels.reverse(),
            (Some(positive), [_, second]) if positive == second => {}
            (Some(positive), _) => {
                return Err(Error::Parameter(format!(
                    "the positive label {:?} must be one of two classes, and the classes are {}",
                    positive.to_string(),
                    list(&labels)
                )));
            }
        }
        let is_guess = |label| !known.contains(label) && Some(label) != positive;
        let vacant = (0..2).filter(|&column| is_guess(&labels[column])).collect();
        Ok(Self { labels: labels.into(), vacant })
    }

    pub fn labels(&self) -> &Arc<Vec<Label>> {
        &self.labels
    }

    /// The positive class, if there are two.
    pub fn positive(&self) -> Option<&Label> {
        self.labels.last().filter(|_| self.labels.len() == 2)
    }

    /// Whether there are two classes or more, and no guess among them.
    pub fn is_settled(&self) -> bool {
        self.vacant.is_empty()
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
            self.vacant.retain(|&vacant| vacant != column);
            return Some(column);
        }
        if self.is_settled() && self.labels.len() >= most.min(MAX_CLASSES) {
            return None;
        }
        // Blocks under way keep the list as it was.
        let mut labels = Vec::clone(&self.labels);
        let column = if self.is_settled() { labels.len() } else { self.vacant.remove(0) };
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
