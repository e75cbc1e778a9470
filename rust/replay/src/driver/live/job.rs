//! What differs between the kinds of model that [`Live`](super::Live) serves.

use onepass_core::Result;
use onepass_core::data::late_labels::PendingId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log_file::LogFile;
use super::settings::Feedback;

/// A label as a model takes it.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Labelled {
    /// A quantity, or the column of a class.
    pub target: f64,
    /// Above zero for a row that is to be learned.
    pub weight: f64,
}

/// A kind of work, with what the ledger holds for it. A clone must be quick, because it is made
/// for saving while requests wait.
pub trait Job: Clone + Serialize + DeserializeOwned {
    /// The first bytes of its files.
    const SIGNATURE: [u8; 8];
    /// What learns.
    type Model: Clone + Serialize + DeserializeOwned;
    /// What is remembered of one row.
    type Served: Clone + Serialize + DeserializeOwned;
    /// All that learning needs of some rows, so that it can go on without the ledger.
    type Arrivals: Default;
    /// How the model has done.
    type Metrics: Clone + Serialize + DeserializeOwned;

    /// A copy of a `model`, unless it does not fit in memory.
    fn copy(model: &Self::Model) -> Result<Self::Model>;

    /// The memory that the remembered rows take, besides a fixed amount for each.
    fn bytes(&self) -> usize;

    /// Refuses all that learning a `label` could.
    fn check(&self, model: &Self::Model, label: &Feedback, weight: f64) -> Result<()>;

    /// The target for a `label` that has been checked.
    fn admit(&mut self, label: &Feedback) -> Result<f64>;

    /// Adds a row to `out`, with its label if it got one. It is called once for a row.
    fn hand_over(
        &mut self,
        place: PendingId,
        served: &mut Self::Served,
        label: Option<Labelled>,
        out: &mut Self::Arrivals,
    ) -> Result<()>;

    /// Completes `out`, before the ledger is let go.
    fn seal(&mut self, _out: &mut Self::Arrivals) -> Result<()> {
        Ok(())
    }

    /// Lets go of a row, whether or not it was handed over.
    fn forget(&mut self, place: PendingId, served: Self::Served);

    /// The log of what was served, if the job keeps one.
    fn log(&mut self) -> Option<&mut LogFile> {
        None
    }

    /// Has one copy of the model learn.
    fn teach(arrivals: &mut Self::Arrivals, model: &mut Self::Model) -> Result<()>;

    /// Adds rows that have been learned to the `metrics`.
    fn judge(arrivals: &mut Self::Arrivals, metrics: &mut Self::Metrics) -> Result<()>;

    /// Empties `arrivals`, whether or not they were learned.
    fn clear(arrivals: &mut Self::Arrivals);
}
