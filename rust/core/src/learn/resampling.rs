//! Learning each row of a batch a number of times, as the member of an ensemble does.

use crate::Result;
use crate::data::batch::Batch;
use crate::learn::learner::{Learner, Output};

/// The most steps that one row takes, so that a huge count costs bounded time.
pub const MAX_REPEATS: usize = 100;

/// A batch whose rows are each learned a number of times.
pub struct ResampledBatch<'a> {
    /// The examples.
    pub batch: Batch<'a>,
    /// How often each is learned: a whole number, which may be 0.
    pub repeats: &'a [f64],
    /// The learner's [`Output::of_step`].
    pub output: Output,
    /// Unless empty, receives each row's prediction from before it was learned.
    pub before: &'a mut [f64],
    /// Unless empty, receives each row's prediction from right after it was learned.
    pub after: &'a mut [f64],
}

impl<'a> ResampledBatch<'a> {
    /// A plain step, for a learner that takes rows past the end of the repeats once.
    pub fn once(batch: Batch<'a>, output: Output, before: &'a mut [f64]) -> Self {
        Self { batch, repeats: &[], output, before, after: &mut [] }
    }
}

/// Has a quicker way through a [`ResampledBatch`] than a call per step.
/// It makes bagging and boosting 1.2 to 2.6 times as fast.
pub trait Resampling {
    /// Learns the rows in order.
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()>;
}

impl dyn Learner {
    /// [`Resampling::step_resampled`], for any learner.
    pub fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        if let Some(own) = self.ability_mut::<dyn Resampling>() {
            return own.step_resampled(resampled);
        }
        let ResampledBatch { batch, repeats, output, before, after } = resampled;
        let columns = self.columns(output);
        let mut befores = before.chunks_mut(columns);
        let mut afters = after.chunks_mut(columns);
        for (index, &repeats) in repeats.iter().enumerate() {
            let example = batch.slice(index..index + 1);
            let before = befores.next().unwrap_or_default();
            if repeats > 0.0 {
                self.step(example, before)?;
            } else if !before.is_empty() {
                self.predict(output, example.rows, before)?;
            }
            for _ in 1..MAX_REPEATS.min(repeats as usize) {
                self.step(example, &mut [])?;
            }
            match afters.next() {
                Some(after) if repeats == 0.0 && !before.is_empty() => {
                    after.copy_from_slice(before)
                }
                Some(after) => self.predict(output, example.rows, after)?,
                None => {}
            }
        }
        Ok(())
    }
}
