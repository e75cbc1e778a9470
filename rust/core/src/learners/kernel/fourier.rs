//! Random Fourier features (Rahimi and Recht 2007).

use std::f64::consts::{PI, TAU};
use std::sync::OnceLock;

use super::centers::{self, Centers, Scratch};
use super::function::{KernelName, KernelSettings};
use crate::base::random::Random;
use crate::base::simd::{Simd, SimdBase, SimdFloat};
use crate::data::rows::Real;
use crate::dispatch;
use crate::learn::abilities::SinglePrecision;
use crate::learn::prelude::*;
use crate::learn::settings::transformer_methods;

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
    fn gamma(&self, inputs: usize) -> Result<f64> {
        let kernel = KernelSettings { gamma: self.gamma, ..Default::default() };
        Ok(kernel.build(inputs)?.gamma)
    }

    /// The kernels' spectra are a normal and a Cauchy distribution.
    fn draw_frequency(&self, gamma: f64, random: &mut Random) -> f64 {
        match self.kernel {
            KernelName::Rbf => (2.0 * gamma).sqrt() * random.normal(),
            _ => gamma * (PI * (random.uniform() - 0.5)).tan(),
        }
    }
}

#[typetag::deserialize(name = "RandomFourierFeatures")]
impl Settings for FourierSettings {
    transformer_methods!();

    fn check(&self) -> Result<()> {
        if !matches!(self.kernel, KernelName::Rbf | KernelName::Laplacian) {
            return Err(Error::Parameter(
                "kernel must be rbf or laplacian; for the others, use Nystroem".into(),
            ));
        }
        self.gamma(1).and(require("n_components", self.n_components, 1..))
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let count = self.n_components as usize;
        let gamma = self.gamma(shape.inputs)?;
        centers::check_fits("n_components", count, shape.width + 1)?;
        let mut random = Random::new(self.random_state.unwrap_or(seed), 0);
        let mut frequencies = Centers::new(shape.width)?;
        let mut phases = Vec::new();
        let mut frequency = vec![0.0; shape.width];
        for index in 0..count {
            frequency.fill_with(|| self.draw_frequency(gamma, &mut random));
            frequencies.set(index, &frequency)?;
            phases.push(random.uniform());
        }
        Ok(Box::new(Fourier {
            settings: *self,
            waves: Waves::new(frequencies, phases),
            singles: OnceLock::new(),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Fourier {
    settings: FourierSettings,
    waves: Waves<f64>,
    /// The same in single precision, made when first needed.
    #[serde(skip)]
    singles: OnceLock<Waves<f32>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
struct Waves<T: Real> {
    frequencies: Centers<T>,
    /// In turns, padded to the pitch of the frequencies.
    phases: Table<T>,
}

impl<T: Real> Waves<T> {
    fn new(frequencies: Centers<T>, phases: impl IntoIterator<Item = f64>) -> Self {
        let mut padded = Table::of_len(frequencies.pitch());
        padded.iter_mut().zip(phases).for_each(|(out, phase)| *out = T::of(phase));
        Self { frequencies, phases: padded }
    }

    fn transform(&self, rows: Rows, out: &mut [T]) {
        let count = self.frequencies.len();
        let phases = &*self.phases;
        let mut scratch = Scratch::default();
        let amplitude = (2.0 / count as f64).sqrt();
        let series = SINE.map(|term| T::of(amplitude * term));
        for (range, rows) in centers::chunks(rows) {
            let angles = self.frequencies.products(rows, &mut scratch).chunks_exact(phases.len());
            let outs = out[range.start * count..].chunks_exact_mut(count);
            dispatch!(simd => for (angles, out) in angles.zip(outs) {
                write_cosines(simd, angles, phases, series, out);
            });
        }
    }
}

#[typetag::serde(name = "fourier")]
impl Learner for Fourier {
    fn columns(&self, _output: Output) -> usize {
        self.waves.frequencies.len()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        if !before.is_empty() {
            self.waves.transform(batch.rows, before);
        }
        Ok(())
    }

    fn predict(&self, _output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.waves.transform(rows, out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.waves.frequencies.bytes() + self.waves.phases.bytes()
    }

    abilities!(Attributes, Merging, Retuning, SinglePrecision, Widening);
}

impl Widening for Fourier {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        let gamma = self.settings.gamma(shape.inputs)?;
        let Waves { frequencies, phases } = &mut self.waves;
        let mut wider = Centers::new(shape.width)?;
        for index in 0..frequencies.len() {
            // A draw depends on its wave and column alone, however many columns come at once.
            let random = |column: usize| Random::new(phases[index].to_bits(), column as u64);
            let late = (frequencies.width()..shape.width)
                .map(|column| self.settings.draw_frequency(gamma, &mut random(column)));
            wider.set(index, &frequencies.point(index).chain(late).collect::<Vec<_>>())?;
        }
        *frequencies = wider;
        self.singles.take();
        Ok(())
    }
}

impl Attributes for Fourier {
    fn attribute(&self, name: &str) -> Result<Value> {
        let count = self.waves.frequencies.len();
        Ok(match name {
            "components_" => self.waves.frequencies.to_value()?,
            "random_offset_" => {
                Value::vector(self.waves.phases[..count].iter().map(|turns| turns * TAU).collect())
            }
            _ => Value::Absent,
        })
    }
}

impl Merging for Fourier {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        if *merge.of::<Self>()?.other.waves.phases == *self.waves.phases {
            return Ok(());
        }
        Err(Error::Unsupported("the random features differ; give all one random_state".into()))
    }
}

impl Retuning for Fourier {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        Ok(settings.downcast() == Some(&self.settings))
    }
}

impl SinglePrecision for Fourier {
    fn transform_singles(&self, rows: Rows, out: &mut [f32]) -> Result<()> {
        let Waves { frequencies, phases } = &self.waves;
        let narrowed = || Ok(Waves::new(frequencies.to_singles()?, phases.iter().copied()));
        memory::cached(&self.singles, narrowed)?.transform(rows, out);
        Ok(())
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

/// Writes the cosine of each angle plus its phase, scaled as `series` is from [`SINE`].
#[inline(always)]
fn write_cosines<S: Simd, T: Real>(
    simd: S,
    angles: &[T],
    phases: &[T],
    series: [T; 10],
    out: &mut [T],
) {
    let lanes = T::Native::<S>::LEN;
    let series = &series[..if size_of::<T>() == 4 { 6 } else { SINE.len() }];
    let mut whole = out.chunks_exact_mut(lanes);
    let mut last = None;
    for (angles, phases) in angles.chunks_exact(lanes).zip(phases.chunks_exact(lanes)) {
        let phases = T::Native::<S>::from_slice(simd, phases);
        let turns = T::Native::<S>::from_slice(simd, angles).mul_add(T::of(1.0 / TAU), phases);
        // The limit also replaces the NaN of an angle that overflowed.
        let from_peak = (turns - turns.round_ties_even()).abs().min_precise(T::of(0.5));
        let to_zero = -from_peak + T::of(0.25);
        let square = to_zero * to_zero;
        let mut sum = T::Native::<S>::splat(simd, series[series.len() - 1]);
        for &term in series[..series.len() - 1].iter().rev() {
            sum = sum.mul_add(square, term);
        }
        let Some(out) = whole.next() else {
            last = Some(sum * to_zero);
            break;
        };
        (sum * to_zero).store_slice(out);
    }
    if let Some(last) = last {
        whole.into_remainder().iter_mut().zip(last.as_slice()).for_each(|(out, &x)| *out = x);
    }
}
