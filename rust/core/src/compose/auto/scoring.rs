//! Scoring rows.

use std::cell::RefCell;

use super::backlog::Chunk;
use super::member::Member;
use super::row::Blended;
use super::{Auto, steady};
use crate::base::simd::Simd;
use crate::dispatch;
use crate::learn::context::{ContextScoring, Joined};
use crate::learn::prelude::*;

/// Rows are scored this many at a time.
const SCORED_ROWS: usize = 256;

#[derive(Default)]
struct Scratch {
    row: Blended,
    chunk: Chunk,
    /// The scores of each kind of steady member, and of the live one.
    steady: [Vec<f64>; steady::TERMS],
    linear: Vec<f64>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Auto {
    /// Writes `output` for each row, and appends any live terms to `notes` if they are wanted.
    pub(super) fn score(
        &self,
        output: Output,
        rows: Rows,
        out: &mut [f64],
        mut notes: Option<&mut Vec<f64>>,
    ) -> Result<()> {
        let units = self.link.units();
        SCRATCH.with_borrow_mut(|scratch| {
            for first in (0..rows.len()).step_by(SCORED_ROWS) {
                let rows = rows.slice(first..rows.len().min(first + SCORED_ROWS));
                self.score_members(None, rows, scratch)?;
                dispatch!(simd => for index in 0..rows.len() {
                    let out = &mut out[(first + index) * units..][..units];
                    self.score_row(simd, scratch, index, rows.row(index), out);
                    self.link.keep_sign(out);
                    if let (Some(notes), Some(_)) = (&mut notes, self.live_part()) {
                        notes.extend(scratch.row.live_terms.as_flattened());
                    }
                });
            }
            Ok::<_, Error>(())
        })?;
        self.link.finish(output, out);
        Ok(())
    }

    fn score_members(&self, context: Option<Row>, rows: Rows, scratch: &mut Scratch) -> Result<()> {
        let Scratch { chunk, steady, linear, .. } = scratch;
        chunk.reset(self.views);
        (0..rows.len()).for_each(|index| chunk.push_row(rows.row(index), self.views));
        for member in self.steady.awake() {
            member.score(context.zip(self.views), chunk, &mut steady[member.kind as usize])?;
        }
        self.live_part()
            .map_or(Ok(()), |live| live.linear.score(context.zip(self.views), chunk, linear))
    }

    #[inline(always)]
    fn score_row<S: Simd>(
        &self,
        simd: S,
        scratch: &mut Scratch,
        index: usize,
        row: Row,
        out: &mut [f64],
    ) {
        let Scratch { row: blended, steady, linear, .. } = scratch;
        let units = out.len();
        let score = |member: &Member, unit| steady[member.kind as usize][index * units + unit];
        blended.blend_steady(&self.steady, &self.link, score);
        let Some(live) = self.live_part() else {
            return blended.write_hedged(simd, &self.steady, &self.link, out);
        };
        let event = self.views.and_then(|views| views.event(row));
        blended.blend_live(
            simd,
            (&self.steady, live, &self.link),
            event,
            &linear[index * units..][..units],
        );
        out.copy_from_slice(&blended.scores);
    }
}

impl ContextScoring for Auto {
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()> {
        let units = self.link.units();
        let (mut joined, mut first) = (Joined::default(), 0);
        SCRATCH.with_borrow_mut(|scratch| {
            while first < rows.len() {
                let own = rows.slice(first..rows.len().min(first + SCORED_ROWS));
                // The live layer follows the keys of the whole row.
                let whole = match self.live_part() {
                    Some(_) => joined.of(context, own, self.views)?,
                    None => own,
                };
                self.score_members(Some(context), own.slice(0..whole.len()), scratch)?;
                dispatch!(simd => for index in 0..whole.len() {
                    let out = &mut out[(first + index) * units..][..units];
                    self.score_row(simd, scratch, index, whole.row(index), out);
                    self.link.keep_sign(out);
                });
                first += whole.len();
            }
            Ok::<_, Error>(())
        })?;
        self.link.finish(output, out);
        Ok(())
    }
}
