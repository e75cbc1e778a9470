//! How an ensemble makes a member.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::base::table::MAX_TABLE_BYTES;
use crate::data::label::Label;
use crate::learn::learner::{Call, Learner, Output};
use crate::learn::settings::{Checked, Shape, Spec};
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    member: Checked,
    shape: Shape,
    /// In slot order.
    pub labels: Vec<Label>,
    seed: u64,
}

impl Recipe {
    pub fn new(member: &Checked, shape: &Shape, seed: u64) -> Result<Self> {
        // A seed of the member's own would make all members start alike.
        let mut spec = member.spec.clone();
        if let Some(random_state) = spec.params.get_mut("random_state") {
            random_state.take();
        }
        Ok(Self { member: spec.try_into()?, shape: shape.clone(), labels: Vec::new(), seed })
    }

    pub fn spec(&self) -> &Spec {
        &self.member.spec
    }

    /// What a member's step reports.
    pub fn output(&self) -> Output {
        Output::of_step(&*self.member.settings)
    }

    /// The number of class slots.
    pub fn classes(&self) -> usize {
        self.labels.len().max(2)
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The key of a member's draws.
    pub fn key(&self, index: usize) -> u64 {
        xxh3_64_with_seed(&(index as u64).to_le_bytes(), self.seed)
    }

    /// A member that knows the classes and has learned nothing.
    pub fn build(&self, index: usize, generation: u64) -> Result<Box<dyn Learner>> {
        let seed = xxh3_64_with_seed(&generation.to_le_bytes(), self.key(index));
        let mut member = self.member.settings.build(&self.shape, seed >> 33)?;
        self.labels.iter().enumerate().for_each(|(slot, label)| member.add_class(slot, label));
        Ok(member)
    }

    /// The first `count` members.
    pub fn build_all(&self, count: usize) -> Result<Vec<Box<dyn Learner>>> {
        let first = self.build(0, 0)?;
        if first.takes_whole(Call::PartialFit) {
            return Err(Error::Parameter(format!(
                "estimator must learn row by row, and {} does not; try an SGD or AdaGrad learner",
                self.spec().name
            )));
        }
        first.check_stream()?;
        check_size(count, first.bytes())?;
        [Ok(first)].into_iter().chain((1..count).map(|index| self.build(index, 0))).collect()
    }

    /// Refuses `classes` classes for `count` members like `member`.
    pub fn check_classes(
        &self,
        member: &dyn Learner,
        count: usize,
        classes: usize,
        call: Call,
    ) -> Result<()> {
        member.check_classes(classes, call)?;
        if classes <= self.classes() {
            return Ok(());
        }
        check_size(count, member.bytes() / self.classes() * classes)
    }
}

fn check_size(count: usize, bytes: usize) -> Result<()> {
    if count.saturating_mul(bytes) <= MAX_TABLE_BYTES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "{count} members of {} MiB each are past the limit of {} GiB; \
         lower n_estimators, or use fewer features or bits",
        bytes >> 20,
        MAX_TABLE_BYTES >> 30
    )))
}
