//! The state of one or several linear scores.

use std::any::Any;
use std::borrow::Cow;

use super::rule::{Clock, Convergence, SgdRule};
use crate::base::simd::vectors::{f32x16, f64x8};
use crate::base::simd::{Simd, SimdFloat};
use crate::data::rows::{MAX_MAGNITUDE, Real};
use crate::learn::late_classes::Handicaps;
use crate::learn::prelude::*;

/// A type that weights are held in.
pub trait Weight: Real {
    /// One cache line of them, in memory.
    type Line: bytemuck::Pod + AsRef<[Self]> + AsMut<[Self]>;
    /// One cache line of them, in registers.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// How many fill a cache line.
    const LANES: usize = 64 / size_of::<Self>();
    /// The most that one step changes a stored weight by. Sums of such steps stall in rounding
    /// long before they could overflow.
    const MAX_CHANGE: f64;
    /// Where a sum of weights is cut off, short of overflow.
    const MAX_SUM: f64 = Self::MAX_CHANGE * 1e19;
    /// A sum of squares up to this shows that every value was finite and within the limit.
    const SAFE_SQUARES: f64;
    /// The scale is folded into the weights below this: without averaging, and with it, where a
    /// small scale would cost the average its digits.
    const LOWEST_SCALE: [f64; 2];
    /// A window on these masks the end of a row.
    const EIGHT_ONES_THEN_ZEROS: &[Self; 16];
}

impl Weight for f32 {
    type Line = [f32; 16];
    type Vector<S: Simd> = f32x16<S>;
    const MAX_CHANGE: f64 = 1e18;
    const SAFE_SQUARES: f64 = f32::MAX as f64;
    const LOWEST_SCALE: [f64; 2] = [1e-6, 0.0625];
    const EIGHT_ONES_THEN_ZEROS: &[Self; 16] =
        &[1., 1., 1., 1., 1., 1., 1., 1., 0., 0., 0., 0., 0., 0., 0., 0.];
}

impl Weight for f64 {
    type Line = [f64; 8];
    type Vector<S: Simd> = f64x8<S>;
    const MAX_CHANGE: f64 = 1e80;
    const SAFE_SQUARES: f64 = 0.99 * MAX_MAGNITUDE * MAX_MAGNITUDE;
    const LOWEST_SCALE: [f64; 2] = [1e-9, 1e-3];
    const EIGHT_ONES_THEN_ZEROS: &[Self; 16] =
        &[1., 1., 1., 1., 1., 1., 1., 1., 0., 0., 0., 0., 0., 0., 0., 0.];
}

/// The per-weight state of a single score, padded to whole lines, or of a line of classes per
/// feature. A table that the rule has no use for is empty.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Group<T: Weight> {
    pub weights: Table<T>,
    /// See [`Clock::scale_sum`].
    pub sums: Table<T>,
    /// What the L1 penalty has added to each true weight so far.
    pub paid: Table<T>,
}

impl<T: Weight> Group<T> {
    pub fn new(len: usize, rule: &SgdRule) -> Result<Self> {
        let (sums, paid) = Default::default();
        let mut group = Self { weights: Table::zeros(&[len])?, sums, paid };
        group.equip(rule)?;
        Ok(group)
    }

    /// Holds just the tables that `rule` uses.
    fn equip(&mut self, rule: &SgdRule) -> Result<()> {
        let uses = [(&mut self.sums, rule.average > 0), (&mut self.paid, rule.penalty.l1 > 0.0)];
        for (table, used) in uses {
            if table.is_empty() == used {
                *table = Table::zeros(&[if used { self.weights.len() } else { 0 }])?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn tables(&mut self) -> Tables<'_, T> {
        Tables { weights: &mut self.weights, sums: &mut self.sums, paid: &mut self.paid }
    }
}

/// A [`Group`], borrowed for the length of a loop.
pub struct Tables<'a, T> {
    pub weights: &'a mut [T],
    pub sums: &'a mut [T],
    pub paid: &'a mut [T],
}

/// Makes the stored weights and sums the true ones, for a scale of 1 and a scale sum of 0.
#[cold]
pub fn fold<T: Weight>(weights: &mut [T], sums: &mut [T], clock: Clock) {
    for (sum, &weight) in sums.iter_mut().zip(&*weights) {
        *sum =
            T::of(((*sum).into() + clock.scale_sum * weight.into()).clamp(-T::MAX_SUM, T::MAX_SUM));
    }
    let scale = T::of(clock.scale);
    weights.iter_mut().for_each(|weight| *weight *= scale);
}

/// Scores `w·x + b`, one per column.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Linear<T: Weight> {
    pub width: usize,
    pub groups: Vec<Group<T>>,
    pub intercepts: Vec<f64>,
    /// Each intercept, summed over the steps that the average covers.
    pub intercept_sums: Vec<f64>,
    pub clock: Clock,
    #[serde(rename = "progress")]
    pub convergence: Convergence,
    /// They are part of the intercepts.
    #[serde(default)]
    pub handicaps: Handicaps,
}

impl<T: Weight> Linear<T> {
    /// `columns` scores of zero.
    pub fn new(width: usize, columns: usize, rule: &SgdRule) -> Result<Self> {
        let len = if columns == 1 { width.next_multiple_of(T::LANES) } else { width * T::LANES };
        let groups = (0..columns.div_ceil(T::LANES)).map(|_| Group::new(len, rule));
        Ok(Self {
            width,
            groups: groups.collect::<Result<_>>()?,
            intercepts: vec![0.0; columns],
            intercept_sums: vec![0.0; columns],
            clock: Clock::START,
            convergence: Convergence::new(),
            handicaps: Handicaps::default(),
        })
    }

    /// The memory that the state of so many classes takes.
    pub fn bytes_with_classes(&self, classes: usize, rule: &SgdRule) -> usize {
        let tables = 1 + usize::from(rule.average > 0) + usize::from(rule.penalty.l1 > 0.0);
        let lanes = if classes <= 2 { 1 } else { classes.next_multiple_of(T::LANES) };
        self.width.saturating_mul(tables * lanes * size_of::<T>())
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.intercepts.len()
    }

    pub fn bytes(&self) -> usize {
        self.groups.iter().map(|g| g.weights.bytes() + g.sums.bytes() + g.paid.bytes()).sum()
    }

    /// The group that holds `column`, and the place there of the weight of `feature`.
    #[inline(always)]
    pub fn place(&self, column: usize, feature: usize) -> (usize, usize) {
        (column / T::LANES, feature * self.pitch() + column % T::LANES)
    }

    /// Values from one feature to the next.
    #[inline(always)]
    pub fn pitch(&self) -> usize {
        if self.columns() == 1 { 1 } else { T::LANES }
    }

    /// See [`fold`].
    pub fn fold(&mut self) {
        if (self.clock.scale, self.clock.scale_sum) != (1.0, 0.0) {
            self.groups.iter_mut().for_each(|g| fold(&mut g.weights, &mut g.sums, self.clock));
            (self.clock.scale, self.clock.scale_sum) = (1.0, 0.0);
        }
    }

    /// Gains or drops state, so as to go on under `rule`.
    pub fn equip(&mut self, rule: &SgdRule) -> Result<()> {
        let growth = self.bytes_with_classes(self.columns(), rule).saturating_sub(self.bytes());
        memory::require(growth, || "the state of these parameters".into())?;
        self.groups.iter_mut().try_for_each(|group| group.equip(rule))?;
        if rule.average == 0 {
            (self.clock.averaged, self.clock.scale_sum) = (0.0, 0.0);
            self.intercept_sums.fill(0.0);
        }
        if rule.penalty.l1 == 0.0 {
            self.clock.due = 0.0;
        }
        if !rule.adapts() {
            self.convergence = Convergence::new();
        }
        Ok(())
    }

    /// A copy with only what scoring reads.
    pub fn frozen(&self) -> Self {
        let read = |group: &Group<T>| Group {
            weights: group.weights.clone(),
            sums: if self.clock.averaged > 0.0 { group.sums.clone() } else { Table::default() },
            paid: Table::default(),
        };
        Self {
            groups: self.groups.iter().map(read).collect(),
            intercepts: self.intercepts.clone(),
            intercept_sums: self.intercept_sums.clone(),
            handicaps: Handicaps::default(),
            ..*self
        }
    }
}

/// A model in the precision of its first rows.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnyLinear {
    Single(Linear<f32>),
    Double(Linear<f64>),
}

/// Runs an expression on the [`Linear`] inside an [`AnyLinear`].
macro_rules! with_linear {
    ($any:expr, $linear:ident => $body:expr) => {
        match $any {
            $crate::learners::linear::sgd::linear::AnyLinear::Single($linear) => $body,
            $crate::learners::linear::sgd::linear::AnyLinear::Double($linear) => $body,
        }
    };
}
pub(super) use with_linear;

impl AnyLinear {
    /// This model in precision `T`.
    pub fn as_type<T: Weight>(&self, rule: &SgdRule) -> Result<Cow<'_, Linear<T>>> {
        with_linear!(self, linear => {
            if let Some(same) = (linear as &dyn Any).downcast_ref() {
                return Ok(Cow::Borrowed(same));
            }
            let all: Vec<_> = (0..linear.columns()).map(|column| (column, 1.0)).collect();
            linear.rearranged(all.len(), &all, rule).map(Cow::Owned)
        })
    }
}
