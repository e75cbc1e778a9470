//! What is settled about a log before its first row is learned.

use std::collections::BTreeSet;

use onepass_core::data::label::{Label, MAX_CLASSES};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::{cells, unknown_column};
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::classes::{ClassList, Spellings};
use super::labels::{MOST_NUMBERED_CLASSES, Reading, are_pair};
use super::options::{Options, TaskChoice};
use crate::source::Roles;

/// Whole numbers that were only inferred to be classes are a quantity if there are more.
const MOST_INFERRED_CLASSES: usize = 100;
pub(super) const CLASSES_OR_QUANTITY: &str = "for a quantity, use --task regression with a model \
    that has a regressor, such as the default; if these are classes, use --task multiclass";

/// The options with everything that they left open filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub(super) options: Options,
    pub(super) reading: Reading,
    pub(super) classes: ClassList,
    /// Whether a row may leave its weight out, which is then 1.
    pub(super) optional_weight: bool,
    /// The column of initial predictions, to which a regressor's are added.
    pub(super) offset: Option<String>,
    /// The column with which the format names a row.
    tag: Option<String>,
    pub(super) notes: Vec<String>,
}

/// The cells of `column` that hold a value.
fn values<'a>(sample: &'a RecordList, column: Option<&str>) -> Vec<Cell<'a>> {
    let field = sample.fields().iter().position(|name| Some(name.as_str()) == column);
    let cells = (0..sample.len()).filter_map(|record| Some(sample.cell(record, field?)));
    cells.filter(|&cell| !cells::is_missing(cell)).collect()
}

/// Refuses a `column` that is not among `fields`.
pub fn require_column(option: &str, column: &str, fields: &[String]) -> Result<()> {
    if fields.iter().any(|field| field == column) {
        return Ok(());
    }
    Err(Error::Input(format!("{option}: {}", unknown_column(column, fields))))
}

/// The id columns: those asked for, or else the tags of a format that has them.
pub fn id_columns(asked: &[String], roles: Roles, sample: &RecordList) -> Result<Vec<String>> {
    asked.iter().try_for_each(|id| require_column("id", id, sample.fields()))?;
    let tag = roles.tag.filter(|_| asked.is_empty() && !values(sample, roles.tag).is_empty());
    Ok(asked.iter().cloned().chain(tag.map(str::to_owned)).collect())
}

impl Setup {
    /// Finds the columns and the task. [`Self::adopt`] then finds the classes.
    pub(super) fn infer(mut options: Options, roles: Roles, sample: &RecordList) -> Result<Self> {
        let named = [
            ("label", &options.label),
            ("weight", &options.weight),
            ("segment", &options.segment),
            ("time", &options.time),
            ("label time", &options.label_time),
        ];
        for (option, column) in named {
            column.iter().try_for_each(|name| require_column(option, name, sample.fields()))?;
        }
        options.ids = id_columns(&options.ids, roles, sample)?;
        options.label = options.label.or(roles.label.map(str::to_owned));
        let optional_weight = options.weight.is_none() || options.weight.as_deref() == roles.weight;
        options.weight = options.weight.or(roles.weight.map(str::to_owned));

        let labels = values(sample, options.label.as_deref());
        let reading = match (&options.label, options.task) {
            (_, Some(TaskChoice::Unsupervised)) => Reading::Nothing,
            (None, _) => {
                let shown: Vec<_> = sample.fields().iter().take(12).collect();
                return Err(Error::Parameter(format!(
                    "name the label column with --label, or choose a model that needs none; the \
                     first columns are {shown:?}"
                )));
            }
            (Some(column), None) if labels.is_empty() => {
                return Err(Error::Input(format!(
                    "the column {column:?} has no label in the first {} rows, so the task cannot \
                     be inferred; name another column, or give --task",
                    sample.len()
                )));
            }
            (Some(column), task) => Reading::infer(&labels, task, column)?,
        };

        let mut notes = Vec::new();
        let offset = roles.initial.filter(|_| reading == Reading::Quantities).map(str::to_owned);
        if offset.is_none() && !values(sample, roles.initial).is_empty() {
            notes.push("initial predictions are learned from as a feature".into());
        }
        let times = values(sample, options.time.as_deref());
        options.day_first = options.day_first.or(shown_day_first(&times));
        if let Some(seconds) = options.delay_seconds.take() {
            let (per_second, unit) = time_unit(&times);
            notes.extend(unit.map(|unit| format!("the times were read as {unit}")));
            options.delay = Some(seconds * per_second);
        }
        let (classes, tag) = (ClassList::default(), roles.tag.map(str::to_owned));
        Ok(Self { options, reading, classes, optional_weight, offset, tag, notes })
    }

    /// Lists the classes of the sample and of the `models`, which may have learned before.
    pub(super) fn adopt(&mut self, models: &[&Model], sample: &RecordList) -> Result<()> {
        if self.task() != Task::Classification {
            return Ok(());
        }
        let mut known: Vec<Label> =
            models.iter().flat_map(|model| model.classes().labels()).cloned().collect();
        let labels = values(sample, self.options.label.as_deref());
        match (Reading::like(&known), &self.reading) {
            (Some(Reading::Words(pair)), Reading::Words(_)) if pair.is_empty() => {}
            (Some(reading), _) => self.reading = reading,
            (None, _) => {}
        }
        let (mut spellings, learned) = (Spellings::of(&known), known.len());
        let sampled = labels.iter().filter_map(|&cell| self.reading.class(cell).ok());
        known.extend(sampled.map(|label| spellings.first(label)));
        if let (None | Some(TaskChoice::Classification), Reading::Words(words)) =
            (self.options.task, &self.reading)
            && let [negative, positive] = &words[..]
        {
            let pair = [negative, positive].map(|word| Label::Text(word.clone()));
            if known[..learned].iter().all(|label| pair.contains(label))
                && are_pair(known.iter(), pair.each_ref())
            {
                self.options.task = Some(TaskChoice::Binary);
            }
        }
        let mut classes = BTreeSet::from_iter(known.iter().cloned());
        if self.options.task == Some(TaskChoice::Binary) && classes.len() > 2 {
            let mut ranked = Vec::from_iter(classes);
            let count = |label: &Label| known.iter().filter(|other| *other == label).count();
            ranked.sort_by_cached_key(|label| std::cmp::Reverse(count(label)));
            classes = ranked.into_iter().take(2).collect();
        }
        if BTreeSet::from_iter(&known[..learned]).len() > MOST_INFERRED_CLASSES {
            self.options.task = self.options.task.filter(|&task| task == TaskChoice::Binary);
            self.options.task.get_or_insert(TaskChoice::Multiclass);
        }
        self.doubt_numbers(classes.len(), learned == 0)?;
        let asked = self.options.positive.as_ref().map(|text| {
            let label = self.reading.class(Cell::Text(text.as_bytes()));
            let label = label.map(|label| spellings.first(label));
            label.map_err(|cause| Error::Parameter(format!("positive: {cause}")))
        });
        let earlier = || models.iter().find_map(|model| model.positive.clone());
        let positive = asked.transpose()?.or(earlier().filter(|_| classes.len() <= 2));
        self.classes = ClassList::new(Vec::from_iter(classes), &self.reading, positive.as_ref())?;
        Ok(())
    }

    /// A classifier takes any whole numbers for classes, though many of them are likely a quantity.
    fn doubt_numbers(&mut self, count: usize, is_news: bool) -> Result<()> {
        if self.most_classes() != MOST_INFERRED_CLASSES || count <= MOST_NUMBERED_CLASSES {
            return Ok(());
        }
        let column = self.options.label.as_deref().unwrap_or_default();
        let doubt = format!(
            "the label column {column:?} has {count} different whole numbers, and the model takes \
             each as a class; {CLASSES_OR_QUANTITY}"
        );
        if count > MOST_INFERRED_CLASSES {
            return Err(Error::Input(doubt));
        }
        self.notes.extend(is_news.then_some(doubt));
        Ok(())
    }

    /// What the models must learn from.
    pub fn task(&self) -> Task {
        self.reading.task()
    }

    pub(super) fn most_classes(&self) -> usize {
        match (self.options.task, &self.reading) {
            (Some(TaskChoice::Binary), _) => 2,
            (None | Some(TaskChoice::Classification), Reading::Numbers) => MOST_INFERRED_CLASSES,
            _ => MAX_CLASSES,
        }
    }

    pub(super) fn has_late_labels(&self) -> bool {
        self.options.time.is_some() || self.options.delay.is_some_and(|delay| delay > 0.0)
    }

    /// The columns that must not become features.
    pub(super) fn withheld(&self) -> impl Iterator<Item = &String> {
        let Options { label, weight, label_time, .. } = &self.options;
        [label, weight, label_time, &self.offset, &self.tag].into_iter().flatten()
    }

    /// The columns that the driver itself reads.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.options.columns().chain(&self.offset)
    }
}

/// Whether the day comes before the month, if one order makes dates of more `times`.
fn shown_day_first(times: &[Cell]) -> Option<bool> {
    let [by_day, by_month] = [true, false]
        .map(|order| times.iter().filter_map(|&time| cells::seconds(time, Some(order))).count());
    (by_day != by_month).then_some(by_day > by_month)
}

/// Numeric times since 1970 tell their unit by their size: its count per second, and its name.
fn time_unit(times: &[Cell]) -> (f64, Option<&'static str>) {
    match times.first().and_then(|&time| cells::number(time)) {
        None => (1.0, None),
        Some(1e17..) => (1e9, Some("nanoseconds")),
        Some(1e14..) => (1e6, Some("microseconds")),
        Some(1e11..) => (1e3, Some("milliseconds")),
        Some(_) => (1.0, Some("seconds")),
    }
}
