//! The sequential stage: new columns, z-scores and the places of dense rows, in stream order.

use std::sync::Arc;

use super::encoded::Encoded;
use super::scores::squared_score;
use super::sinks::{Entries, Unscaled, bounded};
use super::{Encoder, Statistics};
use crate::data::records::Records;

impl Encoder {
    /// The parallel stage, under the current schema.
    #[inline]
    pub fn encode(&self, records: &impl Records, block: &mut Encoded) {
        self.schema.encode(records, block);
    }

    /// Completes a block that [`super::Schema::encode`] began, and learns the encoder's own state
    /// from it. Each row depends only on the records before it; those of weight 0 leave no trace.
    #[inline]
    pub fn commit(&mut self, records: &impl Records, block: &mut Encoded, weights: Option<&[f64]>) {
        match self.history {
            None => self.commit_rows(records, block, weights),
            Some(_) => self.commit_with_history(records, block, weights),
        }
    }

    #[inline]
    pub(super) fn commit_rows(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        weights: Option<&[f64]>,
    ) {
        let counts = |record: usize| weights.is_none_or(|weights| weights[record] > 0.0);
        let grows = block.notes.novel || !block.fields.is_for(&self.schema);
        if grows {
            self.encode_growing(records, block, &counts);
        }
        let columns = self.schema.columns().len();
        if self.statistics.len() < columns {
            self.statistics.resize(columns, Statistics::default());
        }
        if !block.entries.unscaled.is_empty() {
            self.learn_scores(&mut block.entries, weights.filter(|weights| weights.contains(&0.0)));
        }
        for &(_, column) in block.notes.strays.iter().filter(|&&(record, _)| counts(record)) {
            self.statistics[column as usize].strays += 1;
        }
        for record in self.dense_rows(block) {
            self.write_dense(block, record);
            if counts(record) {
                self.places.grant(&block.claims);
                if self.schema.fills_with_means() {
                    self.places.learn_means(block.entries.of_dense_row(record));
                }
            }
        }
        self.learn_names(records, block, counts, grows);
    }

    /// Completes a block for prediction. It must have been encoded with the current schema.
    #[inline]
    pub fn fill(&self, records: &impl Records, block: &mut Encoded) {
        if self.has_history() {
            self.write_with_history(records, block);
        }
        self.fill_rows(block);
    }

    #[inline]
    pub(super) fn fill_rows(&self, block: &mut Encoded) {
        let squared_score = |number: &Unscaled| self.squared_score(number.column, number.value);
        block.entries.set_scores(self.schema.is_dense(), squared_score);
        for record in self.dense_rows(block) {
            self.write_dense(block, record);
        }
    }

    /// The signed square of a value's z-score in its column.
    #[inline(always)]
    pub(super) fn squared_score(&self, column: u32, value: f64) -> f64 {
        let loosely = self.schema.clips_loosely();
        let statistics = self.statistics.get(column as usize);
        statistics.map_or(0.0, |known| squared_score(&known.moments, value, loosely))
    }

    /// Both stages, for prediction.
    #[inline]
    pub fn transform(&self, records: &impl Records, block: &mut Encoded) {
        self.schema.encode(records, block);
        self.fill(records, block);
    }

    /// Both stages, for learning. History is only read: [`Self::observe`] goes between the two.
    #[inline]
    pub fn learn(&mut self, records: &impl Records, block: &mut Encoded, weights: Option<&[f64]>) {
        self.schema.encode(records, block);
        self.commit(records, block, weights);
    }

    /// Takes in the columns and dense places of `sample`, but no statistics, so that copies of
    /// this encoder which learn from different shards can be merged.
    pub fn prime(&mut self, sample: &impl Records) {
        let statistics = self.statistics.clone();
        self.learn(sample, &mut Encoded::default(), None);
        self.statistics = statistics;
    }

    /// Encodes the block again, letting each record change the schema for those after it.
    #[cold]
    fn encode_growing(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        counts: &dyn Fn(usize) -> bool,
    ) {
        block.begin(&self.schema, records);
        for record in 0..records.len() {
            block.notes.novel = false;
            self.schema.write_row(records, record, block);
            if !(block.notes.novel && counts(record)) {
                continue;
            }
            block.truncate(record);
            let schema = Arc::make_mut(&mut self.schema);
            let growth = match schema.grow(records, record, &block.fields.list) {
                Ok(growth) => growth,
                Err(cause) => {
                    block.refuse(record, cause);
                    continue;
                }
            };
            block.fields.update(schema, records, &mut growth.fields.iter().copied());
            schema.write_row(records, record, block);
            if block.refused().last().is_some_and(|refusal| refusal.record == record) {
                let fields = schema.undo(growth);
                block.fields.update(schema, records, &mut fields.into_iter());
            }
        }
    }

    /// `weights` are given only if some are zero.
    fn learn_scores(&mut self, entries: &mut Entries, weights: Option<&[f64]>) {
        let (statistics, loosely) = (&mut self.statistics[..], self.schema.clips_loosely());
        let is_dense = self.schema.is_dense();
        let mut score = |number: &Unscaled, counts: bool| {
            let moments = &mut statistics[number.column as usize].moments;
            let squared = squared_score(moments, number.value, loosely);
            if counts {
                moments.add(number.value, 1.0);
            }
            squared
        };
        let Some(weights) = weights else {
            return entries.set_scores(is_dense, |number| score(number, true));
        };
        let (starts, mut record) = (std::mem::take(&mut entries.starts), 0);
        entries.set_scores(is_dense, |number| {
            while starts[record + 1] <= number.entry {
                record += 1;
            }
            score(number, weights[record] > 0.0)
        });
        entries.starts = starts;
    }

    /// Sizes the dense rows, and returns their numbers: none if rows are sparse.
    #[inline]
    fn dense_rows(&self, block: &mut Encoded) -> std::ops::Range<usize> {
        block.width = self.schema.declared.geometry.width();
        let rows = if block.width > 0 { block.entries.starts.len() - 1 } else { 0 };
        block.dense.resize(rows * block.width, 0.0);
        0..rows
    }

    fn write_dense(&self, block: &mut Encoded, record: usize) {
        let row = &mut block.dense[record * block.width..][..block.width];
        self.places.write(&self.schema, block.entries.of_dense_row(record), row, &mut block.claims);
    }
}

impl Entries {
    /// Fills in each z-score from its signed square, and then the products that hold one.
    #[inline(always)]
    fn set_scores(&mut self, is_dense: bool, mut squared_score: impl FnMut(&Unscaled) -> f64) {
        if is_dense {
            let entries = &mut self.dense;
            for number in &self.unscaled {
                let squared = squared_score(number);
                entries[number.entry as usize].value = squared.abs().sqrt().copysign(squared);
            }
            for &(product, factor) in &self.factors {
                let value = entries[product as usize].value * entries[factor as usize].value;
                entries[product as usize].value = bounded(value);
            }
            return;
        }
        let values = &mut self.values[..];
        for number in &self.unscaled {
            let squared = squared_score(number) as f32;
            values[number.entry as usize] = squared.abs().sqrt().copysign(squared);
        }
        for &(product, factor) in &self.factors {
            let value = f64::from(values[product as usize]) * f64::from(values[factor as usize]);
            values[product as usize] = bounded(value) as f32;
        }
    }
}
