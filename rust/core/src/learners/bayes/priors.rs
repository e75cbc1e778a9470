//! How likely each class is before a row is seen.

use crate::learn::prelude::*;

/// Where the priors come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PriorSource {
    Counted,
    Uniform,
    /// In the order of the sorted labels. Counts stand in until every class has been named.
    Given(Vec<f64>),
}

impl PriorSource {
    pub fn check_class_count(&self, count: usize, call: Call) -> Result<()> {
        match self {
            Self::Given(given)
                if count > given.len() || (call == Call::Fit && count < given.len()) =>
            {
                Err(Error::Input(format!(
                    "Number of priors must match number of classes: got {} for {count}",
                    given.len()
                )))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Priors {
    rule: PriorSource,
    counts: Vec<f64>,
    total: f64,
    labels: Vec<Label>,
    /// The given priors in slot order, once they apply.
    given: Vec<f64>,
}

impl Priors {
    pub fn new(rule: PriorSource) -> Self {
        Self { rule, counts: vec![0.0; 2], total: 0.0, labels: Vec::new(), given: Vec::new() }
    }

    /// The weight of each class.
    #[inline(always)]
    pub fn counts(&self) -> &[f64] {
        &self.counts
    }

    #[inline(always)]
    pub fn learn(&mut self, class: usize, weight: f64) {
        self.counts[class] += weight;
        self.total += weight;
    }

    #[inline(always)]
    pub fn of(&self, class: usize) -> f64 {
        if self.are_counted() {
            return self.counts[class] / self.total;
        }
        self.given.get(class).copied().unwrap_or(1.0 / self.counts.len() as f64)
    }

    pub fn total(&self) -> f64 {
        self.total
    }

    /// [`Self::of`] times [`Self::divisor`]. Past the first row, only the class's own rows move it.
    pub fn unscaled(&self, class: usize) -> f64 {
        if self.are_counted() { self.counts[class] } else { self.of(class) }
    }

    pub fn divisor(&self) -> f64 {
        if self.are_counted() { self.total } else { 1.0 }
    }

    #[inline(always)]
    fn are_counted(&self) -> bool {
        self.given.is_empty() && self.total > 0.0 && !matches!(self.rule, PriorSource::Uniform)
    }

    pub fn add_class(&mut self, label: &Label) {
        self.labels.push(label.clone());
        self.counts.resize(self.labels.len().max(2), 0.0);
        self.place_given();
    }

    /// Adopts another rule, unless it gives too few priors.
    pub fn retune(&mut self, rule: PriorSource) -> bool {
        if matches!(&rule, PriorSource::Given(given) if given.len() < self.labels.len()) {
            return false;
        }
        self.rule = rule;
        self.place_given();
        true
    }

    fn place_given(&mut self) {
        self.given.clear();
        if let PriorSource::Given(given) = &self.rule
            && given.len() == self.labels.len()
        {
            let rank = |label| self.labels.iter().filter(|&other| other < label).count();
            self.given.extend(self.labels.iter().map(|label| given[rank(label)]));
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        merge.add_each(&mut self.counts, |priors| &priors.counts);
        merge.add(&mut self.total, |priors| priors.total);
    }

    pub fn reorder(&mut self, order: &[usize]) {
        super::reorder(&mut self.counts, order);
        super::reorder(&mut self.labels, order);
        self.place_given();
    }

    pub fn attribute(&self, name: &str) -> Value {
        let priors = (0..self.counts.len()).map(|class| self.of(class));
        Value::vector(match name {
            "class_count_" => self.counts.clone(),
            "class_prior_" => priors.collect(),
            "class_log_prior_" => priors.map(f64::ln).collect(),
            _ => return Value::Absent,
        })
    }
}
