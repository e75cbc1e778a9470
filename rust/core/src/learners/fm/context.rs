//! Scoring rows that share a context.

use super::unit::Sums;
use super::{Machine, SCRATCH, Scratch};
use crate::dispatch;
use crate::learn::context::ContextScoring;
use crate::learn::prelude::*;

impl ContextScoring for Machine {
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()> {
        let units = self.units.len();
        let mut own_sums = Sums::default();
        SCRATCH.with_borrow_mut(|scratch| {
            self.score_alone(context, scratch);
            let Scratch { entries, sums, scores: shared } = scratch;
            let mut scores = shared.clone();
            dispatch!(simd => for index in 0..rows.len() {
                if index + 2 < rows.len() {
                    self.features.prefetch(rows.row(index + 2));
                }
                self.features.read(rows.row(index), self.geometry.fields, entries);
                for (at, unit) in self.units.iter().enumerate() {
                    let added = unit.added_score(simd, self.geometry, entries, &sums[at], &mut own_sums);
                    scores[at] = shared[at] + f64::from(added);
                }
                self.report(&scores, &mut out[index * units..]);
            })
        });
        self.link.finish(output, out);
        Ok(())
    }
}
