//! A weighted least-squares problem, reduced to what decides its solution.

use serde::{Deserialize, Serialize};

use super::triangle::{LANES, Lanes, Triangle, Update, padded, tame};
use crate::simd::vectors::f64x8;
use crate::simd::{SimdBase, SimdFloat};
use crate::table::Table;
use crate::{Result, dispatch};

/// The factored cross products of the rows, about their means if there is an intercept.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moments {
    triangle: Triangle,
    centered: bool,
    /// Whether dependent columns are passed over, as they must be without a ridge.
    unpenalized: bool,
    total_weight: f64,
    /// Laid out like a row of the triangle.
    means: Vec<Lanes>,
    /// The weighted sum of squares of each column, laid out likewise.
    energy: Vec<Lanes>,
    /// The least value of the objective, for each target.
    objective: Vec<f64>,
    /// A row, then its predictions.
    #[serde(skip)]
    room: Table<Lanes>,
}

/// The weights and intercept of one target.
#[derive(Clone)]
pub struct Solution {
    /// A weight per feature, padded with zeros.
    pub weights: Vec<Lanes>,
    /// The prediction at the origin.
    pub intercept: f64,
}

impl Moments {
    /// No rows, and a penalty of `ridge · |w|²`.
    pub fn new(width: usize, targets: usize, ridge: f64, centered: bool) -> Result<Self> {
        let triangle = Triangle::new(width, targets, ridge)?;
        Ok(Self {
            centered,
            unpenalized: ridge == 0.0,
            total_weight: 0.0,
            means: vec![[0.0; LANES]; triangle.groups()],
            energy: vec![[0.0; LANES]; triangle.groups()],
            objective: vec![0.0; targets],
            room: Table::default(),
            triangle,
        })
    }

    /// Drops every row.
    pub fn reset(&mut self, ridge: f64) {
        self.triangle.reset(ridge);
        self.total_weight = 0.0;
        self.means.fill([0.0; LANES]);
        self.energy.fill([0.0; LANES]);
        self.objective.fill(0.0);
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.triangle.width()
    }

    /// The number of targets.
    pub fn targets(&self) -> usize {
        self.objective.len()
    }

    /// The sum of the rows' weights, after forgetting.
    pub fn total_weight(&self) -> f64 {
        self.total_weight
    }

    /// The weighted sum of squares of every feature and target, with zeros between them.
    pub fn energy(&self) -> &[f64] {
        self.energy.as_flattened()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.triangle.bytes() + 2 * size_of_val(&*self.means)
    }

    /// Adds a feature that was zero in every row so far.
    pub fn widen(&mut self, ridge: f64) {
        if self.width().is_multiple_of(LANES) {
            self.means.insert(self.triangle.panels(), [0.0; LANES]);
            self.energy.insert(self.triangle.panels(), [0.0; LANES]);
        }
        self.triangle.push([], ridge);
    }

    #[inline(always)]
    fn make_room(&mut self) {
        let len = 2 * self.triangle.groups() - self.triangle.panels();
        if self.room.len() != len {
            self.room = Table::grown(len);
        }
    }

    /// Multiplies the past by `decay` and adds a row; a negative `weight` takes one out.
    /// `before` receives the old predictions. Returns `1 + weight · x'A⁻¹x`.
    pub fn add(
        &mut self,
        x: &[f64],
        y: &[f64],
        weight: f64,
        decay: f64,
        before: &mut [f64],
    ) -> f64 {
        self.make_room();
        let (panels, past) = (self.triangle.panels(), decay * self.total_weight);
        self.total_weight = past + weight;
        let (step, row_weight) = match self.centered {
            true => (weight / self.total_weight, weight * (past / self.total_weight)),
            false => (0.0, weight),
        };
        dispatch!(simd => {
            let (row, predicted) = self.room.split_at_mut(self.means.len());
            predicted.copy_from_slice(&self.means[panels..]);
            for (index, ((group, mean), energy)) in
                row.iter_mut().zip(&mut self.means).zip(&mut self.energy).enumerate()
            {
                let rest = match index.checked_sub(panels) {
                    None => &x[index * LANES..],
                    Some(index) => &y[index * LANES..],
                };
                let (raw, old) = (padded(simd, rest, 0.0), f64x8::load_array(simd, *mean));
                *group = *(raw - old);
                *mean = *(raw - old).mul_add(step, old);
                *energy = *(raw * weight).mul_add(raw, f64x8::load_array(simd, *energy) * decay);
            }
            let energy: &[Lanes] = if self.unpenalized { &self.energy } else { &[] };
            let update = Update { weight: row_weight, growth: 1.0 / decay, first: 0, energy };
            let total = self.triangle.absorb(simd, row, update, predicted);
            charge(&mut self.objective, decay, row_weight / total, &row[panels..]);
            for (out, &value) in before.iter_mut().zip(predicted.as_flattened()) {
                *out = value;
            }
            total
        })
    }

    /// Adds the row that `write` makes of zeros, leaving the means alone.
    fn add_pseudo_row(&mut self, first: usize, weight: f64, write: &dyn Fn(&mut [Lanes])) {
        self.make_room();
        self.room.fill([0.0; LANES]);
        let (row, predicted) = self.room.split_at_mut(self.means.len());
        write(row);
        let energy: &[Lanes] = if self.unpenalized { &self.energy } else { &[] };
        let update = Update { first, energy, ..Update::of(weight) };
        let total = self.triangle.add(row, update, predicted);
        charge(&mut self.objective, 1.0, weight / total, &row[self.triangle.panels()..]);
    }

    /// Adds `amount · |w|²` to the objective.
    pub fn add_ridge(&mut self, amount: f64) {
        for feature in (0..self.width()).filter(|_| amount != 0.0) {
            self.add_pseudo_row(feature, amount, &|row| row.as_flattened_mut()[feature] = 1.0);
        }
    }

    /// Adds all of `other`, its ridge included, with every weight multiplied by `factor`.
    pub fn add_all(&mut self, other: &Self, factor: f64) {
        for (own, theirs) in self.energy.as_flattened_mut().iter_mut().zip(other.energy()) {
            *own += factor * theirs;
        }
        for (own, theirs) in self.objective.iter_mut().zip(&other.objective) {
            *own += factor * theirs;
        }
        for (index, inverse) in other.triangle.inverse_pivots().iter().enumerate() {
            self.add_pseudo_row(index, factor / inverse, &|row| {
                other.triangle.read_row(index, row)
            });
        }
        let (past, added) = (self.total_weight, factor * other.total_weight);
        self.total_weight += added;
        if self.centered && added != 0.0 {
            let (mut gap, step) = (other.means.clone(), added / self.total_weight);
            for (gap, mean) in gap.as_flattened_mut().iter_mut().zip(self.means.as_flattened_mut())
            {
                *gap -= *mean;
                *mean += step * *gap;
            }
            self.add_pseudo_row(0, past * step, &|row| row.copy_from_slice(&gap));
        }
    }

    /// False if more was taken out than had been put in.
    pub fn is_sound(&self) -> bool {
        let positive = |inverse: &f64| inverse.is_finite() && *inverse > 0.0;
        self.total_weight >= 0.0 && self.triangle.inverse_pivots().iter().all(positive)
    }

    /// The solution for each target.
    pub fn solve(&self) -> Vec<Solution> {
        let (features, targets) = self.means.split_at(self.triangle.panels());
        let solve = |(target, mean): (usize, &f64)| {
            let mut weights = vec![[0.0; LANES]; features.len()];
            self.triangle.solve(target, &mut weights);
            let pairs = weights.as_flattened().iter().zip(features.as_flattened());
            Solution { intercept: mean - pairs.map(|(w, x)| w * x).sum::<f64>(), weights }
        };
        targets.as_flattened()[..self.targets()].iter().enumerate().map(solve).collect()
    }

    /// Writes the standard deviation of each target about its prediction at `x`.
    pub fn spread(&self, x: &[f64], spare: &mut Vec<Lanes>, out: &mut [f64]) {
        if self.total_weight == 0.0 {
            return out.fill(f64::INFINITY);
        }
        spare.clone_from(&self.means);
        spare.as_flattened_mut().iter_mut().zip(x).for_each(|(mean, x)| *mean = x - *mean);
        let of_intercept = if self.centered { 1.0 / self.total_weight } else { 0.0 };
        let inflation = (1.0 + of_intercept + self.triangle.forward(spare)).min(f64::MAX).sqrt();
        for (out, objective) in out.iter_mut().zip(&self.objective) {
            *out = tame((objective / self.total_weight).sqrt() * inflation, f64::MAX);
        }
    }
}

#[inline(always)]
fn charge(objective: &mut [f64], decay: f64, weight: f64, errors: &[Lanes]) {
    for (objective, error) in objective.iter_mut().zip(errors.as_flattened()) {
        *objective = (decay * *objective + weight * error * error).max(0.0);
    }
}
