//! Serving a classifier or a regressor. No request waits for the learner.

use std::cell::RefCell;
use std::sync::Arc;

use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{StepRows, Steps};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::data::span::Span;
use onepass_core::encode::{Encoded, Encoder, SAMPLE_ROWS};
use onepass_core::eval::{Evaluation, Evaluator, PredictionKind};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::{Candidates, Pipeline, best};
use onepass_core::model::{Model, Target};
use onepass_core::{Error, Result};

use super::classes::first_classes;
use super::{Predicting, Served, served_columns};
use crate::driver::live::events::Status;
use crate::driver::live::items::{Item, find_again};
use crate::driver::live::ledger::Ledger;
use crate::driver::live::{EventId, Feedback, Live, RECENT_ROWS, Settings};

/// What was served for one record.
pub enum Prediction {
    /// A quantity; or, of two classes, the positive one's probability or score.
    Single(f64),
    /// That of each of more classes.
    ByClass(Arc<Vec<Label>>, Vec<f64>),
}

impl Prediction {
    fn new(job: &Predicting, columns: &[f64]) -> Self {
        match columns {
            &[single] | &[_, single] => Self::Single(single),
            several => Self::ByClass(job.classes.labels().clone(), several.to_vec()),
        }
    }
}

#[derive(Default)]
struct Scratch {
    block: Encoded,
    steps: Steps,
    rows: StepRows,
    predictions: Vec<f64>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
    /// The merged records of a ranking.
    static SHOWN: RefCell<RecordList> = RefCell::default();
}

impl Live<Predicting> {
    /// Takes over a `pipeline`, and settles any labels that wait in it.
    pub fn new(
        mut pipeline: Pipeline,
        settings: Settings,
        classes: &[Label],
        positive: Option<&Label>,
    ) -> Result<Self> {
        settings.check()?;
        let default = settings.default_label.as_ref();
        let kind = check_learns(&pipeline.model, default)?;
        settle_waiting(&mut pipeline)?;
        let job = Predicting {
            encoder: take_encoder(&mut pipeline)?,
            classes: first_classes(&pipeline.model, default, classes, positive)?,
            rows: Default::default(),
            notes: Default::default(),
            prediction_bytes: 0,
        };
        pipeline.model.positive = job.positive().cloned();
        Self::of(pipeline, Ledger::new(settings, job), Evaluator::new(kind, RECENT_ROWS))
    }

    /// Scores the only record of `event` and remembers it. An `id` that is remembered gets the
    /// answer that it had.
    pub fn predict(&self, id: EventId, event: &RecordList, now: Option<f64>) -> Result<Prediction> {
        let ledger = &mut *self.ledger.lock();
        if ledger.is_repeated(id, false)?
            && let Some((_, first)) = ledger.events.of(id).next()
        {
            return Ok(Prediction::new(&ledger.job, &first.served.prediction));
        }
        ledger.given_time = now;
        if !ledger.job.encoder.is_started() {
            self.start(ledger, &Span::all(event).to_list())?;
        }
        self.serve(ledger, id, event, &[])
    }

    /// The indices and the scores of the best `k` candidates, which are remembered as shown.
    pub fn rank(
        &self,
        id: EventId,
        (context, candidates): (&RecordList, Candidates),
        k: usize,
        label: Option<&Label>,
        now: Option<f64>,
    ) -> Result<Vec<(u32, f64)>> {
        let ledger = &mut *self.ledger.lock();
        if ledger.is_repeated(id, true)? {
            let rows = ledger.events.of(id);
            let shown = rows.filter_map(|(_, row)| Some((row.item?, row.served.score)));
            return Ok(find_again(shown, candidates, ledger.settings.item_key.as_deref()));
        }
        if k.min(candidates.len()) > ledger.settings.max_events {
            return Err(Error::TooLarge(format!(
                "a ranking of {} is past max_events; ask for fewer with k",
                k.min(candidates.len())
            )));
        }
        let mut scores = Vec::new();
        let mut copy = self.free_copy(ledger);
        // Ranking needs a whole pipeline, and the encoder is too large to copy.
        std::mem::swap(copy.parts()?.0, &mut ledger.job.encoder);
        let scored = copy.score_candidates(context, candidates, label, &mut scores, &|| Ok(()));
        std::mem::swap(copy.parts()?.0, &mut ledger.job.encoder);
        drop(copy);
        scored?;
        let key = ledger.settings.item_key.as_deref();
        let shown = best(&scores, k).into_iter().map(|at| {
            let item = Item::new(candidates, candidates.index(at as usize), key)?;
            Ok((item, scores[at as usize]))
        });
        let shown = shown.collect::<Result<Vec<_>>>()?;
        if shown.is_empty() {
            return Ok(Vec::new());
        }

        ledger.given_time = now;
        if !ledger.job.encoder.is_started() {
            let mut sample = RecordList::default();
            let leading = 0..candidates.len().min(SAMPLE_ROWS);
            sample.extend_from(&candidates.merged(context), leading, usize::MAX);
            self.start(ledger, &sample)?;
        }
        let items = Vec::from_iter(shown.iter().map(|(item, _)| item.index));
        SHOWN.with_borrow_mut(|records| {
            records.recycle();
            let merged = candidates.pick(&items)?.merged(context);
            records.extend_from(&merged, 0..items.len(), usize::MAX);
            self.serve(ledger, id, records, &shown)
        })?;
        Ok(shown.iter().map(|&(item, score)| (item.index, score)).collect())
    }

    /// Encodes and scores `records` as a replay does, and remembers them under `id`. Those of a
    /// ranking were `shown` as these items, with these scores. Returns the first's prediction.
    fn serve(
        &self,
        ledger: &mut Ledger<Predicting>,
        id: EventId,
        records: &RecordList,
        shown: &[(Item, f64)],
    ) -> Result<Prediction> {
        let model = &mut self.free_copy(ledger).model;
        let columns = served_columns(model, ledger.job.classes.labels().len())?;
        SCRATCH.with_borrow_mut(|Scratch { block, steps, rows, predictions }| {
            ledger.job.encoder.learn(records, block, None);
            block.check(None)?;
            let mut history = ledger.job.encoder.observe_unlabelled(block)?.into_iter();
            ledger.open(records.len(), steps)?;

            let job = &mut ledger.job;
            predictions.resize(records.len() * columns, 0.0);
            job.prediction_bytes += size_of_val(&predictions[..]);
            let blank = job.encoder.layout().blank();
            let scored = job.rows.gather(Some(block.rows()), steps, blank, rows).and_then(|()| {
                let (batch, labels) = (steps.batch(rows.rows(), 1), job.classes.labels());
                model.learn_late(batch, &steps.actions, &mut job.notes, labels, predictions)
            });
            // Rows that could not be scored are in the queue all the same, with nothing to learn.
            let status = if scored.is_ok() { Status::Open } else { Status::Learned };
            let served = (0..records.len()).map(|record| {
                let (item, score) = shown.get(record).copied().unzip();
                let served = Served {
                    prediction: predictions[record * columns..][..columns].into(),
                    score: score.unwrap_or_default(),
                    blind: model.rows_learned() == 0,
                    history: history.next().map(Box::new),
                };
                (item, served)
            });
            ledger.remember(id, steps, status, served);
            scored.map(|()| Prediction::new(&ledger.job, &predictions[..columns]))
        })
    }

    /// Starts a new model on its first `records`, unless they are refused.
    fn start(&self, ledger: &mut Ledger<Predicting>, records: &RecordList) -> Result<()> {
        let mut first = self.free_copy(ledger).try_clone()?;
        first.encoder = Some(ledger.job.encoder.clone());
        first.start(records)?;
        first.encode_checked(records, 0, &mut Encoded::default())?;
        let encoder = take_encoder(&mut first)?;
        *self.copies[0].lock() = first.try_clone()?;
        *self.copies[1].lock() = first;
        ledger.job.encoder = encoder;
        Ok(())
    }

    /// A copy of the pipeline as it is now, or its frozen form.
    pub fn pipeline(&self, is_frozen: bool) -> Result<Pipeline> {
        let encoder = |ledger: &Ledger<Predicting>| ledger.job.encoder.clone();
        self.with_state(encoder, |copy, encoder, _| {
            Ok(match is_frozen {
                true => Pipeline { encoder: Some(encoder.frozen()), ..copy.freeze()? },
                false => Pipeline { encoder: Some(encoder), ..copy.try_clone()? },
            })
        })
    }

    /// How the predictions that were served have done.
    pub fn evaluation(&self) -> Evaluation {
        self.learner.lock().metrics.evaluation(false)
    }

    /// The classes in the order of a prediction's columns. Of two, the second is the positive one.
    pub fn classes(&self) -> Arc<Vec<Label>> {
        self.ledger.lock().job.classes.labels().clone()
    }

    /// What its model learns from.
    pub fn task(&self) -> Task {
        self.free_copy(&self.ledger.lock()).model.task()
    }
}

/// Learns the labels that wait in a `pipeline`, unless quicker ones have passed them. Then they
/// are the slow ones, such as the events with no click, and a burst of those would bias the model.
fn settle_waiting(pipeline: &mut Pipeline) -> Result<()> {
    let is_in_order = pipeline.waiting.queue.line_ends.is_some();
    if pipeline.model.log_options.label_time.is_some() && !is_in_order {
        pipeline.waiting = Default::default();
    }
    // History takes them either way, because it has counted the quick ones.
    pipeline.learn_waiting(f64::INFINITY, &|| Ok(()))?;
    pipeline.waiting = Default::default();
    Ok(())
}

/// Leaves a blank one in its place.
fn take_encoder(pipeline: &mut Pipeline) -> Result<Encoder> {
    let (encoder, _) = pipeline.parts()?;
    let blank = Encoder::new(encoder.settings().clone(), encoder.layout())?;
    Ok(std::mem::replace(encoder, blank))
}

/// Refuses a `model` that cannot learn from feedback. Returns the kind of its predictions.
fn check_learns(model: &Model, default: Option<&Feedback>) -> Result<PredictionKind> {
    let kind = match (model.task(), Output::of_step(model.settings())) {
        (Task::Classification, Output::Probability) => PredictionKind::Probabilities,
        (Task::Classification, _) => PredictionKind::Scores,
        (Task::Regression, _) => PredictionKind::Values,
        (Task::Unsupervised, _) => {
            return Err(Error::Parameter(format!(
                "{} learns without labels, so it needs no feedback; call its learn_one",
                model.spec().name
            )));
        }
    };
    let quantity = if let Some(&Feedback::Quantity(quantity)) = default { quantity } else { 0.0 };
    model.check_event(Target::Values(&[quantity]), 1.0).map(|_| kind)
}
