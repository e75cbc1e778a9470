//! Nyström features (Williams and Seeger 2001): a row's coordinates in the span of some landmarks.

use super::basis::Basis;
use super::centers::{self, Centers, Scratch};
use super::function::{KernelName, kernel_of};
use super::recent::Recent;
use crate::base::simd;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::dispatch;
use crate::learn::prelude::*;
use crate::learn::settings::transformer_methods;

/// In a stream, a row becomes a landmark if this share of its squared length is new.
const STREAM_NOVELTY: f64 = 1e-4;
/// Taking the most novel first keeps the factor accurate down to this share.
const SAMPLE_NOVELTY: f64 = 1e-12;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NystroemSettings {
    kernel: KernelName,
    gamma: Option<f64>,
    degree: Option<f64>,
    coef0: Option<f64>,
    n_components: i64,
    /// Python's `fit` draws the sample with it.
    random_state: Option<u64>,
}

impl Default for NystroemSettings {
    fn default() -> Self {
        let kernel = KernelName::Rbf;
        let n_components = 100;
        Self { kernel, gamma: None, degree: None, coef0: None, n_components, random_state: None }
    }
}

#[typetag::deserialize(name = "Nystroem")]
impl Settings for NystroemSettings {
    transformer_methods!();

    fn check(&self) -> Result<()> {
        kernel_of!(self).build(1).and(require("n_components", self.n_components, 1..))
    }

    fn feeding(&self) -> Feeding {
        Feeding::Epochs
    }

    fn build(&self, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        let count = self.n_components as usize;
        centers::check_fits("n_components", count, count + shape.width)?;
        let basis = Basis::new(kernel_of!(self).build(shape.inputs)?, shape.width)?;
        Ok(Box::new(Nystroem {
            settings: *self,
            basis,
            row_numbers: Vec::new(),
            rows: 0,
            recent: Recent::default(),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Nystroem {
    settings: NystroemSettings,
    basis: Basis,
    /// Which row each landmark was.
    row_numbers: Vec<i64>,
    rows: i64,
    #[serde(skip)]
    recent: Recent,
}

impl Nystroem {
    fn count(&self) -> usize {
        self.settings.n_components as usize
    }

    /// The first rows that have weight, as many as there are components, and their numbers.
    fn sample(&self, data: &Dataset) -> Result<(Centers, Vec<i64>)> {
        let mut sample = Centers::new(data.matrix.width())?;
        let mut numbers = Vec::new();
        let mut block = DatasetBlock::default();
        let mut dense = Vec::new();
        for rows in data.matrix.blocks(0..data.matrix.len()) {
            let batch = data.block(rows.clone(), &mut block)?;
            let chosen = (0..rows.len()).filter(|&index| batch.weight(index) > 0.0);
            for index in chosen.take(self.count() - sample.len()) {
                sample.set(
                    sample.len(),
                    batch.rows.row(index).to_dense(sample.width(), &mut dense),
                )?;
                numbers.push((rows.start + index) as i64);
            }
        }
        Ok((sample, numbers))
    }
}

#[typetag::serde(name = "nystroem")]
impl Learner for Nystroem {
    fn columns(&self, _output: Output) -> usize {
        self.count()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let len = batch.rows.len();
        let columns = before.len() / batch.rows.len().max(1);
        let mut scratch = Scratch::default();
        let mut dense = Vec::new();
        let mut index = 0;
        while index < len && self.basis.len() < self.count() {
            let coordinates =
                self.basis.coordinates(batch.rows.slice(index..index + 1), &mut scratch);
            write_padded(coordinates, &mut before[index * columns..][..columns]);
            let x = batch.rows.row(index).to_dense(self.basis.centers.width(), &mut dense);
            if self.basis.offer(x, coordinates, |whole| STREAM_NOVELTY * whole)?.is_some() {
                self.row_numbers.push(self.rows + index as i64);
            }
            index += 1;
        }
        if columns > 0 {
            let rest = batch.rows.slice(index..len);
            let out = &mut before[index * columns..];
            self.predict(Output::Transform, rest, out)?;
        }
        self.rows += len as i64;
        Ok(())
    }

    fn predict(&self, _output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let pitch = self.basis.centers.pitch();
        self.recent.with_scratch(rows, false, |scratch| {
            for (range, rows) in centers::chunks(rows) {
                let outs = out[range.start * self.count()..].chunks_exact_mut(self.count());
                for (row, out) in
                    self.basis.coordinates(rows, scratch).chunks_exact(pitch).zip(outs)
                {
                    write_padded(row, out);
                }
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.basis.bytes()
    }

    abilities!(Attributes, Retuning, WholeSetFitting, Widening);
}

impl Widening for Nystroem {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.basis.centers.widen(shape.width)
    }
}

impl Attributes for Nystroem {
    fn attribute(&self, name: &str) -> Result<Value> {
        let len = self.basis.len();
        Ok(match name {
            "components_" => self.basis.centers.to_value()?,
            "component_indices_" => Value::Integers(self.row_numbers.clone(), vec![len]),
            "normalization_" => {
                let values = (0..self.count()).flat_map(|index| self.basis.coefficients_of(index));
                Value::array(vec![self.count(), len], values)?
            }
            _ => Value::Absent,
        })
    }
}

impl Retuning for Nystroem {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        Ok(settings.downcast() == Some(&self.settings))
    }
}

impl WholeSetFitting for Nystroem {
    /// Admits the sample in the order of a Cholesky factorisation with pivoting.
    fn learn_whole(&mut self, _call: Call, data: &Dataset) -> Result<()> {
        let (sample, numbers) = self.sample(data)?;
        let kernel = self.basis.kernel;
        let point = |index: usize| sample.point(index).collect::<Vec<_>>();
        let mut outside: Vec<_> = (0..sample.len()).map(|i| kernel.diagonal(&point(i))).collect();
        let least = SAMPLE_NOVELTY * outside.iter().copied().fold(0.0, f64::max);
        let (mut scratch, mut other_scratch) = (Scratch::default(), Scratch::default());
        let mut columns: Vec<Vec<f64>> = Vec::new();
        while let Some(next) = (0..sample.len())
            .filter(|&index| outside[index] > least)
            .reduce(|best, index| if outside[index] > outside[best] { index } else { best })
        {
            (data.interrupt)()?;
            let x = point(next);
            outside[next] = 0.0;
            let coordinates =
                Row::Dense64(&x).as_rows(|row| self.basis.coordinates(row, &mut other_scratch));
            let Some(own) = self.basis.offer(&x, coordinates, |_| least)? else { continue };
            self.row_numbers.push(numbers[next]);
            let values = Row::Dense64(&x).as_rows(|row| kernel.between(row, &sample, &mut scratch));
            dispatch!(simd => for (column, coordinate) in columns.iter().zip(coordinates) {
                simd::axpy(simd, -coordinate, column, values);
            });
            let column: Vec<_> = values[..sample.len()].iter().map(|value| value / own).collect();
            outside.iter_mut().zip(&column).for_each(|(left, part)| *left -= part * part);
            columns.push(column);
        }
        self.rows = data.matrix.len() as i64;
        Ok(())
    }
}

/// Fills `out` with as many of `values` as fit, and then with zeros.
fn write_padded(values: &[f64], out: &mut [f64]) {
    let (used, unused) = out.split_at_mut(values.len().min(out.len()));
    used.copy_from_slice(&values[..used.len()]);
    unused.fill(0.0);
}
