//! A count per class, categorical column and code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::LogProduct;
use super::schema::code;
use crate::base::table::widen_rows;
use crate::learn::merge::Merge;

/// Codes below this index an array. Larger ones take memory only when they occur.
const COMMON_CODES: u32 = 1024;
const BYTES_PER_RARE_CODE: usize = 24;

/// The counts of one column in one class.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    /// The weight of the rows in which the column was not missing.
    pub total: f64,
    common: Vec<f64>,
    rare: BTreeMap<u32, f64>,
}

impl Counts {
    #[inline(always)]
    pub fn of(&self, code: u32) -> f64 {
        match self.common.get(code as usize) {
            Some(&count) => count,
            None => self.rare.get(&code).copied().unwrap_or(0.0),
        }
    }

    /// Returns the bytes by which it grew.
    #[inline(always)]
    fn add(&mut self, code: u32, weight: f64) -> usize {
        self.total += weight;
        let Some(count) = self.common.get_mut(code as usize) else {
            return self.add_beyond(code, weight);
        };
        *count += weight;
        0
    }

    #[cold]
    fn add_beyond(&mut self, code: u32, weight: f64) -> usize {
        let bytes = self.bytes();
        if code < COMMON_CODES {
            self.common.resize((code as usize + 1).next_power_of_two(), 0.0);
            self.common[code as usize] = weight;
        } else {
            *self.rare.entry(code).or_default() += weight;
        }
        self.bytes() - bytes
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.common[..]) + self.rare.len() * BYTES_PER_RARE_CODE
    }

    fn entries(&self) -> impl Iterator<Item = (u32, f64)> {
        let rare = self.rare.iter().map(|(&code, &count)| (code, count));
        (0..).zip(self.common.iter().copied()).chain(rare).filter(|&(_, count)| count != 0.0)
    }
}

/// Columns are numbered among the categorical ones.
#[derive(Clone, Serialize, Deserialize)]
pub struct Categories {
    /// For each column, one more than its largest code.
    pub sizes: Vec<u32>,
    /// By class, then column.
    counts: Vec<Counts>,
    grown_bytes: usize,
}

impl Categories {
    pub fn new(sizes: Vec<u32>, classes: usize) -> Self {
        Self { counts: vec![Counts::default(); classes * sizes.len()], sizes, grown_bytes: 0 }
    }

    pub fn bytes_per_class(columns: usize) -> usize {
        columns * size_of::<Counts>()
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        size_of_val(&self.counts[..]) + self.grown_bytes
    }

    pub fn add_class(&mut self) {
        self.counts.resize(self.counts.len() + self.sizes.len(), Counts::default());
    }

    pub fn widen(&mut self, columns: usize, classes: usize) {
        widen_rows(&mut self.counts, classes, columns, Counts::default());
        self.sizes.resize(columns, 0);
    }

    pub fn counts(&self, class: usize, column: usize) -> &Counts {
        &self.counts[class * self.sizes.len() + column]
    }

    /// The codes of `column` that have at least this `weight` over all classes, ascending.
    pub fn codes_of_at_least(&self, column: usize, weight: f64) -> Vec<u32> {
        let mut common = vec![0.0; self.sizes[column].min(COMMON_CODES) as usize];
        let mut rare = BTreeMap::new();
        for counts in self.counts.iter().skip(column).step_by(self.sizes.len()) {
            common.iter_mut().zip(&counts.common).for_each(|(sum, count)| *sum += count);
            counts.rare.iter().for_each(|(&code, count)| *rare.entry(code).or_default() += count);
        }
        let all = (0..).zip(common).chain(rare);
        all.filter(|&(_, sum)| sum >= weight).map(|(code, _)| code).collect()
    }

    /// `columns` says where in `row` each column is.
    pub fn learn(&mut self, row: &[f64], columns: &[usize], class: usize, weight: f64) {
        let own = &mut self.counts[class * columns.len()..];
        for ((&column, size), counts) in columns.iter().zip(&mut self.sizes).zip(own) {
            if let Some(code) = code(row[column]) {
                *size = (code + 1).max(*size);
                self.grown_bytes += counts.add(code, weight);
            }
        }
    }

    /// Adds each class's log-likelihood to `out`. A code past the largest so far says nothing.
    pub fn add_log_likelihood(&self, row: &[f64], columns: &[usize], alpha: f64, out: &mut [f64]) {
        for (own, out) in self.counts.chunks_exact(columns.len()).zip(out) {
            let mut likelihood = LogProduct::ONE;
            for ((&column, &size), counts) in columns.iter().zip(&self.sizes).zip(own) {
                let value = row[column];
                let size = f64::from(size);
                if value >= 0.0 && value < size {
                    let count = counts.of(value as u32);
                    likelihood.times((count + alpha) / (counts.total + alpha * size));
                }
            }
            *out += likelihood.ln();
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        for (size, &other) in self.sizes.iter_mut().zip(&merge.other.sizes) {
            *size = other.max(*size);
        }
        let others = merge.other.counts.iter().zip(&merge.start.counts);
        for (counts, (other, start)) in self.counts.iter_mut().zip(others) {
            for (code, count) in other.entries() {
                self.grown_bytes += counts.add(code, (count - start.of(code)).max(0.0));
            }
        }
    }

    pub fn reorder(&mut self, order: &[usize]) {
        let pitch = self.counts.len();
        crate::learn::merge::reorder(&mut self.counts, order, self.sizes.len(), pitch);
    }
}
