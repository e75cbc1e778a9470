//! The stage between parsing and learning, in log order: classes, encoders and late labels.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{LabelQueue, PendingRows, StepRows};
use onepass_core::encode::{Encoded, Encoder};
use onepass_core::learn::settings::Task;
use onepass_core::{Error, Result, stored_as};

use super::block::{ClassSpan, GoodRow, PreparedBlock};
use crate::driver::counts::Counts;
use crate::driver::labels::classes::ClassList;
use crate::driver::labels::{Setup, Times};
use crate::source::Position;
use crate::with_records;

/// An encoder, which models with equal encoders share.
pub struct SharedEncoder {
    pub encoder: Encoder,
    pub pending: PendingRows,
}

stored_as!(SharedEncoder { "encoder" => encoder, "shelf" => pending });

/// What changes as rows come in, before any model sees them.
#[derive(Default)]
pub struct OrderedStage {
    pub encoders: Vec<SharedEncoder>,
    pub classes: ClassList,
    pub queue: LabelQueue,
    /// Just after the last row that came in.
    pub position: Position,
    /// The notes of things that happened on the way.
    pub notes: Vec<String>,
}

stored_as!(OrderedStage {
    "groups" => encoders,
    "classes" => classes,
    "queue" => queue,
    "position" => position,
    "notes" => notes,
});

/// A list of classes, and the record from which it holds.
type ClassChange = (usize, Arc<Vec<Label>>);

impl OrderedStage {
    /// Completes a block whose labels are read and whose encoding is begun.
    pub fn admit(
        &mut self,
        setup: &Setup,
        skip_bad_rows: bool,
        counts: &mut Counts,
        prepared: &mut PreparedBlock,
    ) -> Result<()> {
        let changes = self.code_classes(setup, counts.rows, prepared)?;
        let PreparedBlock { block, labels, encoded, .. } = prepared;
        for (SharedEncoder { encoder, .. }, out) in self.encoders.iter_mut().zip(&mut *encoded) {
            with_records!(block, records => encoder.commit(records, out, Some(&labels.weights)));
        }
        for refusal in encoded.iter().flat_map(Encoded::refused) {
            labels.reject(refusal.record, refusal.cause.clone());
        }
        counts.add_bad_rows(block, &mut labels.bad, skip_bad_rows)?;

        prepared.spans.clear();
        prepared.steps.clear();
        prepared.rows.clear();
        let ends = changes.iter().skip(1).map(|change| change.0).chain([prepared.block.len()]);
        for ((start, classes), end) in changes.iter().cloned().zip(ends) {
            let first_row = prepared.rows.len();
            let first_step = prepared.steps.targets.len();
            if setup.has_late_labels() {
                self.add_late_steps(setup, counts.rows, start..end, prepared)?;
            } else {
                prepared.add_steps(start..end);
            }
            prepared.spans.push(ClassSpan {
                classes,
                rows: first_row..prepared.rows.len(),
                steps: first_step..prepared.steps.targets.len(),
            });
        }
        if setup.has_late_labels() {
            self.gather_rows(prepared)?;
        }
        prepared.labels.drop_bad_records();
        counts.rows += prepared.rows.len() as u64;
        counts.unlabelled += prepared.labels.targets.iter().filter(|y| y.is_nan()).count() as u64;
        self.position = prepared.block.end();
        Ok(())
    }

    /// A block without records, in which up to `most` labels that outlasted the log are learned.
    pub fn release(&mut self, most: usize) -> Result<PreparedBlock> {
        let mut prepared = PreparedBlock::default();
        self.queue.release(f64::INFINITY, most, &mut prepared.steps);
        self.gather_rows(&mut prepared).map(|()| prepared)
    }

    fn gather_rows(&mut self, prepared: &mut PreparedBlock) -> Result<()> {
        prepared.step_rows.resize_with(self.encoders.len(), StepRows::default);
        for (index, shared) in self.encoders.iter_mut().enumerate() {
            let logged = prepared.encoded.get(index).map(Encoded::rows);
            shared.pending.gather(logged, &prepared.steps, &mut prepared.step_rows[index])?;
        }
        Ok(())
    }

    /// Adds the step of each of `records`, after those of the labels that have arrived by then.
    fn add_late_steps(
        &mut self,
        setup: &Setup,
        earlier_rows: u64,
        records: Range<usize>,
        prepared: &mut PreparedBlock,
    ) -> Result<()> {
        let PreparedBlock { block, labels, steps, rows, .. } = prepared;
        let delay = setup.delay().unwrap_or(0.0);
        for record in records {
            if labels.is_bad(record) {
                steps.extend(&[0.0], &[0.0]);
                continue;
            }
            let row = earlier_rows + rows.len() as u64;
            let by_rows = Times { now: row as f64, due: row as f64 + 1.0 + delay };
            let Times { now, due } = labels.times.get(record).copied().unwrap_or(by_rows);
            if let Some(time) = &setup.options.log.time
                && self.queue.is_past(now)
            {
                return Err(Error::Input(format!(
                    "{}: the log is not in order of time, so this row would be predicted with a \
                     label that arrived after it; sort the log by {time:?}",
                    block.place(record)
                )));
            }
            self.queue.release(now, usize::MAX, steps);
            self.queue.hold(row, due, labels.targets[record], labels.weights[record], steps)?;
            rows.push(GoodRow { record: record as u32, step: steps.targets.len() as u32 - 1 });
        }
        Ok(())
    }

    /// Replaces the block's own class codes by columns. A class joins the list at its first row,
    /// wherever the block begins.
    fn code_classes(
        &mut self,
        setup: &Setup,
        earlier_rows: u64,
        PreparedBlock { block, labels, .. }: &mut PreparedBlock,
    ) -> Result<Vec<ClassChange>> {
        let mut changes = vec![(0, self.classes.labels().clone())];
        if setup.task() != Task::Classification {
            return Ok(changes);
        }
        let mut columns = vec![None; labels.classes.len()];
        for record in 0..labels.targets.len() {
            if labels.weights[record] == 0.0 {
                continue;
            }
            let code = labels.targets[record] as u32 as usize;
            if columns[code].is_none() {
                let label = &labels.classes[code];
                let known = self.classes.labels().clone();
                columns[code] = self.classes.column(label, setup.most_classes());
                if !Arc::ptr_eq(&known, self.classes.labels()) {
                    changes.push((record, self.classes.labels().clone()));
                }
                if known.len() == 2 && columns[code] == Some(2) {
                    self.notes.push(setup.third_class_note(label, earlier_rows + record as u64));
                }
            }
            let Some(column) = columns[code] else {
                let cause = setup.one_class_too_many(&labels.classes[code], self.classes.labels());
                if !setup.is_binary() {
                    return Err(Error::TooLarge(format!("{}: {cause}", block.place(record))));
                }
                labels.reject(record, cause);
                continue;
            };
            self.classes.count_row(column);
            labels.targets[record] = f64::from(column as u32);
        }
        Ok(changes)
    }
}
