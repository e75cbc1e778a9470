//! Least squares over a stream, with forgetting that cannot wind up.

use super::problem::{Problem, Sink};
use super::ranges::Share;
use super::window::Window;
use crate::base::linalg::{QUEUE_ROWS, Ticket};
use crate::data::rows::Dense;
use crate::learn::prelude::*;
use crate::learn::settings::require_moderate;

/// [`Problem`] with the rules for what it forgets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Filter {
    #[serde(rename = "moments")]
    problem: Problem,
    window: Option<Window>,
    alpha: f64,
    forgetting: f64,
    /// What forgetting has left of `alpha`. It is topped up before it falls below half.
    ridge: f64,
    rows: u64,
}

impl Filter {
    /// Refuses parameters that are out of range.
    pub fn check(alpha: f64, forgetting: f64) -> Result<()> {
        use std::ops::Bound::{Excluded, Included};
        require("alpha", alpha, 0.0..)?;
        require_moderate("alpha", alpha)?;
        require("forgetting", forgetting, (Excluded(0.0), Included(1.0)))
    }

    /// A filter that has seen nothing, over `problem` whose ridge is `alpha`.
    pub fn new(
        problem: Problem,
        alpha: f64,
        forgetting: f64,
        window: Option<usize>,
    ) -> Result<Self> {
        let window = window.map(|len| Window::new(len, &problem)).transpose()?;
        Ok(Self { problem, window, alpha, forgetting, ridge: alpha, rows: 0 })
    }

    /// What has been learned.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The penalty on `|w|²` at this moment.
    pub fn ridge(&self) -> f64 {
        self.ridge
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.problem.bytes() + self.window.as_ref().map_or(0, Window::bytes)
    }

    /// Adds a feature that was zero so far. There must be no window.
    pub fn widen(&mut self) {
        self.problem.widen(self.ridge);
    }

    /// Adds such features up to `width`, in the window too.
    pub fn widen_to(&mut self, width: usize) -> Result<()> {
        let old = self.problem.width();
        memory::require(8 * width * width, || format!("least squares on {width} columns"))?;
        self.window.as_mut().map_or(Ok(()), |window| window.widen(old, width))?;
        (old..width).for_each(|_| self.widen());
        Ok(())
    }

    /// See [`Problem::set_ridge_share`].
    pub fn set_ridge_share(&mut self, share: Share) {
        self.problem.set_ridge_share(share, self.ridge);
    }

    /// Changes the forgetting from here on. There must be no window.
    pub fn set_forgetting(&mut self, forgetting: f64) {
        self.forgetting = forgetting;
    }

    /// A copy without the rows of the window.
    pub fn without_window(&self) -> Self {
        Self { problem: self.problem.clone(), window: None, ..*self }
    }

    /// Learns the rows in order. Unless it is empty, `before` receives each one's old predictions.
    pub fn learn(&mut self, batch: Batch, before: &mut [f64]) {
        let sink = &mut before.iter_mut();
        let mut buffer = Vec::new();
        let decay = self.forgetting;
        let ticket = Ticket { decay, predicted: true, ..Ticket::of(1.0) };
        let len = batch.rows.len();
        let mut start = 0;
        while start < len {
            // A run of rows ends where the queue is full, the ridge is due or the window slides.
            let most = if self.window.is_some() {
                1
            } else {
                self.problem.capacity(sink).min(len - start)
            };
            let (count, due) = self.fade_ridge(most);
            let run = batch.slice(start..start + count);
            let rows = run.rows.to_dense(self.problem.width(), &mut buffer);
            let targets = Dense { values: run.targets, width: run.target_len };
            let weights = run.weights.unwrap_or(&const { [1.0; QUEUE_ROWS] }[..count]);
            self.problem.push(rows, targets, weights, ticket, sink);
            (start, self.rows) = (start + count, self.rows + count as u64);
            if due {
                self.set_ridge(self.alpha, sink);
            }
            if let Some(window) = &mut self.window
                && !window.slide(
                    &mut self.problem,
                    (weights[0], rows.values, run.targets),
                    decay,
                    sink,
                )
            {
                window.rebuild(&mut self.problem, self.ridge, decay);
            }
        }
        self.problem.flush(sink);
    }

    /// Fades the ridge for up to `most` rows. Returns how many, and whether a top-up is then due.
    #[inline(never)] // Inlined, the loop keeps its values on the stack.
    fn fade_ridge(&mut self, most: usize) -> (usize, bool) {
        for count in 1..most + 1 {
            self.ridge *= self.forgetting;
            if self.ridge * self.forgetting < 0.5 * self.alpha {
                return (count, true);
            }
        }
        (most, false)
    }

    fn set_ridge(&mut self, ridge: f64, sink: &mut Sink) {
        self.problem.add_ridge(ridge - self.ridge, sink);
        self.ridge = ridge;
    }

    /// Becomes the filter that saw its own rows, and then those that `later` saw after `start`.
    pub fn append(&mut self, later: &Self, start: &Self) -> Result<()> {
        let added = later.rows.saturating_sub(start.rows);
        let fading = self.forgetting.powf(added as f64);
        self.rows += added;
        let period = (0.5f64.ln() / self.forgetting.ln()).abs().floor().max(1.0);
        let ridge = self.alpha * self.forgetting.powf(self.rows as f64 % period);
        if let (Some(window), Some(theirs)) = (&mut self.window, &later.window) {
            window.extend(theirs, start.rows);
            window.rebuild(&mut self.problem, ridge, self.forgetting);
            self.ridge = ridge;
            return Ok(());
        }
        let earlier = std::mem::replace(&mut self.problem, later.problem.clone());
        self.problem.add_all(&earlier, fading);
        // The start is in the sum twice, so taking it out cancels at most one bit.
        self.problem.add_all(&start.problem, -fading);
        self.ridge = later.ridge + fading * (self.ridge - start.ridge);
        self.set_ridge(ridge, &mut Sink::default());
        self.problem.flush(&mut Sink::default());
        if self.problem.is_sound() {
            return Ok(());
        }
        Err(Error::Input("the models did not both go on from this start".into()))
    }
}
