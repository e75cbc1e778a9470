//! Online bagging (Oza and Russell 2001), optionally replacing members whose error rises and
//! weighing their votes.

mod member;

use super::Ensemble;
use super::factory::MemberFactory;
use crate::base::moments::Moments;
use crate::base::parallel;
use crate::base::robust::RobustMoments;
use crate::learn::calibration::Calibration;
use crate::learn::prelude::*;
use crate::learn::settings::Spec;
pub use member::PredictionKind;
use member::{Member, Round};

/// The members' predictions for this many values are held at once.
const PREDICTION_VALUES: usize = 1 << 19;
/// A thread is worth starting for members' steps over about this many values.
const VALUES_PER_THREAD: usize = 1 << 16;
/// What a step costs apart from its row, in values.
const VALUES_PER_STEP: usize = 16;
/// A normal value's mean distance from its mean, in standard deviations.
const MEAN_DISTANCE: f64 = 0.8;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BaggingConfig {
    #[serde(rename = "ballot")]
    pub kind: PredictionKind,
    pub poisson_mean: f64,
    pub drift_delta: Option<f64>,
    #[serde(default)]
    pub warning_delta: Option<f64>,
    /// Whether members count by their recent errors, and their probabilities are calibrated.
    #[serde(default)]
    pub weighs_votes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bagging {
    #[serde(rename = "recipe")]
    factory: MemberFactory,
    #[serde(rename = "plan")]
    config: BaggingConfig,
    members: Vec<Member>,
    rows: u64,
    /// Those of a watched regressor, for the size of a typical error.
    #[serde(default)]
    targets: RobustMoments,
    #[serde(default)]
    calibration: Option<Calibration>,
}

impl Bagging {
    pub fn new(factory: MemberFactory, config: BaggingConfig, count: usize) -> Result<Self> {
        let members =
            factory.build_all(count)?.into_iter().map(|learner| Member::new(learner, config));
        let calibrates = config.weighs_votes && config.kind == PredictionKind::Probabilities;
        Ok(Self {
            members: members.collect(),
            factory,
            config,
            rows: 0,
            targets: RobustMoments::default(),
            calibration: calibrates.then(Calibration::default),
        })
    }

    fn scales(&mut self, batch: Batch) -> Vec<f64> {
        let is_watched = self.config.drift_delta.is_some() || self.config.weighs_votes;
        if self.config.kind != PredictionKind::Values || !is_watched {
            return Vec::new();
        }
        let scale = |target: &[f64]| {
            self.targets.add(target.iter().sum::<f64>() / target.len() as f64, 1.0);
            (MEAN_DISTANCE * self.targets.deviation()).max(f64::MIN_POSITIVE)
        };
        batch.targets.chunks_exact(batch.target_len).map(scale).collect()
    }

    fn step_rounds(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let len = batch.rows.len();
        let columns = self.columns(Output::Value);
        let per_row = self.members.len() * (1 + columns);
        let at_once = (PREDICTION_VALUES / per_row).min(len).max(1);
        let mut outs = vec![0.0; at_once * per_row];
        let mut befores = before.chunks_mut(at_once * columns);
        for start in (0..len).step_by(at_once) {
            let batch = batch.slice(start..len.min(start + at_once));
            self.step_round(batch, &mut outs, befores.next().unwrap_or_default())?;
        }
        Ok(())
    }

    fn step_round(&mut self, batch: Batch, outs: &mut [f64], before: &mut [f64]) -> Result<()> {
        let len = batch.rows.len();
        let columns = self.columns(Output::Value);
        let scales = self.scales(batch);
        let factory = &self.factory;
        let output = self.factory.output();
        let round = Round {
            factory,
            config: self.config,
            batch,
            first_row: self.rows,
            output,
            columns,
            scales: &scales,
        };
        let count = self.members.len();
        let out_len = len * (1 + columns);
        let values = count * len * (VALUES_PER_STEP + batch.rows.row(0).entries());
        let threads = (values / VALUES_PER_THREAD).clamp(1, parallel::threads());
        let share = count.div_ceil(threads);
        let parts = self.members.chunks_mut(share).zip(outs.chunks_mut(share * out_len));
        parallel::each(parts.enumerate(), |(part, (members, outs))| {
            for (offset, (member, outs)) in
                members.iter_mut().zip(outs.chunks_mut(out_len)).enumerate()
            {
                member.play(part * share + offset, &round, outs)?;
            }
            Ok(())
        })?;
        self.rows += len as u64;
        if !before.is_empty() {
            let (sums, others) = outs[..count * out_len].split_at_mut(out_len);
            others.chunks_exact(out_len).for_each(|other| add(sums, other, 1.0));
            let (voters, sums) = sums.split_at(len);
            let rows = before.chunks_exact_mut(columns).zip(sums.chunks_exact(columns));
            for ((out, sums), &voters) in rows.zip(voters) {
                out.iter_mut().zip(sums).for_each(|(out, &sum)| *out = self.mean(sum, voters));
            }
        }
        Ok(())
    }

    #[inline]
    fn mean(&self, sum: f64, voters: f64) -> f64 {
        match self.config.kind {
            _ if voters > 0.0 => sum / voters,
            PredictionKind::Values => 0.0,
            _ => 1.0 / self.factory.classes() as f64,
        }
    }

    /// Visits the `len` predictions of each member that has a vote, with it, and returns their sum.
    fn each_prediction(
        &self,
        rows: Rows,
        len: usize,
        mut visit: impl FnMut(&[f64], f64),
    ) -> Result<f64> {
        let output = self.factory.output();
        let columns = self.columns(Output::Value);
        let mut predictions = vec![0.0; len];
        let mut voters = 0.0;
        for member in self.members.iter().filter(|member| member.practised) {
            let raw = member.learner.columns(output);
            member.learner.predict(output, rows, &mut predictions[..rows.len() * raw])?;
            self.config.kind.mark(&mut predictions, raw, columns);
            voters += member.vote(self.config);
            visit(&predictions, member.vote(self.config));
        }
        Ok(voters)
    }
}

fn add(sums: &mut [f64], values: &[f64], vote: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * vote);
}

#[typetag::serde(name = "bagging")]
impl Learner for Bagging {
    fn columns(&self, _: Output) -> usize {
        if self.config.kind == PredictionKind::Values {
            self.factory.shape().targets
        } else {
            self.factory.classes()
        }
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let Some(mut calibration) = self.calibration.take() else {
            return self.step_rounds(batch, before);
        };
        let rows = ResampledBatch::once(batch, Output::Probability, before);
        let result = calibration.step(rows, |raw| self.step_rounds(raw.batch, raw.before));
        self.calibration = Some(calibration);
        result
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        out.fill(0.0);
        if output != Output::Spread {
            let voters =
                self.each_prediction(rows, out.len(), |values, vote| add(out, values, vote))?;
            out.iter_mut().for_each(|sum| *sum = self.mean(*sum, voters));
            self.calibration.iter().for_each(|calibration| calibration.apply(out));
            return Ok(());
        }
        let mut moments = vec![Moments::default(); out.len()];
        self.each_prediction(rows, out.len(), |predictions, vote| {
            moments
                .iter_mut()
                .zip(predictions)
                .for_each(|(moments, &value)| moments.add(value, vote));
        })?;
        out.iter_mut().zip(moments).for_each(|(out, moments)| *out = moments.deviation());
        Ok(())
    }

    fn bytes(&self) -> usize {
        let learners = self.members.iter().flat_map(Member::learners);
        size_of_val(&self.members[..]) + learners.map(Learner::bytes).sum::<usize>()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let learners = self.members.iter_mut().flat_map(Member::learners_mut);
        self.factory.add_class(learners.map(|learner| &mut **learner).collect(), slot, label)?;
        self.calibration.iter_mut().filter(|_| slot >= 2).for_each(Calibration::add_class);
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let learners = self.members.iter().flat_map(Member::learners);
        learners.map(|learner| learner.bytes_with_classes(count)).sum()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let frozen = |member: &Member| Member {
            learner: member.learner.freeze(),
            detector: None,
            warning: None,
            background: None,
            ..*member
        };
        let members = self.members.iter().map(frozen).collect();
        Box::new(Self {
            members,
            factory: self.factory.clone(),
            targets: RobustMoments::default(),
            calibration: self.calibration.clone(),
            ..*self
        })
    }

    abilities!(Attributes, Ensemble, Merging, RowCheck, Widening);
}

impl Widening for Bagging {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.factory.widen(self.members.iter_mut().flat_map(Member::learners_mut), shape)
    }
}

impl Attributes for Bagging {
    fn attribute(&self, name: &str) -> Result<Value> {
        let members = || self.members.iter();
        let counts = |read: fn(&Member) -> u64| {
            let counts = members().map(|member| read(member) as i64);
            Value::Integers(counts.collect(), vec![self.members.len()])
        };
        Ok(match name {
            "estimator_errors_" => Value::vector(
                members()
                    .map(|member| member.error / member.weight.max(f64::MIN_POSITIVE))
                    .collect(),
            ),
            "estimator_weights_" => {
                Value::vector(members().map(|member| member.vote(self.config)).collect())
            }
            "n_replacements_" => counts(|member| member.replacements),
            "n_warnings_" => counts(|member| member.warnings),
            _ => Value::Absent,
        })
    }
}

impl Ensemble for Bagging {
    fn members(&self) -> (&Spec, Vec<&dyn Learner>) {
        (self.factory.spec(), self.members.iter().map(|member| &*member.learner).collect())
    }
}

impl Merging for Bagging {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        if self.config.drift_delta.is_some() || self.members.len() != merge.other.members.len() {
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
        crate::learn::merge::reorder(&mut self.factory.labels, order, 1, order.len());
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
