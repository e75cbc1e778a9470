//! The latest rows, kept so that each can be taken out again.

use serde::{Deserialize, Serialize};

use super::moments::{Moments, Sink};
use crate::table::Table;
use crate::{Error, Result};

/// Taking a row out cancels digits. Once this little is left of anything, the sums are redone.
const LEAST_LEFT: f64 = 1e-4;

/// A ring of rows, each its weight, features and targets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Window {
    len: usize,
    rows: Table<f64>,
    /// How many rows have entered.
    entered: u64,
    /// The largest total weight and energies since the sums were last redone, after forgetting.
    peaks: Vec<f64>,
}

impl Window {
    /// Room for `len` rows of `moments`.
    pub fn new(len: usize, moments: &Moments) -> Result<Self> {
        let rows = Table::zeros(&[len, 1 + moments.width() + moments.targets()])
            .map_err(|error| Error::TooLarge(format!("{error}, or a shorter window")))?;
        Ok(Self { len, rows, entered: 0, peaks: vec![0.0; 1 + moments.energy().len()] })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    fn place(&self, number: u64) -> std::ops::Range<usize> {
        let (pitch, slot) = (self.rows.len() / self.len, (number % self.len as u64) as usize);
        slot * pitch..(slot + 1) * pitch
    }

    fn kept(&self) -> std::ops::Range<u64> {
        self.entered.saturating_sub(self.len as u64)..self.entered
    }

    /// Keeps the row that `moments` has just been given, and takes the oldest out of it.
    /// Returns whether `moments` is still accurate; if not, call [`Self::rebuild`].
    pub fn slide(
        &mut self,
        moments: &mut Moments,
        (weight, x, y): (f64, &[f64], &[f64]),
        decay: f64,
        sink: &mut Sink,
    ) -> bool {
        let place = self.place(self.entered);
        self.peaks[0] = moments.total_weight().max(decay * self.peaks[0]);
        for (peak, energy) in self.peaks[1..].iter_mut().zip(moments.energy()) {
            *peak = energy.max(decay * *peak);
        }
        let (old_weight, old) = self.rows[place.clone()].split_at_mut(1);
        let (old_x, old_y) = old.split_at_mut(x.len());
        let mut accurate = true;
        if self.entered >= self.len as u64 {
            let leaving = old_weight[0] * decay.powi(self.len as i32);
            let fell = |(now, peak): (&f64, &f64)| *now < LEAST_LEFT * peak;
            moments.push_weighted(old_x, old_y, -leaving, sink);
            accurate = moments.flush(sink) > LEAST_LEFT
                && place.start != 0
                && moments.total_weight() > LEAST_LEFT * self.peaks[0]
                && !moments.energy().iter().zip(&self.peaks[1..]).any(fell);
        }
        old_weight[0] = weight;
        old_x.copy_from_slice(x);
        old_y.copy_from_slice(y);
        self.entered += 1;
        accurate
    }

    /// Lets the rows of `later`, from number `first` on, follow these.
    pub fn extend(&mut self, later: &Self, first: u64) {
        for number in later.kept().filter(|&number| number >= first) {
            let place = self.place(self.entered + number - first);
            self.rows[place].copy_from_slice(&later.rows[later.place(number)]);
        }
        self.entered += later.entered.saturating_sub(first);
    }

    /// Makes `moments` anew from the kept rows.
    pub fn rebuild(&mut self, moments: &mut Moments, ridge: f64, decay: f64) {
        moments.reset(ridge);
        self.peaks.fill(0.0);
        let mut fading = 1.0;
        for number in self.kept().rev() {
            let row = &self.rows[self.place(number)];
            let (x, y) = row[1..].split_at(moments.width());
            if fading * row[0] > 0.0 {
                moments.push_weighted(x, y, fading * row[0], &mut Sink::default());
            }
            fading *= decay;
        }
        moments.flush(&mut Sink::default());
    }
}
