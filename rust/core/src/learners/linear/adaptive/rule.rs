//! The choice of update rule, which decides what a slot holds.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::ftrl::{self, Ftrl};
use super::{LANES, Lanes, adagrad};
use crate::base::simd::vectors::f32x4;
use crate::base::simd::{Simd, SimdBase};
use crate::dispatch;

/// An update rule, or what is left of one in a frozen scorer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Rule {
    /// The rates, in one bank of lanes per slot.
    AdaGrad(Vec<Lanes>),
    Ftrl(Ftrl),
    /// A weight per lane.
    FrozenLanes,
    /// One weight.
    FrozenSingle,
}

impl Rule {
    /// Numbers per slot.
    #[inline(always)]
    pub fn slot_len(&self) -> usize {
        match self {
            Self::AdaGrad(_) => adagrad::SLOT,
            Self::Ftrl(_) => ftrl::SLOT,
            Self::FrozenLanes => LANES,
            Self::FrozenSingle => 1,
        }
    }

    /// The rule of a frozen copy.
    pub fn frozen(&self) -> Self {
        match self {
            Self::AdaGrad(_) | Self::FrozenLanes => Self::FrozenLanes,
            Self::Ftrl(_) | Self::FrozenSingle => Self::FrozenSingle,
        }
    }

    /// The weight in each lane of `slot`.
    pub fn weights(&self, slot: &[f32]) -> Lanes {
        match self {
            Self::AdaGrad(_) | Self::FrozenLanes => std::array::from_fn(|lane| slot[lane]),
            Self::Ftrl(_) if slot[0] == 0.0 => Lanes::default(),
            Self::Ftrl(rule) => first_lane(dispatch!(simd => {
                rule.weights(f32x4::splat(simd, slot[0]), f32x4::splat(simd, slot[1]))[0]
            })),
            Self::FrozenSingle => first_lane(slot[0]),
        }
    }

    /// Each lane's score. Unless `kept` is empty, it receives what [`Self::update`] needs:
    /// at most `LANES` numbers per padded feature.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        table: &[f32],
        row: &Features,
        kept: &mut [f32],
    ) -> Lanes {
        match self {
            Self::AdaGrad(_) => adagrad::score::<S, { adagrad::SLOT }>(simd, table, row, kept),
            Self::Ftrl(rule) => first_lane(rule.score(simd, table, row, kept)),
            Self::FrozenLanes => adagrad::score::<S, LANES>(simd, table, row, &mut []),
            Self::FrozenSingle => first_lane(ftrl::frozen_score(simd, table, row)),
        }
    }

    /// Steps the slots of `bank` against the loss's slope in each lane.
    #[inline(always)]
    pub fn update<S: Simd>(
        &self,
        simd: S,
        bank: usize,
        table: &mut [f32],
        row: &Features,
        kept: &mut [f32],
        slopes: Lanes,
    ) {
        match self {
            Self::AdaGrad(rates) => {
                adagrad::update(simd, rates[bank], table, row, kept, slopes, None)
            }
            Self::Ftrl(rule) => rule.update(simd, table, row, kept, slopes[0]),
            Self::FrozenLanes | Self::FrozenSingle => {}
        }
    }
}

#[inline(always)]
fn first_lane(value: f32) -> Lanes {
    [value, 0.0, 0.0, 0.0]
}
