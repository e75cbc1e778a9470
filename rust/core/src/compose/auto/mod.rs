//! The default model: a blend of the base rate, a linear learner, a factorisation machine and
//! boosted trees.
//!
//! It has two layers. The [`Steady`] members learn each row only after a [`Backlog`] of later ones,
//! so their blend is fitted to predictions as stale as those of a shipped model. The [`Live`] layer
//! corrects that blend by the latest labels. Freezing clears the backlog and drops the live layer.

mod backlog;
mod base_rate;
mod blend;
mod explain;
mod hedge;
mod learning;
mod live;
mod member;
mod merge;
mod recency;
mod redundancy;
mod row;
mod scoring;
mod settings;
mod sleep;
mod steady;

use crate::data::views::Views;
use crate::learn::abilities::{FieldContributions, Settling};
use crate::learn::context::ContextScoring;
use crate::learn::link::Link;
use crate::learn::loss::AnyLoss;
use crate::learn::prelude::*;
use crate::learn::served::Serving;
use backlog::{Backlog, Chunk, FIRST_LATE_ROW};
use live::Live;
use member::{Kind, Member};
use recency::Overall;
use steady::Steady;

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
    /// The share of it that a part must save to stay awake.
    least_share: f64,
}

impl Auto {
    fn new(
        kinds: impl Iterator<Item = Kind>,
        loss: AnyLoss,
        task: Task,
        shape: &Shape,
        seed: u64,
    ) -> Result<Self> {
        let link = Link::new(loss, task);
        let member = |kind| Member::new(kind, task, shape, seed);
        Ok(Self {
            steady: Steady::new(kinds.map(member).collect::<Result<_>>()?, &link),
            live: Some(Live::new(member(Kind::Linear)?)?),
            link,
            views: shape.views,
            backlog: Backlog::default(),
            is_settled: false,
            loss: 0.0,
            least_share: sleep::least_share(shape.inputs),
        })
    }

    /// The live layer, if it has a say.
    #[inline(always)]
    fn live_part(&self) -> Option<&Live> {
        self.live.as_ref().filter(|_| !self.is_settled && self.link.rows() > FIRST_LATE_ROW)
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
        let around = |mut steady: Steady, backlog| {
            steady.base.catch_up();
            Self { link: self.link.clone(), steady, backlog, live: None, ..*self }
        };
        if self.backlog.chunks.is_empty() {
            return Box::new(around(self.steady.with_awake(Member::freeze), Backlog::default()));
        }
        let mut copy = around(self.steady.with_awake(Member::clone), self.backlog.clone());
        // Short of memory, the members go without the rest of the backlog.
        let _ = copy.settle();
        Box::new(around(copy.steady.with_awake(Member::freeze), Backlog::default()))
    }

    abilities!(
        Attributes,
        ContextScoring,
        Explaining,
        FieldContributions,
        Merging,
        Serving,
        Settling
    );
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
        self.is_settled = true;
        self.steady.base.catch_up();
        self.run(&jobs, rows)
    }
}
