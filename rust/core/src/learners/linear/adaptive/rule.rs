//! What the engine asks of an update rule, and the list of rules.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::Lanes;
use super::adagrad::AdaGrad;
use super::features::{Features, GROUP};
use super::ftrl::Ftrl;
use crate::base::simd::vectors::f32x16;
use crate::base::simd::{Simd, SimdBase, SimdFloat};

/// The unit in which scoring leaves what an update needs: at most eight for a group of features.
pub type CacheLine = [f32; GROUP];

/// The half of a rule that a frozen scorer keeps.
pub trait Scoring: Copy {
    /// What is kept for one feature in one unit. It is all `f32`, and starts as zeros.
    type State: Pod;

    /// The weight in each lane.
    fn weights(&self, state: &Self::State) -> Lanes;

    /// `w · x` in each lane. Unless `cache` is empty, it receives what an update needs.
    fn score<S: Simd>(
        &self,
        simd: S,
        states: &[Self::State],
        row: &Features,
        cache: &mut [CacheLine],
    ) -> Lanes;
}

/// How a gradient changes a weight's state.
pub trait UpdateRule: Scoring {
    /// Steps each feature of the row that was just scored. It finds the changes from `cache` and
    /// adds them to `states`, so that features whose hashes collide count in any order.
    fn update<S: Simd>(
        &self,
        simd: S,
        states: &mut [Self::State],
        row: &Features,
        cache: &mut [CacheLine],
        step: Step,
    );

    /// What makes a state of `bank` forget most of its old gradients, if the rule does that.
    fn forgetting(&self, _bank: usize) -> Option<impl Fn(&mut Self::State)> {
        None::<fn(&mut Self::State)>
    }

    /// What adds to the weights of a state, if the rule's intercept follows the base rate.
    fn shifting(&self) -> Option<impl Fn(&mut Self::State, f32)> {
        None::<fn(&mut Self::State, f32)>
    }

    /// Multiplies a weight by `factor`. Only a rule whose features or target are scaled is asked to.
    fn rescale(&self, _state: &mut Self::State, _factor: f32) {}
}

/// What the features of a row share in one unit's update.
#[derive(Clone, Copy)]
pub struct Step {
    /// Which rates the unit has.
    pub bank: usize,
    /// `dL/dp` times the row's weight. A feature's gradient is this times its value.
    pub slopes: Lanes,
    /// `d²L/dp²` times the row's weight, where a step can overshoot.
    pub curvature: Option<f32>,
    /// For [`dithered`]: a number within ±2⁻²⁴ that changes with each row.
    pub dither: f32,
}

/// A `change` of `values`, with up to half their last digit added or taken off, so that the sum
/// rounds up or down in proportion. Plain rounding drops the small steps of an old model's common
/// class, but not the large ones of its rare class.
#[inline(always)]
pub fn dithered<S: Simd>(simd: S, change: f32x16<S>, values: &CacheLine, dither: f32) -> f32x16<S> {
    let exponents = f32x16::load_array_ref(simd, values).to_bits() & f32::INFINITY.to_bits();
    f32x16::from_bits(exponents).mul_add(dither, change)
}

/// A rule chosen at run time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum AnyRule {
    AdaGrad(AdaGrad),
    Ftrl(Ftrl),
    #[serde(rename = "FrozenLanes")]
    FrozenAdaGrad,
    #[serde(rename = "FrozenSingle")]
    FrozenFtrl,
}

/// Runs an expression on the [`UpdateRule`] inside an [`AnyRule`], or fails if that is frozen.
macro_rules! with_rule {
    ($any:expr, $rule:ident => $body:expr) => {
        match $any {
            AnyRule::AdaGrad($rule) => $body,
            AnyRule::Ftrl($rule) => $body,
            _ => Err($crate::Error::Unsupported("a frozen scorer cannot learn".into())),
        }
    };
}

/// Runs an expression on the [`Scoring`] inside an [`AnyRule`].
macro_rules! with_scoring {
    ($any:expr, $rule:ident => $body:expr) => {
        match $any {
            AnyRule::AdaGrad($rule) => $body,
            AnyRule::Ftrl($rule) => $body,
            AnyRule::FrozenAdaGrad => {
                let $rule = super::adagrad::FrozenAdaGrad;
                $body
            }
            AnyRule::FrozenFtrl => {
                let $rule = super::ftrl::FrozenFtrl;
                $body
            }
        }
    };
}
pub(super) use {with_rule, with_scoring};

impl AnyRule {
    /// The numbers in a [`Scoring::State`].
    pub fn state_len(self) -> usize {
        fn len<R: Scoring>(_: R) -> usize {
            size_of::<R::State>() / size_of::<f32>()
        }
        with_scoring!(self, rule => len(rule))
    }

    /// The rule of a frozen copy, whose state is the leading [`Scoring::weights`].
    pub fn frozen(self) -> Self {
        match self {
            Self::AdaGrad(_) | Self::FrozenAdaGrad => Self::FrozenAdaGrad,
            Self::Ftrl(_) | Self::FrozenFtrl => Self::FrozenFtrl,
        }
    }

    /// [`Scoring::weights`] of a state that is given as its numbers.
    pub fn weights(self, state: &[f32]) -> Lanes {
        with_scoring!(self, rule => rule.weights(&bytemuck::cast_slice(state)[0]))
    }
}
