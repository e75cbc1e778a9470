//! Random Fourier features (Rahimi and Recht 2007).

use std::f64::consts::{PI, TAU};

use serde::{Deserialize, Serialize};

use super::centers::{self, Centers, Room, Sum};
use super::function::{KernelName, KernelSettings};
use crate::learner::{Batch, Example, Learner, Output};
use crate::merge::Merge;
use crate::random::Random;
use crate::rows::{Row, Rows};
use crate::settings::{Layout, Settings, Shape, Task, require};
use crate::simd::vectors::f64x8;
use crate::simd::{Simd, SimdBase, SimdFloat};
use crate::value::Value;
use crate::{Error, Result, dispatch};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FourierSettings {
    kernel: KernelName,
    gamma: Option<f64>,
    n_components: i64,
    random_state: Option<u64>,
}

impl Default for FourierSettings {
    fn default() -> Self {
        Self { kernel: KernelName::Rbf, gamma: None, n_components: 100, random_state: None }
    }
}

impl FourierSettings {
    fn gamma(&self, width: usize) -> Result<f64> {
        let kernel = KernelSettings { gamma: self.gamma, ..Default::default() };
        Ok(kernel.build(width)?.gamma)
    }
}

#[typetag::deserialize(name = "RandomFourierFeatures")]
impl Settings for FourierSettings {
    fn task(&self) -> Task {
        Task::Unsupervised
    }

    fn layout(&self) -> Layout {
        Layout::OneHot
    }

    fn offers(&self, output: Output) -> bool {
        output == Output::Transform
    }

    fn check(&self) -> Result<()> {
        if !matches!(self.kernel, KernelName::Rbf | KernelName::Laplacian) {
            return Err(Error::Parameter(
                "kernel must be rbf or laplacian; for the others, use Nystroem".into(),
            ));
        }
        self.gamma(1).and(require("n_components", self.n_components, 1..))
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let (count, gamma) = (self.n_components as usize, self.gamma(shape.width)?);
        centers::check_fits("n_components", count, shape.width + 1)?;
        let mut random = Random::new(self.random_state.unwrap_or(seed), 0);
        let (mut frequencies, mut phases) = (Centers::new(shape.width)?, Vec::new());
        let mut frequency = vec![0.0; shape.width];
        for index in 0..count {
            // The kernels' spectra are a normal and a Cauchy distribution.
            frequency.fill_with(|| match self.kernel {
                KernelName::Rbf => (2.0 * gamma).sqrt() * random.normal(),
                _ => gamma * (PI * (random.uniform() - 0.5)).tan(),
            });
            frequencies.set(index, &frequency);
            phases.push(random.uniform());
        }
        phases.resize(frequencies.pitch(), 0.0);
        Ok(Box::new(Fourier { settings: *self, frequencies, phases }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Fourier {
    settings: FourierSettings,
    frequencies: Centers,
    /// In turns, padded to the pitch of the frequencies.
    phases: Vec<f64>,
}

#[typetag::serde(name = "fourier")]
impl Learner for Fourier {
    fn columns(&self, _output: Output) -> usize {
        self.frequencies.len()
    }

    fn step(&mut self, example: Example, before: &mut [f64]) {
        example.as_batch(|batch| self.step_batch(batch, before));
    }

    fn step_batch(&mut self, batch: Batch, before: &mut [f64]) {
        if !before.is_empty() {
            self.predict_batch(Output::Transform, batch.rows, before);
        }
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        row.as_rows(|rows| self.predict_batch(output, rows, out));
    }

    fn predict_batch(&self, _output: Output, rows: Rows, out: &mut [f64]) {
        let (count, mut room) = (self.frequencies.len(), Room::default());
        let amplitude = (2.0 / count as f64).sqrt();
        for (range, rows) in centers::chunks(rows) {
            let angles = self.frequencies.sums(Sum::Products, rows, &mut room);
            let outs = out[range.start * count..].chunks_exact_mut(count);
            dispatch!(simd => for (angles, out) in angles.chunks_exact(self.phases.len()).zip(outs) {
                let groups = angles.as_chunks().0.iter().zip(self.phases.as_chunks().0);
                for ((angles, phases), out) in groups.zip(out.chunks_mut(8)) {
                    let phases = f64x8::load_array(simd, *phases);
                    let turns = f64x8::load_array(simd, *angles).mul_add(1.0 / TAU, phases);
                    let features = cos_of_turns(simd, turns) * amplitude;
                    match out.first_chunk_mut() {
                        Some(whole) => *whole = *features,
                        None => out.iter_mut().zip(*features).for_each(|(out, x)| *out = x),
                    }
                }
            });
        }
    }

    fn bytes(&self) -> usize {
        self.frequencies.bytes() + size_of_val(&*self.phases)
    }

    fn retune(&mut self, settings: &dyn Settings) -> bool {
        settings.downcast() == Some(&self.settings)
    }

    fn merge(&mut self, merge: &Merge) -> Result<()> {
        if merge.of::<Self>()?.other.phases == self.phases {
            return Ok(());
        }
        Err(Error::Unsupported("the random features differ; give all one random_state".into()))
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let count = self.frequencies.len();
        match name {
            "components_" => Some(self.frequencies.to_value()),
            "random_offset_" => {
                Some(Value::vector(self.phases[..count].iter().map(|turns| turns * TAU).collect()))
            }
            _ => None,
        }
    }
}

/// The series of `sin(2πt)/t` in `t²`, long enough for an `f64` within a quarter turn.
const SINE: [f64; 10] = {
    let mut terms = [TAU; 10];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = -terms[k - 1] * TAU * TAU / (2 * k * (2 * k + 1)) as f64;
        k += 1;
    }
    terms
};

#[inline(always)]
fn cos_of_turns<S: Simd>(simd: S, turns: f64x8<S>) -> f64x8<S> {
    let to_zero = f64x8::splat(simd, 0.25) - (turns - turns.round_ties_even()).abs();
    let (square, mut sum) = (to_zero * to_zero, f64x8::splat(simd, SINE[SINE.len() - 1]));
    for &term in SINE.iter().rev().skip(1) {
        sum = sum.mul_add(square, term);
    }
    sum * to_zero
}
