//! Rows on their way into a [`Triangle`].
//!
//! One row's rotations form a long chain with a division in each link. So rows pass through a
//! panel as a wavefront, like in a systolic array: lane `j` rotates row `t - j` on pivot `j`, and
//! one vector division serves eight rows. That makes least squares 1.8 to 2.4 times as fast. The
//! bits do not depend on how many rows go together.

use super::rotation::{Pivots, Rotations, rotate};
use super::triangle::{Tile, Triangle, each_offset};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Simd, SimdBase, SimdFloat};
use crate::base::table::Table;
use crate::dispatch;

/// The most rows that wait.
pub const QUEUE_ROWS: usize = 64;
/// A wavefront takes this many steps at most.
const STEPS: usize = QUEUE_ROWS + LANES - 1;
/// So few rows go one at a time. For a single row, that is 1.1 to 1.5 times as fast as a wavefront.
const FEW_ROWS: usize = 2;

/// One group of columns for every waiting row. The extra rows stagger the groups in the cache.
type Column = [Lanes; STEPS];

/// How a row joins.
#[derive(Clone, Copy)]
pub struct Ticket {
    /// Its weight. A negative one takes it out.
    pub weight: f64,
    /// What was there before is first multiplied by this.
    pub decay: f64,
    /// Columns before this one are zero.
    pub first: usize,
    /// Whether its predictions are wanted.
    pub predicted: bool,
    /// `1 + weight · x'A⁻¹x`, once it has joined.
    pub total: f64,
}

impl Ticket {
    /// A whole row of `weight`, with no forgetting.
    pub const fn of(weight: f64) -> Self {
        Self { weight, decay: 1.0, first: 0, predicted: false, total: 1.0 }
    }
}

/// Waiting rows. Between calls into a learner there are none, so a copy starts empty.
#[derive(Default)]
pub struct Queue {
    /// One for each row.
    pub tickets: Vec<Ticket>,
    columns: Table<Column>,
    /// For each step of a wavefront: the pivots' entries, keeps, gains and totals.
    rotations: Table<[Lanes; 4]>,
}

impl Clone for Queue {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// The parts of a [`Queue`], each indexed by group and then by row.
pub struct Columns<'a> {
    /// The features and then the right-hand sides, which become the errors of the predictions.
    pub rows: &'a mut [Column],
    /// These gain what the solution before each row makes of its features.
    pub predictions: &'a mut [Column],
    /// Each feature's sum of squares up to the row, to tell dependent columns.
    pub energy: &'a mut [Column],
}

impl Queue {
    /// Sizes the buffers for rows of `triangle`. No row may be waiting if its width has changed.
    #[inline]
    pub fn prepare(&mut self, triangle: &Triangle) {
        if self.columns.len() != 2 * triangle.groups() {
            self.columns = Table::of_len(2 * triangle.groups());
            self.rotations = Table::of_len(STEPS);
        }
    }

    /// Where rows of `triangle` are written.
    #[inline(always)]
    pub fn columns(&mut self, triangle: &Triangle) -> Columns<'_> {
        split(&mut self.columns, triangle)
    }

    /// Rotates in one row of weight 1.
    pub fn add_one(&mut self, triangle: &mut Triangle, row: &[Lanes]) {
        self.prepare(triangle);
        let rows = self.columns(triangle).rows;
        rows.iter_mut().zip(row).for_each(|(column, group)| column[0] = *group);
        self.tickets.push(Ticket::of(1.0));
        self.rotate_into(triangle, false);
        self.tickets.clear();
    }

    /// Rotates the waiting rows in. With `skips_dependent`, noise in a column that the earlier
    /// ones decide is taken as zero.
    pub fn rotate_into(&mut self, triangle: &mut Triangle, skips_dependent: bool) {
        let len = self.tickets.len();
        // A wavefront takes a step per row and per pivot, so it is short on a narrow triangle.
        if len > FEW_ROWS || triangle.width() <= LANES / 2 * len {
            return dispatch!(simd => self.rotate_together(simd, triangle, skips_dependent));
        }
        dispatch!(simd => for place in 0..len {
            self.rotate_alone(simd, place, triangle, skips_dependent);
        });
    }

    #[inline(always)]
    fn rotate_alone<S: Simd>(
        &mut self,
        simd: S,
        place: usize,
        triangle: &mut Triangle,
        skips_dependent: bool,
    ) {
        let Columns { rows, predictions, energy } = split(&mut self.columns, triangle);
        let panels = triangle.panels();
        let ticket = &mut self.tickets[place];
        let (features, sides) = rows.split_at_mut(panels);

        let growth = f64x8::splat(simd, 1.0 / ticket.decay);
        let weight = f64x8::splat(simd, ticket.weight);
        let mut earlier = Rotations::none(simd);
        let mut unfinished = &mut [][..];
        for (panel, (tiles, inverses)) in triangle.panels_mut().enumerate() {
            let (tiles, side_tiles) = tiles.split_at_mut(panels - panel);
            let (near, far) = tiles.split_at_mut(tiles.len().min(2));
            let energy = skips_dependent.then_some(f64x8::load_array(simd, energy[panel][place]));
            let pivots = Pivots::new(f64x8::load_array(simd, *inverses), growth, weight, energy);
            let x = &features[panel][place];
            let rotations =
                Rotations::find(simd, pivots, x, &mut near[0], inverses, &mut ticket.total);
            // Most of the panel before was left until now, to fill the wait for these rotations.
            for (tile, column) in unfinished.iter_mut().zip(&mut features[panel + 1..]) {
                earlier.apply(simd, tile, &mut column[place]);
            }
            if let [_, next] = near {
                rotations.apply(simd, next, &mut features[panel + 1][place]);
            }
            for ((tile, column), sums) in
                side_tiles.iter_mut().zip(&mut *sides).zip(&mut *predictions)
            {
                rotations.predict(simd, tile, &mut sums[place]);
                rotations.apply(simd, tile, &mut column[place]);
            }
            (earlier, unfinished) = (rotations, far);
        }
    }

    #[inline(always)]
    fn rotate_together<S: Simd>(
        &mut self,
        simd: S,
        triangle: &mut Triangle,
        skips_dependent: bool,
    ) {
        let Columns { rows, predictions, energy } = split(&mut self.columns, triangle);
        let panels = triangle.panels();
        let width = triangle.width();
        let rotations = &mut *self.rotations;
        for (panel, (tiles, inverse_pivots)) in triangle.panels_mut().enumerate() {
            let reaches = |ticket: &Ticket| ticket.first < (panel + 1) * LANES;
            let len = self.tickets.iter().rposition(reaches).map_or(0, |last| last + 1);
            let count = LANES.min(width - panel * LANES);
            let (Some((diagonal, others)), 1..) = (tiles.split_first_mut(), len) else { continue };
            let tickets = &mut self.tickets[..len];
            let front = Wavefront {
                rows: &rows[panel][..len],
                tickets,
                energy: skips_dependent.then_some(&energy[panel]),
            };
            front.run(simd, diagonal, inverse_pivots, &mut rotations[..len + count - 1]);
            for (ticket, [.., totals]) in tickets.iter_mut().zip(&rotations[count - 1..]) {
                ticket.total = totals[count - 1];
            }

            let (features, sides) = others.split_at_mut(panels - panel - 1);
            for (tile, column) in features.iter_mut().zip(&mut rows[panel + 1..]) {
                follow::<_, false>(simd, rotations, LANES, tile, &mut column[..len], &mut []);
            }
            for ((tile, column), sums) in
                sides.iter_mut().zip(&mut rows[panels..]).zip(&mut *predictions)
            {
                follow::<_, true>(
                    simd,
                    rotations,
                    count,
                    tile,
                    &mut column[..len],
                    &mut sums[..len],
                );
            }
        }
    }
}

#[inline(always)]
fn split<'a>(columns: &'a mut [Column], triangle: &Triangle) -> Columns<'a> {
    let (rows, rest) = columns.split_at_mut(triangle.groups());
    let (energy, predictions) = rest.split_at_mut(triangle.panels());
    Columns { rows, predictions, energy }
}

/// The rows that meet one tile on the diagonal.
struct Wavefront<'a> {
    rows: &'a [Lanes],
    tickets: &'a [Ticket],
    energy: Option<&'a Column>,
}

impl Wavefront<'_> {
    /// Updates the tile and its pivots, and writes the rotations of each step.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S, tile: &mut Tile, inverses: &mut Lanes, out: &mut [[Lanes; 4]]) {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        // Lane `j` of vector `k` is column `j + k`: of row `j` of the tile, and of the row passing.
        let (mut stored, mut passing) = ([zero; LANES], [zero; LANES]);
        each_offset!(offset => {
            let above = |j: usize| tile[j].get(j + offset).copied().unwrap_or(0.0);
            stored[offset] = f64x8::from_fn(simd, above);
        });
        let mut inverse = f64x8::load_array(simd, *inverses);
        let mut weight = zero;
        let mut growth = one;
        let mut total = one;
        for (step, out) in out.iter_mut().enumerate() {
            let row = self.rows.get(step).unwrap_or(&[0.0; LANES]);
            let ticket = self.tickets.get(step).unwrap_or(const { &Ticket::of(0.0) });
            weight = advance(simd, weight, ticket.weight);
            growth = advance(simd, growth, 1.0 / ticket.decay);
            let before = advance(simd, total, ticket.total);
            let energy = self.energy.map(
                #[inline(always)]
                |energy| {
                    f64x8::from_fn(
                        simd,
                        #[inline(always)]
                        |j| energy[step.saturating_sub(j)][j],
                    )
                },
            );
            let pivots = Pivots::new(inverse, growth, weight, energy);
            let entry = pivots.admit(simd, advance(simd, passing[1], row[0]));
            let pull = weight * entry * pivots.inverse;
            total = pull.mul_add(entry, before);
            let share = one / total;
            let (keep, gain) = (before * share, pull * share);
            inverse = pivots.inverse * keep;
            *out = [*entry, *keep, *gain, *total];
            each_offset!(offset => {
                let x = advance(simd, *passing.get(offset + 1).unwrap_or(&zero), row[offset]);
                passing[offset] = rotate(x, &mut stored[offset], entry, keep, gain);
            });
        }
        *inverses = *inverse;
        each_offset!(offset => {
            for j in 0..LANES - offset {
                tile[j][j + offset] = stored[offset][j];
            }
        });
    }
}

/// Moves each lane on to the next pivot, and puts `new` in the first.
#[inline(always)]
fn advance<S: Simd>(simd: S, lanes: f64x8<S>, new: f64) -> f64x8<S> {
    f64x8::splat(simd, new).slide::<{ LANES - 1 }>(lanes)
}

/// Applies the first `count` rotations of each row to a tile right of the diagonal.
///
/// If it `PREDICTS`, `sums` gain the predictions. They are summed apart from the errors, so that
/// no trace of a target is in its own prediction.
#[inline(always)]
fn follow<S: Simd, const PREDICTS: bool>(
    simd: S,
    rotations: &[[Lanes; 4]],
    count: usize,
    tile: &mut Tile,
    rows: &mut [Lanes],
    sums: &mut [Lanes],
) {
    for first in (0..LANES).step_by(S::f64s::LEN) {
        let part = first..first + S::f64s::LEN;
        let mut stored = [S::f64s::splat(simd, 0.0); LANES];
        for (stored, lanes) in stored.iter_mut().zip(&*tile) {
            *stored = S::f64s::from_slice(simd, &lanes[part.clone()]);
        }
        for (index, (row, steps)) in rows.iter_mut().zip(rotations.windows(LANES)).enumerate() {
            let mut x = S::f64s::from_slice(simd, &row[part.clone()]);
            let mut sum =
                if PREDICTS { S::f64s::from_slice(simd, &sums[index][part.clone()]) } else { x };
            for (pivot, stored) in stored.iter_mut().enumerate() {
                if pivot < count {
                    let [entries, keeps, gains, _] = &steps[pivot];
                    let entry = S::f64s::splat(simd, entries[pivot]);
                    let (keep, gain) =
                        (S::f64s::splat(simd, keeps[pivot]), S::f64s::splat(simd, gains[pivot]));
                    sum = stored.mul_add(entry, sum);
                    x = rotate(x, stored, entry, keep, gain);
                }
            }
            x.store_slice(&mut row[part.clone()]);
            if PREDICTS {
                sum.store_slice(&mut sums[index][part.clone()]);
            }
        }
        for (stored, lanes) in stored.iter().zip(&mut *tile) {
            stored.store_slice(&mut lanes[part.clone()]);
        }
    }
}
