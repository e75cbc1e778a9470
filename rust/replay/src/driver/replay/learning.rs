//! One model's turn at a block: it predicts and learns, and its frozen copy predicts beside it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use onepass_core::Result;
use onepass_core::data::dataset::Interrupt;
use onepass_core::model::Model;
use parking_lot::Mutex;

use super::block::{ClassSpan, EncodedSteps, PreparedBlock};
use super::snapshots::FrozenPart;
use super::state::RunningModel;
use crate::driver::labels::Setup;
use crate::output::prediction_columns;

/// A slow learner is asked to stop after at most this many rows.
const ROWS_PER_CHECK: usize = 1024;

/// One model's predictions for the good rows of a [`ClassSpan`].
#[derive(Default)]
pub struct SpanPredictions {
    pub values: Vec<f64>,
    /// Their number per row.
    pub columns: usize,
    /// Those of its frozen copy, for the sampled rows. Some lack if no copy fitted in memory.
    pub frozen: Vec<f64>,
}

/// The same for a block.
#[derive(Default)]
pub struct Predictions {
    pub spans: Vec<SpanPredictions>,
    pub seconds: f64,
    /// The frozen copies that are held, until a later stage takes them.
    pub held: Mutex<Vec<Option<Arc<Model>>>>,
}

impl RunningModel {
    pub fn take_block(
        &mut self,
        setup: &Setup,
        prepared: &PreparedBlock,
        out: &mut Predictions,
        interrupt: Interrupt,
    ) -> Result<()> {
        let start = Instant::now();
        let own = &prepared.by_encoder[self.encoder];
        let is_scheduled = setup.options.update_every.is_some();
        out.spans.resize_with(prepared.spans.len(), Default::default);
        for (span, out) in prepared.spans.iter().zip(&mut out.spans) {
            out.columns = prediction_columns(&self.model, span.classes.len())?;
            out.values.clear();
            out.frozen.clear();
        }

        let mut first = 0;
        for index in 0..=own.frozen.refreshes.len() {
            let refresh = own.frozen.refreshes.get(index);
            let steps = first..refresh.map_or(own.steps.actions.len(), |refresh| refresh.step);
            first = steps.end;
            for (span, out) in prepared.spans.iter().zip(&mut out.spans) {
                if let Some(part) = own.frozen.parts.get(index) {
                    let rows = overlap(&part.rows, own.frozen.among(&span.records));
                    self.score_frozen(part, rows, span, &mut out.frozen)?;
                }
                let steps = overlap(&steps, own.steps.of_rows(span.records.clone()));
                for first in steps.clone().step_by(ROWS_PER_CHECK) {
                    interrupt()?;
                    self.take_steps(own, first..steps.end.min(first + ROWS_PER_CHECK), span, out)?;
                }
            }
            if let Some(refresh) = refresh {
                interrupt()?;
                self.refresh(is_scheduled)?;
                out.held.get_mut().extend(refresh.is_held.then(|| self.snapshot.clone()));
            }
        }

        for (span, out) in prepared.spans.iter().zip(&mut out.spans) {
            match is_scheduled {
                true => std::mem::swap(&mut out.values, &mut out.frozen),
                false => prepared.keep_good_rows(span, out.columns, &mut out.values),
            }
        }
        out.seconds = start.elapsed().as_secs_f64();
        Ok(())
    }

    fn take_steps(
        &mut self,
        own: &EncodedSteps,
        steps: Range<usize>,
        ClassSpan { classes, .. }: &ClassSpan,
        out: &mut SpanPredictions,
    ) -> Result<()> {
        let classes = if self.model.is_detector() { &[] } else { &classes[..] };
        let actions = &own.steps.actions[steps.clone()];
        let batch = own.batch(self.model.target_len()).slice(steps);
        let written = out.values.len();
        let scored = actions.iter().filter(|action| action.scores()).count();
        out.values.resize(written + scored * out.columns, 0.0);
        let out = &mut out.values[written..];
        if self.model.is_frozen() {
            self.model.scorer(Some(self.output()), classes)?.write(batch.rows, out)
        } else if own.late_rows.is_some() {
            self.model.learn_late(batch, actions, &mut self.notes, classes, out)
        } else {
            self.model.learn_block(batch, classes, out)
        }
    }

    /// A run does not fail for want of a copy that only its frozen metrics need.
    fn refresh(&mut self, is_needed: bool) -> Result<()> {
        self.snapshot = None;
        match self.model.freeze() {
            Err(error) if is_needed => return Err(error),
            copy => self.snapshot = copy.ok().map(Arc::new),
        }
        Ok(())
    }

    fn score_frozen(
        &self,
        part: &FrozenPart,
        rows: Range<usize>,
        span: &ClassSpan,
        out: &mut Vec<f64>,
    ) -> Result<()> {
        let Some(copy) = self.snapshot.as_ref().filter(|_| !rows.is_empty()) else { return Ok(()) };
        let rows =
            part.encoded.rows().slice(rows.start - part.rows.start..rows.end - part.rows.start);
        let mut buffer = Vec::new();
        copy.scorer(Some(self.output()), &span.classes)?.append(copy.padded(rows, &mut buffer), out)
    }
}

fn overlap(first: &Range<usize>, second: Range<usize>) -> Range<usize> {
    first.start.max(second.start)..first.end.min(second.end)
}
