//! Stacking (Wolpert 1992; Breiman 1996): the shares whose mix has the least loss on recent samples.

use serde::{Deserialize, Serialize};

use crate::learn::merge::Merge;

/// The latest samples that count.
const WINDOW: usize = 2048;
/// The halvings of a line search.
const HALVINGS: usize = 9;

/// One row on which members are judged.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// What each predicted, on a scale of about 1.
    pub predictions: &'a [f64],
    /// What the loss compares a prediction with.
    pub target: f64,
    /// How much the row counts.
    pub weight: f64,
}

/// The slope of the log loss, where a prediction is the probability that was given the true class.
#[inline(always)]
pub fn likelihood_slope(likelihood: f64, _target: f64) -> f64 {
    -1.0 / (likelihood + 1e-9)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    shares: Vec<f64>,
    /// A ring of samples, each as its target, its weight and its predictions.
    samples: Vec<f32>,
    count: u64,
}

impl Stack {
    pub fn new(shares: Vec<f64>) -> Self {
        Self { shares, samples: Vec::new(), count: 0 }
    }

    /// The same samples, to be fitted from other `shares`.
    pub fn starting_from(&self, shares: Vec<f64>) -> Self {
        Self { shares, ..self.clone() }
    }

    #[inline(always)]
    pub fn shares(&self) -> &[f64] {
        &self.shares
    }

    /// The samples so far.
    pub fn count(&self) -> u64 {
        self.count
    }

    fn sample_len(&self) -> usize {
        self.shares.len() + 2
    }

    fn place(&self, number: u64) -> std::ops::Range<usize> {
        let start = (number % WINDOW as u64) as usize * self.sample_len();
        start..start + self.sample_len()
    }

    fn next_sample(&mut self) -> &mut [f32] {
        let place = self.place(self.count);
        self.count += 1;
        self.samples.resize(self.samples.len().max(place.end), 0.0);
        &mut self.samples[place]
    }

    pub fn push(&mut self, Sample { predictions, target, weight }: Sample) {
        let numbers = [target, weight].into_iter().chain(predictions.iter().copied());
        self.next_sample().iter_mut().zip(numbers).for_each(|(out, x)| *out = x as f32);
    }

    /// One step of pairwise Frank-Wolfe: moves share from the member that hurts most to the one that
    /// helps most, as far as the loss falls. It needs only the `slope` of a convex loss. Returns
    /// whether any share has moved.
    pub fn improve(&mut self, slope: &impl Fn(f64, f64) -> f64) -> bool {
        let samples = || self.samples.chunks_exact(self.sample_len());
        let slope = |sample: &[f32], mix| f64::from(sample[1]) * slope(mix, sample[0].into());
        let mut gradient = vec![0.0; self.shares.len()];
        let mut mixes = Vec::with_capacity(WINDOW);
        for sample in samples() {
            let predictions = || sample[2..].iter().copied().map(f64::from);
            let mix = predictions().zip(&self.shares).map(|(p, share)| p * share).sum();
            let slope = slope(sample, mix);
            gradient.iter_mut().zip(predictions()).for_each(|(sum, p)| *sum += slope * p);
            mixes.push(mix);
        }
        let order = |a: &usize, b: &usize| gradient[*a].total_cmp(&gradient[*b]);
        let members = || 0..self.shares.len();
        let Some(to) = members().min_by(order) else { return false };
        let Some(from) = members().filter(|&k| self.shares[k] > 0.0).max_by(order) else {
            return false;
        };
        let still_falls = |moved: f64| {
            let along = |(sample, mix): (&[f32], &f64)| {
                let gap = f64::from(sample[2 + to]) - f64::from(sample[2 + from]);
                gap * slope(sample, mix + moved * gap)
            };
            samples().zip(&mixes).map(along).sum::<f64>() < 0.0
        };
        let mut moved = self.shares[from];
        if !still_falls(moved) {
            let mut step = std::mem::take(&mut moved);
            for _ in 0..HALVINGS {
                step *= 0.5;
                moved += if still_falls(moved + step) { step } else { 0.0 };
            }
        }
        self.shares[from] -= moved;
        self.shares[to] += moved;
        moved > 0.0
    }

    /// Takes in the other's latest samples, up to its share of the window.
    pub fn merge(&mut self, merge: &Merge<Self>) {
        let gained = merge.other.count.saturating_sub(merge.start.count);
        let taken = gained.min((merge.share * WINDOW as f64) as u64);
        for number in merge.other.count - taken..merge.other.count {
            self.next_sample().copy_from_slice(&merge.other.samples[merge.other.place(number)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(samples: &[([f64; 3], f64, f64)], slope: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let mut stack = Stack::new(vec![0.0, 0.0, 1.0]);
        for &(ref predictions, target, weight) in samples {
            stack.push(Sample { predictions, target, weight });
        }
        (0..24).all(|_| stack.improve(&slope));
        stack.shares
    }

    #[test]
    fn shares_reach_the_optimum_of_either_loss() {
        // Each member is sure of one class, so the best shares are the classes' frequencies.
        let classes =
            [([1.0, 0.0, 0.0], 0.0, 5.0), ([0.0, 1.0, 0.0], 0.0, 3.0), ([0.0, 0.0, 1.0], 0.0, 2.0)];
        // The targets are a mix of the first two members.
        let values = [([1.0, 0.0, 3.0], 0.25, 1.0), ([0.0, 2.0, 3.0], 1.5, 1.0)];
        for (found, best) in [
            (fitted(&classes, likelihood_slope), [0.5, 0.3, 0.2]),
            (fitted(&values, |p, y| p - y), [0.25, 0.75, 0.0]),
        ] {
            assert!(found.iter().zip(best).all(|(a, b)| (a - b).abs() < 0.01), "{found:?}");
        }
    }
}
