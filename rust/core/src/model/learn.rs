//! Feeding a learner a block of a stream, or one event, while new classes may join.

use std::ops::Range;

use super::Model;
use super::columns::Columns;
use crate::data::batch::{Batch, Example};
use crate::data::label::Label;
use crate::data::rows::{Row, check_values};
use crate::data::supervision::{check_counts, check_weights};
use crate::learn::abilities::{FusedValidation, WholeSetFitting};
use crate::learn::settings::{Call, Task};
use crate::{Error, Result};

/// The target of one event.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// A class.
    Class(&'a Label),
    /// A regressor's values, or none for an unsupervised learner.
    Values(&'a [f64]),
}

impl Target<'_> {
    /// How many numbers the learner receives.
    #[inline]
    pub fn columns(&self) -> usize {
        match self {
            Self::Class(_) => 1,
            Self::Values(values) => values.len(),
        }
    }
}

impl Model {
    #[inline]
    pub(super) fn check_stream(&self) -> Result<()> {
        self.spec.check_streams()?;
        let Some(obstacle) = self.settings().stream_obstacle() else { return Ok(()) };
        let Some(learner) = self.learner() else { return Ok(()) };
        match learner.ability::<dyn WholeSetFitting>() {
            Some(fitting) if fitting.has_cleared_obstacle() => Ok(()),
            _ => Err(Error::Parameter(obstacle.into())),
        }
    }

    /// Follows an encoder whose dense rows have grown to `width`. The model must be started.
    #[inline]
    pub(super) fn widen(&mut self, width: usize) -> Result<()> {
        let shape = &self.started()?.shape;
        if width > shape.width {
            let shape = shape.widened(width);
            self.learner_mut()?.widen(&shape)?;
            self.intervals.iter_mut().for_each(|intervals| intervals.widen(&shape));
            self.started.iter_mut().for_each(|started| started.shape = shape.clone());
        }
        Ok(())
    }

    /// Announces a class, if it is new, and returns its slot.
    pub fn add_class(&mut self, label: &Label) -> Result<usize> {
        if let Some(slot) = self.classes.slot(label) {
            return Ok(slot);
        }
        self.check_thawed()?;
        self.check_new_class(label)?;
        let slot = self.classes.labels().len();
        self.classes.check_insert(label)?;
        self.learner_mut()?.add_class(slot, label)?;
        self.classes.insert(label)
    }

    fn check_new_class(&self, label: &Label) -> Result<()> {
        let count = self.classes.labels().len() + 1;
        self.check_classes(count, Call::PartialFit, std::slice::from_ref(label), false)
    }

    /// Predicts and learns the next checked rows of a stream, in order. The model must be started.
    ///
    /// A row of weight 0 is only predicted, and its target is not read. A classifier's targets are
    /// positions in `labels`, which lists every known class and any new ones, in any order; a new
    /// class joins at its first row. Unless `before` is empty it receives
    /// [`Self::columns`]`(Output::of_step(..), labels.len())` numbers per row, in that order.
    pub fn learn_block(
        &mut self,
        batch: Batch,
        labels: &[Label],
        before: &mut [f64],
    ) -> Result<()> {
        self.learn_rows(batch, labels, before, None)
    }

    /// Rows that are `unchecked` come with their check, to be run if the learner cannot validate them.
    pub(super) fn learn_rows(
        &mut self,
        batch: Batch,
        labels: &[Label],
        before: &mut [f64],
        mut unchecked: Option<&dyn Fn() -> Result<()>>,
    ) -> Result<()> {
        self.check_stream()?;
        self.widen(batch.rows.dense_width())?;
        let (len, classifies) = (batch.rows.len(), self.task() == Task::Classification);
        let columns = before.len() / len.max(1);
        let output = self.step_output(columns);
        let part = |rows: &Range<usize>| rows.start * columns..rows.end * columns;
        // NaN marks a class that has no slot yet.
        let slot_of = |label| self.classes.slot(label).map_or(f64::NAN, |slot| slot as f64);
        let mut slots: Vec<f64> = labels.iter().map(slot_of).collect();
        let all_known = !slots.iter().any(|slot| slot.is_nan());
        let codes_are_slots = slots.iter().zip(0..).all(|(&slot, code)| slot == f64::from(code));
        let (mut slot_targets, mut raw) = (Vec::new(), Vec::new());

        let mut start = 0;
        while start < len {
            let code = |index: usize| batch.targets[index] as usize;
            let skipped = |index: &usize| batch.weight(*index) == 0.0;
            let is_new = |index: &usize| classifies && slots[code(*index)].is_nan();
            if skipped(&start) || is_new(&start) {
                unchecked.take().map_or(Ok(()), |check| check())?;
                let end = (start..len).find(|index| !skipped(index)).unwrap_or(len);
                let rows = start..end.max(start + 1);
                if columns > 0 {
                    let out = &mut before[part(&rows)];
                    self.scorer(Some(output), labels)?
                        .write(batch.rows.slice(rows.clone()), out)?;
                }
                if !skipped(&start) {
                    slots[code(start)] = self.add_class(&labels[code(start)])? as f64;
                    let example = Example { target: &[slots[code(start)]], ..batch.example(start) };
                    let learner = self.learner_mut()?;
                    example.as_batch(|batch| learner.step(batch, &mut []))?;
                    self.rows_learned += 1;
                }
                start = rows.end;
                continue;
            }

            let unbroken = all_known && batch.weights.is_none();
            let stop = if unbroken { None } else { (start..len).find(|i| skipped(i) || is_new(i)) };
            let mut rows = start..stop.unwrap_or(len);
            let mut run = batch.slice(rows.clone());
            if classifies && !codes_are_slots {
                slot_targets.clear();
                slot_targets.extend(run.targets.iter().map(|&code| slots[code as u32 as usize]));
                run.targets = &slot_targets;
            }
            let out = &mut before[part(&rows)];
            let width = self.raw_columns(output)?;
            let reordering =
                (columns > 0).then(|| self.reordering(output, labels, width)).flatten();
            raw.resize(if reordering.is_some() { rows.len() * width } else { 0 }, 0.0);
            let own = if reordering.is_some() { &mut raw } else { &mut *out };
            match unchecked {
                None => self.step_raw(run, own)?,
                Some(check) => {
                    let fused = self.learner_mut()?.ability_mut::<dyn FusedValidation>();
                    let taken = fused.map_or(0, |learner| learner.step_unchecked(run, own));
                    if taken < rows.len() {
                        check()?;
                        (unchecked, rows.end) = (None, start + taken);
                    }
                }
            }
            self.correct_odds(output, own);
            if let Some(reordering) = reordering {
                Columns::apply(&reordering, &raw, width, out);
            }
            self.rows_learned += rows.len() as u64;
            start = rows.end;
        }
        Ok(())
    }

    /// Learns one checked row, or refuses and changes nothing. The model must be started.
    #[inline]
    pub fn learn_one(&mut self, row: Row, target: Target, weight: f64) -> Result<()> {
        let slot = self.check_event(target, weight)?;
        self.learn_event(row, target, slot, weight)
    }

    /// Refuses all that learning an event could. Returns the slot of a class that is known.
    #[inline]
    pub fn check_event(&self, target: Target, weight: f64) -> Result<Option<usize>> {
        if weight != 1.0 {
            check_weights(&[weight], 0)?;
        }
        self.check_learns(target.columns())?;
        let label = match target {
            Target::Class(label) => label,
            Target::Values(values) => {
                check_values("y", values, 0, None)?;
                if values.iter().any(|&y| y < 0.0) && self.settings().has_log_link() {
                    check_counts(values, 0)?;
                }
                return Ok(None);
            }
        };
        let slot = self.classes.slot(label);
        if slot.is_none() && weight > 0.0 {
            self.classes.check_insert(label)?;
            self.check_new_class(label)?;
        }
        Ok(slot)
    }

    /// Refuses a model that cannot go on learning from rows with `targets` numbers each.
    #[inline]
    pub(crate) fn check_learns(&self, targets: usize) -> Result<()> {
        self.check_stream()?;
        self.check_thawed()?;
        self.check_targets(targets)
    }

    /// Learns an event that has passed [`Self::check_event`], which gave `slot`.
    #[inline]
    pub(crate) fn learn_event(
        &mut self,
        row: Row,
        target: Target,
        slot: Option<usize>,
        weight: f64,
    ) -> Result<()> {
        if weight > 0.0 {
            let target = match target {
                Target::Class(label) => &[slot.map_or_else(|| self.add_class(label), Ok)? as f64],
                Target::Values(values) => values,
            };
            Example { row, target, weight }.as_batch(|batch| self.step_raw(batch, &mut []))?;
            self.rows_learned += 1;
        }
        Ok(())
    }
}
