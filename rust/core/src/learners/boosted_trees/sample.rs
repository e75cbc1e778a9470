//! The rows and inputs that one tree is grown on, with each value as a bin.
//!
//! Each tree draws its own bin edges, so no bins are stored, none go out of date, and the trees
//! together can split anywhere.

use super::inputs::POSITION;
use super::tree::STRIDE;
use super::window::{Derivatives, Window};
use crate::base::random::{Random, evenly_spread};
use crate::dispatch;

/// The most inputs of one tree, and the bins of each.
pub const WIDTH: usize = 16;
pub const BINS: usize = 32;
/// A tree sees this share of the window, up to so many rows.
const ROW_SHARE: f32 = 0.7;
const MOST_ROWS: f32 = 8192.0;
/// It sees half of the inputs, or this many.
const FEWEST_INPUTS: usize = 6;
/// An input that has earned nothing is drawn as if it had this share of the mean merit.
const LEAST_MERIT: f32 = 0.2;
/// A split on the row's number leaves at least this share of the window after it, because every
/// row of the future will go that way.
const LATEST_SHARE: f32 = 0.03;

/// Sums over the window.
#[derive(Clone, Copy)]
pub struct Totals {
    pub slope: f32,
    pub curvature: f32,
    /// The squared slopes over the curvature: the variance of a residual, or about 1 for classes.
    pub dispersion: f32,
}

impl Totals {
    pub fn of(Derivatives { slopes, curvatures, .. }: &Derivatives) -> Self {
        dispatch!(_ => {
            let curvature = sum(curvatures, |h| h);
            let dispersion = (sum(slopes, |g| g * g) / (curvature + 1e-9)).max(1e-9);
            Self { slope: sum(slopes, |g| g), curvature, dispersion }
        })
    }
}

#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let mut sums = [0.0; STRIDE];
    for values in values.as_chunks::<STRIDE>().0 {
        for lane in 0..STRIDE {
            sums[lane] += term(values[lane]);
        }
    }
    sums.iter().sum()
}

#[derive(Clone, Default)]
pub struct Sample {
    /// For each row, its slope and curvature over its chance of being drawn.
    pub derivatives: Vec<[f32; 2]>,
    pub bins: Vec<[u8; WIDTH]>,
    pub inputs: Vec<usize>,
    /// A value in bin `b` is above `b` of its input's edges.
    pub edges: [[f32; BINS]; WIDTH],
    rows: Vec<u32>,
    chances: Vec<f32>,
    values: Vec<f32>,
}

impl Sample {
    /// Draws rows in proportion to their derivatives (Ibragimov and Gusev 2019), as they are once
    /// every score has moved by `shift`. `noise` is the size of a slope at a curvature of 1.
    pub fn draw_rows(
        &mut self,
        all: &Derivatives,
        shift: f32,
        noise: f32,
        units: usize,
        random: &mut Random,
    ) {
        let Derivatives { slopes, curvatures, .. } = all;
        // Most rows are of no doubt to any one of many classes.
        let fewer = (units as f32 / 2.0).max(1.0).sqrt();
        let wanted = (ROW_SHARE * slopes.len() as f32).min(MOST_ROWS) / fewer;
        let offset = random.below(1 << 30) as u64;
        let chances = &mut self.chances;
        chances.resize(slopes.len(), 0.0);
        self.rows.resize(slopes.len() + 1, 0);
        let mut count = 0;
        let scale = dispatch!(_ => {
            for ((chance, slope), curvature) in chances.iter_mut().zip(slopes).zip(curvatures) {
                *chance = slope.abs() + noise * curvature;
            }
            let mut scale = wanted / (sum(chances, |x| x) + 1e-9);
            for _ in 0..2 {
                scale *= wanted / (sum(chances, |x| if x * scale < 1.0 { x * scale } else { 1.0 }) + 1e-9);
            }
            scale.min(1e30)
        });
        for (row, &chance) in (0u32..).zip(&*chances) {
            self.rows[count] = row;
            count += usize::from((evenly_spread(offset + u64::from(row)) as f32) < chance * scale);
        }
        self.rows.truncate(count);
        self.derivatives.clear();
        self.derivatives.extend(self.rows.iter().map(|&row| {
            let row = row as usize;
            let weight = 1.0 / (chances[row] * scale).clamp(1e-6, 1.0);
            [weight * (slopes[row] + shift * curvatures[row]), weight * curvatures[row]]
        }));
    }

    /// Draws inputs in proportion to their `merits`, without replacement.
    pub fn draw_inputs(&mut self, merits: &[f32], random: &mut Random) {
        let count = merits.len().div_ceil(2).clamp(FEWEST_INPUTS, WIDTH).min(merits.len());
        let floor = LEAST_MERIT * merits.iter().sum::<f32>() / merits.len() as f32 + 1e-12;
        let arrival =
            |&merit: &f32| -(1.0 - random.uniform() as f32).max(1e-9).ln() / (merit + floor);
        let mut race = Vec::from_iter(merits.iter().map(arrival).zip(0..));
        race.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        self.inputs.clear();
        self.inputs.extend(race[..count].iter().map(|&(_, input): &(f32, usize)| input));
        self.inputs.sort_unstable();
    }

    /// Bins the drawn rows and inputs. So many rows have been learned.
    pub fn bin(&mut self, window: &Window, learned: u64, random: &mut Random) {
        let len = self.rows.len();
        let Self { bins, values, rows, .. } = self;
        values.resize(len.next_multiple_of(4 * STRIDE), 0.0);
        bins.clear();
        bins.resize(values.len(), [0; WIDTH]);
        for (place, (&input, edges)) in self.inputs.iter().zip(&mut self.edges).enumerate() {
            let column = &window.inputs[input][..];
            values.iter_mut().zip(&*rows).for_each(|(value, &row)| *value = column[row as usize]);
            let edges = draw_edges(&values[..len], edges, random);
            if input == POSITION {
                let latest = learned as f32 - LATEST_SHARE * window.len() as f32;
                edges.iter_mut().for_each(|edge| *edge = edge.min(latest));
            }
            let tiles = values.as_chunks::<{ 4 * STRIDE }>().0;
            let outs = bytemuck::cast_slice_mut::<_, [[u8; WIDTH]; 4 * STRIDE]>(bins);
            dispatch!(_ => for (values, bins) in tiles.iter().zip(outs) {
                let mut counts = [0u32; 4 * STRIDE];
                for &edge in &*edges {
                    for lane in 0..4 * STRIDE {
                        counts[lane] += u32::from(values[lane] > edge);
                    }
                }
                for (row, count) in bins.iter_mut().zip(counts) {
                    row[place] = count as u8;
                }
            });
        }
    }
}

/// Edges halfway between some of `values`, spread evenly over the different ones.
fn draw_edges<'a>(
    values: &[f32],
    edges: &'a mut [f32; BINS],
    random: &mut Random,
) -> &'a mut [f32] {
    let mut drawn: [f32; 2 * BINS] = std::array::from_fn(|_| values[random.below(values.len())]);
    drawn.sort_unstable_by(f32::total_cmp);
    let mut gaps = 0;
    for next in 1..drawn.len() {
        gaps += usize::from(drawn[next] > drawn[gaps]);
        drawn[gaps] = drawn[next];
    }
    edges.fill(f32::INFINITY);
    let count = gaps.min(BINS - 1);
    for (index, edge) in edges[..count].iter_mut().enumerate() {
        let below = index * gaps / count;
        *edge = drawn[below].midpoint(drawn[below + 1]);
    }
    &mut edges[..count]
}
