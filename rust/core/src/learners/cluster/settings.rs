//! The parameters of `MiniBatchKMeans`.

use serde::de::IgnoredAny;

use super::KMeans;
use super::centres::Centres;
use crate::learn::prelude::*;
use crate::learners::minibatch::GivenRows;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Seeding {
    #[serde(rename = "k-means++")]
    SpreadOut,
    #[serde(rename = "random")]
    Random,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected 'k-means++', 'random' or an array with a row per cluster")]
pub enum Init {
    Drawn(Seeding),
    #[serde(skip_serializing)]
    Given(GivenRows),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Auto {
    Auto,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected 'auto' or a whole number")]
pub enum Tries {
    Auto(Auto),
    Count(usize),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KMeansSettings {
    pub n_clusters: usize,
    pub init: Init,
    pub max_iter: u64,
    pub batch_size: usize,
    #[serde(rename = "verbose", skip_serializing)]
    _verbose: IgnoredAny,
    pub compute_labels: bool,
    pub random_state: Option<u64>,
    pub tol: f64,
    pub max_no_improvement: Option<u64>,
    pub init_size: Option<usize>,
    pub n_init: Tries,
    pub reassignment_ratio: f64,
}

impl Default for KMeansSettings {
    fn default() -> Self {
        Self {
            n_clusters: 8,
            init: Init::Drawn(Seeding::SpreadOut),
            max_iter: 100,
            batch_size: 1024,
            _verbose: IgnoredAny,
            compute_labels: true,
            random_state: None,
            tol: 0.0,
            max_no_improvement: Some(10),
            init_size: None,
            n_init: Tries::Auto(Auto::Auto),
            reassignment_ratio: 0.01,
        }
    }
}

impl KMeansSettings {
    /// How many rows the start is chosen from.
    pub fn seeding_rows(&self) -> usize {
        let wanted = self.init_size.unwrap_or(self.batch_size.saturating_mul(3));
        if wanted < self.n_clusters { 3 * self.n_clusters } else { wanted }
    }

    /// How centres are drawn, if they have to be.
    pub fn seeding(&self) -> Seeding {
        if let Init::Drawn(seeding) = self.init { seeding } else { Seeding::SpreadOut }
    }

    /// These settings for a learner to keep: given centres are in its state already.
    pub fn without_init(&self) -> Self {
        Self { init: Init::Drawn(self.seeding()), ..*self }
    }
}

#[typetag::deserialize(name = "MiniBatchKMeans")]
impl Settings for KMeansSettings {
    fn task(&self) -> Task {
        Task::Unsupervised
    }

    fn layout(&self) -> Layout {
        Layout::Tight
    }

    fn offers(&self, output: Output) -> bool {
        // A row's spread is its distance from its centre.
        matches!(output, Output::Value | Output::Spread | Output::Transform)
    }

    fn check(&self) -> Result<()> {
        require("n_clusters", self.n_clusters, 1..=1 << 24)?;
        require("max_iter", self.max_iter, 1..)?;
        require("batch_size", self.batch_size, 1..)?;
        require("tol", self.tol, 0.0..)?;
        require("init_size", self.init_size.unwrap_or(1), 1..)?;
        if let Tries::Count(count) = self.n_init {
            require("n_init", count, 1..)?;
        }
        require("reassignment_ratio", self.reassignment_ratio, 0.0..)
    }

    fn feeding(&self) -> Feeding {
        Feeding::Batches
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let count = self.n_clusters;
        let width = shape.width;
        let mut centres = Centres::zeros(count, width)?;
        if let Init::Given(rows) = &self.init {
            if rows.shape() != (count, width) {
                return Err(Error::Parameter(format!(
                    "The shape of the initial centers {:?} does not match the number of \
                     clusters and features ({count}, {width})",
                    rows.shape()
                )));
            }
            for (centre, row) in rows.checked("init")?.enumerate() {
                centres.place(centre, Row::Dense64(row));
            }
        }
        let seeded = matches!(self.init, Init::Given(_));
        let seed = self.random_state.unwrap_or(seed);
        Ok(Box::new(KMeans { seeded, ..KMeans::new(self.without_init(), centres, seed) }))
    }
}
