//! The best fixed point for losses with targets, by Newton's method within the domain.

use super::domain::Domain;
use super::quadratic::Quadratic;
use super::rounds::{LossKind, Rounds};
use crate::Result;
use crate::base::linalg::{self, axpy, dot};
use crate::base::table::Table;

/// The hinge is rounded off over these widths in turn, each search starting where the last ended.
const WIDTHS: [f64; 10] = [1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9];
/// The curvature is summed over this many rows at a time.
const BLOCK_ROWS: usize = 256;

/// Moves `point`, which is in `domain`, to where the sum of the losses is least.
pub fn minimize(rounds: Rounds, domain: &Domain, point: &mut [f64]) -> Result<()> {
    let widths = if rounds.loss == LossKind::Hinge { &WIDTHS[..] } else { &[0.0] };
    for &width in widths {
        for _ in 0..100 {
            if !newton_step(rounds, width, domain, point)? {
                break;
            }
        }
    }
    Ok(())
}

/// The value, slope and curvature at `score`, with the hinge's corner rounded over `width`.
fn smooth(loss: LossKind, width: f64, score: f64, y: f64) -> [f64; 3] {
    if loss == LossKind::Hinge {
        let gap = 1.0 - y * score;
        let root = (gap * gap + width * width).sqrt();
        let value = gap.max(0.0) + 0.5 * width * width / (root + gap.abs());
        return [value, -y * value / root, 0.5 * (width / root).powi(2) / root];
    }
    let (value, slope) = loss.at(score, y);
    let curvature =
        if loss == LossKind::Logistic { slope.abs() * (1.0 - slope.abs()) } else { 1.0 };
    [value, slope, curvature]
}

/// Takes one step with a line search, and returns whether another is worth taking.
fn newton_step(rounds: Rounds, width: f64, domain: &Domain, point: &mut [f64]) -> Result<bool> {
    let dim = point.len();
    let mut slope = vec![0.0; dim];
    let mut curvature = Table::zeros(&[dim, dim])?;
    let mut value = 0.0;
    let mut block = Vec::new();
    let mut line = Vec::with_capacity(rounds.len);
    rounds.each(|round, x, y| {
        let score = dot(x, point);
        let [own, first, second] = smooth(rounds.loss, width, score, y);
        value += own;
        line.push((score, 0.0, y));
        axpy(first, x, &mut slope);
        // The floor keeps the model bounded where the loss is straight.
        let root = second.max(1e-14).sqrt();
        block.extend(x.iter().map(|x| root * x));
        if block.len() == BLOCK_ROWS * dim || round + 1 == rounds.len {
            linalg::add_gram(linalg::view(&block, dim), &mut curvature);
            block.clear();
        }
        Ok(())
    })?;
    let least = 1e-30 * curvature.iter().step_by(dim + 1).sum::<f64>() + 1e-90;
    for i in 0..dim {
        curvature[i * dim + i] = curvature[i * dim + i] * (1.0 + 1e-13) + least;
        (0..i).for_each(|j| curvature[i * dim + j] = curvature[j * dim + i]);
    }

    let mut step =
        Quadratic { origin: point, slope: &slope, curvature: &curvature }.minimize(domain)?;
    axpy(-1.0, point, &mut step);
    let promised = -dot(&slope, &step);
    let worthwhile = promised > 1e-12 * (1.0 + value) + 1e-2 * width;
    if !promised.is_finite() || promised <= 0.0 {
        return Ok(false);
    }
    rounds.each(|round, x, _| {
        line[round].1 = dot(x, &step);
        Ok(())
    })?;
    let value_at = |reach: f64| -> f64 {
        line.iter().map(|&(from, by, y)| smooth(rounds.loss, width, from + reach * by, y)[0]).sum()
    };
    let mut reaches = (0..if worthwhile { 80 } else { 1 }).map(|halvings| 0.5f64.powi(halvings));
    let reach = reaches.find(|&reach| value_at(reach) <= value - 0.2 * reach * promised);
    Ok(reach.inspect(|&reach| axpy(reach, &step, point)).is_some() && worthwhile)
}
