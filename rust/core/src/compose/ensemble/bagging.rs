//! Online bagging (Oza and Russell 2001), optionally replacing members whose error rises.

use serde::{Deserialize, Serialize};

use super::factory::Recipe;
use super::{Ensemble, class_of, poisson};
use crate::Result;
use crate::base::moments::Moments;
use crate::base::parallel;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::data::rows::Rows;
use crate::learn::abilities::{Attributes, RowCheck, abilities};
use crate::learn::adwin::Adwin;
use crate::learn::learner::{Learner, Output};
use crate::learn::merge::{Merge, Merging};
use crate::learn::resampling::ResampledBatch;
use crate::learn::settings::Spec;
use crate::learn::value::Value;

/// The members' ballots for this many values are held at once.
const BALLOT_VALUES: usize = 1 << 19;
/// A thread is worth starting for members' steps over about this many values.
const VALUES_PER_THREAD: usize = 1 << 16;
/// What a step costs apart from its row, in values.
const VALUES_PER_STEP: usize = 16;

/// What a member casts for a row.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ballot {
    Values,
    Probabilities,
    /// 1 for its class and 0 for the others.
    Class,
}

impl Ballot {
    /// Turns a member's `raw` columns, at the front of `values`, into `columns` per row.
    fn mark(self, values: &mut [f64], raw: usize, columns: usize) {
        if self != Self::Class {
            return;
        }
        for row in (0..values.len() / columns).rev() {
            let class = class_of(&values[row * raw..][..raw]);
            let ballot = values[row * columns..][..columns].iter_mut();
            ballot.enumerate().for_each(|(slot, mark)| *mark = f64::from(slot == class));
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BaggingPlan {
    pub ballot: Ballot,
    pub poisson_mean: f64,
    pub drift_delta: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Member {
    learner: Box<dyn Learner>,
    /// Until it has learned a row, it has no vote.
    practised: bool,
    /// The weight of the rows since it was made, and its weighted error on them.
    weight: f64,
    error: f64,
    detector: Option<Adwin>,
    replacements: u64,
}

/// A block of rows, as every member sees it.
struct Round<'a> {
    recipe: &'a Recipe,
    plan: BaggingPlan,
    batch: Batch<'a>,
    first_row: u64,
    output: Output,
    columns: usize,
    /// For each row, the size of a typical error, if a regressor's errors are watched.
    scales: &'a [f64],
}

impl Member {
    fn new(learner: Box<dyn Learner>, plan: BaggingPlan, replacements: u64) -> Self {
        let detector = plan.drift_delta.map(Adwin::new);
        Self { learner, practised: false, weight: 0.0, error: 0.0, detector, replacements }
    }

    /// Predicts and learns the round. `room` receives a voice of 0 or 1 per row, then the ballots.
    fn play(&mut self, index: usize, round: &Round, room: &mut [f64]) -> Result<()> {
        let (len, columns) = (round.batch.rows.len(), round.columns);
        let (repeats, ballots) = room.split_at_mut(len);
        repeats.fill(round.plan.poisson_mean);
        poisson::draw(round.recipe.key(index), round.first_row, repeats);
        let mut start = 0;
        while start < len {
            // A replacement can only follow a test, so a run ends at the next one.
            let end = len.min(start + self.detector.as_ref().map_or(len, Adwin::until_test));
            let (batch, repeats) = (round.batch.slice(start..end), &mut repeats[start..end]);
            let ballots = &mut ballots[start * columns..end * columns];
            let raw = self.learner.columns(round.output);
            let before = &mut ballots[..repeats.len() * raw];
            self.learner.step_resampled(ResampledBatch {
                batch,
                repeats,
                output: round.output,
                before,
                after: &mut [],
            })?;
            round.plan.ballot.mark(ballots, raw, columns);
            let scales = round.scales.get(start..).unwrap_or_default();
            let worse = self.keep_score(round.plan.ballot, batch, ballots, columns, scales);

            let first_lesson = || repeats.iter().position(|&count| count > 0.0);
            let silent = if self.practised { Some(0) } else { first_lesson().map(|row| row + 1) };
            self.practised = silent.is_some();
            let silent = silent.unwrap_or(repeats.len());
            ballots[..silent * columns].fill(0.0);
            repeats[..silent].fill(0.0);
            repeats[silent..].fill(1.0);
            // Should memory for a new member be lacking, the old one stays.
            let generation = self.replacements + 1;
            if worse && let Ok(learner) = round.recipe.build(index, generation) {
                *self = Self::new(learner, round.plan, generation);
            }
            start = end;
        }
        Ok(())
    }

    /// Returns whether its error was found to have risen.
    fn keep_score(
        &mut self,
        kind: Ballot,
        batch: Batch,
        ballots: &[f64],
        columns: usize,
        scales: &[f64],
    ) -> bool {
        let (mut worse, mut total_weight, mut total_error) = (false, self.weight, self.error);
        let rows = ballots.chunks_exact(columns).zip(batch.targets.chunks_exact(batch.target_len));
        for (row, (ballot, target)) in rows.enumerate() {
            let error = if kind == Ballot::Values {
                ballot.iter().zip(target).map(|(p, y)| (p - y).abs()).sum::<f64>() / columns as f64
            } else {
                f64::from(class_of(ballot) != target[0] as u32 as usize)
            };
            total_weight += batch.weight(row);
            total_error += batch.weight(row) * error;
            if let Some(detector) = &mut self.detector {
                let bounded = scales.get(row).map_or(error, |scale| error / (error + scale));
                worse |=
                    detector.update(bounded).is_some_and(|change| change.after > change.before);
            }
        }
        (self.weight, self.error) = (total_weight, total_error);
        worse
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bagging {
    recipe: Recipe,
    plan: BaggingPlan,
    members: Vec<Member>,
    rows: u64,
    /// The mean of a watched regressor's targets, and their mean distance from it.
    target_mean: f64,
    target_deviation: f64,
}

impl Bagging {
    pub fn new(recipe: Recipe, plan: BaggingPlan, count: usize) -> Result<Self> {
        let members =
            recipe.build_all(count)?.into_iter().map(|learner| Member::new(learner, plan, 0));
        Ok(Self {
            members: members.collect(),
            recipe,
            plan,
            rows: 0,
            target_mean: 0.0,
            target_deviation: 0.0,
        })
    }

    fn scales(&mut self, batch: Batch) -> Vec<f64> {
        if self.plan.ballot != Ballot::Values || self.plan.drift_delta.is_none() {
            return Vec::new();
        }
        let rows = (self.rows + 1..).zip(batch.targets.chunks_exact(batch.target_len));
        rows.map(|(count, target)| {
            let y = target.iter().sum::<f64>() / target.len() as f64;
            self.target_mean += (y - self.target_mean) / count as f64;
            self.target_deviation +=
                ((y - self.target_mean).abs() - self.target_deviation) / count as f64;
            self.target_deviation.max(f64::MIN_POSITIVE)
        })
        .collect()
    }

    fn step_round(&mut self, batch: Batch, room: &mut [f64], before: &mut [f64]) -> Result<()> {
        let (len, columns, scales) =
            (batch.rows.len(), self.columns(Output::Value), self.scales(batch));
        let (recipe, output) = (&self.recipe, self.recipe.output());
        let round = Round {
            recipe,
            plan: self.plan,
            batch,
            first_row: self.rows,
            output,
            columns,
            scales: &scales,
        };
        let (count, room_len) = (self.members.len(), len * (1 + columns));
        let values = count * len * (VALUES_PER_STEP + batch.rows.row(0).entries());
        let threads = (values / VALUES_PER_THREAD).clamp(1, parallel::threads());
        let share = count.div_ceil(threads);
        let parts = self.members.chunks_mut(share).zip(room.chunks_mut(share * room_len));
        parallel::each(parts.enumerate(), |(part, (members, room))| {
            for (offset, (member, room)) in
                members.iter_mut().zip(room.chunks_mut(room_len)).enumerate()
            {
                member.play(part * share + offset, &round, room)?;
            }
            Ok(())
        })?;
        self.rows += len as u64;
        if !before.is_empty() {
            let (sums, others) = room[..count * room_len].split_at_mut(room_len);
            others.chunks_exact(room_len).for_each(|other| add(sums, other));
            let (voices, sums) = sums.split_at(len);
            let rows = before.chunks_exact_mut(columns).zip(sums.chunks_exact(columns));
            for ((out, sums), &voices) in rows.zip(voices) {
                out.iter_mut().zip(sums).for_each(|(out, &sum)| *out = self.mean(sum, voices));
            }
        }
        Ok(())
    }

    #[inline]
    fn mean(&self, sum: f64, voices: f64) -> f64 {
        match self.plan.ballot {
            _ if voices > 0.0 => sum / voices,
            Ballot::Values => 0.0,
            _ => 1.0 / self.recipe.classes() as f64,
        }
    }

    /// Visits the `len` ballots of each member that has a vote, and returns how many those are.
    fn each_ballots(&self, rows: Rows, len: usize, mut visit: impl FnMut(&[f64])) -> Result<f64> {
        let (output, columns) = (self.recipe.output(), self.columns(Output::Value));
        let (mut ballots, mut voices) = (vec![0.0; len], 0.0);
        for member in self.members.iter().filter(|member| member.practised) {
            let raw = member.learner.columns(output);
            member.learner.predict(output, rows, &mut ballots[..rows.len() * raw])?;
            self.plan.ballot.mark(&mut ballots, raw, columns);
            voices += 1.0;
            visit(&ballots);
        }
        Ok(voices)
    }
}

fn add(sums: &mut [f64], values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

#[typetag::serde(name = "bagging")]
impl Learner for Bagging {
    fn columns(&self, _: Output) -> usize {
        if self.plan.ballot == Ballot::Values {
            self.recipe.shape().targets
        } else {
            self.recipe.classes()
        }
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let (len, columns) = (batch.rows.len(), self.columns(Output::Value));
        let per_row = self.members.len() * (1 + columns);
        let at_once = (BALLOT_VALUES / per_row).min(len).max(1);
        let (mut room, mut befores) =
            (vec![0.0; at_once * per_row], before.chunks_mut(at_once * columns));
        for start in (0..len).step_by(at_once) {
            let batch = batch.slice(start..len.min(start + at_once));
            self.step_round(batch, &mut room, befores.next().unwrap_or_default())?;
        }
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        out.fill(0.0);
        if output != Output::Spread {
            let voices = self.each_ballots(rows, out.len(), |ballots| add(out, ballots))?;
            out.iter_mut().for_each(|sum| *sum = self.mean(*sum, voices));
            return Ok(());
        }
        let mut moments = vec![Moments::default(); out.len()];
        self.each_ballots(rows, out.len(), |ballots| {
            moments.iter_mut().zip(ballots).for_each(|(moments, &value)| moments.add(value, 1.0));
        })?;
        out.iter_mut().zip(moments).for_each(|(out, moments)| *out = moments.deviation());
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.members.iter().map(|member| size_of::<Member>() + member.learner.bytes()).sum()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let members = self.members.iter_mut().map(|member| &mut *member.learner);
        self.recipe.add_class(members.collect(), slot, label)
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        self.members.iter().map(|member| member.learner.bytes_with_classes(count)).sum()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let frozen = |member: &Member| Member {
            learner: member.learner.freeze(),
            detector: None,
            ..*member
        };
        let members = self.members.iter().map(frozen).collect();
        Box::new(Self { members, recipe: self.recipe.clone(), ..*self })
    }

    abilities!(Attributes, Ensemble, Merging, RowCheck);
}

impl Attributes for Bagging {
    fn attribute(&self, name: &str) -> Result<Value> {
        let each =
            |read: fn(&Member) -> f64| Value::vector(self.members.iter().map(read).collect());
        Ok(match name {
            "estimator_errors_" => {
                each(|member| member.error / member.weight.max(f64::MIN_POSITIVE))
            }
            "estimator_weights_" => each(|member| member.practised.into()),
            "n_replacements_" => {
                let counts = self.members.iter().map(|member| member.replacements as i64);
                Value::Integers(counts.collect(), vec![self.members.len()])
            }
            _ => Value::Absent,
        })
    }
}

impl Ensemble for Bagging {
    fn members(&self) -> (&Spec, Vec<&dyn Learner>) {
        (self.recipe.spec(), self.members.iter().map(|member| &*member.learner).collect())
    }
}

impl Merging for Bagging {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        if self.plan.drift_delta.is_some() || self.members.len() != merge.other.members.len() {
            return Err(crate::Error::Unsupported(
                "members pair up only with equal n_estimators and without replace_on_drift".into(),
            ));
        }
        for (index, member) in self.members.iter_mut().enumerate() {
            let merge = merge.part(|bagging| &bagging.members[index]);
            member.learner.merging()?.merge(&merge.part(|member| &*member.learner))?;
            member.practised |= merge.other.practised;
            merge.add(&mut member.weight, |member| member.weight);
            merge.add(&mut member.error, |member| member.error);
        }
        merge.add(&mut self.rows, |bagging| bagging.rows);
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        crate::learn::merge::reorder(&mut self.recipe.labels, order, 1, order.len());
        self.members
            .iter_mut()
            .try_for_each(|member| member.learner.merging()?.reorder_classes(order))
    }
}

impl RowCheck for Bagging {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.members[0].learner.check_rows(rows, first_row)
    }
}
