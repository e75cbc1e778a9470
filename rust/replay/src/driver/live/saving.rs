//! The file of a [`Live`]: its model, what is waiting, and its metrics.

use std::borrow::Cow;

use onepass_core::base::store::Stored;
use onepass_core::encode::Encoder;
use onepass_core::model::bandit::Bandit;
use onepass_core::model::pipeline::Pipeline;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ledger::Ledger;
use super::{Choosing, Job, Live, Predicting};

const NOUN: &str = "live model";

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Saved<'a, J: Job> {
    model: Cow<'a, J::Model>,
    ledger: Ledger<J>,
    metrics: Cow<'a, J::Metrics>,
}

impl<J: Job> Serialize for Live<J> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.with_state(Ledger::snapshot, |model, ledger, metrics| {
            let (model, metrics) = (Cow::Borrowed(model), Cow::Borrowed(metrics));
            Saved { model, ledger, metrics }.serialize(out)
        })
    }
}

impl<'de, J: Job> Deserialize<'de> for Live<J> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Saved { model, ledger, metrics } = Saved::<J>::deserialize(input)?;
        Self::of(model.into_owned(), ledger, metrics.into_owned()).map_err(D::Error::custom)
    }
}

impl<J: Job> Stored for Live<J> {
    const SIGNATURE: [u8; 8] = J::SIGNATURE;
    const NOUN: &'static str = NOUN;
}

/// The parts of such a file that scoring needs.
#[derive(Serialize, Deserialize)]
pub struct SavedModel {
    model: Pipeline,
    ledger: SavedLedger,
}

#[derive(Serialize, Deserialize)]
struct SavedLedger {
    job: SavedJob,
}

#[derive(Serialize, Deserialize)]
struct SavedJob {
    encoder: Encoder,
}

impl Stored for SavedModel {
    const SIGNATURE: [u8; 8] = Predicting::SIGNATURE;
    const NOUN: &'static str = NOUN;
}

impl From<SavedModel> for Pipeline {
    fn from(SavedModel { model, ledger }: SavedModel) -> Self {
        Self { encoder: Some(ledger.job.encoder), ..model }
    }
}

/// The same for a bandit.
#[derive(Serialize, Deserialize)]
pub struct SavedBandit {
    /// What has been learned.
    pub model: Bandit,
}

impl Stored for SavedBandit {
    const SIGNATURE: [u8; 8] = Choosing::SIGNATURE;
    const NOUN: &'static str = NOUN;
}
