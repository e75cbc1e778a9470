//! Multinomial and Bernoulli naive Bayes. A step costs time for the stored entries only.

mod absences;
mod steps;
mod vocabulary;

use std::sync::OnceLock;

use super::priors::{PriorSource, Priors};
use crate::data::rows::{MAX_MAGNITUDE, Real};
use crate::dispatch;
use crate::learn::merge;
use crate::learn::prelude::*;
use crate::learners::columns::padded::normalise;
use absences::Absences;
use vocabulary::Vocabulary;

/// How a row's values are read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Events {
    /// As counts.
    Multinomial,
    /// As present when above a threshold; without one, they are 0 or 1 already.
    Bernoulli(Option<f64>),
}

/// A learner before it has a width.
pub struct CountConfig {
    pub priors: PriorSource,
    /// Above zero: one number, or for counts, one per feature.
    pub alpha: Vec<f64>,
    pub events: Events,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CountBayes {
    events: Events,
    alpha: Vec<f64>,
    alpha_sum: f64,
    width: usize,
    /// Present if the rows come from an encoder.
    vocabulary: Option<Vocabulary>,
    priors: Priors,
    /// By feature, then class, with the classes padded to a power of two.
    counts: Table<f64>,
    /// For counts, each class's sum over the features.
    totals: Vec<f64>,
    /// For Bernoulli events, one per class.
    absences: Vec<Absences>,
    /// `ln(1 + count / alpha)`, laid out as `counts`. It is made for the first prediction and kept
    /// current from then on, so learning alone takes no logarithms.
    #[serde(skip)]
    logarithms: OnceLock<Table<f64>>,
}

impl CountBayes {
    pub fn new(config: CountConfig, shape: &Shape) -> Result<Self> {
        let width = shape.width;
        Ok(Self {
            alpha_sum: alpha_sum(&config.alpha, width)?,
            events: config.events,
            alpha: config.alpha,
            width,
            vocabulary: (shape.inputs != width).then(|| Vocabulary::new(width)).transpose()?,
            priors: Priors::new(config.priors),
            counts: Table::zeros(&[width, 2])?,
            totals: vec![0.0; 2],
            absences: vec![Absences::default(); 2],
            logarithms: OnceLock::new(),
        })
    }

    #[inline(always)]
    fn pitch(&self) -> usize {
        self.totals.len().next_power_of_two()
    }

    /// The number of features that are smoothed.
    fn features(&self) -> usize {
        self.vocabulary.as_ref().map_or(self.width, Vocabulary::size)
    }

    /// The divisor that turns a class's smoothed counts into probabilities.
    fn whole(&self, class: usize) -> f64 {
        match self.events {
            Events::Multinomial => {
                self.totals[class] + self.alpha_sum * (self.features() as f64 / self.width as f64)
            }
            Events::Bernoulli(_) => self.priors.counts()[class] + 2.0 * self.alpha[0],
        }
    }

    /// Redoes what follows from the counts and the smoothing.
    fn refresh(&mut self) {
        self.logarithms.take();
        if self.events != Events::Multinomial {
            let classes = 0..self.totals.len();
            self.absences = classes.map(|class| Absences::of(self.column(class))).collect();
        }
    }

    /// A table by class and feature of `cell(class, feature, count)`.
    fn table(&self, cell: impl Fn(usize, usize, f64) -> f64) -> Result<Value> {
        let classes = self.totals.len();
        let pitch = self.pitch();
        let counts = &*self.counts;
        let cell = &cell;
        let row = |class| (0..self.width).map(move |j| cell(class, j, counts[j * pitch + class]));
        Value::array(vec![classes, self.width], (0..classes).flat_map(row))
    }
}

#[inline(always)]
fn alpha_of(alpha: &[f64], feature: usize) -> f64 {
    alpha[feature.min(alpha.len() - 1)]
}

fn alpha_sum(alpha: &[f64], width: usize) -> Result<f64> {
    match alpha {
        [alpha] => Ok(alpha * width as f64),
        _ if alpha.len() == width => Ok(alpha.iter().sum()),
        _ => Err(Error::Parameter(format!(
            "alpha must be one number or one per feature; got {} for {width} features",
            alpha.len()
        ))),
    }
}

#[typetag::serde(name = "count_bayes")]
impl Learner for CountBayes {
    fn columns(&self, _: Output) -> usize {
        self.totals.len()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let output = Output::Probability;
        Resampling::step_resampled(
            self,
            ResampledBatch { batch, repeats: &[], output, before, after: &mut [] },
        )
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.prepare_to_score()?;
        let terms: Vec<_> = (0..self.totals.len()).map(|class| self.class_term(class)).collect();
        for (index, out) in out.chunks_exact_mut(terms.len()).enumerate() {
            self.log_joint(rows.row(index), &terms, out);
            if output == Output::Joint {
                let common = self.common_term(rows.row(index));
                out.iter_mut().for_each(|joint| *joint += common);
            }
        }
        if output == Output::Probability {
            normalise(out, terms.len());
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.counts.bytes() * (1 + usize::from(self.events == Events::Multinomial))
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        let pitch = self.pitch();
        if slot == pitch {
            let mut wider = Table::zeros(&[self.width, 2 * pitch])?;
            let features = wider.chunks_exact_mut(2 * pitch).zip(self.counts.chunks_exact(pitch));
            // Zeros are not copied, nor read before the first row, so that their pages stay untouched.
            let features = features.take_while(|_| self.priors.total() > 0.0);
            for (new, old) in features.filter(|(_, old)| old.iter().any(|&count| count != 0.0)) {
                new[..pitch].copy_from_slice(old);
            }
            self.counts = wider;
            self.logarithms.take();
        }
        if slot >= 2 {
            self.totals.push(0.0);
            self.absences.push(Absences::default());
        }
        self.priors.add_class(label);
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        Ok((self.bytes() / self.pitch()).saturating_mul(count.next_power_of_two()))
    }

    abilities!(Attributes, Merging, Resampling, Retuning, RowCheck);
}

impl Attributes for CountBayes {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "feature_count_" => self.table(|_, _, count| count)?,
            "feature_log_prob_" => self.table(|class, feature, count| {
                ((count + alpha_of(&self.alpha, feature)) / self.whole(class)).ln()
            })?,
            _ => self.priors.attribute(name),
        })
    }
}

impl Merging for CountBayes {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.priors.merge(&merge.part(|bayes| &bayes.priors));
        merge.add_each(&mut self.counts, |bayes| &bayes.counts[..]);
        merge.add_each(&mut self.totals, |bayes| &bayes.totals);
        if let (Some(own), Some(other)) = (&mut self.vocabulary, &merge.other.vocabulary) {
            own.merge(other);
        }
        self.refresh();
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        let pitch = self.pitch();
        merge::reorder(&mut self.counts, order, 1, pitch);
        self.priors.reorder(order);
        super::reorder(&mut self.totals, order);
        self.refresh();
        Ok(())
    }
}

impl Resampling for CountBayes {
    fn step_resampled(
        &mut self,
        ResampledBatch { batch, repeats, before, after, .. }: ResampledBatch,
    ) -> Result<()> {
        let classes = self.totals.len();
        let mut terms = Vec::new();
        let mut buffer = Vec::new();
        if !before.is_empty() || !after.is_empty() {
            self.prepare_to_score()?;
            terms.extend((0..classes).map(|class| self.class_term(class)));
        }
        for index in 0..batch.rows.len() {
            let Example { row, target, weight } = batch.example(index);
            let class = target[0] as usize;
            let columns = index * classes..(index + 1) * classes;
            if let Some(&later) = batch.targets.get(index + 2) {
                batch
                    .rows
                    .row(index + 2)
                    .prefetch_from(&self.counts[later as usize..], self.pitch());
            }
            if let Some(before) = before.get_mut(columns.clone()) {
                self.log_joint(row, &terms, before);
            }
            let weight = (weight * repeats.get(index).unwrap_or(&1.0)).min(MAX_MAGNITUDE);
            if weight > 0.0 {
                let first = self.priors.total() == 0.0;
                let features = self.features();
                self.learn(row, class, weight, &mut buffer);
                for (other, term) in terms.iter_mut().enumerate() {
                    if first || other == class || features != self.features() {
                        *term = self.class_term(other);
                    }
                }
            }
            if let Some(after) = after.get_mut(columns) {
                self.log_joint(row, &terms, after);
            }
        }
        normalise(before, classes);
        normalise(after, classes);
        Ok(())
    }
}

impl Retuning for CountBayes {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(config) = CountConfig::of(settings) else { return Ok(false) };
        let Ok(alpha_sum) = alpha_sum(&config.alpha, self.width) else { return Ok(false) };
        let fits = config.events == self.events && self.priors.retune(config.priors);
        if fits {
            (self.alpha, self.alpha_sum) = (config.alpha, alpha_sum);
            self.refresh();
        }
        Ok(fits)
    }
}

impl RowCheck for CountBayes {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        match self.events {
            Events::Multinomial => refuse(
                rows,
                first_row,
                |value| value < 0.0,
                |place| format!("Negative values in data: {place}, and MultinomialNB takes counts"),
            ),
            Events::Bernoulli(None) => refuse(
                rows,
                first_row,
                |x| (x != 0.0) & (x != 1.0),
                |place| format!("{place}; with binarize=None, every value must be 0 or 1"),
            ),
            Events::Bernoulli(Some(_)) => Ok(()),
        }
    }
}

/// Refuses the first value that `is_bad`, with a `message` around its place.
fn refuse(
    rows: Rows,
    first_row: usize,
    is_bad: impl Fn(f64) -> bool,
    message: impl Fn(String) -> String,
) -> Result<()> {
    let any = dispatch!(_ => match rows {
        Rows::Dense32(rows) => any_of(rows.values, &is_bad),
        Rows::Dense64(rows) => any_of(rows.values, &is_bad),
        Rows::Sparse32(rows) => any_of(rows.values, &is_bad),
        Rows::Sparse64(rows) => any_of(rows.values, &is_bad),
    });
    for index in (0..rows.len()).take_while(|_| any) {
        let row = first_row + index;
        let mut first = None;
        rows.row(index).for_each(|j, value| first = first.or(is_bad(value).then_some((j, value))));
        if let Some((column, value)) = first {
            return Err(Error::Input(message(format!(
                "X is {value} at row {row}, column {column}"
            ))));
        }
    }
    Ok(())
}

/// Like `any`, but without a branch, so that it vectorises.
#[inline(always)]
fn any_of<T: Real>(values: &[T], test: impl Fn(f64) -> bool) -> bool {
    values.iter().fold(false, |any, &value| any | test(value.into()))
}
