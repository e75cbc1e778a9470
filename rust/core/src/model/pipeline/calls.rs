//! Calls on raw records. Each succeeds whole, or changes neither encoder nor learner.

use std::ops::Range;

use super::Pipeline;
use crate::data::batch::Batch;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::data::label::Label;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::data::rows::Rows;
use crate::encode::{Encoded, Encoder, SAMPLE_ROWS};
use crate::learn::learner::Output;
use crate::learn::settings::{Call, Task};
use crate::model::{Model, Predictions, Target};
use crate::{Error, Result};

/// A block of [`Records`] of any type.
pub trait AnyRecords {
    /// The number of records.
    fn count(&self) -> usize;
    /// [`Encoder::learn`].
    fn learn(&self, encoder: &mut Encoder, out: &mut Encoded, weights: Option<&[f64]>);
    /// [`Encoder::transform`].
    fn transform(&self, encoder: &Encoder, out: &mut Encoded);
    /// [`RecordList::extend_from`].
    fn copy_to(&self, list: &mut RecordList, records: Range<usize>);
}

impl<R: Records> AnyRecords for R {
    fn count(&self) -> usize {
        self.len()
    }

    fn learn(&self, encoder: &mut Encoder, out: &mut Encoded, weights: Option<&[f64]>) {
        encoder.learn(self, out, weights);
    }

    fn transform(&self, encoder: &Encoder, out: &mut Encoded) {
        encoder.transform(self, out);
    }

    fn copy_to(&self, list: &mut RecordList, records: Range<usize>) {
        list.declare(self.fields());
        list.extend_from(self, records, usize::MAX);
    }
}

/// Receives the blocks of a call in order.
pub type Visit<'a> = &'a mut dyn FnMut(&dyn AnyRecords) -> Result<()>;
/// The records of a call: it hands each block to the visitor.
pub type Stream<'a> = &'a mut dyn FnMut(Visit) -> Result<()>;

fn unequal_lengths(records: String, rows: usize) -> Error {
    Error::Input(format!(
        "inconsistent numbers of samples: X has {records} records, and y or sample_weight has {rows}"
    ))
}

impl Encoder {
    /// Learns the encoder's own state from a stream, with the weights of `data`, and hands on each
    /// completed block with its rows. `sized` says that `data` is as long as the stream must be.
    pub fn learn_stream(
        &mut self,
        stream: Stream,
        (data, sized): (&Dataset, bool),
        mut visit: impl FnMut(&Self, &mut Encoded, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut encoded, mut room, mut done) = (Encoded::default(), DatasetBlock::default(), 0);
        let (mut head, mut sample) = (RecordList::default(), RecordList::default());
        let mut learn = |encoder: &mut Self, block: &dyn AnyRecords, first: usize| {
            let rows = first..first + block.count();
            block.learn(encoder, &mut encoded, data.block(rows.clone(), &mut room)?.weights);
            encoded.check(Some(first))?;
            visit(encoder, &mut encoded, rows)
        };
        stream(&mut |block| {
            (data.interrupt)()?;
            let rows = done..done + block.count();
            if rows.end > data.matrix.len() {
                return Err(unequal_lengths(format!("at least {}", rows.end), data.matrix.len()));
            }
            done = rows.end;
            if self.is_started() {
                return learn(self, block, rows.start);
            }
            block.copy_to(&mut head, 0..rows.len());
            let mut room = DatasetBlock::default();
            let batch = data.block(rows.clone(), &mut room)?;
            let counted = rows.clone().filter(|row| batch.weight(row - rows.start) > 0.0);
            sample.declare(head.fields());
            sample.extend_from(&head, counted.take(SAMPLE_ROWS - sample.len()), usize::MAX);
            if sample.len() < SAMPLE_ROWS {
                return Ok(());
            }
            self.start(&sample)?;
            learn(self, &std::mem::take(&mut head), 0)
        })?;
        if sized && done < data.matrix.len() {
            return Err(unequal_lengths(done.to_string(), data.matrix.len()));
        }
        if self.is_started() || sample.is_empty() {
            return Ok(());
        }
        self.start(&sample)?;
        learn(self, &head, 0)
    }

    /// Hands on the rows of each block of a stream, encoded for prediction.
    pub fn each_block(
        &self,
        stream: Stream,
        mut visit: impl FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let (mut encoded, mut done) = (Encoded::default(), 0);
        stream(&mut |block| {
            block.transform(self, &mut encoded);
            encoded.check(Some(done))?;
            done += block.count();
            visit(encoded.rows())
        })
    }
}

/// Feeds a model in a call that may yet be refused. Blocks wait until the call is known to be
/// good, or until they take more memory than the copy of the model that lets it be undone.
struct Feeder<'a> {
    model: &'a mut Model,
    data: &'a Dataset<'a>,
    labels: &'a [Label],
    /// The classes that join before the first row.
    announced: &'a [Label],
    before: Option<&'a mut Predictions>,
    waiting: Vec<(Encoded, Range<usize>)>,
    waiting_bytes: usize,
    undo: Option<Model>,
    room: DatasetBlock,
}

impl Feeder<'_> {
    fn accept(&mut self, encoder: &Encoder, block: &mut Encoded, rows: Range<usize>) -> Result<()> {
        if self.model.shape().is_none() {
            self.undo = Some(self.model.clone());
            self.model.start(encoder.shape(self.data.target_len()))?;
        }
        if self.undo.is_none() && self.waiting_bytes <= self.model.bytes() {
            self.waiting_bytes += block.bytes();
            self.waiting.push((std::mem::take(block), rows));
            return Ok(());
        }
        if self.undo.is_none() {
            self.undo = Some(self.model.try_clone()?);
        }
        self.flush()?;
        self.feed(block, rows)
    }

    fn flush(&mut self) -> Result<()> {
        if self.model.shape().is_none() {
            return Ok(());
        }
        if self.model.task() == Task::Classification {
            let all = !self.announced.is_empty();
            self.model.check_classes(self.labels.len(), Call::PartialFit, self.labels, all)?;
        }
        for label in std::mem::take(&mut self.announced) {
            self.model.add_class(label)?;
        }
        let waiting = std::mem::take(&mut self.waiting);
        waiting.into_iter().try_for_each(|(block, rows)| self.feed(&block, rows))
    }

    fn feed(&mut self, block: &Encoded, rows: Range<usize>) -> Result<()> {
        let batch = Batch { rows: block.rows(), ..self.data.block(rows.clone(), &mut self.room)? };
        let Some(before) = &mut self.before else {
            return self.model.learn_block(batch, self.labels, &mut []);
        };
        let output = Output::of_step(self.model.settings());
        before.columns = self.model.columns(output, self.labels.len())?;
        before.values.resize(rows.end * before.columns, 0.0);
        self.model.learn_block(
            batch,
            self.labels,
            &mut before.values[rows.start * before.columns..],
        )
    }
}

impl Pipeline {
    /// [`Model::learn`] in one pass over raw records. `data` holds the targets and weights beside
    /// a stand-in matrix, which is as long as the stream if `sized`.
    pub fn learn(
        &mut self,
        call: Call,
        stream: Stream,
        (mut data, sized): (Dataset, bool),
        declared: &[Label],
        before: Option<&mut Predictions>,
    ) -> Result<()> {
        self.model.check_learns(data.target_len())?;
        let (mut encoder, mut classes) = (self.encoder()?.clone(), self.model.classes().clone());
        if self.model.task() == Task::Classification {
            declared.iter().try_for_each(|label| classes.insert(label).map(drop))?;
            let found = data.find_classes(&mut classes)?;
            data.code_classes(&found, |label| classes.labels().partition_point(|l| l < label));
        }
        let labels = classes.labels();
        let announces = |label: &&Label| call == Call::Fit || declared.contains(label);
        let announced: Vec<Label> = labels.iter().filter(announces).cloned().collect();
        let mut feeder = Feeder {
            model: &mut self.model,
            data: &data,
            labels,
            announced: &announced,
            before,
            waiting: Vec::new(),
            waiting_bytes: 0,
            undo: None,
            room: DatasetBlock::default(),
        };
        let accept = |encoder: &_, block: &mut _, rows| feeder.accept(encoder, block, rows);
        let outcome =
            encoder.learn_stream(stream, (&data, sized), accept).and_then(|()| feeder.flush());
        match (&outcome, feeder.undo) {
            (Ok(()), _) => self.encoder = Some(encoder),
            (Err(_), Some(undo)) => self.model = undo,
            (Err(_), None) => {}
        }
        outcome
    }

    /// Learns the only record of a started pipeline's `event`, which [`Encoder::encode`] has just
    /// begun in `block`.
    #[inline]
    pub fn learn_one(
        &mut self,
        event: &impl Records,
        target: Target,
        weight: f64,
        block: &mut Encoded,
    ) -> Result<()> {
        let (encoder, model) = self.parts()?;
        // All that the model could refuse, before the encoder changes.
        let slot = model.check_event(target, weight)?;
        encoder.commit(event, block, (weight == 0.0).then_some(&[0.0]));
        block.check(None)?;
        model.learn_event(block.rows().row(0), target, slot, weight)
    }

    /// Completes for prediction the one row that [`Encoder::encode`] has just begun in `block`.
    #[inline]
    pub fn fill_one(&self, block: &mut Encoded) -> Result<()> {
        self.encoder()?.fill(block);
        block.check(None)
    }
}
