//! The errors of frozen copies on later rows, which set the intervals of a frozen scorer.

use super::Served;
use super::scores::{Scores, WINDOW};
use super::spread::Spread;
use crate::learn::prelude::*;

/// The first copy is taken after so many labels, and the next when there are a quarter more.
const FIRST_COPY: u64 = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stale {
    pub spread: Spread,
    pub scores: Scores,
    /// Of the regressor and of `spread`, which are as old as each other once they are shipped.
    copies: Option<(Box<dyn Learner>, Spread)>,
    /// The number of labels at which they are renewed.
    pub due: u64,
}

impl Stale {
    pub fn new(spread: Spread) -> Self {
        Self { spread, scores: Scores::default(), copies: None, due: FIRST_COPY }
    }

    pub fn bytes(&self) -> usize {
        self.spread.bytes() + self.copies.as_ref().map_or(0, |(a, b)| a.bytes() + b.bytes())
    }

    /// The spread at the end of the last copy's life. Under a trend a copy's errors grow as it
    /// ages, so soon after a renewal `spread` has shrunk below what the scores were measured by.
    pub fn last_spread(&self) -> Option<&Spread> {
        self.copies.as_ref().map(|(_, spread)| spread)
    }

    pub fn renew(&mut self, regressor: &dyn Learner) {
        self.due += (self.due / 4).max(FIRST_COPY);
        self.copies = None;
        if memory::require(regressor.bytes(), String::new).is_ok() {
            self.copies = Some((regressor.freeze(), self.spread.freeze()));
        }
    }

    pub fn widen(&mut self, shape: &Shape) {
        self.copies.take_if(|(regressor, _)| regressor.widen(shape).is_err());
    }

    /// Notes what the copies make of each row.
    pub fn serve(&self, rows: Rows, served: &mut [Served]) -> Result<()> {
        let Some((regressor, spread)) = &self.copies else { return Ok(()) };
        let mut values = vec![0.0; served.len()];
        regressor.predict(Output::Value, rows, &mut values)?;
        for ((served, spread), value) in
            served.iter_mut().zip(spread.predict(rows, &values)?).zip(values)
        {
            served.stale_value = value;
            served.stale_spread = spread;
        }
        Ok(())
    }

    /// Learns from the rows that a copy has served, which come after so many `labels`.
    pub fn learn(&mut self, batch: Batch, served: &[Served], labels: u64) -> Result<()> {
        let mut start = 0;
        for run in served.chunk_by(|a, b| a.had_copy() == b.had_copy()) {
            let values = Vec::from_iter(run.iter().map(|row| row.stale_value));
            if run[0].had_copy() {
                self.spread.step(batch.slice(start..start + run.len()), &values)?;
            }
            start += run.len();
        }
        for ((row, &target), number) in served.iter().zip(batch.targets).zip(labels..) {
            // The window spans about half of the stream, and so several copies.
            let is_sampled = number.is_multiple_of(1 + number / (2 * WINDOW as u64));
            // The first copy of the spread has learned nothing.
            if is_sampled && row.had_copy() && row.labels >= 2.0 * FIRST_COPY as f64 {
                self.scores.push(target - row.stale_value, row.stale_spread);
            }
        }
        Ok(())
    }
}
