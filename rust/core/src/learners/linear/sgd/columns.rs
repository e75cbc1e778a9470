//! Reading, replacing and combining whole columns. None of this is on the path of a step.

use super::linear::{Group, Linear, Weight};
use super::rule::SgdRule;
use crate::learn::prelude::*;

/// Picks one table of a group.
type TableOf<T> = fn(&mut Group<T>) -> &mut [T];

impl<T: Weight> Linear<T> {
    /// The weight of `feature` that predictions use: the average, once there is one.
    /// The feature after the last is the intercept.
    #[inline]
    pub fn reported(&self, column: usize, feature: usize) -> f64 {
        let clock = &self.clock;
        let (group, at) = self.place(column, feature);
        let Group { weights, sums, .. } = &self.groups[group];
        match (feature >= self.width, clock.averaged > 0.0) {
            (true, false) => self.intercepts[column],
            (true, true) => self.intercept_sums[column] / clock.averaged,
            (false, false) => clock.scale * weights[at].into(),
            (false, true) => {
                (sums[at].into() + clock.scale_sum * weights[at].into()) / clock.averaged
            }
        }
    }

    /// The reported weights, a row per column.
    pub fn coefficients(&self) -> Result<Vec<T>> {
        let row = |column| (0..self.width).map(move |j| T::of(self.reported(column, j)));
        memory::collect(self.columns() * self.width, (0..self.columns()).flat_map(row))
    }

    /// Replaces the weights of `column`, and their average, by `values`.
    pub fn set_weights(&mut self, column: usize, values: &[f64]) {
        self.fold();
        for (feature, &value) in values.iter().enumerate() {
            let (group, at) = self.place(column, feature);
            let Group { weights, sums, .. } = &mut self.groups[group];
            weights[at] = T::of(value);
            if let Some(sum) = sums.get_mut(at) {
                *sum = T::of((value * self.clock.averaged).clamp(-T::MAX_SUM, T::MAX_SUM));
            }
        }
    }

    /// Replaces the intercept of `column`, and its average.
    pub fn set_intercept(&mut self, column: usize, value: f64) {
        self.intercepts[column] = value;
        self.intercept_sums[column] = value * self.clock.averaged;
        self.handicaps.clear(column);
    }

    /// A model of `columns` whose first ones are `sources`: each one of these, and a sign.
    pub fn rearranged<N: Weight>(
        &self,
        columns: usize,
        sources: &[(usize, f64)],
        rule: &SgdRule,
    ) -> Result<Linear<N>> {
        let blank = Linear::<N>::new(self.width, columns, rule)?;
        let mut handicaps = self.handicaps.clone();
        handicaps.reorder(&sources.iter().map(|source| source.0).collect::<Vec<_>>());
        let mut new =
            Linear { clock: self.clock, convergence: self.convergence, handicaps, ..blank };
        for (column, &(from, sign)) in sources.iter().enumerate() {
            let (group, lane) = new.place(column, 0);
            let pitch = new.pitch();
            let (old_group, old_lane) = self.place(from, 0);
            let to = new.groups[group].tables();
            let old = &self.groups[old_group];
            for (to, old) in
                [(to.weights, &old.weights), (to.sums, &old.sums), (to.paid, &old.paid)]
            {
                let old = old.iter().skip(old_lane).step_by(self.pitch());
                // Zeros are not written, so that a hashed table's unused pages stay unallocated.
                let pairs = to.iter_mut().skip(lane).step_by(pitch).zip(old);
                for (to, &old) in pairs.filter(|pair| *pair.1 != T::default()) {
                    *to = N::of((sign * old.into()).clamp(-N::MAX_SUM, N::MAX_SUM));
                }
            }
            new.intercepts[column] = sign * self.intercepts[from];
            new.intercept_sums[column] = sign * self.intercept_sums[from];
        }
        Ok(new)
    }

    /// Adds a class without weights. A single score first becomes one for each of its classes.
    pub fn add_class(&mut self, rule: &SgdRule) -> Result<()> {
        if self.columns() == 1 {
            *self = self.rearranged(3, &[(0, -1.0), (0, 1.0)], rule)?;
        } else {
            if self.columns().is_multiple_of(T::LANES) {
                self.groups.push(Group::new(self.width * T::LANES, rule)?);
            }
            self.intercepts.push(0.0);
            self.intercept_sums.push(0.0);
        }
        let slot = self.columns() - 1;
        let handicap = self.handicaps.add_class(slot, self.clock.t - 1.0);
        if handicap > 0.0 && slot > 2 {
            self.start_at_mean(slot);
        }
        self.shift_intercept(slot, -handicap);
        Ok(())
    }

    /// Gives `column` the mean score of the first few, which never beats the best of them. Zero could,
    /// where each scores a row far below it. The two scores that a single one became have a mean of 0.
    fn start_at_mean(&mut self, column: usize) {
        let count = column.min(T::LANES);
        let tables: [TableOf<T>; 2] = [|own| &mut own.weights, |own| &mut own.sums];
        for feature in 0..self.width {
            let (group, at) = self.place(column, feature);
            for table in tables {
                let first =
                    table(&mut self.groups[0]).get(feature * T::LANES..).unwrap_or_default();
                let sum: f64 = first.iter().take(count).map(|&value| value.into()).sum();
                // Zeros are not written, so that a hashed table's unused pages stay unallocated.
                if sum != 0.0 {
                    table(&mut self.groups[group])[at] = T::of(sum / count as f64);
                }
            }
        }
        for other in 0..count {
            let handicap = self.handicaps.of(other);
            self.intercepts[column] += (self.intercepts[other] + handicap) / count as f64;
            self.intercept_sums[column] +=
                (self.intercept_sums[other] + handicap * self.clock.averaged) / count as f64;
        }
    }

    /// Adds `shift` to the intercept of `column`, and to its average.
    #[inline(always)]
    pub fn shift_intercept(&mut self, column: usize, shift: f64) {
        self.intercepts[column] += shift;
        self.intercept_sums[column] += shift * self.clock.averaged;
    }

    /// Takes the weights and the average of each column from a single score. The clock here must be
    /// folded; the sources may have averaged any number of steps.
    pub fn adopt(&mut self, sources: &[&Self]) {
        let averaged = self.clock.averaged;
        let pitch = self.pitch();
        for (group, sources) in self.groups.iter_mut().zip(sources.chunks(T::LANES)) {
            let tables = group.tables();
            for (lane, source) in sources.iter().enumerate() {
                let weights = &source.groups[0].weights[..self.width];
                for (mine, &weight) in tables.weights[lane..].iter_mut().step_by(pitch).zip(weights)
                {
                    *mine = T::of(source.clock.scale * weight.into());
                }
                let sums = tables.sums.iter_mut().skip(lane).step_by(pitch);
                for (feature, sum) in sums.take(self.width).enumerate() {
                    *sum = T::of(averaged * source.reported(0, feature));
                }
            }
        }
        for (column, source) in sources.iter().enumerate() {
            self.intercepts[column] = source.intercepts[0];
            self.intercept_sums[column] = averaged * source.reported(0, self.width);
        }
    }

    /// Averages the weights by the rows behind each, and adds up the steps and their sums.
    pub fn merge(&mut self, merge: &Merge<Self>) {
        self.fold();
        let other = merge.other.clock;
        let start = merge.start.clock;
        for (index, group) in self.groups.iter_mut().enumerate() {
            let theirs = &merge.other.groups[index];
            let first = &merge.start.groups[index];
            for (mine, &theirs) in group.weights.iter_mut().zip(&*theirs.weights) {
                *mine = T::of(merge.mean((*mine).into(), other.scale * theirs.into()));
            }
            for (at, sum) in group.sums.iter_mut().enumerate() {
                let total = |group: &Group<T>, scale_sum: f64| -> f64 {
                    group.sums[at].into() + scale_sum * group.weights[at].into()
                };
                *sum += T::of(total(theirs, other.scale_sum) - total(first, start.scale_sum));
            }
            for (mine, &theirs) in group.paid.iter_mut().zip(&*theirs.paid) {
                *mine = T::of(merge.mean((*mine).into(), theirs.into()));
            }
        }
        for column in 0..self.columns() {
            // The intercepts are merged without their handicaps, of which the smaller comes back below.
            self.shift_intercept(column, self.handicaps.of(column));
            let theirs = merge.other.intercepts[column] + merge.other.handicaps.of(column);
            self.intercepts[column] = merge.mean(self.intercepts[column], theirs);
            merge.add(&mut self.intercept_sums[column], |linear| {
                linear.intercept_sums[column] + linear.handicaps.of(column) * linear.clock.averaged
            });
        }
        merge.add(&mut self.clock.t, |linear| linear.clock.t);
        merge.add(&mut self.clock.skipped, |linear| linear.clock.skipped);
        merge.add(&mut self.clock.averaged, |linear| linear.clock.averaged);
        self.clock.due = merge.mean(self.clock.due, other.due);
        self.handicaps.merge(&merge.other.handicaps);
        (0..self.columns())
            .for_each(|column| self.shift_intercept(column, -self.handicaps.of(column)));
    }
}
