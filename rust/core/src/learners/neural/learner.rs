//! A network with its solver.

use super::fit::History;
use super::network::{Head, Network, Signals};
use super::settings::{Parameters, RateSchedule, Solver};
use super::tensor::Step;
use crate::base::random::Random;
use crate::base::simd::LANES;
use crate::data::dataset::Dataset;
use crate::dispatch;
use crate::learn::late_classes::Handicaps;
use crate::learn::prelude::*;

/// What the solver carries from step to step, besides the weights' averages.
#[derive(Clone, Serialize, Deserialize)]
pub struct SolverState {
    /// The rows learned, counting each pass.
    pub rows: u64,
    /// What is left of the learning rate after plateaus.
    pub rate_factor: f64,
    /// Adam's two decay rates, to the power of the number of steps.
    decays: [f64; 2],
    /// The weighted loss since the start of the stream or pass, and the weight.
    pub loss: f64,
    pub weight: f64,
}

impl SolverState {
    fn next_step(&mut self, parameters: &Parameters) -> Step {
        let &Parameters { momentum, beta_1, beta_2, epsilon, .. } = parameters;
        let mut rate = parameters.learning_rate_init * self.rate_factor;
        if parameters.solver == Solver::Adam {
            self.decays =
                [self.decays[0] * beta_1, self.decays[1] * beta_2].map(|decay| decay.max(1e-30));
            rate *= (1.0 - self.decays[1]).sqrt() / (1.0 - self.decays[0]);
            return Step::Adam { rate, beta_1, beta_2, epsilon };
        }
        if parameters.learning_rate == RateSchedule::InvScaling {
            rate /= ((self.rows + 1) as f64).powf(parameters.power_t);
        }
        let nesterov = parameters.nesterovs_momentum;
        if momentum > 0.0 {
            Step::Momentum { rate, momentum, nesterov }
        } else {
            Step::Plain { rate }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Mlp {
    pub(super) parameters: Parameters,
    pub(super) seed: u64,
    pub(super) network: Network,
    #[serde(rename = "progress")]
    pub(super) solver: SolverState,
    pub(super) history: History,
    /// They are part of the last intercepts.
    #[serde(default)]
    handicaps: Handicaps,
    #[serde(skip)]
    signals: Option<Signals>,
}

/// The memory of a network with layers of `sizes`, the solver's averages included.
fn network_bytes(sizes: &[usize], parameters: &Parameters) -> usize {
    let padded = |size: usize| size.next_multiple_of(LANES) as f64;
    let weights: f64 = sizes.windows(2).map(|pair| padded(pair[0]) * padded(pair[1])).sum();
    (weights * 8.0 * (1 + parameters.moments()) as f64) as usize
}

impl Mlp {
    pub fn new(parameters: Parameters, head: Head, shape: &Shape, seed: u64) -> Result<Self> {
        let sizes = [&[shape.width], &parameters.hidden_layer_sizes[..], &[shape.targets]].concat();
        let bytes = network_bytes(&sizes, &parameters);
        let network = || format!("a network with layers of {sizes:?}, from hidden_layer_sizes,");
        memory::check_limit(bytes, network)?;
        memory::require(bytes, network)?;
        let seed = parameters.random_state.unwrap_or(seed);
        let activation = parameters.activation;
        let moments = parameters.moments();
        Ok(Self {
            network: Network::new(sizes, activation, head, moments, Random::new(seed, 0)),
            parameters,
            seed,
            solver: SolverState {
                rows: 0,
                rate_factor: 1.0,
                decays: [1.0; 2],
                loss: 0.0,
                weight: 0.0,
            },
            history: History::default(),
            handicaps: Handicaps::default(),
            signals: None,
        })
    }
}

impl Mlp {
    pub(super) fn step_example(
        &mut self,
        Example { row, target, weight }: Example,
        before: &mut [f64],
    ) -> Result<()> {
        let Self { parameters, network, solver, signals, .. } = self;
        let signals = signals.get_or_insert_with(|| network.signals(true));
        network.read(row, signals);
        dispatch!(simd => for update in 0..parameters.updates_per_row {
            network.forward(simd, signals);
            if update == 0 {
                network.write(signals, before);
                solver.loss += weight * network.loss(signals, target);
            }
            let step = solver.next_step(parameters);
            network.backward(simd, signals, target, weight, step, parameters.alpha);
        });
        solver.rows += 1;
        solver.weight += weight;
        if network.head == Head::Softmax {
            let slot = target[0] as usize;
            network.shift_output(slot, self.handicaps.relieve(slot));
        }
        Ok(())
    }
}

#[typetag::serde(name = "mlp")]
impl Learner for Mlp {
    fn columns(&self, _: Output) -> usize {
        self.network.columns()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        batch
            .examples_with(before)
            .try_for_each(|(example, before)| self.step_example(example, before))
    }

    fn predict(&self, _: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let network = &self.network;
        let mut signals = self.network.signals(false);
        dispatch!(simd => for (index, out) in out.chunks_exact_mut(network.columns()).enumerate() {
            network.read(rows.row(index), &mut signals);
            network.forward(simd, &mut signals);
            network.write(&signals, out);
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.network.bytes()
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        if slot < 2 {
            return Ok(());
        }
        // A full table doubles.
        memory::require(2 * self.network.output_bytes(), || format!("class number {slot}"))?;
        self.network.add_class();
        self.signals = None;
        self.network.shift_output(slot, -self.handicaps.add_class(slot, self.solver.rows as f64));
        // A class that comes later starts without weights, and so disturbs no other.
        if self.solver.rows == 0 {
            let mut random = Random::new(self.seed, u64::MAX - slot as u64);
            for output in [slot].into_iter().chain((slot == 2).then_some(0)) {
                self.network.draw_output(output, &mut random);
            }
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let mut sizes = self.network.sizes.clone();
        sizes.pop();
        sizes.push(count);
        Ok(network_bytes(&sizes, &self.parameters))
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self {
            parameters: self.parameters.clone(),
            seed: self.seed,
            network: self.network.frozen(),
            solver: self.solver.clone(),
            history: History::default(),
            handicaps: Handicaps::default(),
            signals: None,
        })
    }

    abilities!(Attributes, Retuning, WholeSetFitting, Widening);
}

impl Widening for Mlp {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.network.widen(shape.width);
        self.signals = None;
        Ok(())
    }
}

impl Attributes for Mlp {
    fn attribute(&self, name: &str) -> Result<Value> {
        let network = &self.network;
        let sizes = &self.network.sizes;
        let layers = |value: &dyn Fn(usize) -> Result<Value>| {
            (0..sizes.len() - 1).map(value).collect::<Result<_>>().map(Value::List)
        };
        Ok(match name {
            "coefs_" => {
                layers(&|at| Value::array(sizes[at..at + 2].to_vec(), network.weights(at)))?
            }
            "intercepts_" => layers(&|at| Ok(Value::vector(network.intercepts(at).to_vec())))?,
            "n_layers_" => Value::Integer(sizes.len() as i64),
            "n_outputs_" => Value::Integer(network.outputs() as i64),
            "t_" => Value::Integer(self.solver.rows as i64),
            "loss_" => Value::Float(self.mean_loss()),
            _ => self.history.attribute(name).unwrap_or(Value::Absent),
        })
    }
}

impl Retuning for Mlp {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let new = Parameters::of(settings).filter(|new| self.parameters.fits(new));
        Ok(new.map(|new| self.parameters = new.clone()).is_some())
    }
}

impl WholeSetFitting for Mlp {
    fn learn_whole(&mut self, _: Call, data: &Dataset) -> Result<()> {
        self.fit(data)
    }
}
