//! Showing the mixer what each rate predicted: when a row was served, and from a stale copy.
//!
//! A row's *notes* have a run for each column of scores: the prediction of each rate, of the base
//! rate, and of the mix that tracks the latest labels. Under the log loss those are probabilities,
//! of class 1 if there are two. Otherwise they are scores, in the target's own units.

use super::features::Features;
use super::learner::Adaptive;
use super::objective::{Objective, Scores, Truth};
use super::rule::UpdateRule;
use super::snapshot::Snapshot;
use super::target::Target;
use super::{LANES, Lanes, MAX_BANKS};
use crate::base::robust::WILD_SCORE;
use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::loss::Loss;
use crate::learn::mixer::{PerMember, Request, Sample, likelihood_slope};

/// One run of notes, on the scale of the loss.
type Predictions = [f64; MAX_BANKS * LANES + 2];

impl Objective {
    fn run_len(&self) -> usize {
        self.mixer.members() + 2
    }

    /// The slope of the loss in a mix of [`Predictions`].
    pub fn slope_of_mix(&self) -> impl Fn(f64, f64) -> f64 + use<> {
        let loss = Some(self.loss).filter(|_| !self.is_logistic());
        move |mix, y| loss.map_or_else(|| likelihood_slope(mix, y), |loss| loss.slope(mix, y))
    }

    /// Appends the notes of a row, from a model with these `scores` and this `target`.
    #[inline(always)]
    pub fn take_notes(&self, scores: &Scores, target: &Target, notes: &mut Vec<f64>) {
        let Scores { banks, columns, .. } = *scores;
        let (factor, offset) = target.scale();
        for column in 0..columns {
            let class = if columns == 1 { 1 } else { column };
            let (banks, base) = match self.is_logistic() {
                true => (&scores.probabilities[class * banks..][..banks], target.frequency(class)),
                false => (&scores.units[column * banks..][..banks], 0.0),
            };
            let rates = banks.as_flattened()[..self.mixer.members()].iter().copied().map(f64::from);
            let run = rates.chain([base, self.mixer.tracking().mix(banks)]);
            notes.extend(run.map(|prediction| offset + factor * prediction));
        }
    }

    /// The predictions in one `column` of `notes`, and what the loss compares them with. Under the
    /// log loss they are likelihoods, so the column is that of the `target`.
    #[inline(always)]
    fn read(&self, notes: &[f64], column: usize, target: f64) -> Option<(Predictions, f64)> {
        let columns = notes.len() / self.run_len();
        let run = notes.get(column * self.run_len()..(column + 1) * self.run_len())?;
        let on_scale = |value: f64| match &self.target {
            Target::Standardised(moments) => {
                moments.standardised(value).clamp(-WILD_SCORE, WILD_SCORE)
            }
            _ => value,
        };
        let is_opposite = self.is_logistic() && columns == 1 && target == 0.0;
        let mut predictions = Predictions::default();
        for (out, &note) in predictions.iter_mut().zip(run) {
            *out = if is_opposite { 1.0 - note } else { on_scale(note) };
        }
        Some((predictions, self.target.in_column(on_scale(target), column, columns)))
    }

    /// The column that speaks of `target`, unless its class came after the notes.
    #[inline(always)]
    fn own_column(&self, notes: &[f64], target: f64) -> Option<usize> {
        let columns = notes.len() / self.run_len();
        let class = if matches!(self.target, Target::Classes(_)) { target as usize } else { 0 };
        (class < columns.max(2)).then_some(if columns == 1 { 0 } else { class })
    }

    /// Lets the live shares follow the predictions that were served.
    #[inline(always)]
    pub fn track_served<S: Simd>(&mut self, simd: S, notes: &[f64], target: f64, weight: f64) {
        let Some(own) = self.own_column(notes, target) else { return };
        let members = self.mixer.members();
        let banks = self.mixer.banks();
        if self.is_logistic() {
            let Some((predictions, _)) = self.read(notes, own, target) else { return };
            let mut likelihoods = <[Lanes; MAX_BANKS]>::default();
            for (out, &p) in likelihoods.as_flattened_mut().iter_mut().zip(&predictions[..members])
            {
                // The opposite of a probability in `f32` has no digits below this.
                *out = p.max(1e-7) as f32;
            }
            return self.mixer.track_likelihoods(simd, &likelihoods[..banks], weight);
        }
        let mut losses = PerMember::default();
        let mut mixed_loss = 0.0;
        for (predictions, y) in (0..).map_while(|column| self.read(notes, column, target)) {
            for (sum, &p) in losses.as_flattened_mut().iter_mut().zip(&predictions[..members]) {
                *sum += self.loss.value(p, y);
            }
            mixed_loss += self.loss.value(predictions[members + 1], y);
        }
        self.mixer.track_losses(simd, &mut losses[..banks], mixed_loss, weight);
    }

    /// Hands the mixer the samples of a row that was served, or else was scored by a stale copy.
    /// Against the rest, one other class stands for them all; `turn` chooses it.
    fn submit(&mut self, notes: &[f64], was_served: bool, target: f64, weight: f64, turn: u64) {
        let Some(own) = self.own_column(notes, target) else { return };
        let others = if self.is_logistic() { 0 } else { notes.len() / self.run_len() - 1 };
        let other =
            (turn as usize).checked_rem(others).map(|k| ((own + 1 + k) % (others + 1), others));
        for (column, times) in [(own, 1)].into_iter().chain(other) {
            let Some((predictions, target)) = self.read(notes, column, target) else { continue };
            let predictions = &predictions[..self.run_len() - usize::from(!was_served)];
            let sample = Sample { predictions, target, weight: weight * times as f64 };
            if was_served {
                self.mixer.judge_served(sample, self.slope_of_mix());
            } else {
                self.mixer.judge_stale(sample);
            }
        }
    }
}

impl Adaptive {
    /// Does what the mixer asks for a located row, before it is learned. `served` has its notes if
    /// its label came late.
    #[inline(never)]
    pub(super) fn judge<R: UpdateRule>(
        &mut self,
        rule: &R,
        request: Request,
        row: &Features,
        Truth { target, weight }: Truth,
        served: &[f64],
    ) {
        if request.snapshot {
            let target = &self.objective.target;
            self.snapshot.get_or_insert_with(|| Snapshot::new(target.clone())).renew(target);
        }
        let Some(weight) = request.sample.map(|times| times * weight) else { return };
        let turn = self.occurrences.rows;
        if !served.is_empty() {
            self.objective.submit(served, true, target, weight, turn);
        } else if self.objective.mixer.has_late_labels() {
            let notes = self.notes_on(rule, row, None);
            self.objective.submit(&notes, true, target, weight, turn);
        }
        if let Some(mut snapshot) = self.snapshot.take() {
            let notes = self.notes_on(rule, row, Some(&mut snapshot));
            self.objective.submit(&notes, false, target, weight, turn);
            self.snapshot = Some(snapshot);
        }
    }

    /// The notes of a located row, from a `snapshot` or else from the present weights.
    fn notes_on<R: UpdateRule>(
        &self,
        rule: &R,
        row: &Features,
        mut snapshot: Option<&mut Snapshot>,
    ) -> Vec<f64> {
        let banks = self.objective.mixer.banks();
        let columns = self.objective.columns();
        let mut lanes = vec![Lanes::default(); (columns + columns.max(2)) * banks];
        let (units, probabilities) = lanes.split_at_mut(columns * banks);
        for (&place, &x) in row.places().iter().zip(row.values()) {
            let states = &self.states.unit(place as usize)[..units.len()];
            let present = || states.iter().map(|state| rule.weights(state));
            let add = |(sums, weights): (&mut Lanes, Lanes)| {
                *sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * x);
            };
            match snapshot.as_mut().and_then(|snapshot| snapshot.weights(place, present())) {
                Some(stale) => units.iter_mut().zip(stale.iter().copied()).for_each(add),
                None => units.iter_mut().zip(present()).for_each(add),
            }
        }
        let mut scores = Scores { units, probabilities, banks, columns };
        dispatch!(simd => self.objective.activate(simd, &mut scores));
        let target = snapshot.map_or(&self.objective.target, |snapshot| &snapshot.target);
        let mut notes = Vec::with_capacity(columns * self.objective.run_len());
        self.objective.take_notes(&scores, target, &mut notes);
        notes
    }
}
