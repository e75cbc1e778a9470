//! Several FTRL learners over one stream, with a feature's slots of all of them in one cache line.
//!
//! Each lane does the arithmetic of its learner in the same order, so the bits are the same.

use std::any::Any;

use super::Lanes;
use super::features::{Features, GROUP};
use super::ftrl::{self, Ftrl, SLOT};
use super::learner::Adaptive;
use super::link::{Goal, Scores};
use super::rule::Rule;
use crate::base::simd::vectors::f32x8;
use crate::base::simd::{Simd, SimdBase, SimdFloat, prefetch};
use crate::base::table::Table;
use crate::data::batch::Batch;
use crate::data::rows::Row;
use crate::dispatch;
use crate::learn::learner::{Learner, Output};

const WIDTH: usize = 8;
/// The shared table is a second copy of the state, so it is made for at most 1 GiB.
const MOST_FEATURES: usize = 1 << 24;
/// How many rows ahead slots are fetched.
const LOOKAHEAD: usize = 2;

/// Every learner's `z`, then every learner's `√n`.
type Line = [[f32; WIDTH]; SLOT];

/// The slots of the learners that it was made from, whose own are stale until [`Self::part`].
pub struct SideBySide {
    lines: Table<Line>,
    /// [`Ftrl::constants`], each for every lane.
    constants: [[f32; WIDTH]; 3],
    row: Features,
    /// The weights and the roots of each feature of the row, from before its update.
    kept: Vec<Line>,
}

fn rule_of(learner: &Adaptive) -> Option<Ftrl> {
    let Rule::Ftrl(rule) = learner.rule else { return None };
    (learner.link.heads() == 1 && learner.width <= MOST_FEATURES).then_some(rule)
}

fn adaptive<'a>(learners: &'a mut [&mut dyn Learner]) -> Vec<&'a mut Adaptive> {
    learners
        .iter_mut()
        .filter_map(|learner| (&mut **learner as &mut dyn Any).downcast_mut())
        .collect()
}

impl SideBySide {
    /// The most learners.
    pub const WIDTH: usize = WIDTH;

    /// Whether `learner` can lie beside `first`.
    pub fn takes(first: &dyn Learner, learner: &dyn Learner) -> bool {
        let form = |learner: &dyn Learner| {
            let learner = learner.downcast::<Adaptive>()?;
            rule_of(learner).map(|_| (learner.width, learner.fit_intercept))
        };
        form(first).is_some() && form(first) == form(learner)
    }

    /// Copies the slots of learners that it [takes](Self::takes), unless memory is short.
    pub fn join(learners: &mut [&mut dyn Learner]) -> Option<Self> {
        let learners = adaptive(learners);
        let mut lines = Table::<Line>::zeros(&[learners.first()?.width + 1]).ok()?;
        let mut constants = [[1.0; WIDTH]; 3];
        for (lane, learner) in learners.iter().enumerate() {
            let own = rule_of(learner)?.constants();
            constants.iter_mut().zip(own).for_each(|(lanes, constant)| lanes[lane] = constant);
            let slots: &[u64] = bytemuck::cast_slice(learner.slots.unit(0));
            for (line, &slot) in lines.iter_mut().zip(slots).filter(|(_, slot)| **slot != 0) {
                [line[0][lane], line[1][lane]] = bytemuck::cast(slot);
            }
        }
        Some(Self { lines, constants, row: Features::default(), kept: Vec::new() })
    }

    /// Gives the slots back.
    pub fn part(self, learners: &mut [&mut dyn Learner]) {
        // In pieces that stay in the cache while each learner takes its lane.
        const PIECE: usize = 256;
        let mut learners = adaptive(learners);
        for (piece, lines) in self.lines.chunks(PIECE).enumerate() {
            for (lane, learner) in (0..WIDTH).zip(&mut learners) {
                let slots =
                    &mut learner.slots.unit_mut(0).as_chunks_mut::<SLOT>().0[piece * PIECE..];
                slots
                    .iter_mut()
                    .zip(lines)
                    .for_each(|(slot, [z, root])| *slot = [z[lane], root[lane]]);
            }
        }
    }

    /// Steps each learner through `batch`, in which a row of weight 0 is only predicted.
    pub fn learn(
        &mut self,
        learners: &mut [&mut dyn Learner],
        batch: Batch,
        before: &mut [&mut [f64]],
    ) {
        let mut learners = adaptive(learners);
        dispatch!(simd => self.learn_rows(simd, &mut learners, batch, before));
    }

    #[inline(always)]
    fn learn_rows<S: Simd>(
        &mut self,
        simd: S,
        learners: &mut [&mut Adaptive],
        batch: Batch,
        before: &mut [&mut [f64]],
    ) {
        let Some(first) = learners.first() else { return };
        let constant = first.fit_intercept.then_some(first.width as u32);
        let (output, columns) = match first.link.goal {
            Goal::Classes(_) => (Output::Probability, 2),
            _ => (Output::Value, 1),
        };
        let len = batch.rows.len();
        for index in 0..len {
            if let Row::Sparse32(ahead) = batch.rows.row((index + LOOKAHEAD).min(len - 1)) {
                let lines = &*self.lines;
                ahead.indices.iter().for_each(|&feature| prefetch(lines, feature as usize));
            }
            self.row.load(batch.rows.row(index), constant);
            let (mut numbers, weight) = (self.score(simd), batch.weight(index));
            for ((learner, before), number) in
                learners.iter_mut().zip(&mut *before).zip(&mut numbers)
            {
                let (lanes, probabilities) =
                    (&mut [[*number, 0.0, 0.0, 0.0]], &mut [Lanes::default(); 2]);
                let scores = &mut Scores { lanes, probabilities, banks: 1, classes: 2 };
                learner.link.activate(simd, scores);
                learner.link.predict(output, scores, &mut before[index * columns..][..columns]);
                if weight > 0.0 {
                    learner.link.learn(simd, scores, batch.targets[index], weight);
                    learner.occurrences.observe(&self.row, scores.lanes);
                    *number = scores.lanes[0][0];
                }
            }
            if weight > 0.0 {
                self.update(simd, f32x8::load_array(simd, numbers));
            }
        }
    }

    #[inline(always)]
    fn constants<S: Simd>(&self, simd: S) -> [f32x8<S>; 3] {
        let [a, b, c] = self.constants;
        [f32x8::load_array(simd, a), f32x8::load_array(simd, b), f32x8::load_array(simd, c)]
    }

    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S) -> [f32; WIDTH] {
        if self.kept.len() < self.row.padded_len() {
            self.kept.resize(self.row.padded_len(), Line::default());
        }
        let (constants, lines) = (self.constants(simd), &*self.lines);
        let mut sums = [f32x8::splat(simd, 0.0); GROUP];
        for (position, ((&[at], &[value]), kept)) in
            self.row.groups::<1>().zip(&mut self.kept).enumerate()
        {
            let [z, root] = &lines[at as usize];
            let root = f32x8::load_array_ref(simd, root);
            let weights = ftrl::weights_under(constants, f32x8::load_array_ref(simd, z), root);
            sums[position % GROUP] =
                weights.mul_add(f32x8::splat(simd, value), sums[position % GROUP]);
            *kept = [weights.to_array(), root.to_array()];
        }
        // The order in which a vector of sixteen is summed.
        for half in [8, 4] {
            for low in 0..half {
                sums[low] += sums[low + half];
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array()
    }

    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S, slopes: f32x8<S>) {
        let (constants, lines) = (self.constants(simd), &mut *self.lines);
        for ((&[at], &[value]), [weights, root]) in self.row.groups::<1>().zip(&self.kept) {
            let (weights, root) =
                (f32x8::load_array_ref(simd, weights), f32x8::load_array_ref(simd, root));
            let changes = ftrl::changes(constants, slopes * value, weights, root);
            for (state, change) in lines[at as usize].iter_mut().zip(changes) {
                *state = (f32x8::load_array_ref(simd, state) + change).to_array();
            }
        }
    }
}
