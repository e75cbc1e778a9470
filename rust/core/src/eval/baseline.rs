//! The predictors that look at no feature: what a model must beat to have learned anything.

use std::ops::Range;

use crate::data::late_labels::{Action, Steps};
use crate::stored_as;

/// Classes are taken to repeat if they do so more than chance explains by this many standard errors.
const REPEAT_EVIDENCE: f64 = 4.0;

/// The predictions for consecutive rows. They are NaN until a label has arrived.
#[derive(Default)]
pub struct BaselinePredictions {
    /// The mean target, or the share of each class. If classes repeat, the last one has more.
    pub usual: Vec<f64>,
    /// In regression, the last target.
    pub last: Vec<f64>,
}

/// The last class that was known when a row was predicted, and the share of that class.
type Guess = Option<(f64, f64)>;

/// How much more often than by chance a row had the class that was last known when it was predicted.
#[derive(Clone, Copy, Default)]
struct Repeats {
    excess: f64,
    squared_excess: f64,
    /// The excess if every row had that class.
    most: f64,
}

stored_as!(Repeats { "excess" => excess, "squared_excess" => squared_excess, "most" => most });

impl Repeats {
    fn add(&mut self, (class, share): (f64, f64), target: f64, weight: f64) {
        let excess = weight * (f64::from(class == target) - share);
        self.excess += excess;
        self.squared_excess += excess * excess;
        self.most += weight * (1.0 - share);
    }

    /// The chance that a row copies the last class, and does not draw from the shares.
    fn rate(&self) -> f64 {
        let noise = REPEAT_EVIDENCE * REPEAT_EVIDENCE * self.squared_excess;
        if self.excess * self.excess.abs() <= noise {
            return 0.0;
        }
        // One more row that did not repeat keeps every class possible.
        self.excess / (self.most + self.squared_excess / self.excess)
    }
}

/// Predicts from the labels that have arrived, and from nothing else.
#[derive(Clone, Default)]
pub struct Baseline {
    rows: f64,
    weight: f64,
    weighted_targets: f64,
    class_weights: Vec<f64>,
    last: Option<f64>,
    repeats: Repeats,
    /// By the id of each row whose label is to come.
    guesses: Vec<Guess>,
    /// The copy that predicts, once there has been a refresh.
    snapshot: Option<Box<Self>>,
    negative_rate: Option<f64>,
    ignores_last: bool,
}

stored_as!(Baseline {
    "rows" => rows,
    "weight" => weight,
    "weighted_targets" => weighted_targets,
    "class_weights" => class_weights,
    #[serde(default)] "last" => last,
    #[serde(default)] "repeats" => repeats,
    #[serde(default)] "guesses" => guesses,
    #[serde(default)] "snapshot" => snapshot,
    #[serde(default)] "negative_rate" => negative_rate,
    #[serde(default)] "ignores_last" => ignores_last,
});

impl Baseline {
    /// For a log that keeps `negative_rate` of the rows of its first class. Beside a model that
    /// is told no labels, it `ignores_last`.
    pub fn new(negative_rate: Option<f64>, ignores_last: bool) -> Self {
        Self { negative_rate, ignores_last, ..Self::default() }
    }

    /// Until the next refresh, predicts from what it knows now.
    pub fn refresh(&mut self) {
        let class_weights = self.class_weights.clone();
        let snapshot = Self { class_weights, guesses: Vec::new(), snapshot: None, ..*self };
        self.snapshot = Some(Box::new(snapshot));
    }

    /// Takes `some` of the steps, like a model. There are no `classes` in regression.
    pub fn learn(
        &mut self,
        steps: &Steps,
        some: Range<usize>,
        classes: usize,
        out: &mut BaselinePredictions,
    ) {
        self.class_weights.resize(classes, 0.0);
        self.snapshot.iter_mut().for_each(|own| own.class_weights.resize(classes, 0.0));
        for step in some {
            let guess = match steps.actions[step] {
                Action::Learn(id) => self.guesses.get(id as usize).copied().flatten(),
                Action::Score(id) => {
                    let guess = self.snapshot.as_deref().unwrap_or(self).predict(out);
                    id.into_iter().for_each(|id| self.hold(id as usize, guess));
                    guess
                }
            };
            if steps.weights[step] > 0.0 {
                self.add(steps.targets[step], steps.weights[step], guess);
            }
        }
    }

    fn hold(&mut self, id: usize, guess: Guess) {
        self.guesses.resize(self.guesses.len().max(id + 1), None);
        self.guesses[id] = guess;
    }

    #[inline(always)]
    fn predict(&self, out: &mut BaselinePredictions) -> Guess {
        if self.class_weights.is_empty() {
            out.usual.push(self.weighted_targets / self.weight);
            out.last.push(self.last.unwrap_or(f64::NAN));
            return None;
        }
        // Each class starts with half a row (Krichevsky and Trofimov).
        let rows_per_weight = self.rows / self.weight;
        let per_row = 1.0 / (self.rows + 0.5 * self.class_weights.len() as f64);
        let share = |class_weight: f64| (class_weight * rows_per_weight + 0.5) * per_row;
        let rate = self.repeats.rate();
        let start = out.usual.len();
        out.usual.extend(self.class_weights.iter().map(|&weight| (1.0 - rate) * share(weight)));
        let last = self.last.filter(|_| !self.ignores_last)?;
        let class = last as u32 as usize;
        out.usual[start + class] += rate;
        Some((last, share(self.class_weights[class])))
    }

    #[inline(always)]
    fn add(&mut self, target: f64, weight: f64, guess: Guess) {
        let weight = self.negative_rate.filter(|_| target == 0.0).map_or(weight, |r| weight / r);
        self.rows += 1.0;
        self.weight += weight;
        match self.class_weights.get_mut(target as u32 as usize) {
            Some(class_weight) => *class_weight += weight,
            None => self.weighted_targets += weight * target,
        }
        guess.into_iter().for_each(|guess| self.repeats.add(guess, target, weight));
        self.last = Some(target);
    }
}
