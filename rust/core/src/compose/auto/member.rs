//! A learner in the blend, and its sleep.

use std::collections::VecDeque;

use super::backlog::{Backlog, Chunk, FIRST_LATE_ROW, Job};
use crate::base::simd;
use crate::base::store::packed;
use crate::base::table::append_room;
use crate::data::views::Views;
use crate::learn::prelude::*;
use crate::learn::served::Serving;
use crate::learn::settings::{Checked, Spec};

/// With more, only the linear member stays.
const MOST_CLASSES: usize = 32;
/// A linear member's probability counts as no nearer to 0 than this.
const LEAST_PROBABILITY: f64 = 1e-9;

/// Its number is its place among the terms of the blend.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Linear,
    Machine,
    Trees,
}

impl Kind {
    /// Whether it is worth its time with so many `classes`, the last of which came after `rows`.
    /// One that comes late may be a stray, which should not cost the model a member.
    pub fn suits(self, classes: usize, rows: u64) -> bool {
        match self {
            Self::Linear => true,
            Self::Machine if rows <= FIRST_LATE_ROW => classes <= 2,
            _ => classes <= MOST_CLASSES,
        }
    }
}

/// What a learner noted on the rows of one chunk.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Notes(#[serde(with = "packed")] Vec<f64>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub kind: Kind,
    pub learner: Box<dyn Learner>,
    /// What it reports: a linear member's mix of rates is known only as probabilities.
    output: Output,
    /// For each chunk of the backlog, if the learner judges its choices on what it served.
    notes: VecDeque<Notes>,
    /// The scores of the latest rows, a unit after another.
    #[serde(skip)]
    pub scores: Vec<f64>,
}

impl Member {
    pub fn new(kind: Kind, task: Task, shape: &Shape, seed: u64) -> Result<Self> {
        let (family, shape) = match kind {
            Kind::Linear => ("AdaGrad", &shape.hashed()),
            Kind::Machine => ("FM", shape),
            Kind::Trees => ("OnlineGradientBoosting", shape),
        };
        let (suffix, output) = match (task, kind) {
            (Task::Classification, Kind::Linear) => ("Classifier", Output::Probability),
            (Task::Classification, _) => ("Classifier", Output::Score),
            _ => ("Regressor", Output::Value),
        };
        let spec = Spec { name: [family, suffix].concat(), params: Default::default() };
        let learner = Checked::try_from(spec)?.settings.build(shape, seed)?;
        Ok(Self { kind, learner, output, notes: VecDeque::new(), scores: Vec::new() })
    }

    pub fn is_linear(&self) -> bool {
        self.kind == Kind::Linear
    }

    pub fn freeze(&self) -> Self {
        Self { learner: self.learner.freeze(), notes: VecDeque::new(), scores: Vec::new(), ..*self }
    }

    /// Writes the scores of all the rows of `chunk` to `out`. They may share a `context`.
    pub fn score(
        &self,
        context: Option<(Row, Views)>,
        chunk: &Chunk,
        out: &mut Vec<f64>,
    ) -> Result<()> {
        let rows = chunk.rows(self.is_linear());
        out.clear();
        let scores = append_room(out, rows.len() * self.columns());
        match context.and_then(|(row, views)| Some((views.divide(row)?, views))) {
            None => self.learner.predict(self.output, rows, scores)?,
            Some(([hashed, others], views)) => {
                let context = if self.is_linear() { (hashed, None) } else { (others, Some(views)) };
                self.learner.predict_in_context(self.output, context, rows, scores)?;
            }
        }
        to_scores(self.output, self.columns(), out);
        Ok(())
    }

    /// Does the `jobs` of a steady member, which leaves the scores of the new rows.
    pub fn follow(&mut self, backlog: &Backlog, jobs: &[Job]) -> Result<()> {
        let is_linear = self.is_linear();
        let columns = self.columns();
        self.scores.clear();
        let mut learned = 0;
        for job in jobs {
            match *job {
                Job::Score(at, ref range) => {
                    let rows = backlog.chunks[at].rows(is_linear).slice(range.clone());
                    let out = append_room(&mut self.scores, range.len() * columns);
                    match self.learner.ability::<dyn Serving>() {
                        None => self.learner.predict(self.output, rows, out)?,
                        Some(learner) => {
                            self.notes.resize_with(at + 1, Notes::default);
                            learner.serve(rows, out, &mut self.notes[at].0)?;
                        }
                    }
                }
                Job::Learn(at) => {
                    let batch = backlog.chunks[at].batch(is_linear);
                    let notes = self.notes.get(at).map_or(&[][..], |notes| &notes.0);
                    self.learner.learn_served(batch, notes)?;
                    learned += 1;
                }
            }
        }
        self.notes.drain(..self.notes.len().min(learned));
        to_scores(self.output, columns, &mut self.scores);
        Ok(())
    }

    /// As [`Self::follow`] for the live linear member, which learns each row at once.
    pub fn lead(&mut self, backlog: &Backlog, jobs: &[Job]) -> Result<()> {
        let columns = self.columns();
        self.scores.clear();
        for job in jobs {
            if let Job::Score(at, range) = job {
                let batch = backlog.chunks[*at].batch(true).slice(range.clone());
                self.learner.step(batch, append_room(&mut self.scores, range.len() * columns))?;
            }
        }
        to_scores(self.output, columns, &mut self.scores);
        Ok(())
    }

    fn columns(&self) -> usize {
        self.learner.columns(self.output)
    }
}

/// Turns rows of probabilities into their logarithms, or of two classes into the log-odds.
fn to_scores(output: Output, columns: usize, values: &mut Vec<f64>) {
    if output != Output::Probability {
        return;
    }
    values.iter_mut().for_each(|p| *p = p.max(LEAST_PROBABILITY));
    if columns == 2 {
        let rows = values.len() / 2;
        (0..rows).for_each(|row| values[row] = values[2 * row + 1] / values[2 * row]);
        values.truncate(rows);
    }
    simd::take_logarithms(values);
}
