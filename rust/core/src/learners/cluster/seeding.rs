//! Where the centres start.

use super::centres::{Centres, squared_distance};
use crate::base::random::Random;
use crate::data::batch::Batch;
use crate::data::rows::{Row, Rows};
use crate::dispatch;
use crate::learners::minibatch::add_row;

/// The running totals of some weights.
pub fn running_totals(weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |total: &mut f64, weight| {
        *total += weight;
        Some(*total)
    };
    weights.scan(0.0, add).collect()
}

/// Places the centres on distinct rows of a sample, drawn by weight.
pub fn at_random(centres: &mut Centres, sample: Batch, random: &mut Random) {
    // The first arrivals of a race with exponential waits are such a draw.
    let mut arrive = |row| (-(1.0 - random.uniform()).ln() / sample.weight(row), row);
    let mut arrivals: Vec<_> = (0..sample.rows.len()).map(&mut arrive).collect();
    arrivals.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    for (centre, &(_, row)) in (0..centres.count()).zip(arrivals.iter().cycle()) {
        centres.place(centre, sample.rows.row(row));
    }
}

/// Greedy k-means++ (Arthur and Vassilvitskii 2007): each centre is the best of a few rows, drawn
/// in proportion to their squared distance from the centres so far.
pub fn spread_out(centres: &mut Centres, sample: Batch, random: &mut Random) {
    let len = sample.rows.len();
    let mut buffer = vec![0.0; centres.width()];
    let mut closest = vec![f64::INFINITY; len];
    let (mut trial, mut best) = (closest.clone(), closest.clone());
    let mut totals = running_totals((0..len).map(|row| sample.weight(row)));
    let trials = 2 + (centres.count() as f64).ln() as usize;
    for centre in 0..centres.count() {
        let mut leader = (0, f64::INFINITY);
        for _ in 0..if centre == 0 { 1 } else { trials } {
            let candidate = random.weighted(&totals);
            distances_from(candidate, sample.rows, &mut buffer, &mut trial);
            let mut potential = 0.0;
            for (row, (distance, closest)) in trial.iter_mut().zip(&closest).enumerate() {
                *distance = distance.min(*closest);
                potential += sample.weight(row) * *distance;
            }
            if potential < leader.1 {
                leader = (candidate, potential);
                std::mem::swap(&mut trial, &mut best);
            }
        }
        centres.place(centre, sample.rows.row(leader.0));
        std::mem::swap(&mut closest, &mut best);
        totals = running_totals((0..len).map(|row| sample.weight(row) * closest[row]));
    }
}

/// The squared distance of each row of a sample from one of them. `zeros` is left as it was.
fn distances_from(candidate: usize, rows: Rows, zeros: &mut [f64], out: &mut [f64]) {
    let point = rows.row(candidate);
    let mut norm = 0.0;
    add_row(1.0, point, zeros);
    point.for_each(|_, x| norm += x * x);
    dispatch!(simd => for (index, out) in out.iter_mut().enumerate() {
        *out = match rows.row(index) {
            Row::Dense32(row) => squared_distance(simd, row, 1.0, zeros),
            Row::Dense64(row) => squared_distance(simd, row, 1.0, zeros),
            sparse => {
                let mut distance = norm;
                sparse.for_each(|column, x| distance += x * (x - 2.0 * zeros[column]));
                distance.max(0.0)
            }
        };
    });
    point.for_each(|column, _| zeros[column] = 0.0);
}

/// For a stream that began without a batch to choose from: frees a centre for a row that lies
/// `distance` from centre `nearest`, if that adds less to the inertia than joining it would.
///
/// The freed centre is an unused one, or else `probe` after it is joined to its own neighbour.
pub fn free_centre(
    centres: &mut Centres,
    (nearest, distance): (usize, f64),
    weight: f64,
    probe: usize,
) -> Option<usize> {
    if distance == 0.0 {
        return None;
    }
    let unused = centres.weights.iter().position(|&weight| weight == 0.0);
    let gain = added_inertia(centres.weights[nearest], weight, distance);
    unused.or_else(|| join_to_neighbour(centres, probe, gain))
}

/// Frees a centre that has had no row since it had its `earlier` weight, if halving the cluster of
/// such a row would save more inertia than that adds. Early rows can strand a centre where no later
/// one goes, above all while an encoder's z-scores are still unsettled.
pub fn free_stranded_centre(
    centres: &mut Centres,
    (nearest, distance): (usize, f64),
    earlier: &[f64],
) -> Option<usize> {
    let weights = &centres.weights;
    let idle = (0..earlier.len()).filter(|&at| at != nearest && weights[at] == earlier[at]);
    let lightest = idle.min_by(|&a, &b| weights[a].total_cmp(&weights[b]))?;
    // Halving a round cluster saves over half of its variance along one column.
    let gain = 0.5 * weights[nearest] * distance / centres.width() as f64;
    join_to_neighbour(centres, lightest, gain)
}

fn added_inertia(a: f64, b: f64, distance: f64) -> f64 {
    a / (a + b) * b * distance
}

/// Joins centre `probe` to its neighbour if that costs less than `gain`, and returns the freed one.
fn join_to_neighbour(centres: &mut Centres, probe: usize, gain: f64) -> Option<usize> {
    let point = centres.centre(probe).collect::<Vec<_>>();
    let mut gaps = centres.weights.clone();
    centres.distances(Row::Dense64(&point), &mut gaps);
    let weights = &centres.weights;
    let cost = |other: usize| added_inertia(weights[probe], weights[other], gaps[other]);
    let others = (0..gaps.len()).filter(|&other| other != probe);
    let neighbour = others.min_by(|&a, &b| cost(a).total_cmp(&cost(b)))?;
    if cost(neighbour) >= gain {
        return None;
    }
    // The heavier of the two keeps its number.
    let (survivor, freed) =
        if weights[probe] > weights[neighbour] { (probe, neighbour) } else { (neighbour, probe) };
    let point: Vec<f64> = centres.centre(freed).collect();
    centres.absorb_one(Row::Dense64(&point), centres.weights[freed], survivor);
    centres.weights[freed] = 0.0;
    Some(freed)
}
