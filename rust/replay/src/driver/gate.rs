//! The step between parsing and learning, in log order: classes, encoders and late labels.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::data::batch::Batch;
use onepass_core::data::label::Label;
use onepass_core::encode::Encoded;
use onepass_core::eval::Scored;
use onepass_core::learn::settings::Task;
use onepass_core::{Error, Result};

use super::classes;
use super::delay::{StepRows, Steps, Times};
use super::facts::Facts;
use super::options::TaskChoice;
use super::setup::{CLASSES_OR_QUANTITY, Setup};
use super::state::Gate;
use super::tally::Counts;
use crate::source::Block;
use crate::with_records;

/// Consecutive rows over which the list of classes stays the same.
pub struct Run {
    pub labels: Arc<Vec<Label>>,
    /// Among the rows that are kept.
    pub rows: Range<usize>,
    /// Among the steps that a model takes.
    pub steps: Range<usize>,
}

/// A block with all that the models need to learn from it.
#[derive(Default)]
pub struct Prepared {
    pub block: Block,
    /// Once admitted, only of the rows that are kept, with a class's column as its target.
    pub facts: Facts,
    /// By group.
    pub encoded: Vec<Encoded>,
    pub runs: Vec<Run>,
    /// Whether the steps are other than the kept rows, because of bad rows or late labels.
    irregular: bool,
    steps: Steps,
    /// By group, if labels are late.
    step_rows: Vec<StepRows>,
    /// If irregular, the record and the step of each kept row.
    kept: Vec<(u32, u32)>,
}

impl Prepared {
    /// The targets and weights of the steps.
    pub fn steps(&self) -> (&[f64], &[f64]) {
        match self.irregular {
            true => (&self.steps.targets, &self.steps.weights),
            false => (&self.facts.targets, &self.facts.weights),
        }
    }

    /// The steps as the models of `group` take them.
    pub fn batch(&self, group: usize, task: Task) -> Batch<'_> {
        let (targets, weights) = self.steps();
        let rows =
            self.step_rows.get(group).map_or_else(|| self.encoded[group].rows(), StepRows::rows);
        let target_len = usize::from(task != Task::Unsupervised);
        let plain = weights.iter().fold(true, |plain, &weight| plain & (weight == 1.0));
        let (targets, weights) =
            (&targets[..targets.len() * target_len], (!plain).then_some(weights));
        Batch { rows, targets, target_len, weights }
    }

    /// The record of a kept row.
    #[inline]
    pub fn record(&self, row: usize) -> usize {
        if self.irregular { self.kept[row].0 as usize } else { row }
    }

    /// Of the predictions for each step of `run`, which end `out`, keeps those of the kept rows.
    pub fn keep_rows(&self, run: &Run, columns: usize, out: &mut Vec<f64>) {
        let start = out.len() - run.steps.len() * columns;
        if self.irregular {
            for (row, &(_, step)) in self.kept[run.rows.clone()].iter().enumerate() {
                let from = start + (step as usize - run.steps.start) * columns;
                out.copy_within(from..from + columns, start + row * columns);
            }
        }
        out.truncate(start + run.rows.len() * columns);
    }

    /// The kept rows of `run` beside their `predictions`.
    pub fn scored<'a>(&'a self, run: &Run, predictions: &'a [f64]) -> Scored<'a> {
        let facts = &self.facts;
        Scored {
            predictions,
            targets: &facts.targets[run.rows.clone()],
            weights: &facts.weights[run.rows.clone()],
            segment_names: &facts.segments.names,
            segments: facts.segments.codes.get(run.rows.clone()).unwrap_or_default(),
        }
    }

    fn drop_bad_rows(&mut self) {
        fn keep<T: Copy>(values: &mut Vec<T>, kept: &[(u32, u32)]) {
            if !values.is_empty() {
                (0..kept.len()).for_each(|row| values[row] = values[kept[row].0 as usize]);
                values.truncate(kept.len());
            }
        }
        keep(&mut self.facts.targets, &self.kept);
        keep(&mut self.facts.weights, &self.kept);
        keep(&mut self.facts.offsets, &self.kept);
        keep(&mut self.facts.segments.codes, &self.kept);
    }
}

/// The record from which a list of classes holds.
type Change = (usize, Arc<Vec<Label>>);

impl Gate {
    /// Lets in the rows of a block whose facts are read and whose encoding is begun.
    pub fn admit(
        &mut self,
        setup: &Setup,
        skip: bool,
        counts: &mut Counts,
        work: &mut Prepared,
    ) -> Result<()> {
        let changes = self.code_classes(setup, counts.rows, work)?;
        let Prepared { block, facts, encoded, .. } = work;
        for (group, encoded) in self.groups.iter_mut().zip(&mut *encoded) {
            with_records!(block, records => group.encoder.commit(records, encoded, Some(&facts.weights)));
        }
        for refusal in encoded.iter().flat_map(Encoded::refused) {
            facts.reject(refusal.record, refusal.cause.clone());
        }
        counts.bad_rows(block, &mut facts.faults, skip)?;

        work.irregular = setup.has_late_labels() || !work.facts.faults.is_empty();
        let (records, first_row) = (work.block.len(), counts.rows);
        work.runs.clear();
        work.steps.clear();
        work.kept.clear();
        let ends = changes.iter().skip(1).map(|change| change.0).chain([records]);
        for ((start, labels), end) in changes.iter().cloned().zip(ends) {
            let (mut rows, mut steps) = (start..end, start..end);
            if work.irregular {
                (rows.start, steps.start) = (work.kept.len(), work.steps.len());
                self.lay_steps(setup, first_row, start..end, work)?;
                (rows.end, steps.end) = (work.kept.len(), work.steps.len());
            }
            work.runs.push(Run { labels, rows, steps });
        }
        if setup.has_late_labels() {
            self.arrange(work, true)?;
        }
        if !work.facts.faults.is_empty() {
            work.drop_bad_rows();
        }
        counts.rows += work.facts.targets.len() as u64;
        counts.unlabelled += work.facts.targets.iter().filter(|y| y.is_nan()).count() as u64;
        self.position = work.block.end();
        Ok(())
    }

    /// Makes `work` the learning of up to `most` labels that outlasted the log.
    pub fn release(&mut self, most: usize, work: &mut Prepared) -> Result<()> {
        work.irregular = true;
        work.steps.clear();
        self.queue.release(f64::INFINITY, most, &mut work.steps);
        self.arrange(work, false)
    }

    fn arrange(&mut self, work: &mut Prepared, logged: bool) -> Result<()> {
        work.step_rows.resize_with(self.groups.len(), StepRows::default);
        for (index, group) in self.groups.iter_mut().enumerate() {
            let rows = logged.then(|| work.encoded[index].rows());
            group.shelf.arrange(rows, &work.steps, &mut work.step_rows[index])?;
        }
        Ok(())
    }

    fn lay_steps(
        &mut self,
        setup: &Setup,
        first_row: u64,
        records: Range<usize>,
        work: &mut Prepared,
    ) -> Result<()> {
        let Prepared { block, facts, steps, kept, .. } = work;
        let (late, delay) = (setup.has_late_labels(), setup.options.delay.unwrap_or(0.0));
        let mut faults = facts
            .faults
            .iter()
            .map(|fault| fault.record)
            .skip_while(|&at| at < records.start)
            .peekable();
        for record in records.clone() {
            if faults.next_if_eq(&record).is_some() {
                steps.pass(0.0, 0.0);
                continue;
            }
            let (target, weight) = (facts.targets[record], facts.weights[record]);
            if late {
                let row = first_row + kept.len() as u64;
                let by_rows = Times { now: row as f64, due: row as f64 + 1.0 + delay };
                let times = facts.times.get(record).copied().unwrap_or(by_rows);
                if let Some(time) = &setup.options.time
                    && self.queue.is_past(times.now)
                {
                    return Err(Error::Input(format!(
                        "{}: the log is not in order of time, so this row would be predicted \
                         with a label that arrived after it; sort the log by {time:?}",
                        block.place(record)
                    )));
                }
                self.queue.admit(row, times, (target, weight), steps)?;
            } else {
                steps.pass(target, weight);
            }
            kept.push((record as u32, steps.len() as u32 - 1));
        }
        Ok(())
    }

    /// Replaces the block's own class codes by columns. A class joins the list at its first row,
    /// wherever the block begins.
    fn code_classes(
        &mut self,
        setup: &Setup,
        rows: u64,
        work: &mut Prepared,
    ) -> Result<Vec<Change>> {
        let (mut changes, facts) = (vec![(0, self.classes.labels().clone())], &mut work.facts);
        if setup.task() != Task::Classification {
            return Ok(changes);
        }
        let mut columns = vec![f64::NAN; facts.labels.len()];
        for record in 0..facts.targets.len() {
            if facts.weights[record] == 0.0 {
                continue;
            }
            let code = facts.targets[record] as u32 as usize;
            if columns[code].is_nan() {
                let (label, known) = (&facts.labels[code], self.classes.labels().clone());
                let Some(column) = self.classes.column(label, setup.most_classes()) else {
                    let cause = one_too_many(setup, label, &known);
                    if setup.options.task != Some(TaskChoice::Binary) {
                        return Err(Error::TooLarge(format!(
                            "{}: {cause}",
                            work.block.place(record)
                        )));
                    }
                    facts.reject(record, cause);
                    continue;
                };
                if !Arc::ptr_eq(&known, self.classes.labels()) {
                    changes.push((record, self.classes.labels().clone()));
                }
                if (known.len(), column) == (2, 2) {
                    self.notes.push(format!(
                        "a third class, {:?}, first appeared after {} rows",
                        label.to_string(),
                        rows + record as u64,
                    ));
                }
                columns[code] = column as f64;
            }
            facts.targets[record] = columns[code];
        }
        Ok(changes)
    }
}

fn one_too_many(setup: &Setup, label: &Label, known: &[Label]) -> String {
    let (label, most) = (label.to_string(), setup.most_classes());
    match setup.options.task {
        Some(TaskChoice::Binary) => {
            format!(
                "the label {label:?} is neither of the classes {}; if it is a class too, use \
                 --task multiclass",
                classes::list(known)
            )
        }
        _ => format!("the label {label:?} makes more than {most} classes; {CLASSES_OR_QUANTITY}"),
    }
}
