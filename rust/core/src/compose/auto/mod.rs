//! The default model: a blend of the base rate, a linear learner, a factorisation machine and
//! boosted trees.
//!
//! It has two layers. The [`Steady`] members learn each row only after a [`Backlog`] of later ones,
//! so their blend is fitted to predictions as stale as those of a shipped model. The [`Live`] layer
//! corrects that blend by the latest labels. Freezing clears the backlog and drops the live layer.

mod backlog;
mod blend;
mod explain;
mod live;
mod member;
mod merge;
mod recency;
mod row;
mod settings;
mod sleep;
mod steady;

use std::cell::RefCell;

use crate::base::parallel;
use crate::data::views::Views;
use crate::dispatch;
use crate::learn::abilities::{FieldContributions, Settling};
use crate::learn::link::Link;
use crate::learn::prelude::*;
use crate::learn::served::Serving;
use backlog::{Backlog, Chunk, FIRST_LATE_ROW, Job};
use live::Live;
use member::{Kind, Member};
use recency::Overall;
use row::Blended;
use sleep::REVIEW_ROWS;
use steady::Steady;

/// Rows are scored this many at a time, and learned in spans of up to so many.
const SCORED_ROWS: usize = 256;
const SPAN_ROWS: u64 = 4096;
/// A shorter span is not worth a second thread.
const ROWS_FOR_A_THREAD: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
struct Auto {
    link: Link,
    views: Option<Views>,
    steady: Steady,
    backlog: Backlog,
    live: Option<Live>,
    /// Whether it has stopped learning, so that the latest labels say nothing about the next row.
    is_settled: bool,
    /// Of the rows on which the parts were judged since the last review.
    loss: f64,
}

#[derive(Default)]
struct Scratch {
    row: Blended,
    jobs: Vec<Job>,
    chunk: Chunk,
    /// Of each kind of steady member, and then of the live one.
    scores: [Vec<f64>; steady::TERMS],
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Auto {
    fn new(
        kinds: impl Iterator<Item = Kind>,
        task: Task,
        shape: &Shape,
        seed: u64,
    ) -> Result<Self> {
        let link = Link::new(None, 0.0, task)?;
        let member = |kind| Member::new(kind, task, shape, seed);
        Ok(Self {
            steady: Steady::new(kinds.map(member).collect::<Result<_>>()?, &link),
            live: Some(Live::new(member(Kind::Linear)?)?),
            link,
            views: shape.views,
            backlog: Backlog::default(),
            is_settled: false,
            loss: 0.0,
        })
    }

    /// The live layer, if it has a say.
    #[inline(always)]
    fn live_part(&self) -> Option<&Live> {
        self.live.as_ref().filter(|_| !self.is_settled && self.link.rows() > FIRST_LATE_ROW)
    }

    /// Has the members do their jobs. None waits for another, so the trees take a thread of their own.
    fn run(&mut self, jobs: &[Job], rows: usize) -> Result<()> {
        let Self { steady, backlog, live, .. } = self;
        let mut members = steady.awake_mut();
        let last = members.next_back();
        let follow = |member: &mut Member| member.follow(backlog, jobs);
        let others = || {
            members.try_for_each(follow)?;
            live.iter_mut().try_for_each(|live| live.linear.lead(backlog, jobs))
        };
        parallel::both(rows >= ROWS_FOR_A_THREAD, || last.map_or(Ok(()), follow), others)
    }

    /// Learns rows among which there is no review. `notes` are the terms that were served, if any.
    fn step_span(
        &mut self,
        batch: Batch,
        mut before: &mut [f64],
        notes: &[f64],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Scratch { row, jobs, .. } = scratch;
        let units = self.link.units();
        jobs.clear();
        self.backlog.extend(batch, self.link.rows(), self.views, jobs);
        let outcome = self.run(jobs, batch.rows.len());
        self.backlog.drop_released();
        outcome?;
        dispatch!(simd => for index in 0..batch.rows.len() {
            let Some(live) = &self.live else { break };
            let event = self.views.and_then(|views| views.event(batch.rows.row(index)));
            let linear = &live.linear.scores[index * units..][..units];
            row.blend_steady(&self.steady, &self.link, |member, unit| member.scores[index * units + unit]);
            let out = before.split_off_mut(..units).unwrap_or_default();
            let report = |out: &mut [f64], row: &Blended| out.copy_from_slice(&row.scores[..out.len()]);
            report(out, row);
            row.blend_live(simd, (&self.steady, live, &self.link), event, linear);
            if self.live_part().is_some() {
                report(out, row);
            }
            self.is_settled = false;
            let served = batch.notes_of(index, notes).as_chunks().0;
            self.learn_blends(simd, row, event, (batch.targets[index], batch.weight(index)), served);
        });
        if self.link.rows().is_multiple_of(REVIEW_ROWS) {
            let loss = std::mem::take(&mut self.loss);
            self.steady.review(self.link.rows(), loss);
            self.live.iter_mut().for_each(|live| live.review(self.link.rows(), loss));
        }
        Ok(())
    }

    fn learn(&mut self, batch: Batch, before: &mut [f64], notes: &[f64]) -> Result<()> {
        self.live.as_ref().ok_or_else(Error::frozen)?;
        let len = batch.rows.len();
        let units = if before.is_empty() { 0 } else { self.link.units() };
        let noted = notes.len() / len.max(1);
        let mut start = 0;
        SCRATCH.with_borrow_mut(|scratch| {
            while start < len {
                let end = len.min(start + (SPAN_ROWS - self.link.rows() % SPAN_ROWS) as usize);
                let out = &mut before[start * units..end * units];
                self.step_span(
                    batch.slice(start..end),
                    out,
                    &notes[start * noted..end * noted],
                    scratch,
                )?;
                start = end;
            }
            Ok::<_, Error>(())
        })?;
        self.link.finish(self.link.output(), before);
        Ok(())
    }

    /// Writes `output` for each row, and appends the live terms to `notes` if they are wanted.
    fn score(
        &self,
        output: Output,
        rows: Rows,
        out: &mut [f64],
        mut notes: Option<&mut Vec<f64>>,
    ) -> Result<()> {
        let units = self.link.units();
        let live = self.live_part();
        SCRATCH.with_borrow_mut(|Scratch { row, chunk, scores, .. }| {
            for first in (0..rows.len()).step_by(SCORED_ROWS) {
                let range = first..rows.len().min(first + SCORED_ROWS);
                chunk.reset(self.views);
                range.clone().for_each(|index| chunk.push_row(rows.row(index), self.views));
                let [steady @ .., linear] = scores;
                for member in self.steady.awake() {
                    member.score(chunk, &mut steady[member.kind as usize])?;
                }
                live.map_or(Ok(()), |live| live.linear.score(chunk, linear))?;
                dispatch!(simd => for (at, index) in range.enumerate() {
                    row.blend_steady(&self.steady, &self.link, |member, unit| steady[member.kind as usize][at * units + unit]);
                    if let Some(live) = live {
                        let event = self.views.and_then(|views| views.event(rows.row(index)));
                        row.blend_live(simd, (&self.steady, live, &self.link), event, &linear[at * units..][..units]);
                        notes.iter_mut().for_each(|notes| notes.extend(row.live_terms.as_flattened()));
                    }
                    out[index * units..][..units].copy_from_slice(&row.scores);
                });
            }
            Ok::<_, Error>(())
        })?;
        self.link.finish(output, out);
        Ok(())
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.steady.members.iter().chain(self.live.as_ref().map(|live| &live.linear))
    }
}

#[typetag::serde(name = "auto")]
impl Learner for Auto {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.link.units())
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.learn(batch, before, &[])
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.score(output, rows, out, None)
    }

    fn bytes(&self) -> usize {
        self.backlog.bytes() + self.members().map(|member| member.learner.bytes()).sum::<usize>()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let live = self.live.as_mut().ok_or_else(Error::frozen)?;
        self.steady.keep_members_for(slot + 1, self.link.rows());
        for member in self.steady.members.iter_mut().chain([&mut live.linear]) {
            member.learner.add_class(slot, label)?;
        }
        if slot >= 2 {
            self.link.add_class(slot, &mut live.overall, Overall::default);
            if slot == 2 {
                live.overall[0] = live.overall[1].of_other_class();
            }
            self.steady.base.refresh(&self.link);
            // The rows of a chunk must have notes of one length.
            self.backlog.close();
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let staying = self.members().filter(|member| member.kind.suits(count, self.link.rows()));
        staying.map(|member| member.learner.bytes_with_classes(count)).sum()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let mut frozen = Self {
            link: self.link.clone(),
            steady: self.steady.clone(),
            backlog: self.backlog.clone(),
            live: None,
            ..*self
        };
        // Short of memory, the members go without the rest of the backlog.
        let _ = frozen.settle();
        Box::new(Self { steady: frozen.steady.freeze(), backlog: Backlog::default(), ..frozen })
    }

    abilities!(Attributes, Explaining, FieldContributions, Merging, Serving, Settling);
}

impl Serving for Auto {
    fn serve(&self, rows: Rows, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        self.score(self.link.output(), rows, out, Some(notes))
    }

    fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
        self.learn(batch, &mut [], notes)
    }
}

impl Settling for Auto {
    fn settle(&mut self) -> Result<()> {
        let rows = self.backlog.chunks.iter().map(Chunk::len).sum();
        let jobs = self.backlog.release_all();
        let outcome = self.run(&jobs, rows);
        self.backlog.drop_released();
        self.is_settled = true;
        outcome
    }
}
