//! The layers, and a row's way forward and back through them.

use serde::{Deserialize, Serialize};

use super::tensor::{Step, Tensor, Vector, bounded, flat, flat_mut, zeros};
use crate::base::random::Random;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Select, Simd, SimdBase, dot, sigmoid, softmax};
use crate::data::rows::{MAX_MAGNITUDE, Row};
use crate::learn::loss;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    Identity,
    Logistic,
    Tanh,
    Relu,
}

impl Activation {
    /// Glorot's uniform first `weights`, for a layer with so many inputs and units together.
    fn draw(self, fan: usize, random: &mut Random, weights: &mut [f64]) {
        let bound = (if self == Self::Logistic { 2.0 } else { 6.0 } / fan as f64).sqrt();
        weights.fill_with(|| bound * (2.0 * random.uniform() - 1.0));
    }

    #[inline(always)]
    fn of<S: Simd>(self, simd: S, x: f64x8<S>) -> f64x8<S> {
        match self {
            Self::Identity => bounded(x),
            // The limit keeps a saturated unit's products normal numbers.
            Self::Logistic => sigmoid(simd, x.max(-100.0)),
            Self::Tanh => sigmoid(simd, (x + x).max(-100.0)) * 2.0 - 1.0,
            Self::Relu => x.max(0.0).min(MAX_MAGNITUDE),
        }
    }

    /// `error` times the slope at the point whose activation is `value`.
    #[inline(always)]
    fn back<S: Simd>(self, simd: S, value: f64x8<S>, error: f64x8<S>) -> f64x8<S> {
        match self {
            Self::Identity => error,
            Self::Logistic => error * (value - value * value),
            Self::Tanh => error - error * value * value,
            Self::Relu => value.simd_gt(0.0).select(error, f64x8::splat(simd, 0.0)),
        }
    }
}

/// The output function. With its matching loss, the error of an output is its value less its target.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Head {
    Identity,
    Exp,
    /// One output, the probability of slot 1.
    Logistic,
    Softmax,
}

/// A hidden layer has a row of weights per input, and the last layer a row per output. That way
/// vectors run along the hidden units, and a new class is a new row.
#[derive(Clone, Serialize, Deserialize)]
struct Layer {
    weights: Tensor,
    intercepts: Tensor,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    /// The number of inputs, then of each layer's units.
    pub sizes: Vec<usize>,
    layers: Vec<Layer>,
    activation: Activation,
    pub head: Head,
}

/// The values and errors of the inputs and of each layer, for one row. Padding holds zeros.
#[derive(Clone, Default)]
pub struct Signals {
    values: Vec<Vec<Vector>>,
    errors: Vec<Vec<Vector>>,
}

impl Network {
    /// Starts from Glorot's uniform weights, as scikit-learn does.
    pub fn new(
        sizes: Vec<usize>,
        activation: Activation,
        head: Head,
        moments: usize,
        mut random: Random,
    ) -> Self {
        let layers = (1..sizes.len()).map(|at| {
            let inputs = sizes[at - 1];
            let units = sizes[at];
            let mut drawn = |rows, columns| {
                let mut tensor = Tensor::new(rows, columns, moments);
                for row in 0..rows {
                    let weights = &mut tensor.row_mut(row)[..columns];
                    activation.draw(inputs + units, &mut random, weights);
                }
                tensor
            };
            let weights =
                if at + 1 == sizes.len() { drawn(units, inputs) } else { drawn(inputs, units) };
            Layer { weights, intercepts: drawn(1, units) }
        });
        Self { layers: layers.collect(), sizes, activation, head }
    }

    pub fn outputs(&self) -> usize {
        self.sizes[self.layers.len()]
    }

    /// The columns of a prediction.
    pub fn columns(&self) -> usize {
        if self.head == Head::Logistic { 2 } else { self.outputs() }
    }

    pub fn bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.weights.bytes() + layer.intercepts.bytes()).sum()
    }

    /// The memory of the last layer.
    pub fn output_bytes(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.weights.bytes())
    }

    pub fn frozen(&self) -> Self {
        let frozen = |layer: &Layer| Layer {
            weights: layer.weights.frozen(),
            intercepts: layer.intercepts.frozen(),
        };
        Self {
            layers: self.layers.iter().map(frozen).collect(),
            sizes: self.sizes.clone(),
            ..*self
        }
    }

    /// Adds inputs up to `inputs`, with weights of zero.
    pub fn widen(&mut self, inputs: usize) {
        let has_hidden_layer = self.layers.len() > 1;
        let weights = &mut self.layers[0].weights;
        if has_hidden_layer {
            (self.sizes[0]..inputs).for_each(|row| weights.insert_row(row));
        } else {
            weights.widen(self.sizes[1], inputs);
        }
        self.sizes[0] = inputs;
    }

    /// Adds a third or later class.
    pub fn add_class(&mut self) {
        if self.head == Head::Logistic {
            // A softmax whose first score is 0 gives the same probabilities.
            self.insert_output(0);
            self.head = Head::Softmax;
        }
        self.insert_output(self.outputs());
    }

    /// Gives the weights of an output a random start, without which the hidden units of a new
    /// network get no error through it.
    pub fn draw_output(&mut self, output: usize, random: &mut Random) {
        let last = self.layers.len() - 1;
        let inputs = self.sizes[last];
        let units = self.outputs();
        let weights = &mut self.layers[last].weights.row_mut(output)[..inputs];
        self.activation.draw(inputs + units, random, weights);
    }

    /// Adds `shift` to the intercept of an output.
    pub fn shift_output(&mut self, output: usize, shift: f64) {
        let last = self.layers.len() - 1;
        self.layers[last].intercepts.row_mut(0)[output] += shift;
    }

    fn insert_output(&mut self, position: usize) {
        let outputs = self.outputs();
        let last = self.layers.len() - 1;
        self.layers[last].weights.insert_row(position);
        self.layers[last].intercepts.insert_column(position, outputs);
        self.sizes[last + 1] += 1;
    }

    /// A layer's weights by input, then unit.
    pub fn weights(&self, layer: usize) -> impl Iterator<Item = f64> {
        let weights = &self.layers[layer].weights;
        let last = layer + 1 == self.layers.len();
        (0..self.sizes[layer]).flat_map(move |input| {
            (0..self.sizes[layer + 1]).map(move |unit| {
                if last { weights.row(unit)[input] } else { weights.row(input)[unit] }
            })
        })
    }

    pub fn intercepts(&self, layer: usize) -> &[f64] {
        &self.layers[layer].intercepts.row(0)[..self.sizes[layer + 1]]
    }

    /// Buffers for predicting, and for learning if `learning`.
    pub fn signals(&self, learning: bool) -> Signals {
        let values: Vec<_> = self.sizes.iter().map(|&size| zeros(size)).collect();
        Signals { errors: if learning { values.clone() } else { Vec::new() }, values }
    }

    pub fn read(&self, row: Row, signals: &mut Signals) {
        let inputs = &mut flat_mut(&mut signals.values[0])[..self.sizes[0]];
        match row {
            Row::Dense64(row) => inputs.copy_from_slice(row),
            _ => {
                inputs.fill(0.0);
                row.for_each(|column, value| inputs[column] += value);
            }
        }
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, signals: &mut Signals) {
        let positions = f64x8::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        for (at, layer) in self.layers.iter().enumerate() {
            let (inputs, values) = signals.values.split_at_mut(at + 1);
            let inputs = &inputs[at];
            let values = &mut values[0];
            let units = self.sizes[at + 1];
            if at + 1 == self.layers.len() {
                let outputs = &mut flat_mut(values)[..units];
                layer.weights.dots(simd, inputs, outputs);
                return self.finish(simd, outputs, layer.intercepts.row(0));
            }
            layer.weights.combine(simd, &flat(inputs)[..self.sizes[at]], values);
            let mut left = units as f64;
            for (value, intercept) in values.iter_mut().zip(layer.intercepts.vectors()) {
                let active = self.activation.of(simd, value.load(simd) + intercept.load(simd));
                value.store(positions.simd_lt(left).select(active, f64x8::splat(simd, 0.0)));
                left -= LANES as f64;
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, outputs: &mut [f64], intercepts: &[f64]) {
        outputs.iter_mut().zip(intercepts).for_each(|(output, intercept)| *output += intercept);
        match self.head {
            Head::Identity => {}
            Head::Exp => {
                outputs.iter_mut().for_each(|output| *output = output.clamp(-100.0, 100.0).exp())
            }
            Head::Logistic => outputs[0] = loss::sigmoid(outputs[0].max(-100.0)),
            Head::Softmax => {
                softmax(simd, outputs);
                // As for a saturated unit, the limit keeps products normal numbers.
                outputs.iter_mut().for_each(|output| *output = output.max(1e-44));
            }
        }
    }

    fn output_values<'a>(&self, signals: &'a Signals) -> &'a [f64] {
        &flat(&signals.values[self.layers.len()])[..self.outputs()]
    }

    /// Writes the prediction of the last forward pass, unless `out` is empty.
    pub fn write(&self, signals: &Signals, out: &mut [f64]) {
        match (self.output_values(signals), out) {
            (_, []) => {}
            (&[p], [first, second]) => (*first, *second) = (1.0 - p, p),
            (values, out) => out.copy_from_slice(values),
        }
    }

    /// The loss of the last forward pass, as scikit-learn defines it.
    pub fn loss(&self, signals: &Signals, target: &[f64]) -> f64 {
        let values = self.output_values(signals);
        let mean = |loss: fn(f64, f64) -> f64| {
            values.iter().zip(target).map(|(&p, &y)| loss(p, y)).sum::<f64>() / values.len() as f64
        };
        let surprise = |p: f64| -p.max(f64::EPSILON).ln();
        match self.head {
            Head::Identity => mean(|p, y| 0.5 * (p - y) * (p - y)),
            Head::Exp => mean(|p, y| p - y + if y > 0.0 { y * (y.ln() - p.ln()) } else { 0.0 }),
            Head::Logistic => surprise(if target[0] == 1.0 { values[0] } else { 1.0 - values[0] }),
            Head::Softmax => surprise(values[target[0] as usize]),
        }
    }

    /// Takes one step on the row of the last forward pass. The penalty `alpha` leaves intercepts alone.
    #[inline(always)]
    pub fn backward<S: Simd>(
        &mut self,
        simd: S,
        signals: &mut Signals,
        target: &[f64],
        weight: f64,
        mut step: Step,
        alpha: f64,
    ) {
        let last = self.layers.len() - 1;
        let outputs = &flat(&signals.values[last + 1])[..self.outputs()];
        for (unit, (error, value)) in
            flat_mut(&mut signals.errors[last + 1]).iter_mut().zip(outputs).enumerate()
        {
            let wanted = if self.head == Head::Softmax {
                f64::from(unit as f64 == target[0])
            } else {
                target[unit]
            };
            *error = (weight * (value - wanted)).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
        }
        for (at, layer) in self.layers.iter().enumerate().skip(1).rev() {
            let (below, errors) = signals.errors.split_at_mut(at + 1);
            let below = &mut below[at];
            let errors = &errors[0];
            if at == last {
                layer.weights.combine(simd, &flat(errors)[..self.sizes[at + 1]], below);
            } else {
                layer.weights.dots(simd, errors, &mut flat_mut(below)[..self.sizes[at]]);
            }
            for (error, value) in below.iter_mut().zip(&signals.values[at]) {
                let back = self.activation.back(simd, value.load(simd), error.load(simd));
                error.store(bounded(back));
            }
        }
        if !matches!(step, Step::Adam { .. }) {
            let mut steepness = 0.0;
            for (inputs, errors) in signals.values.iter().zip(&signals.errors[1..]) {
                let (inputs, errors) = (flat(inputs), flat(errors));
                steepness += (1.0 + dot(simd, inputs, inputs)) * dot(simd, errors, errors);
            }
            // A regressor's gradient is that of the sum over its targets.
            step.limit(weight * target.len() as f64 * self.loss(signals, target), steepness);
        }
        for (at, layer) in self.layers.iter_mut().enumerate() {
            let inputs = &signals.values[at];
            let errors = &signals.errors[at + 1];
            let (factors, vector) = if at == last {
                (&flat(errors)[..self.sizes[at + 1]], inputs)
            } else {
                (&flat(inputs)[..self.sizes[at]], errors)
            };
            let parts = [
                (&mut layer.weights, alpha, factors, vector),
                (&mut layer.intercepts, 0.0, &[1.0][..], errors),
            ];
            for (tensor, alpha, factors, vector) in parts {
                tensor.descend(simd, step, alpha, factors, vector);
            }
        }
    }
}
