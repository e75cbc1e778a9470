//! Calls on raw records. Each succeeds whole, or changes neither encoder nor learner.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Pipeline, check_targets};
use crate::base::memory;
use crate::data::dataset::Interrupt;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::data::rows::{Array, Matrix, Rows};
use crate::data::supervision::Supervision;
use crate::encode::{Arrival, Encoded, Encoder, Outcome, SAMPLE_ROWS};
use crate::learn::learner::Learner;
use crate::learn::settings::{Call, Layout, Shape};
use crate::model::{LearnCall, MatrixRows, Model, RowBlock, RowStream, Target};
use crate::{Error, Result};

/// A block of [`Records`] of any type.
pub trait AnyRecords {
    /// The number of records.
    fn count(&self) -> usize;
    /// [`Encoder::encode`].
    fn encode(&self, encoder: &Encoder, out: &mut Encoded);
    /// [`Encoder::commit`].
    fn commit(&self, encoder: &mut Encoder, out: &mut Encoded, weights: Option<&[f64]>);
    /// [`Encoder::transform`].
    fn transform(&self, encoder: &Encoder, out: &mut Encoded);
    /// [`Pipeline::encode_checked`].
    fn encode_checked(&self, pipeline: &Pipeline, first: usize, out: &mut Encoded) -> Result<()>;
    /// [`RecordList::extend_from`].
    fn copy_to(&self, list: &mut RecordList, records: Range<usize>);
}

impl<R: Records> AnyRecords for R {
    fn count(&self) -> usize {
        self.len()
    }

    fn encode(&self, encoder: &Encoder, out: &mut Encoded) {
        encoder.encode(self, out);
    }

    fn commit(&self, encoder: &mut Encoder, out: &mut Encoded, weights: Option<&[f64]>) {
        encoder.commit(self, out, weights);
    }

    fn transform(&self, encoder: &Encoder, out: &mut Encoded) {
        encoder.transform(self, out);
    }

    fn encode_checked(&self, pipeline: &Pipeline, first: usize, out: &mut Encoded) -> Result<()> {
        pipeline.encode_checked(self, first, out)
    }

    fn copy_to(&self, list: &mut RecordList, records: Range<usize>) {
        list.declare(self.fields());
        list.extend_from(self, records, usize::MAX);
    }
}

/// The records of a call, a block at a time.
pub trait RecordStream {
    /// The next block.
    fn next(&mut self) -> Result<Option<&dyn AnyRecords>>;
}

/// Records on their way to a learner, through its encoder.
struct EncodedRows<'a> {
    encoder: &'a mut Encoder,
    records: &'a mut dyn RecordStream,
    /// Blocks that were encoded before they were asked for.
    ahead: VecDeque<Encoded>,
    current: Encoded,
    /// The records so far.
    count: usize,
}

impl<'a> EncodedRows<'a> {
    fn new(encoder: &'a mut Encoder, records: &'a mut dyn RecordStream) -> Self {
        let (ahead, current, count) = Default::default();
        Self { encoder, records, ahead, current, count }
    }

    /// Starts the encoder on the leading records that have weight, if there are any.
    fn start(&mut self, supervision: &Supervision) -> Result<()> {
        let (mut head, mut sample) = (RecordList::default(), RecordList::default());
        let mut weights = Vec::new();
        while sample.len() < SAMPLE_ROWS
            && let Some(block) = self.records.next()?
        {
            let rows = advance(&mut self.count, block.count(), supervision)?;
            block.copy_to(&mut head, 0..rows.len());
            let weights = supervision.weights(rows.clone(), &mut weights)?;
            let counts =
                |row: &usize| weights.is_none_or(|weights| weights[row - rows.start] > 0.0);
            let wanted = rows.clone().filter(counts).take(SAMPLE_ROWS - sample.len());
            sample.declare(head.fields());
            sample.extend_from(&head, wanted, usize::MAX);
        }
        if sample.is_empty() {
            return supervision.check_len(self.count);
        }
        self.encoder.start(&sample)?;
        let mut block = Encoded::default();
        learn_block(self.encoder, &head, 0..head.len(), supervision, &mut block)?;
        self.ahead.push_back(block);
        Ok(())
    }

    /// Encodes the next block as the current one, or returns false at the end.
    fn encode(&mut self, supervision: &Supervision) -> Result<bool> {
        let Some(block) = self.records.next()? else {
            return supervision.check_len(self.count).map(|()| false);
        };
        let rows = advance(&mut self.count, block.count(), supervision)?;
        learn_block(self.encoder, block, rows, supervision, &mut self.current).map(|()| true)
    }

    /// Makes the next block the current one, or returns false at the end.
    fn advance(&mut self, supervision: &Supervision) -> Result<bool> {
        let Some(block) = self.ahead.pop_front() else { return self.encode(supervision) };
        self.current = block;
        Ok(true)
    }

    /// All the dense rows that are left, each as wide as the last.
    fn gather(&mut self, call: &LearnCall) -> Result<Vec<f64>> {
        let mut blocks = Vec::new();
        while self.advance(&call.supervision)? {
            (call.interrupt)()?;
            if let Rows::Dense64(rows) = self.current.rows() {
                memory::require_values::<f64>(rows.values.len())?;
                blocks.push((rows.values.to_vec(), rows.width));
            }
        }
        let width = self.encoder.shape(0).width;
        let mut all = memory::filled(self.encoder.layout().blank(), self.count * width)?;
        let rows = blocks.iter().flat_map(|(values, width)| values.chunks_exact(*width));
        for (row, out) in rows.zip(all.chunks_exact_mut(width)) {
            out[..row.len()].copy_from_slice(row);
        }
        Ok(all)
    }
}

/// Lets the encoder learn from the `records` that are these `rows` of a call.
fn learn_block(
    encoder: &mut Encoder,
    records: &dyn AnyRecords,
    rows: Range<usize>,
    supervision: &Supervision,
    out: &mut Encoded,
) -> Result<()> {
    let mut weights = Vec::new();
    let weights = supervision.weights(rows.clone(), &mut weights)?;
    records.encode(encoder, out);
    if encoder.has_history() {
        check_targets(encoder, supervision.target_len())?;
        let mut targets = Vec::new();
        let (targets, classes) = match encoder.label_feature() {
            Some(_) => supervision.given(rows.clone(), &mut targets)?,
            None => Default::default(),
        };
        let outcome = |record: usize| match (targets.get(record), classes) {
            _ if weights.is_some_and(|weights| weights[record] == 0.0) => Outcome::Omitted,
            (None, _) => Outcome::Unlabelled,
            (Some(&code), Some(classes)) => Outcome::Class(&classes[code as usize]),
            (Some(&value), None) => Outcome::Quantity(value),
        };
        encoder.observe(out, &|record| (outcome(record), Arrival::Prompt))?;
    }
    records.commit(encoder, out, weights);
    out.check(Some(rows.start))
}

/// Adds `len` records to `count` and returns their numbers, unless the targets have ended.
fn advance(count: &mut usize, len: usize, supervision: &Supervision) -> Result<Range<usize>> {
    *count += len;
    match supervision.rows() {
        Some(rows) if *count > rows => Err(Error::Input(format!(
            "inconsistent numbers of samples: X has at least {count} records, and y or \
             sample_weight has {rows}"
        ))),
        _ => Ok(*count - len..*count),
    }
}

impl RowStream for EncodedRows<'_> {
    fn shape(&mut self, _: &Model, supervision: &Supervision) -> Result<Option<Shape>> {
        if !self.encoder.is_started() {
            self.start(supervision)?;
        }
        Ok(self.encoder.is_started().then(|| self.encoder.shape(supervision.target_len())))
    }

    fn check_ahead(&mut self, learner: &dyn Learner, supervision: &Supervision) -> Result<bool> {
        let mut bytes = 0;
        while self.encode(supervision)? {
            let is_over_budget = bytes > learner.bytes();
            bytes += self.current.bytes();
            self.ahead.push_back(std::mem::take(&mut self.current));
            if is_over_budget {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn next(&mut self, _: &dyn Learner, supervision: &Supervision) -> Result<Option<RowBlock<'_>>> {
        let has_more = self.advance(supervision)?;
        Ok(has_more.then(|| RowBlock { rows: self.current.rows(), unchecked: None }))
    }
}

impl Pipeline {
    /// [`Model::learn`] in one pass over raw records. Coded rows cannot be fitted apart, as an
    /// array has no missing values, so they are gathered here for a `fit` that wants them whole.
    pub fn learn(&mut self, records: &mut dyn RecordStream, call: LearnCall) -> Result<()> {
        let (encoder, model) = self.parts()?;
        encoder.transact(call.is_on_copy, |encoder| {
            let gathers = call.call == Call::Fit
                && encoder.layout() == Layout::Coded
                && model.settings().feeding().takes_whole(Call::Fit);
            let mut rows = EncodedRows::new(encoder, records);
            if !gathers || rows.shape(model, &call.supervision)?.is_none() {
                return model.learn(&mut rows, call);
            }
            let values = rows.gather(&call)?;
            let shape = encoder.shape(call.supervision.target_len());
            let matrix = Matrix::Array(Array::of(&values, shape.width));
            model.learn(&mut MatrixRows::encoded(&matrix, shape), call)
        })
    }

    /// Lets the encoder alone learn from the records, and hands `take` their rows.
    pub fn learn_encoder(
        &mut self,
        records: &mut dyn RecordStream,
        supervision: &Supervision,
        interrupt: Interrupt,
        mut take: impl FnMut(Rows),
    ) -> Result<()> {
        let (encoder, model) = self.parts()?;
        encoder.transact(false, |encoder| {
            let mut rows = EncodedRows::new(encoder, records);
            rows.shape(model, supervision)?;
            while rows.advance(supervision)? {
                take(rows.current.rows());
                interrupt()?;
            }
            model.inputs = encoder.is_started().then(|| encoder.shape(0).inputs);
            Ok(())
        })
    }

    /// Encodes records that are to be scored, or refuses them if they are not of the kind that
    /// was learned from. `first` is the row at which they begin.
    #[inline]
    pub fn encode_checked(
        &self,
        records: &impl Records,
        first: usize,
        block: &mut Encoded,
    ) -> Result<()> {
        let encoder = self.encoder()?;
        records.header().map_or(Ok(()), |header| encoder.check_table(header))?;
        encoder.encode(records, block);
        self.complete(records, Some(first), block)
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
        let outcome = match target {
            _ if weight == 0.0 => Outcome::Omitted,
            Target::Class(label) => Outcome::Class(label),
            Target::Values(&[value]) => Outcome::Quantity(value),
            Target::Values(_) => Outcome::Unlabelled,
        };
        encoder.check_outcome(outcome)?;
        encoder.commit(event, block, (weight == 0.0).then_some(&[0.0]));
        block.check(None)?;
        model.widen(block.rows().dense_width())?;
        // Last, so that a refused event leaves no trace in history.
        encoder.observe(block, &|_| (outcome, Arrival::Prompt))?;
        model.learn_event(block.rows().row(0), target, slot, weight)
    }

    /// Completes for prediction the rows that [`Encoder::encode`] has just begun in `block`.
    #[inline]
    pub fn complete(
        &self,
        records: &impl Records,
        first: Option<usize>,
        block: &mut Encoded,
    ) -> Result<()> {
        let encoder = self.encoder()?;
        encoder.fill(records, block);
        encoder.refuse_unknown(records, block, self.model.rows_learned());
        block.check(first)
    }
}
