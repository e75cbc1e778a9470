//! The least point of a convex quadratic in a domain.

use super::domain::Domain;
use crate::Result;
use crate::base::linalg::{Triangle, axpy, dot};
use crate::base::simd::{LANES, Lanes};

/// `slope · (u - origin) + (u - origin)' curvature (u - origin) / 2`, as a function of `u`.
pub struct Quadratic<'a> {
    /// A point of the domain.
    pub origin: &'a [f64],
    pub slope: &'a [f64],
    /// Symmetric and positive definite.
    pub curvature: &'a [f64],
}

/// `values`, padded with zeros to whole groups.
pub fn grouped(values: impl ExactSizeIterator<Item = f64>) -> Vec<Lanes> {
    let mut groups = vec![[0.0; LANES]; values.len().div_ceil(LANES)];
    groups.as_flattened_mut().iter_mut().zip(values).for_each(|(out, value)| *out = value);
    groups
}

/// `A⁻¹ values`, for the matrix `A` of `factors`.
pub fn divided(factors: &Triangle, values: impl ExactSizeIterator<Item = f64>) -> Vec<f64> {
    let mut groups = grouped(values);
    factors.divide(&mut groups);
    groups.as_flattened()[..factors.width()].to_vec()
}

impl Quadratic<'_> {
    /// The point of `domain` where it is least.
    pub fn minimize(&self, domain: &Domain) -> Result<Vec<f64>> {
        let point = match domain {
            Domain::Space => self.in_ball(f64::INFINITY),
            Domain::Ball { radius } => self.in_ball(*radius),
            Domain::Box { low, high } => self.within_bounds(|j| (low[j], high[j]), false),
            Domain::Simplex => self.within_bounds(|_| (0.0, f64::INFINITY), true),
        }?;
        Ok(domain.projected(&point))
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        self.curvature[j * self.origin.len() + i]
    }

    /// Newton's method on the multiplier, which rises to its root (Moré and Sorensen 1983).
    fn in_ball(&self, radius: f64) -> Result<Vec<f64>> {
        let mut multiplier = 0.0;
        let mut point = Vec::new();
        for _ in 0..100 {
            let shifted = |i, j| self.entry(i, j) + if i == j { multiplier } else { 0.0 };
            let factors = Triangle::factor(self.origin.len(), shifted)?;
            let pull = self.slope.iter().zip(self.origin).map(|(g, w)| -g - multiplier * w);
            point = divided(&factors, pull);
            axpy(1.0, self.origin, &mut point);
            let square = dot(&point, &point);
            let excess = square.sqrt() / radius - 1.0;
            if excess < 1e-12 || !excess.is_finite() {
                break;
            }
            multiplier += excess * square / factors.forward(&mut grouped(point.iter().copied()));
        }
        Ok(point)
    }

    /// The primal active-set method, keeping the sum of the entries if `keeps_sum`.
    fn within_bounds(
        &self,
        bounds: impl Fn(usize) -> (f64, f64),
        keeps_sum: bool,
    ) -> Result<Vec<f64>> {
        let dim = self.origin.len();
        let mut point = self.origin.to_vec();
        let mut slope = self.slope.to_vec();
        let inside = |&j: &usize| bounds(j).0 < point[j] && point[j] < bounds(j).1;
        let mut free: Vec<usize> = (0..dim).filter(inside).collect();
        let noise = 1e-13 * slope.iter().fold(0.0, |largest, g| g.abs().max(largest));
        // Every round lowers the value or fixes an entry; the limit only guards against rounding.
        for _ in 0..20 * dim + 50 {
            let factors = Triangle::factor(free.len(), |i, j| self.entry(free[i], free[j]))?;
            let mut step = divided(&factors, free.iter().map(|&j| -slope[j]));
            let mut price = 0.0;
            if keeps_sum {
                let even = divided(&factors, free.iter().map(|_| 1.0));
                price = -step.iter().sum::<f64>() / even.iter().sum::<f64>();
                axpy(price, &even, &mut step);
            }

            let limit =
                |i: usize| if step[i] < 0.0 { bounds(free[i]).0 } else { bounds(free[i]).1 };
            let blocking = (0..free.len())
                .filter(|&i| step[i] != 0.0)
                .map(|i| (i, (limit(i) - point[free[i]]) / step[i]))
                .filter(|(_, reach)| *reach < 1.0)
                .min_by(|a, b| a.1.total_cmp(&b.1));
            let reach = blocking.map_or(1.0, |(_, reach)| reach.max(0.0));
            for (&j, step) in free.iter().zip(&step) {
                point[j] += reach * step;
                axpy(reach * step, &self.curvature[j * dim..][..dim], &mut slope);
            }
            if let Some((i, _)) = blocking {
                point[free[i]] = limit(i);
                free.remove(i);
                continue;
            }

            let can_move = |j: usize| match slope[j] > price {
                true => point[j] > bounds(j).0,
                false => point[j] < bounds(j).1,
            };
            let steepest = (0..dim)
                .filter(|j| can_move(*j) && !free.contains(j))
                .map(|j| (j, (slope[j] - price).abs()))
                .max_by(|a, b| a.1.total_cmp(&b.1));
            match steepest {
                Some((j, gain)) if gain > noise => free.push(j),
                _ => break,
            }
        }
        Ok(point)
    }
}
