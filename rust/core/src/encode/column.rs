//! What one column means. All of it is saved, so a file keeps the meaning that it had.

use serde::{Deserialize, Serialize};

use super::spelling::Spelling;

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Quantities.
    Number,
    /// Each value is one category.
    Category,
    /// Words and runs of words.
    Text,
    /// Timestamps, as hour and weekday.
    Time,
    /// Lists of one length, with a quantity at each position.
    Vector,
    /// Ready-made features: libsvm's, or a Vowpal Wabbit namespace.
    Features,
    /// Left out.
    Ignored,
}

/// The readings that differ between formats. The default is that of format 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Conventions {
    pub whole_numbers_cross_by_value: bool,
    pub placeholders_are_missing: bool,
    pub splits_unspaced_scripts: bool,
    pub dates_follow_their_file: bool,
    pub pooled_numbers_are_scaled: bool,
}

impl Conventions {
    const CURRENT: Self = Self {
        whole_numbers_cross_by_value: true,
        placeholders_are_missing: true,
        splits_unspaced_scripts: true,
        dates_follow_their_file: true,
        pooled_numbers_are_scaled: true,
    };
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Column {
    pub name: String,
    /// Absent while the column has had no value.
    pub kind: Option<Kind>,
    /// Whether a value has been learned from. Until then the column gives no feature, so that
    /// it does not matter how far ahead the sample reached.
    pub active: bool,
    /// For numbers, whether the sample could also have been hex ids without a letter.
    pub may_be_hex: bool,
    /// The order of dates in a file that does not show its own.
    pub day_first: Option<bool>,
    pub spelling: Spelling,
    /// Its own place in a row, if the layout gives it one.
    #[serde(rename = "slot")]
    pub place: Option<u32>,
    /// Its bit among the columns that have a missing-value indicator.
    pub watch: Option<u8>,
    /// For a vector, the number of its items. Each is a column of its own.
    pub length: u32,
    /// Whether it is an item of a vector.
    pub is_item: bool,
    pub conventions: Conventions,
    /// Whether a history feature makes it, so that records do not have it.
    #[serde(skip)]
    pub is_history: bool,
    #[serde(skip)]
    pub seed: u64,
    /// The sides of interactions that it is on.
    #[serde(skip)]
    pub sides: Vec<u32>,
}

impl Column {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            conventions: Conventions::CURRENT,
            spelling: Spelling::Unsettled,
            ..Self::default()
        }
    }

    pub fn item_names(&self) -> impl Iterator<Item = String> {
        (0..self.length).map(|position| format!("{}[{position}]", self.name))
    }

    /// The name that it has in records and options: for an item, that of its vector.
    pub fn field_name(&self) -> &str {
        let vector = self.name.rsplit_once('[').filter(|_| self.is_item);
        vector.map_or(&self.name, |(name, _)| name)
    }

    /// Whether a word such as `unknown` stands for no value. Among categories it is one more.
    pub fn skips_placeholders(&self) -> bool {
        self.conventions.placeholders_are_missing
            && !matches!(self.kind, Some(Kind::Category | Kind::Text | Kind::Features))
    }

    /// Whether it has been learned from, and so is wanted in every table that is scored.
    pub fn is_learned(&self) -> bool {
        self.active && !self.is_item && !self.is_history && self.kind != Some(Kind::Ignored)
    }
}
