//! The parameters of `MiniBatchDictionaryLearning`.

use serde::de::IgnoredAny;

use super::Dictionary;
use super::coding::Method;
use crate::learn::prelude::*;
use crate::learn::settings::transformer_methods;
use crate::learners::minibatch::GivenRows;

/// Both name the same minimum, which is found exactly.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FitAlgorithm {
    Lars,
    Cd,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TransformAlgorithm {
    LassoLars,
    LassoCd,
    Lars,
    Omp,
    Threshold,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DictionarySettings {
    pub n_components: Option<usize>,
    pub alpha: f64,
    pub max_iter: u64,
    fit_algorithm: FitAlgorithm,
    #[serde(rename = "n_jobs", skip_serializing)]
    _n_jobs: Option<i64>,
    pub batch_size: usize,
    pub shuffle: bool,
    #[serde(skip_serializing)]
    dict_init: Option<GivenRows>,
    transform_algorithm: TransformAlgorithm,
    transform_n_nonzero_coefs: Option<usize>,
    transform_alpha: Option<f64>,
    #[serde(rename = "verbose", skip_serializing)]
    _verbose: IgnoredAny,
    pub split_sign: bool,
    random_state: Option<u64>,
    positive_code: bool,
    pub positive_dict: bool,
    transform_max_iter: usize,
    #[serde(rename = "callback", skip_serializing)]
    _callback: (),
    pub tol: f64,
    pub max_no_improvement: Option<u64>,
}

impl Default for DictionarySettings {
    fn default() -> Self {
        Self {
            n_components: None,
            alpha: 1.0,
            max_iter: 1000,
            fit_algorithm: FitAlgorithm::Lars,
            _n_jobs: None,
            batch_size: 256,
            shuffle: true,
            dict_init: None,
            transform_algorithm: TransformAlgorithm::Omp,
            transform_n_nonzero_coefs: None,
            transform_alpha: None,
            _verbose: IgnoredAny,
            split_sign: false,
            random_state: None,
            positive_code: false,
            positive_dict: false,
            transform_max_iter: 1000,
            _callback: (),
            tol: 1e-3,
            max_no_improvement: Some(10),
        }
    }
}

impl DictionarySettings {
    /// These settings for a learner to keep: the first atoms are in its state already.
    pub fn without_init(&self) -> Self {
        Self { dict_init: None, ..*self }
    }

    /// How rows are coded while learning, against `count` atoms.
    pub fn learning_method(&self, count: usize) -> Method {
        self.lasso(self.alpha, self.fit_algorithm == FitAlgorithm::Cd, count)
    }

    /// How `transform` codes rows of `width` against `count` atoms.
    pub fn transform_method(&self, count: usize, width: usize) -> Method {
        let alpha = self.transform_alpha.unwrap_or(self.alpha);
        let atoms = self.transform_n_nonzero_coefs.unwrap_or((width / 10).max(1)).min(count);
        match self.transform_algorithm {
            TransformAlgorithm::LassoLars => self.lasso(alpha, false, count),
            TransformAlgorithm::LassoCd => self.lasso(alpha, true, count),
            TransformAlgorithm::Lars => Method::LeastAngle(atoms),
            TransformAlgorithm::Omp => Method::Pursuit(atoms),
            TransformAlgorithm::Threshold => {
                Method::Threshold { alpha, positive: self.positive_code }
            }
        }
    }

    /// Coordinate descent counts its limit in sweeps over all the atoms.
    fn lasso(&self, alpha: f64, in_sweeps: bool, count: usize) -> Method {
        let max_steps = self.transform_max_iter.saturating_mul(if in_sweeps { count } else { 1 });
        Method::Lasso { alpha, positive: self.positive_code, max_steps: max_steps.min(50 * count) }
    }
}

#[typetag::deserialize(name = "MiniBatchDictionaryLearning")]
impl Settings for DictionarySettings {
    transformer_methods!();

    fn check(&self) -> Result<()> {
        require("n_components", self.n_components.unwrap_or(1), 1..)?;
        require("alpha", self.alpha, 0.0..)?;
        require("batch_size", self.batch_size, 1..)?;
        require("transform_n_nonzero_coefs", self.transform_n_nonzero_coefs.unwrap_or(1), 1..)?;
        require("transform_alpha", self.transform_alpha.unwrap_or(0.0), 0.0..)?;
        require("tol", self.tol, 0.0..)
    }

    fn feeding(&self) -> Feeding {
        Feeding::Batches
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let width = shape.width;
        let count = self.n_components.unwrap_or(shape.inputs.min(width));
        let code_products = Table::zeros(&[count, count])?;
        let mut atoms = Table::zeros(&[count, width])?;
        if let Some(given) = &self.dict_init {
            if given.shape().1 != width {
                let cause = format!("dict_init has {} columns, but X has {width}", given.shape().1);
                return Err(Error::Parameter(cause));
            }
            let pairs = atoms.chunks_exact_mut(width).zip(given.checked("dict_init")?);
            pairs.for_each(|(atom, row)| atom.copy_from_slice(row));
        }
        Ok(Box::new(Dictionary {
            settings: self.without_init(),
            seed: self.random_state.unwrap_or(seed),
            width,
            seeded: self.dict_init.is_some(),
            atoms,
            code_products,
            row_products: Table::zeros(&[count, width])?,
            steps: 0,
            passes: None,
            gram: Default::default(),
        }))
    }
}
