//! Noticing a log that was written before its last labels had come.

use onepass_core::stored_as;

use crate::driver::labels::LabelColumns;

/// A complete log lacks so many labels past its latest one about once in a thousand times.
const MOST_MISSING: f64 = 7.0;

/// How long the labels with a time of their own took, and when the log and they end.
#[derive(Default)]
pub struct Waits {
    count: f64,
    total: f64,
    /// The times of the first and the last row.
    span: Option<[f64; 2]>,
    last_arrival: Option<f64>,
}

stored_as!(Waits {
    "count" => count, "total" => total, "span" => span, "last_arrival" => last_arrival,
});

impl Waits {
    /// Adds the good `records` of a block.
    pub fn add(&mut self, labels: &LabelColumns, records: &[u32]) {
        for &record in records.iter().filter(|_| !labels.arrivals.is_empty()) {
            let now = labels.times[record as usize].now;
            let [_, last] = self.span.get_or_insert([now; 2]);
            *last = last.max(now);
            if let Some(arrival) = labels.arrivals[record as usize] {
                self.count += 1.0;
                self.total += (arrival - now).max(0.0);
                self.last_arrival = Some(self.last_arrival.unwrap_or(arrival).max(arrival));
            }
        }
    }

    /// A note if the labels stop too soon after the rows. By Little's law, as many are under way at
    /// a moment as their total wait is times the log's span.
    pub fn note(&self) -> Option<String> {
        let [first, last] = self.span.filter(|[first, last]| last > first)?;
        let beyond = (self.last_arrival? - last).max(0.0);
        let missing = (self.total - self.count * beyond) / (last - first);
        let note = "the labels' times stop too soon after the last row for how long labels take, \
                    so the latest rows lack labels that were still to come, and teach too low a \
                    rate; write each row to the log only once its delay is over";
        (missing > MOST_MISSING).then(|| note.into())
    }
}
