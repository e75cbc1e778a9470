//! Incremental principal component analysis (Ross et al. 2008).

use crate::base::linalg::{self, RankOne, view};
use crate::base::simd;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{SimdBase, padded};
use crate::data::dataset::Dataset;
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learn::settings::transformer_methods;
use crate::learners::minibatch::{
    Axes, Centroid, Feed, Stack, principal_axes, push_centred, unless_diverged,
};

/// The parameters of `IncrementalPCA`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PcaSettings {
    n_components: Option<usize>,
    whiten: bool,
    /// Taken for scikit-learn's sake; the input is never written to.
    #[serde(rename = "copy", skip_serializing)]
    _copy: bool,
    batch_size: Option<usize>,
}

#[typetag::deserialize(name = "IncrementalPCA")]
impl Settings for PcaSettings {
    transformer_methods!();

    fn check(&self) -> Result<()> {
        require("n_components", self.n_components.unwrap_or(1), 1..)?;
        require("batch_size", self.batch_size.unwrap_or(1), 1..)
    }

    fn feeding(&self) -> Feeding {
        Feeding::Batches
    }

    fn build(&self, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        let width = shape.width;
        let count = self.n_components.unwrap_or(shape.inputs.min(width));
        if count > width {
            return Err(Error::Parameter(format!(
                "n_components={count} invalid for n_features={width}; it can be at most {width}"
            )));
        }
        Ok(Box::new(Pca {
            settings: self.clone(),
            count,
            weight: 0.0,
            mean: Table::zeros(&[width])?,
            squares: Table::zeros(&[width])?,
            components: Table::default(),
            singular_values: Vec::new(),
            noise_variance: 0.0,
            buffer: Default::default(),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Pca {
    settings: PcaSettings,
    /// The number of components. Fewer are held until the stream has had that many rows.
    count: usize,
    weight: f64,
    mean: Table<f64>,
    /// Each column's sum of squared deviations.
    squares: Table<f64>,
    components: Table<f64>,
    singular_values: Vec<f64>,
    noise_variance: f64,
    #[serde(skip)]
    buffer: (Vec<f64>, RankOne),
}

impl Pca {
    fn batch_size(&self) -> usize {
        self.settings.batch_size.unwrap_or(5 * self.mean.len())
    }

    /// The number of components, given the length of the first batch.
    fn count_for(&self, rows: usize) -> Result<usize> {
        match self.settings.n_components {
            None => Ok(rows.min(self.count)),
            Some(count) if count <= rows => Ok(count),
            Some(count) => Err(Error::Input(format!(
                "n_components={count} must be less or equal to the batch number of samples \
                 {rows} for the first partial_fit call; give it more rows"
            ))),
        }
    }

    /// Learns one batch, or fails unchanged. A `whole` first batch decides the number of components.
    fn absorb(&mut self, feed: Feed, whole: bool) -> Result<()> {
        let width = self.mean.len();
        let mut done = false;
        if feed.len() == 1 && self.singular_values.len() == self.count {
            feed.each(&mut |_, batch| done = self.absorb_one(batch.rows.row(0), batch.weight(0)))?;
        }
        if done {
            return Ok(());
        }
        let batch = Centroid::of(feed, width)?;
        if batch.weight == 0.0 {
            return Ok(());
        }
        let first = self.weight == 0.0;
        let count = if first && whole { self.count_for(feed.len())? } else { self.count };
        // The stack, its Gram matrix, and the copies that a factorisation makes.
        let height = (self.singular_values.len() + 1 + feed.len()).min(width);
        memory::require_values::<f64>(6 * height * width)?;
        let total = self.weight + batch.weight;
        let mut head = self.components.to_vec();
        for (row, value) in head.chunks_exact_mut(width).zip(&self.singular_values) {
            row.iter_mut().for_each(|entry| *entry *= value);
        }
        let share = batch.weight / total;
        let shift = |j: usize| batch.mean[j] - self.mean[j];
        let between = (self.weight * share).sqrt();
        head.extend((0..width).filter(|_| !first).map(|j| between * shift(j)));

        // A single row equals its batch's mean, so it adds nothing but the shift.
        let feed = if feed.len() == 1 && !first { feed.slice(0..0) } else { feed };
        let stack = Stack { head: &head, feed, centre: &batch.mean };
        let held = count.min(stack.height());
        let Axes { spectrum: mut axes, left_out, squares } = principal_axes(&stack, held)?;
        make_largest_positive(&mut axes.vectors, width);

        for (j, batch_mean) in batch.mean.iter().enumerate() {
            let shift = batch_mean - self.mean[j];
            self.squares[j] += squares[j] + (between * shift).powi(2);
            self.mean[j] += share * shift;
        }
        (self.count, self.weight) = (count, total);
        self.set_noise(left_out, stack.height() + usize::from(feed.is_empty()), feed.len().max(1));
        (self.components, self.singular_values) = (Table::from(&axes.vectors[..]), axes.values);
        Ok(())
    }

    /// Learns a single row by the secular equation, 5.9 times as fast as by a factorisation, once
    /// all components are held. Returns whether it could.
    fn absorb_one(&mut self, row: Row, weight: f64) -> bool {
        let (shift, update) = &mut self.buffer;
        let total = self.weight + weight;
        let between = (self.weight * (weight / total)).sqrt();
        if between == 0.0 {
            return false;
        }
        shift.clear();
        row.as_rows(|rows| push_centred(rows, &self.mean, shift));
        shift.iter_mut().for_each(|shift| *shift *= between);
        let Some(dropped) = update.add(&mut self.singular_values, &mut self.components, shift)
        else {
            return false;
        };
        let share = weight / total / between;
        for ((mean, squares), shift) in self.mean.iter_mut().zip(&mut *self.squares).zip(&*shift) {
            (*mean, *squares) = (*mean + share * shift, *squares + shift * shift);
        }
        make_largest_positive(&mut self.components, shift.len());
        self.weight = total;
        self.set_noise(dropped * dropped, self.count + 2, 1);
        true
    }

    /// Spreads the squares `left_out` by a batch of `rows` over the rest of a stack of `height`.
    fn set_noise(&mut self, left_out: f64, height: usize, rows: usize) {
        let rest = height.min(self.mean.len()).saturating_sub(self.count);
        // As in scikit-learn, a batch of exactly as many rows as components reports no noise.
        let none = rest == 0 || self.count == rows;
        self.noise_variance = if none { 0.0 } else { self.variance(left_out.sqrt()) / rest as f64 };
    }

    fn variance(&self, singular_value: f64) -> f64 {
        // Weights that sum to less than 2 leave no whole degree of freedom.
        let freedom = (self.weight - 1.0).max(self.weight.min(1.0));
        singular_value * singular_value / freedom
    }

    fn transform_one(&self, row: Row, centred: &mut Vec<f64>, out: &mut [f64]) {
        centred.clear();
        row.as_rows(|rows| push_centred(rows, &self.mean, centred));
        out.fill(0.0);
        dispatch!(simd => for (out, axis) in out.iter_mut().zip(self.components.chunks_exact(centred.len())) {
            *out = simd::dot(simd, axis, centred);
        });
        self.whiten(out);
    }

    fn whiten(&self, out: &mut [f64]) {
        if self.settings.whiten {
            let factor = |&value| 1.0 / self.variance(value).sqrt().max(f64::EPSILON);
            let factors: Vec<f64> = self.singular_values.iter().map(factor).collect();
            for row in out.chunks_exact_mut(self.count) {
                row.iter_mut().zip(&factors).for_each(|(value, factor)| *value *= factor);
            }
        }
    }

    fn per_component(&self, value: impl Fn(f64) -> f64) -> Value {
        let held = self.singular_values.iter().map(|&singular| value(singular));
        Value::vector(held.chain(std::iter::repeat(0.0)).take(self.count).collect())
    }
}

/// Turns each vector so that its largest entry, the first of equals, is positive.
fn make_largest_positive(vectors: &mut [f64], width: usize) {
    dispatch!(simd => for vector in vectors.chunks_exact_mut(width) {
        let (whole, rest) = vector.as_chunks();
        let (mut low, mut high) = (padded(simd, rest, 0.0), padded(simd, rest, 0.0));
        for &group in whole {
            let values = f64x8::load_array(simd, group);
            (low, high) = (low.min(values), high.max(values));
        }
        let low = low.reduce_min();
        let high = high.reduce_max();
        let tied = || vector.iter().copied().find(|x| x.abs() == high).unwrap_or(0.0);
        simd::scale(simd, 1f64.copysign(if low == -high { tied() } else { low + high }), vector);
    });
}

impl Pca {
    fn step_example(&mut self, example: Example, before: &mut [f64]) -> Result<()> {
        if !before.is_empty() {
            let mut centred = std::mem::take(&mut self.buffer.0);
            self.transform_one(example.row, &mut centred, before);
            self.buffer.0 = centred;
        }
        unless_diverged(example.as_batch(|batch| self.absorb(Feed::Held(batch), false)))
    }
}

#[typetag::serde(name = "IncrementalPca")]
impl Learner for Pca {
    fn columns(&self, _output: Output) -> usize {
        self.count
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        batch
            .examples_with(before)
            .try_for_each(|(example, before)| self.step_example(example, before))
    }

    fn predict(&self, _output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let width = self.mean.len();
        if self.singular_values.len() < self.count || rows.len() == 1 {
            let mut centred = Vec::new();
            for (index, out) in out.chunks_exact_mut(self.count).enumerate() {
                self.transform_one(rows.row(index), &mut centred, out);
            }
            return Ok(());
        }
        let axes = view(&self.components, width).transpose();
        let mut centred = Vec::new();
        let run = ((1 << 17) / width).max(1);
        for (part, out) in out.chunks_mut(run * self.count).enumerate() {
            centred.clear();
            let part = rows.slice(part * run..part * run + out.len() / self.count);
            push_centred(part, &self.mean, &mut centred);
            linalg::multiply(view(&centred, width), axes, out);
        }
        self.whiten(out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.components.bytes() + 2 * self.mean.bytes()
    }

    abilities!(Attributes, Retuning, WholeSetFitting, Widening);
}

impl Widening for Pca {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        let width = self.mean.len();
        let tables = [&mut self.components, &mut self.mean, &mut self.squares];
        tables.into_iter().try_for_each(|table| table.widen(width, shape.width))
    }
}

impl Attributes for Pca {
    fn attribute(&self, name: &str) -> Result<Value> {
        let width = self.mean.len();
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        Ok(match name {
            "components_" => {
                let padded = self.components.iter().copied().chain(std::iter::repeat(0.0));
                Value::array(vec![self.count, width], padded.take(self.count * width))?
            }
            "singular_values_" => self.per_component(|value| value),
            "explained_variance_" => self.per_component(|value| self.variance(value)),
            "explained_variance_ratio_" => {
                let total = self.squares.iter().sum();
                self.per_component(|value| ratio(value * value, total))
            }
            "mean_" => Value::vector(self.mean.to_vec()),
            "var_" => Value::vector(self.squares.iter().map(|&s| ratio(s, self.weight)).collect()),
            "noise_variance_" => Value::Float(self.noise_variance),
            "n_components_" => Value::Integer(self.count as i64),
            "batch_size_" => Value::Integer(self.batch_size() as i64),
            "n_samples_seen_" if self.weight.fract() == 0.0 && self.weight < 1e18 => {
                Value::Integer(self.weight as i64)
            }
            "n_samples_seen_" => Value::Float(self.weight),
            _ => Value::Absent,
        })
    }
}

impl Retuning for Pca {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let keeps_count = |new: &&PcaSettings| new.n_components.is_none_or(|n| n == self.count);
        let new = settings.downcast::<PcaSettings>().filter(keeps_count);
        Ok(new.map(|new| self.settings = new.clone()).is_some())
    }
}

impl WholeSetFitting for Pca {
    fn learn_whole(&mut self, call: Call, data: &Dataset) -> Result<()> {
        let feed = Feed::whole(data)?;
        let size = if call == Call::Fit { self.batch_size() } else { feed.len() };
        let mut start = 0;
        while start < feed.len() {
            // A remainder shorter than the number of components joins the last batch.
            let end = start.saturating_add(size);
            let last = end.saturating_add(self.settings.n_components.unwrap_or(0)) > feed.len();
            let end = if last { feed.len() } else { end };
            self.absorb(feed.slice(start..end), true)?;
            start = end;
        }
        Ok(())
    }
}
