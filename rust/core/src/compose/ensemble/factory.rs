//! How an ensemble makes a member.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::learn::prelude::*;
use crate::learn::settings::{Checked, Spec};

#[derive(Clone, Serialize, Deserialize)]
pub struct MemberFactory {
    member: Checked,
    shape: Shape,
    /// In slot order.
    pub labels: Vec<Label>,
    seed: u64,
}

impl MemberFactory {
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
        let mut member = self.member.build(&self.shape, seed >> 33)?;
        for (slot, label) in self.labels.iter().enumerate() {
            member.add_class(slot, label)?;
        }
        Ok(member)
    }

    /// The first `count` members.
    pub fn build_all(&self, count: usize) -> Result<Vec<Box<dyn Learner>>> {
        let first = self.build(0, 0)?;
        let bytes = first.bytes().saturating_mul(count);
        let members = || format!("an ensemble with n_estimators={count}");
        memory::check_limit(bytes, members)?;
        memory::require(bytes, members)?;
        [Ok(first)].into_iter().chain((1..count).map(|index| self.build(index, 0))).collect()
    }

    /// Widens `members`, and those that it builds from now on.
    pub fn widen<'a>(
        &mut self,
        mut members: impl Iterator<Item = &'a mut Box<dyn Learner>>,
        shape: &Shape,
    ) -> Result<()> {
        self.shape = shape.clone();
        members.try_for_each(|member| member.widen(shape))
    }

    /// Announces a class to each of `members`, or to none.
    pub fn add_class(
        &mut self,
        members: Vec<&mut dyn Learner>,
        slot: usize,
        label: &Label,
    ) -> Result<()> {
        // A member grows by filling a new table, which may be larger than it needs yet.
        let mut bytes = 0;
        for member in members.iter().filter(|_| slot >= 2) {
            bytes = member.bytes_with_classes(slot + 1)?.saturating_mul(2).saturating_add(bytes);
        }
        memory::require(bytes, || format!("an ensemble of {} classes", slot + 1))?;
        members.into_iter().try_for_each(|member| member.add_class(slot, label))?;
        self.labels.push(label.clone());
        Ok(())
    }
}
