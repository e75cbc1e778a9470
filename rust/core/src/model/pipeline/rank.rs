//! Scoring the candidates of one context, and choosing the best.

use std::cell::Cell;

use super::{Candidates, Catalogue, Pipeline};
use crate::base::parallel;
use crate::base::table::append_room;
use crate::data::dataset::Interrupt;
use crate::data::label::Label;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::encode::{ContextRow, Encoded, PartialRows, Refusal, SAMPLE_ROWS};
use crate::learn::context::ContextScoring;
use crate::learn::settings::Layout;
use crate::model::criterion::Criterion;
use crate::{Error, Result};

/// Merged records are encoded this many at a time.
const MERGED_AT_ONCE: usize = 256;
/// Threads share out a large catalogue in pieces of so many candidates.
const SHARED_AT_ONCE: usize = 8192;
/// A thread keeps buffers of up to about this size between requests.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Scratch {
    context: ContextRow,
    candidates: PartialRows,
    completed: Encoded,
    merged: Encoded,
    /// The learner's own columns.
    raw: Vec<f64>,
}

// Taken out during a call, because a signal handler may rank in the middle of that.
thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });

/// One call of [`Pipeline::score_candidates`].
struct Request<'a> {
    pipeline: &'a Pipeline,
    context: &'a RecordList,
    candidates: Candidates<'a>,
    criterion: &'a Criterion,
    interrupt: Interrupt<'a>,
}

impl Pipeline {
    /// Encodes a catalogue ahead of its first request, or refuses one that is of no use.
    pub fn prepare(&self, catalogue: &Catalogue) -> Result<()> {
        let encoder = self.encoder()?;
        encoder.check_candidates(catalogue.candidates().records)?;
        if !self.is_started() || !encoder.encodes_parts() || encoder.has_history() {
            return Ok(());
        }
        let rows = catalogue.rows(encoder);
        rows.refusal().map_or(Ok(()), |refusal| Err(refused(refusal.record, refusal)))
    }

    /// Replaces `scores` by that of each candidate when it is merged with the only record of
    /// `context`. A classifier's is of `label`, or else of its positive class.
    pub fn score_candidates(
        &self,
        context: &RecordList,
        candidates: Candidates,
        label: Option<&Label>,
        scores: &mut Vec<f64>,
        interrupt: Interrupt,
    ) -> Result<()> {
        scores.clear();
        if candidates.is_empty() {
            return self.encoder().map(drop);
        }
        if !self.is_started() {
            let mut sample = candidates.merged(context);
            sample.show(0..candidates.len().min(SAMPLE_ROWS));
            let mut list = RecordList::default();
            list.extend_from(&sample, 0..sample.len(), usize::MAX);
            let mut blank = self.clone();
            blank.start(&list)?;
            blank.prime(&list)?;
            return blank.score_candidates(context, candidates, label, scores, interrupt);
        }
        let criterion = &self.model.criterion(label)?;
        let request = Request { pipeline: self, context, candidates, criterion, interrupt };
        if candidates.len() <= SHARED_AT_ONCE || candidates.catalogue.is_none() {
            return request.score(scores);
        }
        let indices = Vec::from_iter((0..candidates.len()).map(|at| candidates.index(at) as u32));
        // Whole pieces, so that their bounds are the same at any thread count.
        let share = indices.len().div_ceil(parallel::threads()).next_multiple_of(SHARED_AT_ONCE);
        let parts = indices.chunks(share).zip(append_room(scores, indices.len()).chunks_mut(share));
        parallel::each(parts, |(indices, out)| {
            let mut own = Vec::new();
            for (piece, out) in indices.chunks(SHARED_AT_ONCE).zip(out.chunks_mut(SHARED_AT_ONCE)) {
                Request { candidates: candidates.pick(piece)?, ..request }.score(&mut own)?;
                out.copy_from_slice(&own);
            }
            Ok(())
        })
    }

    /// Refuses `candidates` whose `scores` tie because the model knows none of their columns.
    pub fn check_ties(&self, candidates: Candidates, scores: &[f64]) -> Result<()> {
        if scores.len() < 2 || scores.iter().any(|&score| score != scores[0]) {
            return Ok(());
        }
        let records = candidates.records;
        if candidates.catalogue.is_some() {
            return self.encoder()?.check_candidates(records);
        }
        // A list that is reused still names the fields of earlier requests.
        let mut is_used = vec![false; records.fields().len()];
        (0..records.len()).for_each(|at| records.visit(at, |field, _| is_used[field] = true));
        let mut used = RecordList::default();
        for (name, _) in records.fields().iter().zip(is_used).filter(|&(_, is_used)| is_used) {
            used.field(name.as_bytes());
        }
        self.encoder()?.check_candidates(&used)
    }

    /// Whether the size of a context hardly bears on the time that each candidate takes.
    pub fn ranks_by_candidate_alone(&self) -> bool {
        let is_plain = self.encoder.as_ref().is_some_and(|encoder| {
            let settings = encoder.settings();
            encoder.layout() == Layout::Hashed
                && settings.interactions.is_empty()
                && settings.history.is_empty()
        });
        let learner = self.model.learner();
        is_plain && learner.is_some_and(|own| own.ability::<dyn ContextScoring>().is_some())
    }
}

impl Request<'_> {
    fn score(&self, scores: &mut Vec<f64>) -> Result<()> {
        scores.clear();
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let outcome = match self.score_parts(&mut scratch, scores) {
            Ok(false) => self.score_merged(&mut scratch, scores),
            outcome => outcome.map(drop),
        };
        if scratch.candidates.bytes() + scratch.merged.bytes() <= KEPT_BYTES {
            SCRATCH.set(Some(scratch));
        }
        outcome
    }

    /// Encodes and scores the context once. Returns false where only merged records will do.
    fn score_parts(&self, scratch: &mut Scratch, scores: &mut Vec<f64>) -> Result<bool> {
        let Self { pipeline, context, candidates, criterion, interrupt } = self;
        let (encoder, model) = (pipeline.encoder()?, &pipeline.model);
        if !encoder.encodes_parts() {
            return Ok(false);
        }
        let kept;
        let rows = if encoder.has_history() {
            let merged = candidates.merged(context);
            if merged.overlaps()
                || !encoder.encode_candidates_with_history(merged, &mut scratch.candidates)
            {
                return Ok(false);
            }
            &scratch.candidates
        } else if let Some(catalogue) = candidates.catalogue {
            kept = catalogue.rows(encoder);
            &kept
        } else {
            encoder.encode_candidates(candidates.records, &mut scratch.candidates);
            &scratch.candidates
        };
        if !encoder.encode_context(context, rows, &mut scratch.context) {
            return Ok(false);
        }
        let started = model.started()?;
        let shared = (scratch.context.row(), started.shape.views);
        // With history, only the picked candidates have rows.
        let row_of = |at: usize| if encoder.has_history() { at } else { candidates.index(at) };
        while scores.len() < candidates.len() {
            let rest = (scores.len()..candidates.len()).map(row_of);
            if !encoder.complete_candidates(&scratch.context, rows, rest, &mut scratch.completed) {
                return Ok(false);
            }
            let (own, raw) = (scratch.completed.rows(), &mut scratch.raw);
            raw.resize(own.len() * criterion.width, 0.0);
            started.learner.predict_in_context(criterion.output, shared, own, raw)?;
            self.append(raw, scores);
            interrupt()?;
        }
        Ok(true)
    }

    fn score_merged(&self, scratch: &mut Scratch, scores: &mut Vec<f64>) -> Result<()> {
        let Self { pipeline, context, candidates, criterion, interrupt } = self;
        let Scratch { merged: block, raw, .. } = scratch;
        let mut merged = candidates.merged(context);
        scores.clear();
        for first in (0..candidates.len()).step_by(MERGED_AT_ONCE) {
            merged.show(first..candidates.len().min(first + MERGED_AT_ONCE));
            if let Err(error) = pipeline.encode_checked(&merged, first, block) {
                let name = |own: &Refusal| refused(candidates.index(first + own.record), own);
                return Err(block.refused().first().map_or(error, name));
            }
            raw.resize(merged.len() * criterion.width, 0.0);
            pipeline.model.started()?.learner.predict(criterion.output, block.rows(), raw)?;
            self.append(raw, scores);
            interrupt()?;
        }
        Ok(())
    }

    fn append(&self, raw: &mut [f64], scores: &mut Vec<f64>) {
        self.pipeline.model.correct_odds(self.criterion.output, raw);
        self.criterion.append(raw, scores);
    }
}

fn refused(index: usize, refusal: &Refusal) -> Error {
    Error::Input(format!("candidate {index}: {}", refusal.cause))
}

/// The positions of the `k` highest scores, best first. Of equal ones, the earlier comes first.
pub fn best(scores: &[f64], k: usize) -> Vec<u32> {
    // Integers that fall as the score rises, and then rise with the position.
    let key = |(position, score): (u32, &f64)| {
        let bits = (score + 0.0).to_bits();
        let falling = if bits >> 63 == 1 { bits } else { !bits ^ 1 << 63 };
        u128::from(falling) << 32 | u128::from(position)
    };
    let mut keys: Vec<u128> = (0..).zip(scores).map(key).collect();
    if k < keys.len() {
        keys.select_nth_unstable(k);
        keys.truncate(k);
    }
    keys.sort_unstable();
    keys.iter().map(|&key| key as u32).collect()
}
