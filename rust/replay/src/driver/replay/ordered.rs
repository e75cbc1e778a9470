//! The stage between parsing and learning, in log order: classes, encoders and steps.

use std::sync::Arc;

use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{LabelQueue, PendingRows, Steps};
use onepass_core::encode::Encoder;
use onepass_core::learn::settings::Task;
use onepass_core::{Error, Result, stored_as};

use super::block::{ClassSpan, EncodedSteps, PreparedBlock};
use super::cut_off::Waits;
use super::schedule::{BlockRows, Refresh, Warmup};
use super::snapshots::{Snapshots, positions};
use crate::driver::counts::{Counts, drop_bad, extend_distinct};
use crate::driver::labels::classes::ClassList;
use crate::driver::labels::groups::LatestGroup;
use crate::driver::labels::{LabelColumns, Setup, Times};
use crate::source::{Block, Position};
use crate::with_records;

const STEPPED_BACK: &str = "the log begins before a label that the model has learned arrived, so \
    the metrics may flatter it; its waiting labels were moved back in time too";
const REPEATED: &str = "the model's last log began at this time too, so these rows seem to come \
    again; leave them out, or add --relearn to learn them all the same";
const HISTORY_AHEAD: &str = "some rows follow later ones with their key, so their history holds \
    the future and the metrics may flatter the model; sort the log by time";

/// An encoder with the rows that wait for their labels. New models with equal encoders share one.
pub struct SharedEncoder {
    pub encoder: Encoder,
    pub queue: LabelQueue,
    pub pending: PendingRows,
    /// Whether its models have yet to learn their first label.
    pub lacks_labels: bool,
    pub snapshots: Option<Snapshots>,
}

stored_as!(SharedEncoder {
    "encoder" => encoder,
    #[serde(default)] "queue" => queue,
    "shelf" => pending,
    #[serde(default)] "lacks_labels" => lacks_labels,
    #[serde(default)] "snapshots" => snapshots,
});

/// What changes as rows come in, before any model sees them.
#[derive(Default)]
pub struct OrderedStage {
    pub encoders: Vec<SharedEncoder>,
    pub classes: ClassList,
    /// Format 1 has one queue for all encoders.
    pub common_queue: Option<LabelQueue>,
    pub warmup: Warmup,
    pub group: LatestGroup,
    pub waits: Waits,
    /// Just after the last row that came in.
    pub position: Position,
    /// The notes of things that happened on the way.
    pub notes: Vec<String>,
}

stored_as!(OrderedStage {
    "groups" => encoders,
    "classes" => classes,
    "queue" => common_queue,
    #[serde(default)] "warmup" => warmup,
    #[serde(default)] "latest_group" => group,
    #[serde(default)] "waits" => waits,
    "position" => position,
    "notes" => notes,
});

/// A list of classes, and the record from which it holds.
type ClassChange = (usize, Arc<Vec<Label>>);

impl SharedEncoder {
    /// Completes the encoding of a block that follows so many `rows`.
    fn commit(
        &mut self,
        setup: &Setup,
        rows: u64,
        block: &Block,
        labels: &LabelColumns,
        own: &mut EncodedSteps,
    ) -> Result<()> {
        let is_due = self.snapshots.as_ref().is_some_and(|s| s.schedule.may_refresh(rows, labels));
        own.frozen.earlier_encoder = is_due.then(|| self.encoder.clone());
        self.encoder.observe(&mut own.encoded, &|record| labels.outcome(setup, record))?;
        let weights = Some(&labels.weights[..]);
        with_records!(block, records => self.encoder.commit(records, &mut own.encoded, weights));
        Ok(())
    }

    /// Lists the steps of a block, and the refreshes between them.
    fn plan(
        &mut self,
        setup: &Setup,
        block: &Block,
        labels: &LabelColumns,
        rows: BlockRows,
        own: &mut EncodedSteps,
    ) -> Result<()> {
        let EncodedSteps { encoded, steps, late_rows, uncounted, frozen } = own;
        let refreshes = &mut frozen.refreshes;
        refreshes.clear();
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.schedule.advance(block, rows, refreshes)?;
        }
        steps.clear();
        if setup.holds_labels() {
            self.add_late_steps(setup, block, labels, refreshes, steps)?;
            let blank = self.encoder.layout().blank();
            self.pending.gather(
                Some(encoded.rows()),
                steps,
                blank,
                late_rows.get_or_insert_default(),
            )?;
        } else {
            steps.extend(&labels.targets, &labels.weights);
        }

        *uncounted = 0;
        if self.lacks_labels {
            let first_label = steps.weights.iter().position(|&weight| weight > 0.0);
            let is_blind = |step: usize| first_label.is_none_or(|first| step <= first);
            *uncounted = rows.records.partition_point(|&row| is_blind(steps.scoring(row as usize)));
            refreshes.iter_mut().for_each(|refresh| refresh.has_learned = !is_blind(refresh.step));
            self.lacks_labels = first_label.is_none();
        }
        Ok(())
    }

    /// Adds the step of each record, after those of the labels that have arrived by then. None
    /// is learned in the middle of a group.
    fn add_late_steps(
        &mut self,
        setup: &Setup,
        block: &Block,
        labels: &LabelColumns,
        refreshes: &mut [Refresh],
        steps: &mut Steps,
    ) -> Result<()> {
        let mut refreshes = refreshes.iter_mut().peekable();
        let delay = setup.delay().unwrap_or(0.0);
        for record in 0..block.len() {
            if labels.is_bad(record) {
                steps.extend(&[0.0], &[0.0]);
                continue;
            }
            let row = self.queue.rows as f64;
            let by_rows = Times { now: row, due: row + 1.0 + delay };
            let times = labels.times.get(record).filter(|_| setup.has_late_labels());
            let Times { now, due } = times.copied().unwrap_or(by_rows);
            if let Some(time) = times.and(setup.options.log.time.as_ref())
                && self.queue.is_past(now)
            {
                return Err(Error::Input(format!(
                    "{}: the log is not in order of time, so this row would be predicted with a \
                     label that arrived after it; sort the log by {time:?}",
                    block.place(record)
                )));
            }
            if let Some(refresh) = refreshes.next_if(|refresh| refresh.record == record) {
                let until = if times.is_some() { refresh.time.min(now) } else { now };
                self.queue.release(until, usize::MAX, steps);
                refresh.step = steps.actions.len();
            }
            if labels.continues.get(record) != Some(&true) {
                self.queue.release(now, usize::MAX, steps);
            }
            if times.is_some() {
                self.queue.span.get_or_insert([now; 2])[1] = now;
            }
            self.queue.hold(due, labels.targets[record], labels.weights[record], steps)?;
        }
        Ok(())
    }
}

impl OrderedStage {
    /// Gives each encoder the queue that a checkpoint of format 1 saved after so many `rows`.
    pub fn share_out_queue(&mut self, rows: u64) {
        if let Some(mut queue) = self.common_queue.take() {
            queue.rows = rows;
            self.encoders.iter_mut().for_each(|shared| shared.queue = queue.clone());
        }
    }

    /// Completes a block whose labels are read and whose encoding is begun.
    pub fn admit(
        &mut self,
        setup: &Setup,
        skip_bad_rows: bool,
        counts: &mut Counts,
        prepared: &mut PreparedBlock,
    ) -> Result<()> {
        let changes = self.code_classes(setup, counts.rows, prepared)?;
        let PreparedBlock { block, labels, by_encoder, spans, rows } = prepared;
        labels.bad.sort_by_key(|bad| bad.record);
        labels.all_classes = self.classes.labels().clone();
        if let Some(delay) = setup.delay().filter(|_| setup.options.log.in_order) {
            self.line_up(delay, &mut labels.times);
        }
        for (shared, own) in self.encoders.iter_mut().zip(&mut *by_encoder) {
            if setup.options.fixed {
                with_records!(block, records => shared.encoder.fill(records, &mut own.encoded));
            } else {
                shared.commit(setup, counts.rows, block, labels, own)?;
            }
            if own.encoded.steps_back() {
                extend_distinct(&mut self.notes, &[HISTORY_AHEAD.into()]);
            }
        }
        for refusal in by_encoder.iter().flat_map(|own| own.encoded.refused()) {
            labels.reject(refusal.record, refusal.cause.clone());
        }
        counts.add_bad_rows(block, &mut labels.bad, skip_bad_rows)?;

        rows.clear();
        rows.extend(0..block.len() as u32);
        drop_bad(rows, &labels.bad);
        spans.clear();
        let ends = changes.iter().skip(1).map(|change| change.0).chain([block.len()]);
        for ((start, classes), end) in changes.iter().cloned().zip(ends) {
            let rows = positions(rows, &(start..end));
            spans.push(ClassSpan { classes, records: start..end, rows });
        }

        labels.continues = self.group.follow(block, &labels.groups, rows)?;
        let first = rows.first().filter(|_| counts.rows == 0 && setup.has_late_labels());
        if let Some(&first) = first.filter(|_| !labels.times.is_empty()) {
            self.start_clocks(setup, labels.times[first as usize].now).map_err(|cause| {
                Error::Input(format!("{}: {cause}", block.place(first as usize)))
            })?;
        }
        self.waits.add(labels, rows);
        let good = BlockRows {
            first: counts.rows,
            records: rows,
            times: &labels.times,
            continues: &labels.continues,
        };
        let warming = self.warmup.advance(good);
        for (shared, own) in self.encoders.iter_mut().zip(&mut *by_encoder) {
            shared.plan(setup, block, labels, good, own)?;
        }

        // From here on, the weights are those of the metrics.
        setup.options.log.negative_rate.into_iter().for_each(|rate| labels.restore_negatives(rate));
        for (shared, own) in self.encoders.iter_mut().zip(by_encoder) {
            own.uncounted = own.uncounted.max(warming);
            if let Some(snapshots) = &mut shared.snapshots {
                snapshots.cover(setup, block, labels, rows, &mut own.uncounted, &mut own.frozen)?;
            }
        }
        labels.drop_bad_records();
        counts.rows += rows.len() as u64;
        counts.unlabelled += labels.targets.iter().filter(|y| y.is_nan()).count() as u64;
        self.position = block.end();
        Ok(())
    }

    /// Has each label wait for those of all earlier rows, but for no more than its own `delay`.
    fn line_up(&mut self, delay: f64, times: &mut [Times]) {
        let saved = self.encoders.iter().filter_map(|shared| shared.queue.line_ends);
        let mut line_ends = saved.fold(f64::MIN, f64::max);
        for Times { now, due } in times {
            *due = due.max(line_ends.min(*now + delay));
            line_ends = line_ends.max(due.min(*now + delay));
        }
        self.encoders.iter_mut().for_each(|shared| shared.queue.line_ends = Some(line_ends));
    }

    /// Lets a log whose first row is `now` follow one that went on for longer.
    fn start_clocks(&mut self, setup: &Setup, now: f64) -> Result<(), &'static str> {
        for SharedEncoder { queue, .. } in &mut self.encoders {
            let is_repeated =
                queue.span.take().is_some_and(|[first, last]| first == now && now < last);
            if is_repeated && !setup.options.relearn {
                return Err(REPEATED);
            }
            queue.line_ends.take_if(|_| !setup.options.log.in_order);
            if queue.is_past(now) {
                queue.rewind(now);
                extend_distinct(&mut self.notes, &[STEPPED_BACK.into()]);
            }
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
