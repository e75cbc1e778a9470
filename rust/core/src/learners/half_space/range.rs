//! The range of each column over the last window or two.

use serde::{Deserialize, Serialize};

/// The least and the greatest value.
pub type Span = (f64, f64);
const EMPTY: Span = (f64::MAX, f64::MIN);
/// A value counts as at most this many ranges away, and as this many from a constant.
const FURTHEST: f64 = 1e6;
const FROM_CONSTANT: f64 = 25.0;
/// One range away divides a point's density by one more than this.
const STEEPNESS: f64 = 4.0;
/// This part of a range outside it is free, so that a column that climbs is not left behind.
const SLACK: f64 = 0.05;
/// A column is on the move if less than this part of two windows' ranges overlap.
const LEAST_OVERLAP: f64 = 0.1;

#[derive(Clone, Serialize, Deserialize)]
pub struct RecentRange {
    /// Over the last window and the open one.
    spans: Vec<Span>,
    /// Over the last window alone, and whether that had moved on from the one before.
    last: Vec<(Span, bool)>,
    /// Over the open window alone, which has had so many `rows`.
    open: Vec<Span>,
    rows: u64,
}

impl RecentRange {
    pub fn new(width: usize) -> Self {
        Self {
            spans: vec![EMPTY; width],
            last: vec![(EMPTY, false); width],
            open: vec![EMPTY; width],
            rows: 0,
        }
    }

    pub fn widen(&mut self, width: usize) {
        self.spans.resize(width, EMPTY);
        self.last.resize(width, (EMPTY, false));
        self.open.resize(width, EMPTY);
    }

    pub fn bytes(&self) -> usize {
        2 * size_of_val(&self.spans[..]) + size_of_val(&self.last[..])
    }

    /// The columns that are worth cutting, with their ranges. A constant is not, nor is a clock or a
    /// counter, whose next rows will all lie elsewhere.
    pub fn steady_columns(&self) -> impl Iterator<Item = (u32, Span)> {
        let columns = (0..).zip(&self.spans).zip(&self.last);
        let steady = columns.filter(|((_, (low, high)), (_, is_moving))| low < high && !is_moving);
        steady.map(|((column, &span), _)| (column, span))
    }

    #[cold]
    fn end_window(&mut self) {
        for (last, &(low, high)) in self.last.iter_mut().zip(&self.open) {
            let (last_low, last_high) = last.0;
            let overlap = high.min(last_high) - low.max(last_low);
            let both_vary = low < high && last_low < last_high;
            let narrower = (high - low).min(last_high - last_low);
            *last = ((low, high), both_vary && overlap < LEAST_OVERLAP * narrower);
        }
        self.spans.copy_from_slice(&self.open);
        self.open.fill(EMPTY);
        self.rows = 0;
    }

    /// Takes a point, whose missing values change nothing.
    #[inline]
    pub fn add(&mut self, point: &[f64], window: u64) {
        if self.rows > window {
            self.end_window();
        }
        self.rows += 1;
        for spans in [&mut self.spans, &mut self.open] {
            for ((low, high), &value) in spans.iter_mut().zip(point) {
                *low = if value < *low { value } else { *low };
                *high = if value > *high { value } else { *high };
            }
        }
    }

    /// What a point's score loses for lying outside. Trees cannot tell how far out it is, and among
    /// many columns, most never look at the one that is.
    #[inline]
    pub fn penalty(&self, point: &[f64]) -> f64 {
        let mut penalty = 0.0;
        for (&(low, high), &value) in self.spans.iter().zip(point) {
            if (value < low) | (value > high) && low <= high {
                let gap = (low - value).max(value - high);
                let ranges = if low < high { gap / (high - low) } else { FROM_CONSTANT };
                penalty += (STEEPNESS * (ranges - SLACK).clamp(0.0, FURTHEST)).ln_1p();
            }
        }
        penalty
    }
}
