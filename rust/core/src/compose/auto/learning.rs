//! Learning a batch: first each member goes through it alone, and then the blends do, row by row.

use std::cell::RefCell;

use super::Auto;
use super::backlog::Job;
use super::member::Member;
use super::row::Blended;
use super::sleep::REVIEW_ROWS;
use crate::base::parallel;
use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::prelude::*;

/// Rows are learned in spans that end at multiples of this, so a review never falls inside one.
const SPAN_ROWS: u64 = 4096;
/// A shorter span is not worth a second thread.
const ROWS_FOR_A_THREAD: usize = 256;

thread_local!(static SCRATCH: RefCell<(Blended, Vec<Job>)> = RefCell::default());

impl Auto {
    /// [`Learner::step`]. `notes` are the live terms that each row was served with, if there are any.
    pub(super) fn learn(&mut self, batch: Batch, before: &mut [f64], notes: &[f64]) -> Result<()> {
        self.live.as_ref().ok_or_else(Error::frozen)?;
        let len = batch.rows.len();
        let units = if before.is_empty() { 0 } else { self.link.units() };
        let mut start = 0;
        SCRATCH.with_borrow_mut(|(row, jobs)| {
            while start < len {
                let end = len.min(start + (SPAN_ROWS - self.link.rows() % SPAN_ROWS) as usize);
                jobs.clear();
                self.backlog.extend(batch.slice(start..end), self.link.rows(), self.views, jobs);
                self.run(jobs, end - start)?;
                dispatch!(simd => for index in start..end {
                    let out = &mut before[index * units..][..units];
                    let served = batch.notes_of(index, notes);
                    self.blend_row(simd, row, (index - start, batch.example(index)), served, out);
                });
                self.review();
                start = end;
            }
            Ok::<_, Error>(())
        })?;
        self.link.finish(self.link.output(), before);
        Ok(())
    }

    /// Has the members do their jobs. None waits for another, so the last takes its own thread.
    pub(super) fn run(&mut self, jobs: &[Job], rows: usize) -> Result<()> {
        let Self { steady, backlog, live, .. } = self;
        let mut members = steady.awake_mut();
        let last = members.next_back();
        let follow = |member: &mut Member| member.follow(backlog, jobs);
        let others = || {
            members.try_for_each(follow)?;
            live.iter_mut().try_for_each(|live| live.linear.lead(backlog, jobs))
        };
        let is_long = rows >= ROWS_FOR_A_THREAD;
        let outcome = parallel::both(is_long, || last.map_or(Ok(()), follow), others);
        drop(members);
        backlog.drop_released();
        outcome
    }

    /// Blends the members' scores for the example at `index` in a span, and learns from its label.
    #[inline(always)]
    fn blend_row<S: Simd>(
        &mut self,
        simd: S,
        row: &mut Blended,
        (index, example): (usize, Example),
        served: &[f64],
        out: &mut [f64],
    ) {
        let Some(live) = &self.live else { return };
        let units = self.link.units();
        let event = self.views.and_then(|views| views.event(example.row));
        let is_live = self.live_part().is_some();
        row.blend_steady(&self.steady, &self.link, |member, unit| {
            member.scores[index * units + unit]
        });
        if !is_live && !out.is_empty() {
            row.write_hedged(simd, &self.steady, &self.link, out);
        }
        let linear = &live.linear.scores[index * units..][..units];
        row.blend_live(simd, (&self.steady, live, &self.link), event, linear);
        if is_live {
            out.copy_from_slice(&row.scores[..out.len()]);
        }
        self.link.keep_sign(out);
        self.is_settled = false;
        self.learn_blends(
            simd,
            row,
            event,
            (example.target[0], example.weight),
            served.as_chunks().0,
        );
    }

    fn review(&mut self) {
        let rows = self.link.rows();
        if rows.is_multiple_of(REVIEW_ROWS) {
            let wanted = self.least_share * std::mem::take(&mut self.loss);
            self.steady.review(rows, wanted);
            self.live.iter_mut().for_each(|live| live.review(rows, wanted));
        }
    }
}
