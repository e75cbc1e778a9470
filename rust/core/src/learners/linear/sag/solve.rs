//! The passes of a fit. Each row's last slope is remembered, and a step follows their average.
//!
//! With an intercept, rows are measured from their mean. That leaves the optimum where it is and
//! keeps columns with a large offset from slowing the way there.

use super::Sag;
use super::dense::DenseWeights;
use super::sparse::SparseWeights;
use super::weights::{Movement, Weights};
use crate::base::random::Random;
use crate::base::simd::vectors::f64x2;
use crate::base::simd::{self, Simd, SimdBase};
use crate::base::table::Table;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::data::rows::{Block, Matrix, Row};
use crate::data::shuffle::{IndexedBatch, Shuffler};
use crate::learn::loss::{Logistic, Loss, SquaredError};
use crate::learners::minibatch::{Centroid, Feed};
use crate::{Error, Result, dispatch};

/// How many steps ahead a row is fetched.
const LOOKAHEAD: usize = 8;

struct Solver {
    classifies: bool,
    /// Whether the intercepts are stepped. A ridge regression's is the mean target from the start.
    moves_intercepts: bool,
    step: f64,
    shrink: f64,
    /// Brings the mean weight of the rows to 1.
    weight_scale: f64,
    /// Each row's last slope in each score; NaN until the row is first drawn.
    slopes: Table<f64>,
    rows_seen: f64,
    intercepts: Vec<f64>,
    intercept_sums: Vec<f64>,
}

/// Fits `sag` to the rows of `data` that have weight.
pub fn fit(sag: &mut Sag, data: &Dataset) -> Result<()> {
    let feed = Feed::whole(data)?;
    let width = sag.width();
    let parameters = sag.parameters;
    let classifies = sag.classes.is_some();
    let heads = sag.classes.filter(|&n| n > 2).unwrap_or(1);
    let rows = feed.weighted_rows();
    let Centroid { weight, mut mean } = Centroid::of(feed, width)?;
    if !parameters.fit_intercept {
        mean.fill(0.0);
    }
    let moves_intercepts = parameters.fit_intercept && classifies;
    let (stiffest, mean_target) = survey(feed, &mean, f64::from(moves_intercepts), weight)?;
    let curvature = stiffest * rows.len() as f64 * if classifies { 0.25 } else { 1.0 };
    // Rows that are all alike give no gradient, so any step will do.
    let curvature = if curvature.is_normal() { curvature } else { 1.0 };
    let step = 1.0 / (curvature + parameters.alpha);
    let first_intercept = if parameters.fit_intercept && !classifies { mean_target } else { 0.0 };
    let mut solver = Solver {
        classifies,
        moves_intercepts,
        step,
        shrink: (curvature * step).max(1e-100),
        weight_scale: rows.len() as f64 / weight,
        slopes: Table::zeros(&[feed.len(), heads])?,
        rows_seen: 0.0,
        intercepts: vec![first_intercept; heads],
        intercept_sums: vec![0.0; heads],
    };
    solver.slopes.fill(f64::NAN);
    sag.weights = Table::zeros(&[heads, width])?;
    match data.matrix {
        // A copy of the loop for one score is 1.6 times as fast.
        Matrix::Csr(_) if heads == 1 => {
            solver.run(sag, data, &rows, SparseWeights::<1>::new(feed, &mean, 1)?)?
        }
        Matrix::Csr(_) => {
            solver.run(sag, data, &rows, SparseWeights::<4>::new(feed, &mean, heads)?)?
        }
        _ => solver.run(sag, data, &rows, DenseWeights::new(&mean, heads)?)?,
    }
    let offset = |weights: &[f64]| weights.iter().zip(&mean).map(|(w, m)| w * m).sum::<f64>();
    let heads = solver.intercepts.iter().zip(sag.weights.chunks_exact(width));
    sag.intercepts = heads.map(|(intercept, weights)| intercept - offset(weights)).collect();
    Ok(())
}

/// The largest squared norm of a centred row (plus `constant`) times its share of `total` weight,
/// and the mean target.
fn survey(feed: Feed, mean: &[f64], constant: f64, total: f64) -> Result<(f64, f64)> {
    let mean_norm: f64 = mean.iter().map(|value| value * value).sum();
    let mut stiffest = 0f64;
    let mut mean_target = 0.0;
    feed.each(&mut |rows, batch| {
        for example in (0..rows.len()).map(|index| batch.example(index)) {
            let sparse = matches!(example.row, Row::Sparse32(_) | Row::Sparse64(_));
            let mut norm = constant + if sparse { mean_norm } else { 0.0 };
            example.row.for_each(|column, x| {
                let counted = if sparse { mean[column].powi(2) } else { 0.0 };
                norm += (x - mean[column]).powi(2) - counted;
            });
            stiffest = stiffest.max(example.weight / total * norm);
            mean_target += example.weight / total * example.target[0];
        }
    })?;
    Ok((stiffest, mean_target))
}

impl Solver {
    fn run(
        &mut self,
        sag: &mut Sag,
        data: &Dataset,
        rows: &[u32],
        mut weights: impl Weights,
    ) -> Result<()> {
        let mut whole = Block::default();
        let mut scratch = DatasetBlock::default();
        let shuffler = Shuffler::new(data, &mut whole)?;
        let mut random = Random::new(sag.seed, 0);
        let mut drawn = vec![];
        let mut old_intercepts = self.intercepts.clone();
        let mut scores = vec![0.0; self.intercepts.len()];
        let tol = sag.parameters.tol;
        let every_row = rows.len() == data.matrix.len();
        while sag.passes < sag.parameters.max_iter && !sag.converged {
            // With replacement: in a shuffled order the method can diverge.
            for part in rows.chunks(shuffler.block_len()) {
                (data.interrupt)()?;
                drawn.clear();
                drawn.extend(part.iter().map(|_| random.below(rows.len()) as u32));
                drawn.iter_mut().filter(|_| !every_row).for_each(|at| *at = rows[*at as usize]);
                let examples = shuffler.pick(&drawn, &mut scratch);
                dispatch!(simd => self.steps(simd, &mut weights, examples, &drawn, &mut scores));
            }
            let of_weights = dispatch!(_ => weights.end_pass());
            let mut of_intercepts = Movement::NONE;
            if of_weights.overflowed() {
                return Err(Error::Input("the weights overflowed; rescale X and y".into()));
            }
            for (old, &new) in old_intercepts.iter_mut().zip(&self.intercepts) {
                of_intercepts.note(std::array::from_mut(old), [new]);
            }
            sag.passes += 1;
            sag.converged = of_weights.is_within(tol, 0.0) && of_intercepts.is_within(tol, 1.0);
        }
        weights.read(&mut sag.weights);
        Ok(())
    }

    #[inline(always)]
    fn steps<S: Simd>(
        &mut self,
        simd: S,
        weights: &mut impl Weights,
        examples: IndexedBatch,
        drawn: &[u32],
        scores: &mut [f64],
    ) {
        let heads = scores.len();
        let slopes = &mut *self.slopes;
        let intercepts = &mut self.intercepts[..heads];
        let sums = &mut self.intercept_sums[..heads];
        for (index, &position) in drawn.iter().enumerate() {
            if let Some(&ahead) = drawn.get(index + LOOKAHEAD) {
                examples.prefetch(index + LOOKAHEAD);
                examples.prefetch_start(index + 2 * LOOKAHEAD);
                simd::prefetch(slopes, ahead as usize * heads);
                simd::prefetch(slopes, ahead as usize * heads + heads - 1);
                weights.prefetch(ahead as usize);
            }
            let row = examples.rows.row(examples.position(index));
            let target = examples.targets[index];
            let remembered = &mut slopes[position as usize * heads..][..heads];
            let unseen = remembered[0].is_nan();
            self.rows_seen += f64::from(unseen);
            let rate = self.step / self.rows_seen;
            let weight = examples.weight(index) * self.weight_scale;

            weights.score(simd, row, position as usize, scores);
            // These loads pass the time while the slopes are worked out.
            if index + 1 < drawn.len() {
                weights.prefetch_columns(examples.rows.row(examples.position(index + 1)));
            }
            scores.iter_mut().zip(&*intercepts).for_each(|(score, intercept)| *score += intercept);
            match scores {
                [score] if self.classifies => *score = logistic_slope(simd, *score, target),
                [score] => *score = SquaredError.slope(*score, target),
                _ => {
                    simd::softmax_rows(simd, scores, heads);
                    scores[target as usize] -= 1.0;
                }
            }
            for (score, remembered) in scores.iter_mut().zip(remembered) {
                let old = std::hint::select_unpredictable(unseen, 0.0, *remembered);
                *remembered = weight * *score;
                *score = *remembered - old;
            }
            weights.update(simd, row, position as usize, scores, [self.shrink, rate]);
            if self.moves_intercepts {
                for head in 0..heads {
                    sums[head] += scores[head];
                    intercepts[head] -= rate * sums[head];
                }
            }
        }
    }
}

/// Each step waits for this, so it avoids the longer way through the system's `exp`.
#[inline(always)]
fn logistic_slope<S: Simd>(simd: S, score: f64, class: f64) -> f64 {
    let score = simd::within(f64x2::splat(simd, score), 70.0);
    Logistic.slopes(simd, score, f64x2::splat(simd, 2.0 * class - 1.0))[0]
}
