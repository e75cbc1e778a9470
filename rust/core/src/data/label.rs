//! Class labels, given back as they came.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most classes that a classifier takes.
pub const MAX_CLASSES: usize = 10_000;

/// The name of a class. As in Python, `true`, `1` and `1.0` are the same label.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Label {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A whole number that came as a float.
    Float(f64),
    /// Any string.
    Text(String),
}

impl Label {
    /// A float as a label, if it is a whole number that a float holds exactly.
    pub fn from_float(value: f64) -> Option<Self> {
        (value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64).then_some(Self::Float(value))
    }

    /// The whole number that the label equals, unless it is text.
    pub fn number(&self) -> Option<i64> {
        self.key().ok()
    }

    #[inline]
    fn key(&self) -> Result<i64, &str> {
        match self {
            Self::Bool(value) => Ok((*value).into()),
            Self::Integer(value) => Ok(*value),
            Self::Float(value) => Ok(*value as i64),
            Self::Text(text) => Err(text),
        }
    }

    /// The label that conventionally pairs with this one: 0 with 1, -1 with 1, false with true.
    pub fn partner(&self) -> Option<Self> {
        let other = match self.number()? {
            -1 | 0 => 1,
            1 => 0,
            _ => return None,
        };
        Some(match self {
            Self::Bool(_) => Self::Bool(other == 1),
            Self::Float(_) => Self::Float(other as f64),
            _ => Self::Integer(other),
        })
    }
}

impl Ord for Label {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Label {}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(out),
            Self::Integer(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}

/// The classes of a classifier. A learner knows each by its slot: its order of arrival.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Classes {
    sorted: Vec<Label>,
    slots: Vec<usize>,
    /// Whether a third class is refused.
    #[serde(default)]
    binary: bool,
}

impl Classes {
    /// The labels in ascending order, which is the order of prediction columns.
    pub fn labels(&self) -> &[Label] {
        &self.sorted
    }

    /// The slot of each of [`Self::labels`].
    pub fn slots(&self) -> &[usize] {
        &self.slots
    }

    /// Whether a third class is refused.
    pub fn is_binary(&self) -> bool {
        self.binary
    }

    /// Refuses a third class from now on, or allows one again.
    pub fn set_binary(&mut self, binary: bool) {
        self.binary = binary;
    }

    /// The slot of `label`, if it is known.
    #[inline]
    pub fn slot(&self, label: &Label) -> Option<usize> {
        self.sorted.binary_search(label).ok().map(|position| self.slots[position])
    }

    /// The slot of `label`, which is added if it is new.
    pub fn insert(&mut self, label: &Label) -> Result<usize> {
        let position = match self.sorted.binary_search(label) {
            Ok(position) => return Ok(self.slots[position]),
            Err(position) => position,
        };
        self.check_insert(label)?;
        self.slots.insert(position, self.sorted.len());
        self.sorted.insert(position, label.clone());
        Ok(self.slots[position])
    }

    /// Refuses a new class that [`Self::insert`] would.
    pub fn check_insert(&self, label: &Label) -> Result<()> {
        if let Some(known) = self.sorted.first()
            && known.number().is_some() != label.number().is_some()
        {
            return Err(Error::Input(format!(
                "the labels {:?} and {:?} mix strings with numbers; give them all one type",
                known.to_string(),
                label.to_string()
            )));
        }
        if let (true, [first, second]) = (self.binary, &self.sorted[..]) {
            let [label, first, second] = [label, first, second].map(Label::to_string);
            return Err(Error::Input(format!(
                "the label {label:?} is neither {first:?} nor {second:?}, and the model was \
                 trained with task=\"binary\"; if it is a class too, replay with task=\"multiclass\""
            )));
        }
        if self.sorted.len() == MAX_CLASSES {
            return Err(Error::TooLarge(format!(
                "there are more than {MAX_CLASSES} classes; for a quantity, use a regressor"
            )));
        }
        Ok(())
    }
}
