//! What a label column means: inferred from a leading sample, then read cell by cell.

use std::collections::{BTreeMap, BTreeSet};

use onepass_core::data::label::Label;
use onepass_core::data::positive::{self, ANSWERS};
use onepass_core::data::records::Cell;
use onepass_core::data::rows::MAX_MAGNITUDE;
use onepass_core::encode::amounts::{Amount, number_or_amount};
use onepass_core::encode::cells::{self, word};
use onepass_core::learn::settings::Task;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::occurrences::occurred;
use crate::driver::options::TaskChoice;

/// Whole numbers are classes if the sample has no more different ones than this.
pub const MOST_NUMBERED_CLASSES: usize = 20;

/// How the cells of the label column are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LabelKind {
    /// They are not.
    #[serde(rename = "nothing")]
    Unread,
    /// As a regressor's targets.
    #[serde(rename = "quantities")]
    Quantities,
    /// As classes that are whole numbers.
    #[serde(rename = "numbers")]
    Numbers,
    /// As the classes true and false.
    #[serde(rename = "flags")]
    Flags,
    /// As classes that are words. If they are two well-known answers, these are listed as spelled.
    #[serde(rename = "words")]
    Words(Vec<String>),
    /// As the class 1 where something is written, such as a conversion's time, and else as 0.
    #[serde(rename = "occurrences")]
    Occurrences,
}

impl LabelKind {
    pub fn task(&self) -> Task {
        match self {
            Self::Unread => Task::Unsupervised,
            Self::Quantities => Task::Regression,
            _ => Task::Classification,
        }
    }

    /// Becomes the kind that gives labels like those that a model has `learned`, if any.
    pub fn follow(&mut self, learned: &[Label]) {
        let kind = match learned.first() {
            None => return,
            Some(Label::Integer(_)) if *self == Self::Occurrences => return,
            Some(Label::Bool(_)) => Self::Flags,
            Some(Label::Text(_)) => Self::of_words(learned.iter().map(Label::to_string)),
            Some(_) => Self::Numbers,
        };
        // A model that has met one odd word does not undo what the sample shows.
        if self.answers().is_none() || kind != Self::Words(Vec::new()) {
            *self = kind;
        }
    }

    /// The two well-known answers that the labels are, negative first.
    pub fn answers(&self) -> Option<[Label; 2]> {
        let Self::Words(words) = self else { return None };
        Some(words.first_chunk()?.clone().map(Label::Text))
    }

    /// Infers the kind from the labels of a sample, none of them missing.
    pub fn infer(sample: &[Cell], asked: Option<TaskChoice>, column: &str) -> Result<Self> {
        let numeric = sample.iter().filter(|&&cell| cells::boolean(cell).is_none());
        let numbers: Vec<f64> = numeric.filter_map(|&cell| cells::number(cell)).collect();
        let flags = sample.iter().filter(|&&cell| cells::boolean(cell).is_some()).count();
        let words = sample.len() - numbers.len() - flags;
        // Words among numbers are mistakes, unless they are many or were asked for.
        let strays = if asked == Some(TaskChoice::Multiclass) { 100 } else { 2 };
        let worded = words * strays > sample.len();
        let whole = numbers.iter().all(|&number| Label::from_float(number).is_some());
        let distinct = BTreeSet::from_iter(numbers.iter().map(|&number| number as i64)).len();
        let few = distinct <= 2 || distinct <= MOST_NUMBERED_CLASSES.min(numbers.len() / 3);
        Ok(match asked {
            Some(TaskChoice::Unsupervised) => Self::Unread,
            Some(TaskChoice::Regression) => Self::Quantities,
            None if are_amounts(sample) => Self::Quantities,
            None if !(worded || whole && few || are_bits(&numbers)) => Self::Quantities,
            _ if worded || !whole && asked == Some(TaskChoice::Multiclass) => {
                let words = || sample.iter().map(|&cell| word(cell));
                refuse_identifiers(words(), sample.len(), asked, column)?;
                Self::of_words(words())
            }
            _ if flags > numbers.len() => Self::Flags,
            _ => Self::Numbers,
        })
    }

    /// If the `sample` is whole numbers that could be read in another way, a note that says how.
    pub fn other_reading(&self, sample: &[Cell]) -> Option<String> {
        let numbers = sample.iter().filter_map(|&cell| cells::number(cell));
        let distinct: BTreeSet<Label> = numbers.map(Label::from_float).collect::<Option<_>>()?;
        let are_bits = distinct.len() <= 2 && distinct.iter().all(|bit| bit.partner().is_some());
        let (chosen, other) = match self {
            Self::Numbers if !are_bits => ("classes", "for a quantity, use --task regression"),
            Self::Quantities if !are_identifiers(distinct.len(), sample.len()) => {
                ("a quantity", "if they are classes, use --task multiclass")
            }
            _ => return None,
        };
        let note = format!("the labels are whole numbers, and were taken as {chosen}; {other}");
        (!distinct.is_empty()).then_some(note)
    }

    /// If most of the words are of one well-known pair, both are spelled as they first were.
    fn of_words(words: impl Iterator<Item = String>) -> Self {
        let words: Vec<String> = words.collect();
        let spelled = |plain: &str| words.iter().find(|word| word.eq_ignore_ascii_case(plain));
        let covers = |pair: &&[&str; 2]| {
            let of_pair = |word: &&String| pair.iter().any(|one| word.eq_ignore_ascii_case(one));
            2 * words.iter().filter(of_pair).count() > words.len()
        };
        let Some(pair) = ANSWERS.iter().find(covers) else { return Self::Words(Vec::new()) };
        let example = spelled(pair[0]).or(spelled(pair[1])).map_or("", String::as_str);
        let spell = |plain: &&str| spelled(plain).cloned().unwrap_or(in_case_of(example, plain));
        Self::Words(pair.iter().map(spell).collect())
    }

    /// The two classes that a column is likely to have if it has `only`, negative first.
    pub fn pair_with(&self, only: Option<&Label>) -> [Label; 2] {
        match (self.answers(), only) {
            (Some([negative, positive]), Some(only)) if *only == positive => [negative, positive],
            (Some([_, positive]), Some(only)) => [only.clone(), positive],
            (Some(answers), None) => answers,
            (None, Some(only)) => {
                let other = only.partner().unwrap_or_else(|| Label::Text(format!("not {only}")));
                let is_positive = only.number() == Some(1) || positive::is_event(only);
                if is_positive { [other, only.clone()] } else { [only.clone(), other] }
            }
            (None, None) if *self == Self::Flags => [false, true].map(Label::Bool),
            (None, None) => [0, 1].map(Label::Integer),
        }
    }

    /// Whether a row with this cell has a label.
    #[inline]
    pub fn is_label(&self, cell: Cell) -> bool {
        matches!(self, Self::Occurrences) || !cells::is_missing(cell)
    }

    /// The class in a cell that [`Self::is_label`], or why there is none.
    pub fn class(&self, cell: Cell) -> Result<Label, String> {
        if *self == Self::Occurrences {
            let cause = || format!("the label {} is neither a time, 1 nor empty", quoted(cell));
            return occurred(cell).map(|bit| Label::Integer(bit.into())).ok_or_else(cause);
        }
        if let Self::Words(pair) = self {
            let word = word(cell);
            let listed = pair.iter().find(|listed| listed.eq_ignore_ascii_case(&word));
            return Ok(Label::Text(listed.cloned().unwrap_or(word)));
        }
        let whole = match cell {
            Cell::Integer(whole) => Some(whole),
            _ => cells::number(cell).and_then(Label::from_float).and_then(|whole| whole.number()),
        };
        let unreadable = |cause: &str| format!("the label {} {cause}", quoted(cell));
        match (self, whole) {
            (Self::Flags, Some(bit @ 0..=1)) => Ok(Label::Bool(bit == 1)),
            (Self::Flags, _) => Err(unreadable("is neither true nor false")),
            (_, Some(whole)) => Ok(Label::Integer(whole)),
            _ if cells::number(cell).is_some() => Err(unreadable(
                "is not a whole number, as a class must be; for a quantity, use --task regression",
            )),
            _ => Err(unreadable("is not a number, as the other labels are")),
        }
    }
}

/// The number in a cell that is not missing, or why there is none. `what` names the cell.
#[inline]
pub fn quantity(what: &str, cell: Cell) -> Result<f64, String> {
    number_or_amount(cell).ok_or_else(|| {
        if Amount::of(cell).is_some() {
            let doubt = "could have decimals or thousands; name the decimal mark with --decimal";
            return format!("the {what} {} {doubt}", quoted(cell));
        }
        format!("the {what} {} is not a number within ±{MAX_MAGNITUDE:e}", quoted(cell))
    })
}

/// The start of a cell, safe to print.
pub fn quoted(cell: Cell) -> String {
    let word = word(cell);
    let shown: String = word.chars().take(60).collect();
    format!("{shown:?}{}", if shown.len() < word.len() { "…" } else { "" })
}

/// Whether labels with these `counts` are both of a `pair` and at most a few slips: one label in a
/// hundred, none of them more than twice, and fewer than the rarer of the pair.
pub fn are_pair<T: Ord>(mut counts: BTreeMap<T, u64>, pair: [T; 2]) -> bool {
    let [first, second] = pair.map(|label| counts.remove(&label).unwrap_or(0));
    let slips: u64 = counts.values().sum();
    slips < first.min(second)
        && slips * 100 <= first + second + slips
        && counts.values().all(|&count| count <= 2)
}

/// Whether the `numbers` are 0 and 1, or -1 and 1, but for slips.
fn are_bits(numbers: &[f64]) -> bool {
    let mut counts = BTreeMap::new();
    numbers.iter().for_each(|number| *counts.entry(number.to_bits()).or_default() += 1);
    [0.0, -1.0].iter().any(|&negative| are_pair(counts.clone(), [negative, 1.0].map(f64::to_bits)))
}

/// Whether most labels are like `$1,200.50` or `12%`, and too varied to be classes.
fn are_amounts(sample: &[Cell]) -> bool {
    let amounts = || sample.iter().filter(|&&cell| Amount::of(cell).is_some());
    let distinct = || BTreeSet::from_iter(amounts().map(|&cell| word(cell))).len();
    2 * amounts().count() > sample.len()
        && distinct() > (sample.len() / 3).clamp(2, MOST_NUMBERED_CLASSES)
}

fn in_case_of(example: &str, plain: &str) -> String {
    match example.bytes().filter(u8::is_ascii_uppercase).count() {
        0 => plain.to_owned(),
        capitals if capitals == example.len() => plain.to_ascii_uppercase(),
        _ => plain[..1].to_ascii_uppercase() + &plain[1..],
    }
}

/// Whether so many `distinct` labels in so many `rows` are too many for classes.
fn are_identifiers(distinct: usize, rows: usize) -> bool {
    distinct > (rows / 2).max(100)
}

/// A class takes as much memory as a whole binary model, so a wrong column is costly.
fn refuse_identifiers(
    words: impl Iterator<Item = String>,
    rows: usize,
    asked: Option<TaskChoice>,
    column: &str,
) -> Result<()> {
    let distinct = BTreeSet::from_iter(words).len();
    if asked != Some(TaskChoice::Multiclass) && are_identifiers(distinct, rows) {
        return Err(Error::Input(format!(
            "the label column {column:?} has {distinct} different values in {rows} rows, like an \
             identifier; name another column, or use --task multiclass if these are classes"
        )));
    }
    Ok(())
}
