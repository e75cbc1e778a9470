//! The latest rows, kept so that each can be taken out again.

use serde::{Deserialize, Serialize};

use super::problem::{Problem, Sink};
use crate::base::simd::LANES;
use crate::base::table::Table;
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
    /// An empty ring for `len` rows of `problem`.
    pub fn new(len: usize, problem: &Problem) -> Result<Self> {
        let rows = Table::zeros(&[len, 1 + problem.width() + problem.targets()])
            .map_err(|error| Error::TooLarge(format!("{error}, or a shorter window")))?;
        Ok(Self { len, rows, entered: 0, peaks: vec![0.0; 1 + problem.energy().len()] })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    /// Puts zeros between the `from` features of each row and its targets, up to `to` features.
    pub fn widen(&mut self, from: usize, to: usize) -> Result<()> {
        let pitch = self.rows.len() / self.len;
        let added = to - from;
        self.rows.widen(pitch, pitch + added)?;
        for row in self.rows.chunks_exact_mut(pitch + added) {
            row[1 + from..].rotate_right(added);
        }
        // Peaks are laid out like the energies, whose features fill whole vectors.
        let end = 1 + from.next_multiple_of(LANES);
        let new_end = 1 + to.next_multiple_of(LANES);
        self.peaks.splice(end..end, vec![0.0; new_end - end]);
        Ok(())
    }

    fn place(&self, number: u64) -> std::ops::Range<usize> {
        let pitch = self.rows.len() / self.len;
        let row = (number % self.len as u64) as usize;
        row * pitch..(row + 1) * pitch
    }

    fn held(&self) -> std::ops::Range<u64> {
        self.entered.saturating_sub(self.len as u64)..self.entered
    }

    /// Keeps the row that `problem` has just been given, and takes the oldest out of it.
    /// Returns whether `problem` is still accurate; if not, call [`Self::rebuild`].
    pub fn slide(
        &mut self,
        problem: &mut Problem,
        (weight, x, y): (f64, &[f64], &[f64]),
        decay: f64,
        sink: &mut Sink,
    ) -> bool {
        let place = self.place(self.entered);
        self.peaks[0] = problem.total_weight().max(decay * self.peaks[0]);
        for (peak, energy) in self.peaks[1..].iter_mut().zip(problem.energy()) {
            *peak = energy.max(decay * *peak);
        }
        let (old_weight, old) = self.rows[place.clone()].split_at_mut(1);
        let (old_x, old_y) = old.split_at_mut(x.len());
        let mut accurate = true;
        if self.entered >= self.len as u64 {
            let leaving = old_weight[0] * decay.powi(self.len as i32);
            let fell = |(now, peak): (&f64, &f64)| *now < LEAST_LEFT * peak;
            problem.push_weighted(old_x, old_y, -leaving, sink);
            accurate = problem.flush(sink) > LEAST_LEFT
                && place.start != 0
                && problem.total_weight() > LEAST_LEFT * self.peaks[0]
                && !problem.energy().iter().zip(&self.peaks[1..]).any(fell);
        }
        old_weight[0] = weight;
        old_x.copy_from_slice(x);
        old_y.copy_from_slice(y);
        self.entered += 1;
        accurate
    }

    /// Lets the rows of `later`, from number `first` on, follow these.
    pub fn extend(&mut self, later: &Self, first: u64) {
        for number in later.held().filter(|&number| number >= first) {
            let place = self.place(self.entered + number - first);
            self.rows[place].copy_from_slice(&later.rows[later.place(number)]);
        }
        self.entered += later.entered.saturating_sub(first);
    }

    /// Makes `problem` anew from the kept rows.
    pub fn rebuild(&mut self, problem: &mut Problem, ridge: f64, decay: f64) {
        problem.reset(ridge);
        self.peaks.fill(0.0);
        let mut fading = 1.0;
        for number in self.held().rev() {
            let row = &self.rows[self.place(number)];
            let (x, y) = row[1..].split_at(problem.width());
            if fading * row[0] > 0.0 {
                problem.push_weighted(x, y, fading * row[0], &mut Sink::default());
            }
            fading *= decay;
        }
        problem.flush(&mut Sink::default());
    }
}
