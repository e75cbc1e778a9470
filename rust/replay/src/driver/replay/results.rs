//! What a run has counted and measured.

use std::collections::BTreeMap;

use onepass_core::base::store::Stored;
use onepass_core::data::dataset::Interrupt;
use onepass_core::data::label::Label;
use onepass_core::data::positive;
use onepass_core::eval::{
    Evaluation, Evaluator, Holdout, Importance, Jackknife, LabelOrder, Metrics, OperatingPoint,
    PredictionKind,
};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result, stored_as};
use serde::Serialize;

use super::holdouts::HeldOut;
use super::timeline::Timeline;
use crate::driver::counts::{Counts, extend_distinct};
use crate::driver::labels::Setup;
use crate::driver::labels::classes::ClassList;
use crate::driver::options::Options;

/// The note of a run whose classes include a placeholder.
const FEW_CLASSES: &str = "the labels show fewer than two classes";
const NO_RANKING: &str = "no group could be ranked: that takes two rows of which one is relevant, \
    and with more than two classes, labels that are numbers and a model with probabilities";
const SORTED: &str = "the log is sorted by its label, or nearly, so the metrics flatter any model \
    that repeats the last label; unless this is the order in which the rows happened, shuffle them";

/// How one model has done.
#[derive(Clone)]
pub(super) struct ModelResults {
    pub name: String,
    /// Absent without labels.
    pub evaluator: Option<Evaluator>,
    /// That of its frozen copies, on a sample of the rows.
    pub frozen: Option<Evaluator>,
    /// Without labels, the rows of each cluster, or of inliers (1) and outliers (-1).
    pub assignments: BTreeMap<i64, u64>,
    /// Spent in the model, without reading and encoding.
    pub seconds: f64,
    pub held_out: Option<HeldOut>,
}

stored_as!(ModelResults {
    "name" => name,
    "evaluator" => evaluator,
    #[serde(default)] "frozen" => frozen,
    "verdicts" => assignments,
    "seconds" => seconds,
    #[serde(skip)] "held_out" => held_out,
});

/// The results of a run. Those of shards can be merged.
#[derive(Clone, Default)]
pub struct Results {
    pub(super) counts: Counts,
    /// Format 1 lacks them.
    options: Option<Options>,
    pub(super) baseline: Option<Evaluator>,
    /// In regression, the baseline that repeats the last label.
    pub(super) last_label: Option<Evaluator>,
    pub(super) models: Vec<ModelResults>,
    label: Option<String>,
    /// In the order of the evaluators' columns.
    classes: Vec<Label>,
    /// The rows of the first two, if it is left to them which is positive.
    pub(super) class_rows: Option<[u64; 2]>,
    pub(super) notes: Vec<String>,
    pub(super) label_order: LabelOrder,
    pub(super) timeline: Timeline,
}

stored_as!(Results {
    "counts" => counts,
    #[serde(default)] "options" => options,
    "baseline" => baseline,
    #[serde(default)] "last_label" => last_label,
    "scores" => models,
    "label" => label,
    "classes" => classes,
    #[serde(default)] "class_rows" => class_rows,
    "notes" => notes,
    #[serde(default)] "label_order" => label_order,
    #[serde(default)] "timeline" => timeline,
});

impl Stored for Results {
    const SIGNATURE: [u8; 8] = *b"ONEPTALY";
    const NOUN: &'static str = "set of metrics";
}

#[derive(Serialize)]
struct ModelSummary<'a> {
    name: &'a str,
    evaluation: Option<Evaluation>,
    assignments: &'a BTreeMap<i64, u64>,
    seconds: f64,
}

#[derive(Serialize)]
struct Summary<'a> {
    counts: &'a Counts,
    label: &'a Option<String>,
    /// Of two, the second is the positive one.
    classes: Vec<Label>,
    notes: Vec<&'a str>,
    baseline: Option<Evaluation>,
    models: Vec<ModelSummary<'a>>,
}

impl Results {
    pub(super) fn new(setup: &Setup) -> Self {
        let kind = prediction_kind(setup.task(), true);
        let mut baseline = kind.map(|kind| Evaluator::plain(kind, setup.options.window));
        baseline.iter_mut().filter(|_| setup.has_groups()).for_each(|own| own.keep_groups(true));
        let has_last_label = setup.task() == Task::Regression && !setup.options.fixed;
        Self {
            options: Some(setup.given_options()),
            last_label: baseline.clone().filter(|_| has_last_label),
            baseline,
            label: setup.label().cloned(),
            notes: setup.notes.clone(),
            ..Self::default()
        }
    }

    pub(super) fn add_model(&mut self, name: String, model: &Model, setup: &Setup) {
        let kind = prediction_kind(setup.task(), model.settings().offers(Output::Probability));
        let mut evaluator = kind.map(|kind| Evaluator::new(kind, setup.options.window));
        let sampled = kind.filter(|_| setup.samples_frozen());
        let mut frozen = sampled.map(|kind| Evaluator::without_drift(kind, 1));
        if setup.has_groups() {
            evaluator.iter_mut().chain(&mut frozen).for_each(|own| own.keep_groups(false));
        }
        if setup.options.compared {
            evaluator.iter_mut().chain(&mut frozen).for_each(Evaluator::keep_batches);
        }
        let assignments = BTreeMap::new();
        self.models.push(ModelResults {
            name,
            evaluator,
            frozen,
            assignments,
            seconds: 0.0,
            held_out: None,
        });
    }

    /// Counts the last group of the log.
    pub(super) fn end_group(&mut self) {
        let models = self.models.iter_mut().flat_map(|own| [&mut own.evaluator, &mut own.frozen]);
        let all = models.chain([&mut self.baseline, &mut self.last_label]);
        all.flatten().for_each(Evaluator::end_group);
        let lacks_ndcg = |own: &Evaluator| own.metrics(false).ndcg.is_none();
        if self.models.iter().filter_map(|model| model.evaluator.as_ref()).any(lacks_ndcg) {
            self.notes.push(NO_RANKING.into());
        }
    }

    /// Has each of the `models` report its own Poisson or quantile loss, or else the first that
    /// any has. The baseline knows no quantile, so it has only a deviance.
    pub(super) fn report_losses<'a>(&mut self, models: impl Iterator<Item = &'a Model>) {
        let reported = |model: &Model| model.settings().loss().filter(|own| own.name.is_reported());
        let losses = Vec::from_iter(models.map(reported));
        let first = losses.iter().flatten().next().copied();
        for (results, loss) in self.models.iter_mut().zip(losses) {
            let evaluators = results.evaluator.iter_mut().chain(&mut results.frozen);
            evaluators.for_each(|evaluator| evaluator.loss = loss.or(first));
        }
        let deviance = first.filter(|loss| loss.name.has_log_link());
        self.baseline.iter_mut().chain(&mut self.last_label).for_each(|own| own.loss = deviance);
    }

    /// Takes the classes as they are at the end of the run.
    pub(super) fn set_classes(&mut self, classes: &ClassList) {
        self.classes = classes.labels().to_vec();
        self.class_rows = classes.rows();
        self.notes.extend(classes.has_placeholder().then(|| FEW_CLASSES.into()));
    }

    fn has_placeholder(&self) -> bool {
        self.notes.iter().any(|note| note == FEW_CLASSES)
    }

    /// Whether the whole log shows the first of two classes to be the event, and not the second,
    /// which its leading rows pointed to.
    pub(super) fn is_reversed(&self) -> bool {
        match (&self.classes[..], self.class_rows) {
            ([first, second], Some(rows)) if !self.has_placeholder() => {
                positive::event([first, second], rows) == 0
            }
            _ => false,
        }
    }

    /// Tells a `model` of this run its positive class, if the run has met two.
    pub fn name_positive(&self, model: &mut Model) {
        if self.classes.len() == 2 && !self.has_placeholder() {
            model.positive = Some(self.classes[usize::from(!self.is_reversed())].clone());
        }
    }

    /// Adds the results of the same models on other rows.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.models.len() != other.models.len() {
            return Err(Error::Unsupported("results of different models cannot be merged".into()));
        }
        if self.has_placeholder() {
            self.classes.clone_from(&other.classes);
        } else if !other.has_placeholder() {
            extend_distinct(&mut self.classes, &other.classes);
        }
        let column = |class: usize| {
            let label = other.classes.get(class);
            self.classes.iter().position(|own| Some(own) == label).unwrap_or(class)
        };
        let merge = |mine: &mut Option<Evaluator>, theirs: &Option<Evaluator>| {
            let both = mine.as_mut().zip(theirs.as_ref());
            both.map_or(Ok(()), |(mine, theirs)| mine.merge(theirs, column))
        };
        merge(&mut self.baseline, &other.baseline)?;
        merge(&mut self.last_label, &other.last_label)?;
        for (mine, theirs) in self.models.iter_mut().zip(&other.models) {
            merge(&mut mine.evaluator, &theirs.evaluator)?;
            merge(&mut mine.frozen, &theirs.frozen)?;
            mine.seconds += theirs.seconds;
            mine.held_out = None;
            for (assignment, rows) in &theirs.assignments {
                *mine.assignments.entry(*assignment).or_default() += rows;
            }
        }
        self.counts.merge(&other.counts);
        self.label_order.merge(&other.label_order);
        // Merged rows are not in the order of time.
        self.timeline = Timeline::default();
        let both = self.class_rows.zip(other.class_rows);
        self.class_rows = both.map(|(mine, theirs)| [mine[0] + theirs[0], mine[1] + theirs[1]]);
        let still_few = self.has_placeholder() && other.has_placeholder();
        extend_distinct(&mut self.notes, &other.notes);
        self.notes.retain(|note| note != FEW_CLASSES || still_few);
        Ok(())
    }

    /// The rows that were predicted.
    pub fn rows(&self) -> u64 {
        self.counts.rows
    }

    /// The options of the run.
    pub fn options(&self) -> Option<&Options> {
        self.options.as_ref()
    }

    /// Whether repeating the last target has done better than the mean.
    pub fn last_label_is_stronger(&self) -> bool {
        let error = |evaluator: &Option<Evaluator>| evaluator.as_ref()?.metrics(false).rmse;
        error(&self.last_label).zip(error(&self.baseline)).is_some_and(|(last, mean)| last < mean)
    }

    fn stronger_baseline(&self) -> &Option<Evaluator> {
        if self.last_label_is_stronger() { &self.last_label } else { &self.baseline }
    }

    fn evaluator(&self, index: usize) -> Option<&Evaluator> {
        self.models.get(index)?.evaluator.as_ref()
    }

    fn frozen_evaluator(&self, index: usize) -> Option<&Evaluator> {
        match self.options().is_some_and(Options::serves_frozen) {
            true => self.evaluator(index),
            false => self.models.get(index)?.frozen.as_ref(),
        }
    }

    /// How the model at `index` did on rows after it had stopped learning.
    pub fn frozen(&self, index: usize) -> Metrics {
        self.frozen_evaluator(index).map(|own| own.metrics(self.is_reversed())).unwrap_or_default()
    }

    /// The columns that matter to the model at `index`, which ended as `pipeline`, and the rows that
    /// came before those that they were judged on.
    pub fn importance(
        &self,
        index: usize,
        pipeline: &Pipeline,
        interrupt: Interrupt,
    ) -> Result<(Importance, u64)> {
        let held_out = self.models.get(index).and_then(|model| model.held_out.as_ref());
        let Some(HeldOut { copy, first_row, sample }) = held_out else {
            return Ok(Default::default());
        };
        let (encoder, model) = match copy {
            Some((encoder, model)) => (encoder, &**model),
            None => (pipeline.encoder()?, &pipeline.model),
        };
        let kind = prediction_kind(model.task(), model.settings().offers(Output::Probability));
        let holdout = Holdout { encoder, model, classes: &self.classes, kind, sample };
        Ok((holdout.importance(usize::from(!self.is_reversed()), interrupt)?, *first_row))
    }

    /// The thresholds on the predictions of the model at `index`, from the highest down.
    pub fn operating_points(&self, index: usize) -> Vec<OperatingPoint> {
        self.evaluator(index).map_or(Vec::new(), |own| own.operating_points(self.is_reversed()))
    }

    /// The learning curves of the model at `index` and of the baseline.
    pub fn curves(&self, index: usize) -> impl Serialize {
        let both = [self.evaluator(index), self.stronger_baseline().as_ref()];
        both.map(|own| own.map(Evaluator::curve).unwrap_or_default())
    }

    /// The metrics of the model at `index` without each batch of the log, if it was compared; then
    /// those of its frozen copies.
    pub fn jackknife(&self, index: usize) -> [Option<Jackknife>; 2] {
        let both = [self.evaluator(index), self.frozen_evaluator(index)];
        both.map(|evaluator| evaluator?.jackknife(self.is_reversed()))
    }

    /// For each column of times, counts of rows with the time of the last of them.
    pub fn times(&self) -> impl Serialize {
        &self.timeline.columns
    }

    /// Everything else that a report shows.
    pub fn summary(&self) -> impl Serialize {
        let is_reversed = self.is_reversed();
        let evaluation =
            |evaluator: &Option<Evaluator>| Some(evaluator.as_ref()?.evaluation(is_reversed));
        let models = self.models.iter().map(|model| ModelSummary {
            name: &model.name,
            evaluation: evaluation(&model.evaluator),
            assignments: &model.assignments,
            seconds: model.seconds,
        });
        let mut classes = self.classes.clone();
        if is_reversed {
            classes.reverse();
        }
        let sorted = self.label_order.is_sorted().then_some(SORTED);
        Summary {
            counts: &self.counts,
            label: &self.label,
            classes,
            notes: sorted.into_iter().chain(self.notes.iter().map(String::as_str)).collect(),
            baseline: evaluation(self.stronger_baseline()),
            models: models.collect(),
        }
    }
}

fn prediction_kind(task: Task, has_probabilities: bool) -> Option<PredictionKind> {
    match task {
        Task::Classification if has_probabilities => Some(PredictionKind::Probabilities),
        Task::Classification => Some(PredictionKind::Scores),
        Task::Regression => Some(PredictionKind::Values),
        Task::Unsupervised => None,
    }
}
