//! A pipeline's waiting labels, outside a replay.

use std::sync::Arc;

use super::Pipeline;
use crate::Result;
use crate::data::dataset::Interrupt;
use crate::data::label::Label;
use crate::data::late_labels::{StepRows, Steps, Waiting};
use crate::encode::Encoder;
use crate::model::Clock;

/// Waiting labels are learned this many at a time.
const RELEASED_AT_ONCE: usize = 1024;

impl Pipeline {
    /// The classes that it has learned, then those of its waiting labels.
    pub fn met_classes(&self) -> impl Iterator<Item = &Label> {
        self.model.classes().labels().iter().chain(&self.waiting.classes)
    }

    /// Takes in the last group of a log, to which no more rows will come. Late labels go on waiting.
    pub fn end_group(&mut self) -> Result<()> {
        self.encoder.iter_mut().try_for_each(Encoder::end_group)?;
        match self.model.log_options.clock() {
            None => self.learn_waiting(f64::INFINITY, &|| Ok(())),
            Some(_) => Ok(()),
        }
    }

    /// Learns the waiting labels that have arrived by `now`.
    pub fn learn_waiting(&mut self, now: f64, interrupt: Interrupt) -> Result<()> {
        self.encoder.iter_mut().try_for_each(|encoder| encoder.release_labels(now))?;
        let Waiting { queue, rows, notes, classes } = &mut self.waiting;
        let blank = self.model.settings().layout().blank();
        let mut steps = Steps::default();
        let mut gathered = StepRows::default();
        loop {
            interrupt()?;
            steps.clear();
            queue.release(now, RELEASED_AT_ONCE, &mut steps);
            if steps.actions.is_empty() {
                break;
            }
            Arc::make_mut(rows).gather(None, &steps, blank, &mut gathered)?;
            let batch = steps.batch(gathered.rows(), self.model.target_len());
            let classes = if self.model.is_detector() { &[] } else { &classes[..] };
            self.model.learn_late(batch, &steps.actions, notes, classes, &mut [])?;
        }
        let Waiting { queue, rows, notes, classes } = std::mem::take(&mut self.waiting);
        self.waiting = Waiting::new(queue, Arc::unwrap_or_clone(rows), &classes).with_notes(notes);
        Ok(())
    }

    /// Takes in the waiting labels of the rows that `other` has scored since `start`.
    pub(super) fn merge_waiting(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        let shared = start.map_or(0, |start| start.waiting.queue.rows);
        let own_rows = self.waiting.queue.rows as f64 - shared as f64;
        let clocks = [&*self, other].map(|pipeline| pipeline.model.log_options.clock());
        self.waiting.append(&other.waiting, shared, |due| match clocks {
            [Some(Clock::Time), Some(Clock::Time)] => due,
            [Some(Clock::Rows), Some(Clock::Rows)] => due + own_rows,
            _ => f64::NEG_INFINITY,
        })
    }
}
