//! Online boosting: each member trains hardest on what those before it get wrong.

mod margins;
mod oza;
mod votes;

use std::sync::OnceLock;

use super::factory::MemberFactory;
use super::{Ensemble, class_of};
use crate::learn::late_classes::Handicaps;
use crate::learn::prelude::*;
use crate::learn::settings::Spec;
use margins::{chance_to_decide, log_factorials, logistic_importance};
use votes::{Calibration, Votes};

/// A round holds about this many predictions of a member.
const ROUND_VALUES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Algorithm {
    Oza,
    Bbm { edge: f64 },
    AdaBoostOl,
}

/// How a member has done.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Record {
    /// Until it has learned a row, it has no vote.
    practised: bool,
    /// The boosted weight of the rows that it got right, and wrong.
    #[serde(rename = "right")]
    lambda_sc: f64,
    #[serde(rename = "wrong")]
    lambda_sw: f64,
    /// For AdaBoost.OL: its vote, and the mistakes of the expert that ends with it.
    coefficient: f64,
    mistakes: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Boosting {
    #[serde(rename = "recipe")]
    factory: MemberFactory,
    #[serde(rename = "rule")]
    algorithm: Algorithm,
    members: Vec<Box<dyn Learner>>,
    records: Vec<Record>,
    calibration: Calibration,
    #[serde(default)]
    handicaps: Handicaps,
    rows: u64,
    weight: f64,
    #[serde(skip)]
    log_factorials: OnceLock<Vec<f64>>,
    #[serde(skip)]
    buffers: Buffers,
}

/// The stream up to some row.
#[derive(Clone, Copy)]
struct Stream {
    /// Oza's `N`.
    weight: f64,
    /// The weight of an average row.
    row_weight: f64,
    /// SAMME's `K`. A late class counts once it has lost its handicap, so a stray one moves no vote.
    classes: f64,
}

/// A block of rows on its way through the members.
struct Round<'a> {
    batch: Batch<'a>,
    first_row: u64,
    output: Output,
    votes: Votes,
    buffers: &'a mut Buffers,
}

/// What a round keeps for each row.
#[derive(Clone, Default)]
struct Buffers {
    /// Before each row, and after the last.
    stream: Vec<Stream>,
    /// What the members so far pass on, by Oza's algorithm and by the other two.
    lambdas: Vec<f64>,
    margins: Vec<f64>,
    /// The rest is of the present member.
    repeats: Vec<f64>,
    weights: Vec<f64>,
    odds: Vec<f64>,
    before: Vec<f64>,
    after: Vec<f64>,
}

impl Buffers {
    fn reset(&mut self, len: usize, columns: usize) {
        for (buffer, first) in [(&mut self.lambdas, 1.0), (&mut self.margins, 0.0)] {
            buffer.clear();
            buffer.resize(len, first);
        }
        for buffer in [&mut self.repeats, &mut self.weights, &mut self.odds] {
            buffer.resize(len, 0.0);
        }
        self.before.resize(len * columns, 0.0);
        self.after.resize(len * columns, 0.0);
        self.stream.clear();
    }
}

impl Boosting {
    pub fn new(factory: MemberFactory, algorithm: Algorithm, count: usize) -> Result<Self> {
        Ok(Self {
            members: factory.build_all(count)?,
            factory,
            algorithm,
            records: vec![Record::default(); count],
            calibration: Calibration::default(),
            handicaps: Handicaps::default(),
            rows: 0,
            weight: 0.0,
            log_factorials: OnceLock::new(),
            buffers: Buffers::default(),
        })
    }

    fn stream(&self, handicaps: &Handicaps) -> Stream {
        Stream {
            weight: self.weight,
            row_weight: (self.weight / self.rows.max(1) as f64).max(1e-300),
            classes: (self.factory.classes() - handicaps.each().count()) as f64,
        }
    }

    fn no_votes(&self, rows: usize) -> Votes {
        Votes::new(rows, self.factory.classes(), self.algorithm == Algorithm::AdaBoostOl)
    }

    fn member_votes(&self) -> impl Iterator<Item = f64> {
        let Stream { classes, row_weight, .. } = self.stream(&self.handicaps);
        self.records.iter().enumerate().map(move |(index, record)| match self.algorithm {
            Algorithm::Oza => record.odds(index, classes, row_weight).ln(),
            algorithm => record.margin_vote(algorithm),
        })
    }

    fn step_round(&mut self, batch: Batch, out: &mut [f64]) -> Result<()> {
        let output = self.factory.output();
        let first_row = self.rows;
        let mut handicaps = self.handicaps.clone();
        self.buffers.reset(batch.rows.len(), self.members[0].columns(output));
        self.buffers.stream.push(self.stream(&handicaps));
        for (row, &class) in batch.targets.iter().enumerate() {
            self.weight += batch.weight(row);
            self.rows += 1;
            handicaps.relieve(class as usize);
            self.buffers.stream.push(self.stream(&handicaps));
        }

        let votes = self.no_votes(batch.rows.len());
        let mut round = Round { batch, first_row, output, votes, buffers: &mut self.buffers };
        let count = self.members.len();
        for (index, (member, record)) in self.members.iter_mut().zip(&mut self.records).enumerate()
        {
            match self.algorithm {
                Algorithm::Oza => round.oza(index, self.factory.key(index), &mut **member, record),
                Algorithm::AdaBoostOl => {
                    round.by_margin(self.algorithm, logistic_importance, &mut **member, record)
                }
                Algorithm::Bbm { edge } => {
                    let table = self.log_factorials.get_or_init(|| log_factorials(count));
                    let importance = chance_to_decide(count - index - 1, edge, table);
                    round.by_margin(self.algorithm, importance, &mut **member, record)
                }
            }?;
        }

        let mut shares = round.votes.shares();
        for (row, shares) in shares.chunks_exact_mut(self.factory.classes()).enumerate() {
            let class = batch.targets[row] as usize;
            let weight = batch.weight(row) / self.buffers.stream[row + 1].row_weight;
            self.calibration.step(shares, &self.handicaps, class, weight);
            self.handicaps.relieve(class);
        }
        out.copy_from_slice(&shares[..out.len()]);
        Ok(())
    }
}

#[typetag::serde(name = "boosting")]
impl Learner for Boosting {
    fn columns(&self, _: Output) -> usize {
        self.factory.classes()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let len = batch.rows.len();
        let classes = self.factory.classes();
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
        let output = self.factory.output();
        let mut votes = self.no_votes(rows.len());
        let raw = self.members[0].columns(output);
        let mut answers = vec![0.0; rows.len() * raw];
        for ((member, record), vote) in
            self.members.iter().zip(&self.records).zip(self.member_votes())
        {
            if vote != 0.0 {
                member.predict(output, rows, &mut answers)?;
                for (row, answer) in answers.chunks_exact(raw).enumerate() {
                    votes.cast(row, class_of(answer), vote);
                }
            }
            for row in (0..rows.len()).take_while(|_| self.algorithm == Algorithm::AdaBoostOl) {
                votes.consult(row, record.mistakes);
            }
        }
        out.copy_from_slice(&votes.shares());
        for shares in out.chunks_exact_mut(self.factory.classes()) {
            self.calibration.apply(shares, &self.handicaps);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.members.iter().map(|member| size_of::<Record>() + member.bytes()).sum()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let members = self.members.iter_mut().map(|member| &mut **member);
        self.factory.add_class(members.collect(), slot, label)?;
        if slot >= 2 {
            self.handicaps.add_class(slot, self.rows as f64);
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        self.members.iter().map(|member| member.bytes_with_classes(count)).sum()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            members: self.members.iter().map(|member| member.freeze()).collect(),
            factory: self.factory.clone(),
            records: self.records.clone(),
            log_factorials: OnceLock::new(),
            handicaps: self.handicaps.clone(),
            buffers: Buffers::default(),
            ..*self
        })
    }

    abilities!(Attributes, Ensemble, RowCheck, Widening);
}

impl Widening for Boosting {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.factory.widen(self.members.iter_mut(), shape)
    }
}

impl Attributes for Boosting {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "estimator_errors_" => {
                let error = |own: &Record| {
                    own.lambda_sw / (own.lambda_sc + own.lambda_sw).max(f64::MIN_POSITIVE)
                };
                Value::vector(self.records.iter().map(error).collect())
            }
            "estimator_weights_" => Value::vector(self.member_votes().collect()),
            _ => Value::Absent,
        })
    }
}

impl Ensemble for Boosting {
    fn members(&self) -> (&Spec, Vec<&dyn Learner>) {
        (self.factory.spec(), self.members.iter().map(|member| &**member).collect())
    }
}

impl RowCheck for Boosting {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.members[0].check_rows(rows, first_row)
    }
}
