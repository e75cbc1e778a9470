//! A weighted least-squares problem, reduced to what decides its solution.

use serde::{Deserialize, Serialize};

use super::ranges::Share;
use crate::base::linalg::{Columns, QUEUE_ROWS, Queue, Ticket, Triangle, dot};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Simd, SimdBase, SimdFloat, padded, tame};
use crate::data::rows::{Dense, MAX_MAGNITUDE};
use crate::{Result, dispatch};

/// Where the predictions made before each row go, in order. It may be empty.
pub type Sink<'a> = std::slice::IterMut<'a, f64>;

/// The factored cross products of the rows, about their means if there is an intercept.
///
/// Rows are queued, and count fully only after [`Self::flush`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Problem {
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
    /// The share of the ridge that each of the leading columns takes. The others take all of it.
    #[serde(default)]
    ridge_shares: Vec<f64>,
    #[serde(skip)]
    queue: Queue,
}

/// The weights and intercept of one target.
#[derive(Clone)]
pub struct Solution {
    /// A weight per feature, padded with zeros.
    pub weights: Vec<Lanes>,
    /// The prediction at the origin.
    pub intercept: f64,
}

impl Problem {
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
            ridge_shares: Vec::new(),
            queue: Queue::default(),
            triangle,
        })
    }

    /// Drops every row.
    pub fn reset(&mut self, ridge: f64) {
        self.triangle.reset(ridge);
        for (column, share) in self.ridge_shares.iter().enumerate() {
            self.triangle.set_pivot(column, ridge * share);
        }
        self.total_weight = 0.0;
        self.means.fill([0.0; LANES]);
        self.energy.fill([0.0; LANES]);
        self.objective.fill(0.0);
    }

    /// The number of features.
    #[inline(always)]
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

    /// How many rows the next [`Self::push`] can take: at least one.
    pub fn capacity(&mut self, sink: &mut Sink) -> usize {
        QUEUE_ROWS - self.next_place(sink)
    }

    /// Adds rows with their `targets`, each as the ticket says but for its entry of `weights`.
    /// A negative weight takes a row out.
    pub fn push(
        &mut self,
        rows: Dense<f64>,
        targets: Dense<f64>,
        weights: &[f64],
        ticket: Ticket,
        sink: &mut Sink,
    ) {
        let first = self.next_place(sink);
        let decay = ticket.decay;
        let centered = self.centered;
        let mut total = self.total_weight;
        let steps = &mut [0.0; QUEUE_ROWS][..weights.len()];
        self.queue.tickets.resize(first + weights.len(), ticket);
        for ((joining, step), &weight) in
            self.queue.tickets[first..].iter_mut().zip(&mut *steps).zip(weights)
        {
            let past = decay * total;
            (total, joining.weight) = (past + weight, weight);
            if centered {
                (*step, joining.weight) = (weight / total, weight * (past / total));
            }
        }
        self.total_weight = total;
        dispatch!(simd => self.centre(simd, [rows, targets], weights, steps, decay));
    }

    /// Queues the latest rows less the means, which each then moves by its step.
    #[inline(always)]
    fn centre<S: Simd>(
        &mut self,
        simd: S,
        [rows, targets]: [Dense<f64>; 2],
        weights: &[f64],
        steps: &[f64],
        decay: f64,
    ) {
        let places = self.queue.tickets.len() - weights.len()..self.queue.tickets.len();
        let Columns { rows: queued, predictions, energy: energies } =
            self.queue.columns(&self.triangle);
        let panels = energies.len();
        let groups = self.means.iter_mut().zip(&mut self.energy);
        for (group, (stored_mean, stored_energy)) in groups.enumerate() {
            let side = group.checked_sub(panels);
            let (source, column) =
                side.map_or((rows, group * LANES), |side| (targets, side * LANES));
            let (mut mean, mut energy) =
                (f64x8::load_array(simd, *stored_mean), f64x8::load_array(simd, *stored_energy));
            let notes = match side {
                Some(side) => &mut predictions[side][places.clone()],
                None => &mut energies[group][places.clone()],
            };
            let outs = queued[group][places.clone()].iter_mut().zip(notes);
            for (index, ((row, note), (&weight, &step))) in
                outs.zip(weights.iter().zip(steps)).enumerate()
            {
                let raw = padded(simd, &source.row(index)[column..], 0.0);
                energy = energy.mul_add(decay, raw * weight * raw);
                *row = *(raw - mean);
                if side.is_some() {
                    *note = *mean;
                } else if self.unpenalized {
                    *note = *energy;
                }
                if self.centered {
                    mean = (raw - mean).mul_add(step, mean);
                }
            }
            (*stored_mean, *stored_energy) = (*mean, *energy);
        }
    }

    /// [`Self::push`] for one row, with no forgetting and no prediction.
    pub fn push_weighted(&mut self, x: &[f64], y: &[f64], weight: f64, sink: &mut Sink) {
        let row = Dense { values: x, width: x.len() };
        let target = Dense { values: y, width: y.len() };
        self.push(row, target, &[weight], Ticket::of(weight), sink);
    }

    #[inline(always)]
    fn next_place(&mut self, sink: &mut Sink) -> usize {
        match self.queue.tickets.len() {
            0 => self.queue.prepare(&self.triangle),
            QUEUE_ROWS => _ = self.flush(sink),
            _ => {}
        }
        self.queue.tickets.len()
    }

    /// Learns the queued rows, and returns `1 + weight · x'A⁻¹x` of the last.
    pub fn flush(&mut self, sink: &mut Sink) -> f64 {
        if self.queue.tickets.is_empty() {
            return 1.0;
        }
        self.queue.rotate_into(&mut self.triangle, self.unpenalized);
        let mut tickets = std::mem::take(&mut self.queue.tickets);
        let Columns { rows, predictions, .. } = self.queue.columns(&self.triangle);
        let errors = &rows[self.triangle.panels()..];
        let targets = self.objective.len();
        let wanted = tickets.iter().filter(|ticket| ticket.predicted).count() * targets;
        let all = std::mem::take(sink).into_slice();
        let (outs, rest) = all.split_at_mut(wanted.min(all.len()));
        *sink = rest.iter_mut();
        for (target, objective) in self.objective.iter_mut().enumerate() {
            let side = target / LANES;
            let lane = target % LANES;
            let mut sum = *objective;
            let mut at = target;
            for ((ticket, error), prediction) in
                tickets.iter().zip(&errors[side]).zip(&predictions[side])
            {
                sum = ticket.decay * sum + ticket.weight / ticket.total * error[lane] * error[lane];
                if ticket.predicted
                    && let Some(out) = outs.get_mut(at)
                {
                    (*out, at) = (prediction[lane], at + targets);
                }
            }
            *objective = sum;
        }
        let last = tickets.drain(..).next_back().map_or(1.0, |ticket| ticket.total);
        self.queue.tickets = tickets;
        last
    }

    /// Adds a row whose groups are `values(group)`, leaving the means alone.
    fn push_pseudo_row(
        &mut self,
        ticket: Ticket,
        values: impl Fn(usize) -> Lanes,
        sink: &mut Sink,
    ) {
        let place = self.next_place(sink);
        self.queue.tickets.push(ticket);
        let Columns { rows, energy, .. } = self.queue.columns(&self.triangle);
        rows.iter_mut().enumerate().for_each(|(group, row)| row[place] = values(group));
        if self.unpenalized {
            energy.iter_mut().zip(&self.energy).for_each(|(column, now)| column[place] = *now);
        }
    }

    fn ridge_share(&self, column: usize) -> f64 {
        self.ridge_shares.get(column).copied().unwrap_or(1.0)
    }

    /// Changes a column's share of the `ridge`. There must be no rows in the queue.
    pub fn set_ridge_share(&mut self, Share { column, share, is_untouched }: Share, ridge: f64) {
        let sink = &mut Sink::default();
        if is_untouched {
            self.triangle.set_pivot(column, ridge * share);
        } else {
            self.penalize(column, ridge * (share - self.ridge_share(column)), sink);
            self.flush(sink);
        }
        self.ridge_shares.resize(self.width(), 1.0);
        self.ridge_shares[column] = share;
    }

    /// Adds `amount` times the square of one weight to the objective.
    fn penalize(&mut self, first: usize, amount: f64, sink: &mut Sink) {
        let mut unit = [0.0; LANES];
        unit[first % LANES] = 1.0;
        let values = |group| if group == first / LANES { unit } else { [0.0; LANES] };
        self.push_pseudo_row(Ticket { first, ..Ticket::of(amount) }, values, sink);
    }

    /// Adds `amount` to the ridge.
    pub fn add_ridge(&mut self, amount: f64, sink: &mut Sink) {
        for column in (0..self.width()).filter(|_| amount != 0.0) {
            self.penalize(column, amount * self.ridge_share(column), sink);
        }
        // At the end of the queue, rows skip the panels in which they are zero.
        if self.triangle.panels() > 2 {
            self.flush(sink);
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
        let sink = &mut Sink::default();
        for (first, inverse) in other.triangle.inverse_pivots().iter().enumerate() {
            let ticket = Ticket { first, ..Ticket::of(factor / inverse) };
            self.push_pseudo_row(ticket, |group| other.triangle.group_of_row(first, group), sink);
        }
        let past = self.total_weight;
        let added = factor * other.total_weight;
        self.total_weight += added;
        if self.centered && added != 0.0 {
            let mut gap = other.means.clone();
            let step = added / self.total_weight;
            for (gap, mean) in gap.as_flattened_mut().iter_mut().zip(self.means.as_flattened_mut())
            {
                *gap -= *mean;
                *mean += step * *gap;
            }
            self.push_pseudo_row(Ticket::of(past * step), |group| gap[group], sink);
        }
        self.flush(sink);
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
            let weights = self.triangle.solve(target);
            let at_mean = dot(weights.as_flattened(), features.as_flattened());
            Solution { intercept: mean - at_mean, weights }
        };
        targets.as_flattened()[..self.targets()].iter().enumerate().map(solve).collect()
    }

    /// Writes the standard deviation of each target about its prediction at `x`.
    pub fn spread(&self, x: &[f64], buffer: &mut Vec<Lanes>, out: &mut [f64]) {
        if self.total_weight == 0.0 {
            return out.fill(f64::INFINITY);
        }
        buffer.clone_from(&self.means);
        buffer.as_flattened_mut().iter_mut().zip(x).for_each(|(mean, x)| *mean = x - *mean);
        let of_intercept = if self.centered { 1.0 / self.total_weight } else { 0.0 };
        let inflation = (1.0 + of_intercept + self.triangle.forward(buffer)).min(f64::MAX).sqrt();
        for (out, objective) in out.iter_mut().zip(&self.objective) {
            *out = tame((objective.max(0.0) / self.total_weight).sqrt() * inflation, f64::MAX);
        }
    }

    /// The root mean square error of the first target.
    pub fn noise(&self) -> f64 {
        tame((self.objective[0].max(0.0) / self.total_weight).sqrt(), MAX_MAGNITUDE)
    }

    /// Appends for each row a vector `u` with `u·u = x'A⁻¹x`, and the intercept's share of that.
    pub fn append_loadings(&self, rows: Dense<f64>, out: &mut Vec<f64>) {
        let roots: Vec<_> = self.triangle.inverse_pivots().iter().map(|own| own.sqrt()).collect();
        let of_intercept = if self.centered { self.total_weight.sqrt().recip() } else { 0.0 };
        let pitch = self.means.len();
        let mut buffer = self.means.repeat(rows.values.len() / rows.width);
        for (out, x) in buffer.chunks_exact_mut(pitch).zip(rows.values.chunks_exact(rows.width)) {
            out.as_flattened_mut().iter_mut().zip(x).for_each(|(mean, x)| *mean = x - *mean);
        }
        self.triangle.forward_each(&mut buffer, pitch);
        for row in buffer.chunks_exact(pitch) {
            let solved = row.as_flattened()[..self.width()].iter().zip(&roots);
            let loadings = solved.map(|(own, root)| own * root).chain([of_intercept]);
            out.extend(loadings.map(|own| tame(own, MAX_MAGNITUDE)));
        }
    }
}
