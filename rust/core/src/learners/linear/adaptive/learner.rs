//! The learner behind the four public classes.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::link::{Goal, Link, Scores};
use super::merge::{Joining, Occurrences, negate};
use super::rule::Rule;
use super::settings::Plan;
use super::slots::Slots;
use super::{LANES, Lanes, adagrad};
use crate::base::memory;
use crate::base::simd::Simd;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::data::rows::{Row, Rows};
use crate::learn::abilities::{Attributes, Explaining, Retuning, abilities};
use crate::learn::learner::{Learner, Output};
use crate::learn::merge::{Merge, Merging};
use crate::learn::resampling::{MAX_REPEATS, ResampledBatch, Resampling};
use crate::learn::settings::Settings;
use crate::learn::value::Value;
use crate::{Result, dispatch};

/// How many rows ahead slots are fetched.
const LOOKAHEAD: usize = 3;

/// Reused room for one row.
#[derive(Default)]
struct Room {
    features: Features,
    lanes: Vec<Lanes>,
    kept: Vec<f32>,
}

/// Runs `$body` with room for a row's scores: on the stack, in its own copy of the code, for the
/// usual single unit.
macro_rules! with_scores {
    ($link:expr, $spare:expr, $scores:pat => $body:expr) => {{
        let (heads, banks) = ($link.heads(), $link.banks());
        if heads * banks == 1 {
            dispatch!(simd => {
                let (lanes, probabilities) = (&mut [Lanes::default()], &mut [Lanes::default(); 2]);
                let $scores = (simd, Scores { lanes, probabilities, banks: 1, classes: 2 });
                $body
            })
        } else {
            let classes = heads.max(2);
            $spare.resize((heads + classes) * banks, Lanes::default());
            let (lanes, probabilities) = $spare.split_at_mut(heads * banks);
            dispatch!(simd => {
                let $scores = (simd, Scores { lanes, probabilities, banks, classes });
                $body
            })
        }
    }};
}

thread_local!(static ROOM: RefCell<Room> = RefCell::default());

/// A linear model with a learning rate per feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Adaptive {
    pub(super) rule: Rule,
    pub(super) link: Link,
    /// The intercept is one more feature, after the last.
    pub(super) slots: Slots,
    pub(super) width: usize,
    pub(super) fit_intercept: bool,
    pub(super) occurrences: Occurrences,
}

impl Adaptive {
    pub fn new(plan: Plan, width: usize) -> Result<Self> {
        let Plan { rule, link, fit_intercept } = plan;
        let slots = Slots::new(width + 1, link.banks(), rule.slot_len())?;
        Ok(Self { rule, link, slots, width, fit_intercept, occurrences: Occurrences::default() })
    }

    /// Loads row `index` of `len`, and starts fetching the slots of a later one.
    #[inline(always)]
    fn load(&self, rows: &Rows, index: usize, len: usize, row: &mut Features) {
        if index + LOOKAHEAD < len {
            match rows.row(index + LOOKAHEAD) {
                Row::Sparse32(ahead) => self.slots.prefetch(ahead.indices),
                Row::Sparse64(ahead) => self.slots.prefetch(ahead.indices),
                Row::Dense32(_) | Row::Dense64(_) => {}
            }
        }
        row.load(rows.row(index), self.fit_intercept.then_some(self.width as u32));
    }

    /// Scores the located row. Unless `kept` is empty, each unit leaves its share there for an update.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, row: &mut Features, scores: &mut Scores, kept: &mut [f32]) {
        let kept_len = if kept.is_empty() { 0 } else { LANES * row.padded_len() };
        for (unit, lanes) in scores.lanes.iter_mut().enumerate() {
            let kept = &mut kept[unit * kept_len..][..kept_len];
            *lanes = self.rule.score(simd, self.slots.unit(unit), row, kept);
        }
        self.link.activate(simd, scores);
    }

    /// Without `repeats`, each row is learned once.
    #[inline(always)]
    fn learn<S: Simd>(
        &mut self,
        (simd, mut scores): (S, Scores),
        ResampledBatch { batch, repeats, output, before, after }: ResampledBatch,
        row: &mut Features,
        kept: &mut Vec<f32>,
    ) -> Result<()> {
        let (len, columns) = (batch.targets.len(), self.columns(output));
        let can_overshoot = output == Output::Value && matches!(self.rule, Rule::AdaGrad(_));
        for index in 0..len {
            let steps = repeats.get(index).map_or(1, |&count| MAX_REPEATS.min(count as usize));
            self.load(&batch.rows, index, len, row);
            if steps > 0 {
                self.slots.admit(row.slots())?;
            }
            let kept_len = LANES * row.padded_len();
            if kept.len() < scores.lanes.len() * kept_len {
                kept.resize(scores.lanes.len() * kept_len, 0.0);
            }
            self.slots.locate(row);
            let (weight, place) = (batch.weight(index), index * columns..(index + 1) * columns);
            let careful = can_overshoot && !row.is_within(simd, adagrad::LARGE);
            for step in 0..(steps + usize::from(!after.is_empty())).max(1) {
                self.score(simd, row, &mut scores, kept);
                if step == 0 && !before.is_empty() {
                    self.link.predict(output, &scores, &mut before[place.clone()]);
                }
                if step == steps {
                    if !after.is_empty() {
                        self.link.predict(output, &scores, &mut after[place.clone()]);
                    }
                    break;
                }
                self.link.learn(simd, &mut scores, batch.targets[index], weight);
                self.occurrences.observe(row, scores.lanes);
                for (unit, &slopes) in scores.lanes.iter().enumerate() {
                    let (table, kept) = (self.slots.unit_mut(unit), &mut kept[unit * kept_len..]);
                    match &self.rule {
                        Rule::AdaGrad(rates) if careful => adagrad::update_with_care(
                            rates[unit],
                            table,
                            row,
                            kept,
                            (slopes, weight),
                            self.fit_intercept,
                        ),
                        rule => rule.update(simd, unit % scores.banks, table, row, kept, slopes),
                    }
                }
            }
        }
        Ok(())
    }

    /// The weights of `features`, head by head.
    fn weights(&self, features: std::ops::Range<usize>) -> Result<Vec<f64>> {
        let (len, mut heads) = (features.len(), vec![0.0; self.link.heads()]);
        let mut weights = memory::filled(0.0, heads.len() * len)?;
        for (column, feature) in features.enumerate() {
            self.feature_weights(feature, &mut heads);
            heads.iter().enumerate().for_each(|(head, &w)| weights[head * len + column] = w);
        }
        Ok(weights)
    }
}

#[typetag::serde(name = "adaptive")]
impl Learner for Adaptive {
    fn columns(&self, output: Output) -> usize {
        match (output, self.link.goal) {
            (Output::Probability, Goal::Classes(classes)) => classes,
            _ => self.link.heads(),
        }
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let classifies = matches!(self.link.goal, Goal::Classes(_));
        let output = if classifies { Output::Probability } else { Output::Value };
        // In a copy of the loop of its own, the repeats fold away.
        ROOM.with_borrow_mut(|Room { features, lanes, kept }| {
            with_scores!(self.link, lanes, scores => {
                let once = ResampledBatch { batch, repeats: &[], output, before, after: &mut [] };
                self.learn(scores, once, features, kept)
})
})
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let (len, columns) = (rows.len(), self.columns(output));
        ROOM.with_borrow_mut(|Room { features, lanes, .. }| {
            with_scores!(self.link, lanes, (simd, mut scores) => for index in 0..len {
                self.load(&rows, index, len, features);
                self.slots.locate(features);
                self.score(simd, features, &mut scores, &mut []);
                self.link.predict(output, &scores, &mut out[index * columns..][..columns]);
            })
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.slots.bytes()
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        if slot < 2 {
            return Ok(());
        }
        self.slots.widen((slot + 1) * self.link.banks())?;
        self.link.goal = Goal::Classes(slot + 1);
        if slot == 2 {
            // The one head so far scored class 1 against class 0, so it becomes class 1's.
            self.slots.swap_leading(self.link.banks());
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        Ok(if count > 2 { self.slots.bytes_with(count * self.link.banks()) } else { self.bytes() })
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let rule = self.rule.frozen();
        let slots = self.slots.map(rule.slot_len(), |slot, weights| {
            weights.iter_mut().zip(self.rule.weights(slot)).for_each(|(out, w)| *out = w);
        });
        Box::new(Self { rule, slots, link: self.link.clone(), ..*self })
    }

    abilities!(Attributes, Explaining, Merging, Resampling, Retuning);
}

impl Attributes for Adaptive {
    fn attribute(&self, name: &str) -> Result<Value> {
        let shape = match self.link.goal {
            Goal::Classes(_) => vec![self.link.heads(), self.width],
            _ => vec![self.width],
        };
        Ok(match name {
            "coef_" => Value::Doubles(self.weights(0..self.width)?, shape),
            "intercept_" => Value::vector(self.weights(self.width..self.width + 1)?),
            "mixture_" => Value::vector(self.link.shares.clone()),
            _ => Value::Absent,
        })
    }
}

impl Explaining for Adaptive {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        let (factor, offset) = self.link.target_scale();
        let mut slots = self.slots.of(feature);
        let mut banks = [Lanes::default(); super::link::MAX_RATES / LANES];
        for out in out {
            for (lanes, slot) in banks[..self.link.banks()].iter_mut().zip(&mut slots) {
                *lanes = self.rule.weights(slot);
            }
            *out =
                factor * self.link.mix(&banks) + if feature == self.width { offset } else { 0.0 };
        }
    }

    fn row_weights(&self, row: Row, features: &[usize], out: &mut [f64]) {
        let Goal::Classes(_) = self.link.goal else {
            let outs = features.iter().zip(out.chunks_mut(1));
            return outs.for_each(|(&feature, out)| self.feature_weights(feature, out));
        };
        let (heads, rates) = (self.link.heads(), self.link.shares.len());
        // Head by head, a rate at a time.
        let weights = |feature: usize| {
            let lanes: Vec<f32> =
                self.slots.of(feature).flat_map(|s| self.rule.weights(s)).collect();
            let heads = lanes.chunks(LANES * self.link.banks()).take(heads);
            heads.flat_map(|head| head[..rates].iter().map(|&w| f64::from(w))).collect::<Vec<_>>()
        };
        let mut scores = weights(self.width);
        row.for_each(|feature, x| {
            scores.iter_mut().zip(weights(feature)).for_each(|(score, w)| *score += x * w);
        });
        let shares = super::explain::shares_in_score(&self.link.shares, &scores);
        for (&feature, out) in features.iter().zip(out.chunks_mut(heads)) {
            let parts: Vec<f64> =
                weights(feature).iter().zip(&shares).map(|(w, a)| w * a).collect();
            out.iter_mut()
                .zip(parts.chunks(rates))
                .for_each(|(out, head)| *out = head.iter().sum());
        }
    }
}

impl Merging for Adaptive {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let scales = self.link.merge(&merge.part(|learner| &learner.link));
        let seen = merge.part(|learner| &learner.occurrences);
        let joining = Joining::new(&self.rule, &mut self.occurrences, &seen, scales);
        self.slots.merge(&merge.part(|learner| &learner.slots), &joining)
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        match order.len() {
            2 => self.slots.each_mut().for_each(negate),
            _ => self.slots.reorder(order, self.link.banks()),
        }
        Ok(())
    }
}

impl Resampling for Adaptive {
    fn step_resampled(&mut self, lesson: ResampledBatch) -> Result<()> {
        ROOM.with_borrow_mut(|Room { features, lanes, kept }| {
            with_scores!(self.link, lanes, scores => self.learn(scores, lesson, features, kept))
})
    }
}

impl Retuning for Adaptive {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let same_slots = |plan: &Plan| {
            plan.link.shares.len() == self.link.shares.len()
                && plan.rule.slot_len() == self.rule.slot_len()
                && plan.fit_intercept == self.fit_intercept
        };
        Ok(Plan::of(settings).filter(same_slots).map(|plan| self.rule = plan.rule).is_some())
    }
}
