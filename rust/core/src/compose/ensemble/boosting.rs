//! Online boosting: each member trains hardest on what those before it get wrong.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::boosting_rules::{Record, Round, Rule, chance_to_decide};
use super::poll::{Calibration, Poll};
use super::recipe::Recipe;
use super::{Ensemble, class_of};
use crate::Result;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::data::rows::Rows;
use crate::learn::abilities::{Attributes, RowCheck, abilities};
use crate::learn::learner::{Learner, Output};
use crate::learn::loss::sigmoid;
use crate::learn::settings::Spec;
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

    fn poll(&self, rows: usize) -> Poll {
        Poll::new(rows, self.recipe.classes(), self.rule == Rule::AdaBoostOl)
    }

    fn votes(&self) -> impl Iterator<Item = f64> {
        let (classes, row_weight) = (self.recipe.classes(), row_weight(self.weight, self.rows));
        let records = self.records.iter().enumerate();
        records.map(move |(index, record)| record.vote(self.rule, index, classes, row_weight))
    }

    fn step_round(&mut self, batch: Batch, out: &mut [f64]) -> Result<()> {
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
                    round.by_margin(self.rule, importance, &mut **member, record)
                }
            }?;
        }
        let mut shares = round.poll.shares();
        for (row, shares) in shares.chunks_exact_mut(classes).enumerate() {
            let weight = batch.weight(row) / row_weights[row + 1];
            self.calibration.step(shares, batch.targets[row] as usize, weight);
        }
        out.copy_from_slice(&shares[..out.len()]);
        Ok(())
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

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let (len, classes) = (batch.rows.len(), self.recipe.classes());
        let at_once = (ROUND_VALUES / classes).max(16);
        let mut befores = before.chunks_mut(at_once * classes);
        for start in (0..len).step_by(at_once) {
            self.step_round(
                batch.slice(start..len.min(start + at_once)),
                befores.next().unwrap_or_default(),
            )?;
        }
        Ok(())
    }

    fn predict(&self, _: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let (output, mut poll) = (self.recipe.output(), self.poll(rows.len()));
        let raw = self.members[0].columns(output);
        let mut answers = vec![0.0; rows.len() * raw];
        for ((member, record), vote) in self.members.iter().zip(&self.records).zip(self.votes()) {
            if vote != 0.0 {
                member.predict(output, rows, &mut answers)?;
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
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.members.iter().map(|member| size_of::<Record>() + member.bytes()).sum()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let members = self.members.iter_mut().map(|member| &mut **member);
        self.recipe.add_class(members.collect(), slot, label)
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        self.members.iter().map(|member| member.bytes_with_classes(count)).sum()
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

    abilities!(Attributes, Ensemble, RowCheck);
}

impl Attributes for Boosting {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "estimator_errors_" => Value::vector(self.records.iter().map(Record::error).collect()),
            "estimator_weights_" => Value::vector(self.votes().collect()),
            _ => Value::Absent,
        })
    }
}

impl Ensemble for Boosting {
    fn members(&self) -> (&Spec, Vec<&dyn Learner>) {
        (self.recipe.spec(), self.members.iter().map(|member| &**member).collect())
    }
}

impl RowCheck for Boosting {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.members[0].check_rows(rows, first_row)
    }
}
