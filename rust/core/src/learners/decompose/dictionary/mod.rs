//! Online dictionary learning (Mairal et al. 2010).

mod coding;
mod settings;

use std::sync::OnceLock;

use crate::base::linalg::{self, dot, view};
use crate::base::random::Random;
use crate::base::simd;
use crate::data::dataset::Dataset;
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learners::minibatch::{self, Centroid, Feed, Patience, Sample, Stack};
use coding::{Coder, Method};
use settings::DictionarySettings;

type VisitCode<'a> = dyn FnMut(usize, &[f64], &[f64]) + 'a;

/// An atom whose accumulated squared codes are at most this starts again from a row.
const UNUSED: f64 = 1e-6;
/// The first atoms come from about this many rows.
const SEEDING_ROWS: usize = 1024;
/// Rows are coded this many at a time.
const RUN_ROWS: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
struct Dictionary {
    settings: DictionarySettings,
    seed: u64,
    width: usize,
    /// Whether the atoms have been given a start.
    seeded: bool,
    atoms: Table<f64>,
    /// The fading sums of `code' · code` and `code' · row`: the paper's A and B.
    code_products: Table<f64>,
    row_products: Table<f64>,
    steps: u64,
    passes: Option<u64>,
    #[serde(skip)]
    gram: OnceLock<Vec<f64>>,
}

impl Dictionary {
    fn count(&self) -> usize {
        self.atoms.len() / self.width
    }

    fn gram(&self) -> &[f64] {
        self.gram.get_or_init(|| {
            let atoms = view(&self.atoms, self.width);
            let mut gram = vec![0.0; self.count().pow(2)];
            linalg::multiply(atoms, atoms.transpose(), &mut gram);
            gram
        })
    }

    /// Visits each row's position, values and code.
    fn each_code(&self, method: Method, rows: Rows, visit: &mut VisitCode) {
        let count = self.count();
        let width = self.width;
        let mut coder = Coder::new(self.gram(), count);
        let zeros = vec![0.0; width];
        let (mut dense, mut codes) = (Vec::new(), Vec::new());
        for first in (0..rows.len()).step_by(RUN_ROWS) {
            let run = rows.slice(first..rows.len().min(first + RUN_ROWS));
            dense.clear();
            minibatch::push_centred(run, &zeros, &mut dense);
            codes.resize(run.len() * count, 0.0);
            linalg::multiply(view(&dense, width), view(&self.atoms, width).transpose(), &mut codes);
            let pairs = dense.chunks_exact(width).zip(codes.chunks_exact_mut(count));
            for (index, (row, code)) in pairs.enumerate() {
                coder.code(method, code);
                visit(first + index, row, code);
            }
        }
    }

    /// Starts from the rows' principal axes, each as long as its singular value.
    fn start(&mut self, feed: Feed, random: &mut Random) -> Result<()> {
        let mut rows = feed.weighted_rows();
        let mut sample = Sample::default();
        let width = self.width;
        let len = rows.len();
        let size = SEEDING_ROWS.max(2 * self.count()).min(rows.len());
        random.shuffle_front(&mut rows, size);
        let feed = match feed {
            Feed::Call(data, ..) => Feed::Held(sample.take(data, &rows[..size])),
            Feed::Held(_) => feed,
        };
        let stack = Stack { head: &[], feed, centre: &vec![0.0; width] };
        let axes = minibatch::principal_axes(&stack, self.count().min(size).min(width))?.spectrum;
        let mean = Centroid::of(feed, width)?.mean;
        let pairs = self.atoms.chunks_exact_mut(width).zip(axes.vectors.chunks_exact(width));
        for ((atom, axis), value) in pairs.zip(axes.values) {
            // Pointing along the data, so that positive codes can use it.
            let along = dot(axis, &mean);
            let length = (value * (len as f64 / size as f64).sqrt()).copysign(along);
            atom.iter_mut().zip(axis).for_each(|(out, entry)| *out = length * entry);
        }
        (self.seeded, self.gram) = (true, OnceLock::new());
        Ok(())
    }

    /// Learns one batch, and returns the mean cost of its codes.
    fn absorb(&mut self, feed: Feed) -> Result<f64> {
        let rows = feed.weighted_rows();
        if rows.is_empty() {
            return Ok(0.0);
        }
        memory::require(2 * self.bytes(), || "a working copy of the dictionary".into())?;
        let mut random = Random::new(self.seed, self.steps);
        if !self.seeded {
            self.start(feed, &mut random)?;
        }
        let size = rows.len() as f64;
        let step = (self.steps + 1) as f64;
        let theta = if step < size { step * size } else { size * size + step - size };
        let beta = (theta + 1.0 - size) / (theta + 1.0);
        let fade = |sums: &[f64]| sums.iter().map(|sum| beta * sum).collect::<Vec<_>>();
        let (mut by_code, mut by_row) = (fade(&self.code_products), fade(&self.row_products));

        let count = self.count();
        let width = self.width;
        let mut cost = 0.0;
        let method = self.settings.learning_method(count);
        let mut used = vec![];
        let mut residual = vec![];
        feed.each(&mut |_, batch| {
            self.each_code(method, batch.rows, &mut |index, row, code| {
                let weight = batch.weight(index) / size;
                used.clear();
                used.extend(code.iter().copied().enumerate().filter(|(_, value)| *value != 0.0));
                row.clone_into(&mut residual);
                dispatch!(simd => {
                    for &(atom, value) in &used {
                        let sums = &mut by_code[atom * count..][..count];
                        used.iter().for_each(|&(other, x)| sums[other] += weight * value * x);
                        simd::axpy(simd, weight * value, row, &mut by_row[atom * width..]);
                        simd::axpy(simd, -value, &self.atoms[atom * width..], &mut residual);
                        cost += weight * self.settings.alpha * value.abs();
                    }
                    cost += 0.5 * weight * simd::dot(simd, &residual, &residual);
                });
            })
        })?;
        self.code_products.copy_from_slice(&by_code);
        self.row_products.copy_from_slice(&by_row);
        self.move_atoms(feed, &rows, &mut random)?;
        self.steps += 1;
        Ok(cost)
    }

    /// One sweep of block coordinate descent. Unused atoms start again from one of `rows`.
    fn move_atoms(&mut self, feed: Feed, rows: &[u32], random: &mut Random) -> Result<()> {
        let count = self.count();
        let width = self.width;
        let mut new = vec![0.0; width];
        self.gram.take();
        for atom in 0..count {
            let products = &self.code_products[atom * count..][..count];
            if products[atom] > UNUSED {
                new.copy_from_slice(&self.row_products[atom * width..][..width]);
                dispatch!(simd => {
                    for (other, &product) in products.iter().enumerate() {
                        if other != atom && product != 0.0 {
                            simd::axpy(simd, -product, &self.atoms[other * width..], &mut new);
                        }
                    }
                    simd::scale(simd, 1.0 / products[atom], &mut new);
                });
            } else {
                let row = rows[random.below(rows.len())];
                feed.with_row(row, &mut |row| jitter(row, random, &mut new))?;
            }
            if self.settings.positive_dict {
                new.iter_mut().for_each(|value| *value = value.max(0.0));
            }
            let norm = dot(&new, &new).sqrt().max(1.0);
            if norm.is_finite() {
                let out = &mut self.atoms[atom * width..][..width];
                out.iter_mut().zip(&new).for_each(|(out, value)| *out = value / norm);
            }
        }
        Ok(())
    }

    fn fit(&mut self, data: &Dataset) -> Result<()> {
        let feed = Feed::whole(data)?;
        let mut rows = feed.weighted_rows();
        let mut random = Random::new(self.seed, u64::MAX);
        if !self.seeded {
            self.start(feed, &mut random)?;
        }
        let len = rows.len();
        let settings = self.settings.clone();
        random.shuffle_front(&mut rows, if settings.shuffle { len } else { 0 });
        let size = settings.batch_size.min(len);
        let mut sample = Sample::default();
        let mut patience =
            Patience::new(size as f64 / (len + 1) as f64, settings.max_no_improvement);
        let per_pass = len.div_ceil(size) as u64;
        let steps = settings.max_iter.saturating_mul(per_pass);
        for (step, rows) in (1..=steps).zip(rows.chunks(size).cycle()) {
            feed.check_interrupt()?;
            let old = self.atoms.clone();
            let cost = self.absorb(Feed::Held(sample.take(data, rows)))?;
            // Early costs tell of the start, not of the fit.
            if step <= (len / rows.len()).min(100) as u64 {
                continue;
            }
            let moves = old.iter().zip(&*self.atoms).map(|(old, new)| (new - old).powi(2));
            let change = moves.sum::<f64>().sqrt() / self.count() as f64;
            if patience.runs_out(cost) || settings.tol > 0.0 && change <= settings.tol {
                break;
            }
        }
        self.passes = Some(self.steps.div_ceil(per_pass));
        Ok(())
    }
}

/// Writes `row` with noise of a hundredth of its own deviation.
fn jitter(row: Row, random: &mut Random, out: &mut [f64]) {
    out.fill(0.0);
    minibatch::add_row(1.0, row, out);
    let mean = out.iter().sum::<f64>() / out.len() as f64;
    let variance = out.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / out.len() as f64;
    let noise = 0.01 * if variance > 0.0 { variance.sqrt() } else { 1.0 };
    out.iter_mut().for_each(|value| *value += noise * random.normal());
}

impl Dictionary {
    fn step_example(&mut self, example: Example, before: &mut [f64]) -> Result<()> {
        if !before.is_empty() {
            example.row.as_rows(|row| self.predict(Output::Transform, row, before))?;
        }
        minibatch::unless_diverged(example.as_batch(|batch| self.absorb(Feed::Held(batch))))
    }
}

#[typetag::serde(name = "Dictionary")]
impl Learner for Dictionary {
    fn columns(&self, _output: Output) -> usize {
        self.count() * if self.settings.split_sign { 2 } else { 1 }
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        batch
            .examples_with(before)
            .try_for_each(|(example, before)| self.step_example(example, before))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let count = self.count();
        let columns = self.columns(output);
        let method = self.settings.transform_method(count, self.width);
        if self.gram.get().is_none() {
            memory::require_values::<f64>(count * count)?;
        }
        self.each_code(method, rows, &mut |index, _, code| {
            let (out, negative) = out[index * columns..][..columns].split_at_mut(count);
            out.copy_from_slice(code);
            for (out, negative) in out.iter_mut().zip(negative) {
                (*out, *negative) = (out.max(0.0), (0.0 - *out).max(0.0));
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.atoms.bytes() + self.code_products.bytes() + self.row_products.bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            code_products: Table::default(),
            row_products: Table::default(),
            ..self.clone()
        })
    }

    abilities!(Attributes, Retuning, WholeSetFitting, Widening);
}

impl Widening for Dictionary {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.atoms.widen(self.width, shape.width)?;
        self.row_products.widen(self.width, shape.width)?;
        self.width = shape.width;
        Ok(())
    }
}

impl Attributes for Dictionary {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "components_" => {
                Value::array(vec![self.count(), self.width], self.atoms.iter().copied())?
            }
            "n_iter_" => self.passes.map_or(Value::Absent, |passes| Value::Integer(passes as i64)),
            "n_steps_" => Value::Integer(self.steps as i64),
            _ => Value::Absent,
        })
    }
}

impl Retuning for Dictionary {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let count = self.count();
        let keeps_count =
            |new: &&DictionarySettings| new.n_components.unwrap_or(self.width) == count;
        let new = settings.downcast::<DictionarySettings>().filter(keeps_count);
        Ok(new.map(|new| self.settings = new.without_init()).is_some())
    }
}

impl WholeSetFitting for Dictionary {
    fn learn_whole(&mut self, call: Call, data: &Dataset) -> Result<()> {
        match call {
            Call::Fit => self.fit(data),
            Call::PartialFit => self.absorb(Feed::whole(data)?).map(drop),
        }
    }
}
