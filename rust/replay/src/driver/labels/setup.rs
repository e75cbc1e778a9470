//! What is settled about a log before its first row is learned.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use onepass_core::data::label::{Label, MAX_CLASSES};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::{cells, time};
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{LogOptions, Model};
use onepass_core::{Error, Result, stored_as};

use super::classes::{ClassList, Spellings};
use super::kind::{LabelKind, MOST_NUMBERED_CLASSES, are_pair};
use super::{groups, occurrences};
use crate::driver::columns::{id_columns, require_column, values};
use crate::driver::options::{Options, TaskChoice};
use crate::source::Roles;

/// Whole numbers that were only inferred to be classes are a quantity if there are more.
const MOST_INFERRED_CLASSES: usize = 100;
const CLASSES_OR_QUANTITY: &str = "for a quantity, use --task regression with a model that has a \
    regressor, such as the default; if these are classes, use --task multiclass";

/// The options with everything that they left open filled in.
#[derive(Clone, Debug)]
pub struct Setup {
    pub(crate) options: Options,
    pub(super) kind: LabelKind,
    pub(crate) classes: ClassList,
    /// Whether a row may leave its weight out, which is then 1.
    pub(super) optional_weight: bool,
    /// Whether the groups are the format's own, and were not asked for.
    implied_group: bool,
    /// The column of initial predictions, to which a regressor's are added.
    pub(super) offset: Option<String>,
    /// The column with which the format names a row.
    tag: Option<String>,
    /// The delay in the unit of the time column, if it was given in seconds.
    converted_delay: Option<f64>,
    /// How many of that unit make a second, if any span is in seconds.
    units_per_second: Option<f64>,
    /// The leading rows that were looked at, which are all the rows of a short log.
    pub(crate) sample_rows: u64,
    /// Whether the times of a frame are instants. In format 1 they were on the wall clock.
    pub(super) times_keep_zones: bool,
    /// Whether a model cannot learn a negative label.
    pub(super) are_counts: bool,
    pub(crate) notes: Vec<String>,
}

stored_as!(Setup {
    "options" => options,
    "reading" => kind,
    "classes" => classes,
    "optional_weight" => optional_weight,
    #[serde(default)] "implied_group" => implied_group,
    "offset" => offset,
    "tag" => tag,
    #[serde(default)] "converted_delay" => converted_delay,
    #[serde(default)] "units_per_second" => units_per_second,
    #[serde(default)] "sample_rows" => sample_rows,
    #[serde(default)] "times_keep_zones" => times_keep_zones,
    #[serde(default)] "are_counts" => are_counts,
    "notes" => notes,
});

impl Setup {
    /// Finds the columns and the task. [`Self::find_classes`] then finds the classes.
    pub(crate) fn infer(mut options: Options, roles: Roles, sample: &RecordList) -> Result<Self> {
        let own_group = roles.group.filter(|&column| groups::divides(sample, column));
        let implied_group = options.log.group.is_none() && own_group.is_some();
        options.log.group = options.log.group.or(own_group.map(str::to_owned));
        options.log.group.take_if(|column| column.is_empty());
        // There is no sample if the models have learned every row before.
        for (option, column) in options.named_columns().filter(|_| !sample.is_empty()) {
            let is_inherited = option != "label" && options.inherited.iter().any(|o| o == option);
            let origin = ", which the model keeps from its last log unless you give \"\"";
            let who = format!("{option}{}", if is_inherited { origin } else { "" });
            require_column(&who, column, sample.fields())?;
        }
        if !sample.is_empty() {
            options.ids = id_columns(&options.ids, roles, sample)?;
        }
        options.label = options.label.or(roles.label.map(str::to_owned));
        options.log.weight = options.log.weight.or(roles.weight.map(str::to_owned));

        let labels = values(sample, options.label.as_deref());
        let kind = label_kind(&options, &labels, sample)?;
        if options.log.exposure.is_some() && kind != LabelKind::Quantities {
            return Err(Error::Parameter("exposure is for counts; use --task regression".into()));
        }
        let mut notes = Vec::new();
        if kind == LabelKind::Occurrences {
            let note = "the label is 1 where its column is filled in, and 0 where it is empty; to \
                        learn from its values alone, use --task multiclass or --task regression";
            notes.extend((options.log.occurrences != Some(true)).then(|| note.into()));
            options.task = Some(TaskChoice::Binary);
        }
        options.log.occurrences = (kind == LabelKind::Occurrences).then_some(true);
        notes.extend(options.task.is_none().then(|| kind.other_reading(&labels)).flatten());
        let offset = roles.initial.filter(|_| kind == LabelKind::Quantities).map(str::to_owned);
        if offset.is_none() && !values(sample, roles.initial).is_empty() {
            notes.push("initial predictions are learned from as a feature".into());
        }

        if let Some(group) = &options.log.group {
            if options.label.as_ref() == Some(group) {
                return Err(Error::Parameter("the label cannot be the group too".into()));
            }
            notes.extend(groups::scattered_note(sample, group));
        }

        let times = values(sample, options.log.time.as_deref());
        options.day_first = options.day_first.or(shown_day_first(&times));
        let has_seconds = options.log.delay_seconds.is_some() || options.has_span_of_time();
        let units_per_second = has_seconds.then(|| {
            let unit = times.first().and_then(|&first| cells::number(first)).map(time::unit_of);
            notes.extend(unit.map(|(_, name)| format!("the times were read as {name}")));
            unit.map_or(1.0, |(per_second, _)| per_second)
        });
        let converted_delay = options.log.delay_seconds.zip(units_per_second).map(|(s, n)| s * n);
        options.log.negative_rate.take_if(|rate| *rate == 1.0);
        options.log.in_order = options.log.delay_seconds.or(options.log.delay).is_some()
            && learns_in_order(&options, &labels, sample);
        Ok(Self {
            optional_weight: options.log.weight.as_deref() == roles.weight,
            options,
            kind,
            classes: ClassList::default(),
            implied_group,
            offset,
            tag: roles.tag.map(str::to_owned),
            converted_delay,
            units_per_second,
            sample_rows: sample.len() as u64,
            times_keep_zones: true,
            are_counts: false,
            notes,
        })
    }

    /// Lists the classes of the sample and of the `pipelines`, which may have learned before.
    pub(crate) fn find_classes(
        &mut self,
        pipelines: &[&Pipeline],
        sample: &RecordList,
    ) -> Result<()> {
        self.are_counts = pipelines.iter().any(|own| own.model.settings().has_log_link());
        if self.task() != Task::Classification {
            return self.settle_negatives();
        }
        let models: Vec<_> = pipelines.iter().map(|pipeline| &pipeline.model).collect();
        let learned: Vec<Label> =
            pipelines.iter().flat_map(|own| own.met_classes()).cloned().collect();
        self.kind.follow(&learned);
        let mut spellings = Spellings::of(&learned);
        let mut rows: BTreeMap<_, u64> = learned.iter().map(|label| (label.clone(), 1)).collect();
        self.follow_task(&models, rows.len())?;
        let labels = values(sample, self.options.label.as_deref());
        if self.kind == LabelKind::Occurrences {
            rows.extend([0, 1].map(|bit| (Label::Integer(bit), 1)));
        }
        for label in labels.into_iter().filter_map(|cell| self.kind.class(cell).ok()) {
            *rows.entry(spellings.first(label)).or_default() += 1;
        }

        // Beside two well-known answers, a rare third word is a slip.
        if let Some(pair) = self.kind.answers().filter(|_| self.infers_classes())
            && learned.iter().all(|label| pair.contains(label))
            && are_pair(rows.clone(), pair)
        {
            self.options.task = Some(TaskChoice::Binary);
        }
        if self.is_binary() {
            let mut ranked = Vec::from_iter(rows);
            ranked.sort_by_key(|(label, rows)| Reverse((learned.contains(label), *rows)));
            rows = ranked.into_iter().take(2).collect();
        }
        self.doubt_numbers(rows.len(), learned.is_empty())?;

        let asked = self.options.positive.as_ref().map(|text| {
            let label = self.kind.class(Cell::Text(text.as_bytes()));
            let label = label.map(|label| spellings.first(label));
            label.map_err(|cause| Error::Parameter(format!("positive: {cause}")))
        });
        let saved = models.iter().find_map(|model| model.positive_class());
        let fits = |saved: &&Label| rows.len() < 2 || rows.len() == 2 && rows.contains_key(saved);
        let positive = asked.transpose()?.or(saved.filter(fits).cloned());
        self.classes = ClassList::new(&rows, &self.kind, positive.as_ref())?;
        if self.has_groups() && !self.classes.has_placeholder() {
            // Groups are judged as they end, so the relevant class cannot change later.
            self.classes.settle_positive();
        }
        self.settle_negatives()
    }

    /// With down-sampled negatives, there must be two classes, known apart from the first row on.
    fn settle_negatives(&mut self) -> Result<()> {
        if self.options.log.negative_rate.is_none() {
            return Ok(());
        }
        if self.classes.labels().len() != 2 || self.options.task == Some(TaskChoice::Multiclass) {
            return Err(Error::Parameter("negative_rate needs a task with two classes".into()));
        }
        if self.classes.has_placeholder() && self.classes.given_positive().is_none() {
            let cause = "negative_rate needs to know the negative class, and the first rows do \
                         not show two; add --positive";
            return Err(Error::Parameter(cause.into()));
        }
        self.options.task = Some(TaskChoice::Binary);
        self.classes.settle_positive();
        Ok(())
    }

    /// Goes on with the task of models that have `learned` so many classes, unless one is named.
    fn follow_task(&mut self, models: &[&Model], learned: usize) -> Result<()> {
        if self.infers_classes() && models.iter().any(|model| model.classes().is_binary()) {
            self.options.task = Some(TaskChoice::Binary);
        } else if self.infers_classes() && learned > MOST_INFERRED_CLASSES {
            self.options.task = Some(TaskChoice::Multiclass);
        }
        if self.is_binary() && learned > 2 {
            let cause = format!("the task cannot be binary: {learned} classes have been learned");
            return Err(Error::Parameter(cause));
        }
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
    pub(crate) fn task(&self) -> Task {
        self.kind.task()
    }

    /// The label column, if it is read.
    pub(crate) fn label(&self) -> Option<&String> {
        self.options.label.as_ref().filter(|_| self.task() != Task::Unsupervised)
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.options.task == Some(TaskChoice::Binary)
    }

    fn infers_classes(&self) -> bool {
        matches!(self.options.task, None | Some(TaskChoice::Classification))
    }

    pub(crate) fn most_classes(&self) -> usize {
        match self.kind {
            _ if self.is_binary() => 2,
            LabelKind::Numbers if self.infers_classes() => MOST_INFERRED_CLASSES,
            _ => MAX_CLASSES,
        }
    }

    /// Why `label` cannot join the `known` classes, which are [`Self::most_classes`] already.
    pub(crate) fn one_class_too_many(&self, label: &Label, known: &[Label]) -> String {
        let label = label.to_string();
        if let (true, [first, second]) = (self.is_binary(), known) {
            return format!(
                "the label {label:?} is neither of the classes {first} and {second}; if it is a \
                 class too, use --task multiclass"
            );
        }
        let most = self.most_classes();
        format!("the label {label:?} makes more than {most} classes; {CLASSES_OR_QUANTITY}")
    }

    /// The note for a third class that follows so many `rows`.
    pub(crate) fn third_class_note(&self, label: &Label, rows: u64) -> String {
        let may_be_quantity = self.kind == LabelKind::Numbers && self.options.task.is_none();
        let remedy = if may_be_quantity { "; for a quantity, use --task regression" } else { "" };
        format!("a third class, {:?}, first appeared after {rows} rows{remedy}", label.to_string())
    }

    /// How late a label is: in the unit of the time column, or else in rows.
    pub(crate) fn delay(&self) -> Option<f64> {
        self.converted_delay.or(self.options.log.delay)
    }

    /// The column that says when a label arrived. A label that is a time says so itself.
    pub(super) fn label_time(&self) -> &Option<String> {
        let Options { label, log, .. } = &self.options;
        let is_own = log.label_time.is_none() && log.in_order;
        if is_own { label } else { &log.label_time }
    }

    /// A label's cell, with an occurrence as its class.
    pub(crate) fn plain_label<'a>(&self, cell: Cell<'a>) -> Cell<'a> {
        match self.kind {
            LabelKind::Occurrences => {
                occurrences::occurred(cell.untyped()).map_or(Cell::Missing, Cell::Bool)
            }
            _ => cell,
        }
    }

    /// The columns that the `sample` shows to be unknown until the label is.
    pub(crate) fn filled_in_later(&self, sample: &RecordList) -> Vec<String> {
        let Options { label, log, .. } = &self.options;
        let marker = log
            .occurrences
            .and(label.as_ref())
            .or(log.label_time.as_ref().filter(|_| log.in_order));
        let mut later = marker.map_or(Vec::new(), |own| occurrences::filled_in_with(sample, own));
        later.retain(|name| self.withheld().all(|own| own != name));
        later
    }

    pub(crate) fn has_late_labels(&self) -> bool {
        self.options.log.clock().is_some()
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.options.log.group.is_some()
    }

    /// Whether a label may be learned later than its row is predicted.
    pub(crate) fn holds_labels(&self) -> bool {
        self.has_late_labels() || self.has_groups() && !self.options.fixed
    }

    pub(crate) fn in_time_unit(&self, seconds: f64) -> f64 {
        seconds * self.units_per_second.unwrap_or(1.0)
    }

    /// Whether the models predict live, so that their frozen metrics come from a sample of rows.
    pub(crate) fn samples_frozen(&self) -> bool {
        self.task() != Task::Unsupervised && !self.options.serves_frozen()
    }

    /// The options without the weights that a format has of its own.
    pub(crate) fn given_options(&self) -> Options {
        let mut options = self.options.clone();
        options.log.weight.take_if(|_| self.optional_weight);
        options
    }

    /// What a model takes on to its next log.
    pub(crate) fn log_options(&self) -> LogOptions {
        let mut options = self.given_options().log;
        options.group.take_if(|_| self.implied_group);
        LogOptions { time: options.time.filter(|_| self.has_late_labels()), ..options }
    }

    /// The columns that must not become features.
    pub(crate) fn withheld(&self) -> impl Iterator<Item = &String> {
        let Options { label, log, .. } = &self.options;
        // A fixed model is judged as it is, even by groups of a column that it reads.
        let group = log.group.iter().filter(|_| !self.options.fixed);
        let others = [label, &log.weight, &log.exposure, &log.label_time, &self.offset, &self.tag];
        others.into_iter().flatten().chain(group)
    }

    /// The columns that the driver itself reads.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &String> {
        self.options.columns().chain(&self.offset)
    }
}

/// Whether a log with a delay times only one class. A model that has met such a log stays with it.
fn learns_in_order(options: &Options, labels: &[Cell], sample: &RecordList) -> bool {
    let Options { label: Some(label), log, .. } = options else { return false };
    match &log.label_time {
        _ if log.time.is_none() => false,
        Some(time) => log.in_order || occurrences::untimed_rows_agree(sample, label, time),
        None => log.occurrences.is_some() && (log.in_order || occurrences::are_times(labels)),
    }
}

fn label_kind(options: &Options, labels: &[Cell], sample: &RecordList) -> Result<LabelKind> {
    let are_occurrences = || {
        let is_new = options.log.occurrences.is_none();
        options.log.occurrences == Some(true)
            || options.label == options.log.label_time
            || occurrences::are_shown(labels, sample.len(), is_new)
    };
    match (&options.label, options.task) {
        (_, Some(TaskChoice::Unsupervised)) => Ok(LabelKind::Unread),
        (Some(_), None | Some(TaskChoice::Binary | TaskChoice::Classification))
            if are_occurrences() =>
        {
            Ok(LabelKind::Occurrences)
        }
        (None, _) => Err(Error::Parameter(format!(
            "name the label column with --label, or choose a model that needs none; the first \
             columns are {:?}",
            Vec::from_iter(sample.fields().iter().take(12))
        ))),
        (Some(column), None) if labels.is_empty() => Err(Error::Input(format!(
            "the column {column:?} has no label in the first {} rows, so the task cannot be \
             inferred; name another column, or give --task",
            sample.len()
        ))),
        (Some(column), task) => LabelKind::infer(labels, task, column),
    }
}

/// Whether the day comes before the month, if one order makes dates of more `times`.
fn shown_day_first(times: &[Cell]) -> Option<bool> {
    let [by_day, by_month] = [true, false]
        .map(|order| times.iter().filter_map(|&time| cells::seconds(time, Some(order))).count());
    (by_day != by_month).then_some(by_day > by_month)
}
