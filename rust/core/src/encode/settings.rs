//! The encoder's parameters.

use serde::{Deserialize, Serialize};

use super::{HistoryFeature, Kind};
use crate::learn::settings::require;
use crate::{Error, Result};

const MAX_INTERACTIONS: usize = 4096;
const MAX_HISTORY_FEATURES: usize = 256;
/// The most columns that one interaction joins.
pub(super) const MAX_ORDER: usize = 4;

/// What becomes of a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Numeric {
    /// Its running z-score, and indicators of its size and of its value.
    #[default]
    Auto,
    /// Its running z-score.
    Standardize,
    /// The number itself.
    Raw,
}

/// Which of users' values are remembered in the names of features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NamedValues {
    /// Those that are common, and neither identifiers nor free text.
    Common,
    /// Any.
    All,
}

/// The parameters of an encoder. The defaults match the Python signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderSettings {
    /// Hashed rows have `2^bits` columns.
    pub bits: u32,
    /// What becomes of a number.
    pub numeric: Numeric,
    /// Columns to read as categories.
    pub categorical: Vec<String>,
    /// Columns to split into words.
    pub text: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Columns to read as numbers.
    pub numbers: Vec<String>,
    /// Columns to read as timestamps.
    pub times: Vec<String>,
    /// Groups of columns whose features are crossed. A name that ends in `*` is a prefix.
    pub interactions: Vec<Vec<String>>,
    /// The longest run of words that makes a feature.
    pub ngrams: usize,
    /// Whether `01/04/2016` is in April, where the sample does not tell.
    pub day_first: Option<bool>,
    /// The width of dense rows, in place of one worked out from the sample.
    pub width: Option<usize>,
    /// The most feature names that are remembered.
    pub max_names: usize,
    /// Which values those names may hold.
    pub names: NamedValues,
    /// Columns to make from what each record's keys have done so far.
    pub history: Vec<HistoryFeature>,
    /// The column that says when each record happened. Without it, history counts rows.
    pub time: Option<String>,
    /// How many keys each history feature is sure to remember.
    pub max_keys: usize,
}

impl Default for EncoderSettings {
    fn default() -> Self {
        Self {
            bits: 20,
            numeric: Numeric::Auto,
            categorical: Vec::new(),
            text: Vec::new(),
            ignore: Vec::new(),
            numbers: Vec::new(),
            times: Vec::new(),
            interactions: Vec::new(),
            ngrams: 1,
            day_first: None,
            width: None,
            max_names: 1 << 16,
            names: NamedValues::Common,
            history: Vec::new(),
            time: None,
            max_keys: 1_000_000,
        }
    }
}

/// The columns of an interaction that is spelled `a:b`.
pub fn interaction(spelling: &str) -> Vec<String> {
    spelling.split(':').map(str::to_owned).collect()
}

impl EncoderSettings {
    /// Reads parameters in their loose form, naming the one that is wrong.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
            |error| {
                let cause = error.inner().to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                Error::Parameter(format!("Encoder parameter {}: {cause}", error.path()))
            },
        )
    }

    /// Each column whose type is given, with the option that gives it.
    pub(crate) fn overrides(&self) -> impl Iterator<Item = (&'static str, &str, Kind)> {
        let options = [
            ("categorical", &self.categorical, Kind::Category),
            ("text", &self.text, Kind::Text),
            ("ignore", &self.ignore, Kind::Ignored),
            ("numbers", &self.numbers, Kind::Number),
            ("times", &self.times, Kind::Time),
        ];
        options.into_iter().flat_map(|(option, names, kind)| {
            names.iter().map(move |name| (option, name.as_str(), kind))
        })
    }

    /// The column of times, if history depends on it.
    pub(super) fn clock(&self) -> Option<&str> {
        self.time.as_deref().filter(|_| self.history.iter().any(HistoryFeature::is_timed))
    }

    /// The columns that history reads to score a record, and `with_values` to remember it too.
    pub(super) fn history_inputs(&self, with_values: bool) -> impl Iterator<Item = &str> {
        let keys = self.history.iter().flat_map(|feature| &feature.by).map(String::as_str);
        let values = self.history.iter().filter_map(HistoryFeature::column);
        keys.chain(self.clock()).chain(values.filter(move |_| with_values))
    }

    /// Whether history makes the column `name`.
    pub(super) fn makes(&self, name: &str) -> bool {
        self.history.iter().any(|feature| feature.name == name)
    }

    fn check_history(&self) -> Result<()> {
        require("the number of history features", self.history.len(), 0..=MAX_HISTORY_FEATURES)?;
        require("max_keys", self.max_keys, 1..=100_000_000)?;
        let typed = self.overrides().map(|(_, name, _)| name);
        let mut taken: rustc_hash::FxHashSet<_> = typed.chain(self.history_inputs(true)).collect();
        for feature in &self.history {
            feature.check(self.time.is_some())?;
            if !taken.insert(&feature.name) {
                return Err(Error::Parameter(format!(
                    "{:?} names a history feature and another column; give it another name",
                    feature.name
                )));
            }
        }
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.check_history()?;
        require("bits", self.bits, 1..=30)?;
        require("ngrams", self.ngrams, 1..=super::words::MAX_NGRAMS)?;
        require("width", self.width.unwrap_or(1), 1..=super::geometry::MAX_WIDTH)?;
        require("max_names", self.max_names, 0..=1 << 24)?;
        require("the number of interactions", self.interactions.len(), 0..=MAX_INTERACTIONS)?;
        let odd = self.interactions.iter().find(|names| !(2..=MAX_ORDER).contains(&names.len()));
        if let Some(names) = odd {
            return Err(Error::Parameter(format!(
                "an interaction joins 2 to {MAX_ORDER} columns, as in \"site:app\"; got {names:?}"
            )));
        }
        let mut given = rustc_hash::FxHashMap::default();
        for (option, name, _) in self.overrides() {
            if let Some(other) = given.insert(name, option).filter(|&other| other != option) {
                return Err(Error::Parameter(format!(
                    "column {name:?} is in both {other} and {option}; keep one"
                )));
            }
        }
        let ignored = |name: &&String| given.get(name.as_str()) == Some(&"ignore");
        match self.interactions.iter().flatten().find(ignored) {
            None => Ok(()),
            Some(name) => Err(Error::Parameter(format!(
                "column {name:?} is in both ignore and interactions; keep one"
            ))),
        }
    }
}
