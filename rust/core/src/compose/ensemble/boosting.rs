//! Online boosting: each member trains hardest on what those before it get wrong.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::boosting_rules::{Record, Round, Rule, chance_to_decide};
use super::class_of;
use super::poll::{Calibration, Poll};
use super::recipe::Recipe;
use crate::Result;
use crate::data::batch::{Batch, Example};
use crate::data::label::Label;
use crate::data::rows::{Row, Rows};
use crate::learn::learner::{Call, Learner, Output};
use crate::learn::loss::sigmoid;
use crate::learn::merge::cannot_merge;
use crate::learn::value::Value;

/// A round holds about this many predictions of a member.
const ROUND_VALUES: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Boosting {
    recipe: Recipe,
    rule: Rule,
    members: Vec<Box<dyn Learner>>,
    records: Vec<Record>,
    calibration: Calibration,
    rows: u64,
    weight: f64,
    #[serde(skip)]
    log_factorials: OnceLock<Vec<f64>>,
}

fn row_weight(weight: f64, rows: u64) -> f64 {
    (weight / rows.max(1) as f64).max(1e-300)
}

impl Boosting {
    pub fn new(recipe: Recipe, rule: Rule, count: usize) -> Result<Self> {
        Ok(Self {
            members: recipe.build_all(count)?,
            recipe,
            rule,
            records: vec![Record::default(); count],
            calibration: Calibration::default(),
            rows: 0,
            weight: 0.0,
            log_factorials: OnceLock::new(),
        })
    }

    pub fn parts(&self) -> (&Recipe, Vec<&dyn Learner>) {
        (&self.recipe, self.members.iter().map(|member| &**member).collect())
    }

    fn poll(&self, rows: usize) -> Poll {
        Poll::new(rows, self.recipe.classes(), self.rule == Rule::AdaBoostOl)
    }

    fn votes(&self) -> impl Iterator<Item = f64> {
        let (classes, row_weight) = (self.recipe.classes(), row_weight(self.weight, self.rows));
        let records = self.records.iter().enumerate();
        records.map(move |(index, record)| record.vote(self.rule, index, classes, row_weight))
    }

    fn step_round(&mut self, batch: Batch, out: &mut [f64]) {
        let (len, classes, output) =
            (batch.rows.len(), self.recipe.classes(), self.recipe.output());
        let (raw, first_row, poll) = (self.members[0].columns(output), self.rows, self.poll(len));
        let mut room = vec![0.0; len * (5 + 2 * raw) + 1];
        let (row_weights, rest) = room.split_at_mut(len + 1);
        let (predictions, rest) = rest.split_at_mut(2 * len * raw);
        let (before, after) = predictions.split_at_mut(len * raw);
        let mut rest = rest.chunks_exact_mut(len);
        let [totals, carried, repeats, spare] =
            std::array::from_fn(|_| rest.next().unwrap_or_default());

        row_weights[0] = row_weight(self.weight, self.rows);
        for row in 0..len {
            self.weight += batch.weight(row);
            self.rows += 1;
            (totals[row], row_weights[row + 1]) = (self.weight, row_weight(self.weight, self.rows));
        }
        carried.fill(f64::from(self.rule == Rule::Oza));
        let mut round = Round {
            batch,
            first_row,
            output,
            classes,
            poll,
            totals,
            row_weights,
            carried,
            repeats,
            spare,
            before,
            after,
        };
        let count = self.members.len();
        for (index, (member, record)) in self.members.iter_mut().zip(&mut self.records).enumerate()
        {
            match self.rule {
                Rule::Oza => round.oza(index, self.recipe.key(index), &mut **member, record),
                Rule::AdaBoostOl => {
                    round.by_margin(self.rule, |margin| sigmoid(-margin), &mut **member, record)
                }
                Rule::Bbm { edge } => {
                    let table = self.log_factorials.get_or_init(|| log_factorials(count));
                    let importance = chance_to_decide(count - index - 1, edge, table);
                    round.by_margin(self.rule, importance, &mut **member, record);
                }
            }
        }
        let mut shares = round.poll.shares();
        for (row, shares) in shares.chunks_exact_mut(classes).enumerate() {
            let weight = batch.weight(row) / row_weights[row + 1];
            self.calibration.step(shares, batch.targets[row] as usize, weight);
        }
        out.copy_from_slice(&shares[..out.len()]);
    }
}

/// `ln(k!)` for `k` below `count`.
fn log_factorials(count: usize) -> Vec<f64> {
    let running = |sum: &mut f64, k: usize| {
        *sum += (k.max(1) as f64).ln();
        Some(*sum)
    };
    (0..count).scan(0.0, running).collect()
}

#[typetag::serde(name = "boosting")]
impl Learner for Boosting {
    fn columns(&self, _: Output) -> usize {
        self.recipe.classes()
    }

    fn step(&mut self, example: Example, before: &mut [f64]) {
        example.as_batch(|batch| self.step_round(batch, before));
    }

    fn step_batch(&mut self, batch: Batch, before: &mut [f64]) {
        let (len, classes) = (batch.rows.len(), self.recipe.classes());
        let at_once = (ROUND_VALUES / classes).max(16);
        let mut befores = before.chunks_mut(at_once * classes);
        for start in (0..len).step_by(at_once) {
            self.step_round(
                batch.slice(start..len.min(start + at_once)),
                befores.next().unwrap_or_default(),
            );
        }
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        row.as_rows(|rows| self.predict_batch(output, rows, out));
    }

    fn predict_batch(&self, _: Output, rows: Rows, out: &mut [f64]) {
        let (output, mut poll) = (self.recipe.output(), self.poll(rows.len()));
        let raw = self.members[0].columns(output);
        let mut answers = vec![0.0; rows.len() * raw];
        for ((member, record), vote) in self.members.iter().zip(&self.records).zip(self.votes()) {
            if vote != 0.0 {
                member.predict_batch(output, rows, &mut answers);
                for (row, answer) in answers.chunks_exact(raw).enumerate() {
                    poll.cast(row, class_of(answer), vote);
                }
            }
            for row in (0..rows.len()).take_while(|_| self.rule == Rule::AdaBoostOl) {
                poll.consult(row, record.mistakes);
            }
        }
        out.copy_from_slice(&poll.shares());
        for shares in out.chunks_exact_mut(self.recipe.classes()) {
            self.calibration.apply(shares);
        }
    }

    fn bytes(&self) -> usize {
        self.members.iter().map(|member| size_of::<Record>() + member.bytes()).sum()
    }

    fn add_class(&mut self, slot: usize, label: &Label) {
        self.recipe.labels.push(label.clone());
        self.members.iter_mut().for_each(|member| member.add_class(slot, label));
    }

    fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
        self.members[0].check_labels(labels, all)
    }

    fn check_classes(&self, count: usize, call: Call) -> Result<()> {
        self.recipe.check_classes(&*self.members[0], self.members.len(), count, call)
    }

    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.members[0].check_rows(rows, first_row)
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            members: self.members.iter().map(|member| member.freeze()).collect(),
            recipe: self.recipe.clone(),
            records: self.records.clone(),
            log_factorials: OnceLock::new(),
            ..*self
        })
    }

    cannot_merge!(
        "each member was trained on the mistakes of those before it, which differ between the \
         models; feed one model all the rows, or use bagging"
    );

    fn attribute(&self, name: &str) -> Option<Value> {
        match name {
            "estimator_errors_" => {
                Some(Value::vector(self.records.iter().map(Record::error).collect()))
            }
            "estimator_weights_" => Some(Value::vector(self.votes().collect())),
            _ => None,
        }
    }
}
