//! Learning from a batch, and fitting by batches drawn at random.

use super::centres::Centres;
use super::settings::{Seeding, Tries};
use super::{KMeans, seeding};
use crate::base::parallel;
use crate::base::random::Random;
use crate::base::table::Table;
use crate::data::batch::Batch;
use crate::data::dataset::Dataset;
use crate::learners::minibatch::{Centroid, Feed, Patience, Sample};
use crate::{Error, Result};

/// A thread is worth starting for about this many products of a value and a centre.
const WORK_PER_THREAD: usize = 1 << 24;
/// Inertia is summed by runs of this many rows, so that it is the same at any thread count.
const RUN_ROWS: usize = 2048;

impl KMeans {
    pub(super) fn partial_fit(&mut self, data: &Dataset) -> Result<()> {
        let feed = Feed::whole(data)?;
        if feed.weights().map_or(feed.is_empty(), |weights| weights.iter().all(|&w| w == 0.0)) {
            return Ok(());
        }
        let mut random = Random::new(self.seed, self.steps);
        if !self.seeded {
            self.check_enough(feed)?;
            self.start(data, 1, &mut random)?;
        }
        let mut labels = Table::zeros(&[feed.len()])?;
        label(&self.centres, feed, &mut labels, false)?;
        self.update(feed, &labels, &mut random)?;
        (self.labels, self.inertia) = (None, None);
        if self.settings.compute_labels {
            self.inertia = Some(label(&self.centres, feed, &mut labels, true)?);
            self.labels = Some(labels);
        }
        Ok(())
    }

    pub(super) fn fit(&mut self, data: &Dataset) -> Result<()> {
        let feed = Feed::whole(data)?;
        self.check_enough(feed)?;
        let len = feed.len();
        let settings = self.settings.clone();
        let size = settings.batch_size.min(len);
        let mut random = Random::new(self.seed, 0);
        if !self.seeded {
            let tries = match (settings.n_init, settings.seeding()) {
                (Tries::Count(count), _) => count,
                (Tries::Auto(_), Seeding::Random) => 3,
                (Tries::Auto(_), _) => 1,
            };
            self.start(data, tries, &mut random)?;
        }
        let width = self.centres.width();
        let tolerance =
            if settings.tol > 0.0 { settings.tol * mean_variance(feed, width)? } else { 0.0 };
        let smoothing = 2.0 * size as f64 / (len + 1) as f64;
        let mut patience = Patience::new(smoothing, settings.max_no_improvement);
        let draws = Draws::new(data);
        let mut sample = Sample::default();
        let mut labels = vec![0; size];
        let mut cost = 0.0;
        for step in 0..settings.max_iter.saturating_mul(len as u64) / size as u64 {
            feed.check_interrupt()?;
            let batch = Feed::Held(draws.draw(size, &mut random, &mut sample));
            let old = (tolerance > 0.0).then(|| self.centres.to_vec());
            cost = label(&self.centres, batch, &mut labels, true)? / size as f64;
            self.update(batch, &labels, &mut random)?;
            let settled = old.is_some_and(|old| {
                let moves = old.iter().zip(self.centres.to_vec()).map(|(old, new)| new - old);
                moves.map(|change| change * change).sum::<f64>() <= tolerance
            });
            // The first cost measures the start, not the fit.
            if step > 0 && (patience.runs_out(cost) || settled) {
                break;
            }
        }
        self.passes = Some((self.steps * size as u64).div_ceil(len as u64));
        self.inertia = Some(patience.smoothed.unwrap_or(cost) * draws.total_weight());
        if settings.compute_labels {
            let mut labels = Table::zeros(&[len])?;
            self.inertia = Some(label(&self.centres, feed, &mut labels, true)?);
            self.labels = Some(labels);
        }
        Ok(())
    }

    fn check_enough(&self, feed: Feed) -> Result<()> {
        let len = feed.len();
        let count = self.centres.count();
        if len >= count {
            return Ok(());
        }
        Err(Error::Input(format!(
            "n_samples={len} should be >= n_clusters={count}; give more rows"
        )))
    }

    /// Keeps the best of several starts.
    fn start(&mut self, data: &Dataset, tries: usize, random: &mut Random) -> Result<()> {
        let feed = Feed::whole(data)?;
        let size = self.settings.seeding_rows();
        let draws = Draws::new(data);
        let (mut sample, mut held_out) = (Sample::default(), Sample::default());
        let judge = (tries > 1).then(|| draws.draw(size.min(feed.len()), random, &mut held_out));
        let judge = judge.map(Feed::Held);
        let mut best = None::<(f64, Centres)>;
        for _ in 0..tries {
            feed.check_interrupt()?;
            let rows = match size < feed.len() {
                true => draws.draw(size, random, &mut sample),
                false => sample.take(data, &feed.weighted_rows()),
            };
            let mut centres = Centres::zeros(self.centres.count(), self.centres.width())?;
            match self.settings.seeding() {
                Seeding::Random => seeding::at_random(&mut centres, rows, random),
                Seeding::SpreadOut => seeding::spread_out(&mut centres, rows, random),
            }
            let measure = |rows: Feed| label(&centres, rows, &mut vec![0; rows.len()], true);
            let inertia = judge.map_or(Ok(0.0), measure)?;
            if best.as_ref().is_none_or(|best| inertia < best.0) {
                best = Some((inertia, centres));
            }
        }
        if let Some((_, centres)) = best {
            (self.centres, self.seeded) = (centres, true);
        }
        Ok(())
    }

    fn update(&mut self, feed: Feed, labels: &[u32], random: &mut Random) -> Result<()> {
        self.rows_since_revival += feed.len();
        let due = self.rows_since_revival >= 10 * self.centres.count()
            || self.centres.weights.contains(&0.0);
        feed.each(&mut |rows, batch| self.centres.absorb(batch, &labels[rows]))?;
        (self.steps, self.founding_rows) = (self.steps + 1, 0);
        if due {
            self.rows_since_revival = 0;
            self.revive(feed, random)?;
        }
        Ok(())
    }

    /// Moves the centres that have taken hardly any rows onto rows of the batch.
    fn revive(&mut self, feed: Feed, random: &mut Random) -> Result<()> {
        let weights = &self.centres.weights;
        let bar = self.settings.reassignment_ratio * weights.iter().fold(0.0, |a, &b| b.max(a));
        let mut idle = weights.iter().filter(|&&weight| weight < bar).count();
        if idle == 0 {
            return Ok(());
        }
        let (mut order, mut rows): (Vec<_>, _) =
            ((0..weights.len()).collect(), feed.weighted_rows());
        order.sort_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        idle = idle.min(rows.len() / 2).min(order.len() - 1);
        // They start with some weight, or the next batch would carry them off again.
        let least_kept = weights[order[idle]];
        random.shuffle_front(&mut rows, idle);
        for (&centre, &home) in order[..idle].iter().zip(&rows) {
            feed.with_row(home, &mut |row| self.centres.place(centre, row))?;
            self.centres.weights[centre] = least_kept;
        }
        Ok(())
    }
}

/// Writes the nearest centre of each row. Returns the inertia if it is to be `measured`.
fn label(centres: &Centres, feed: Feed, labels: &mut [u32], measured: bool) -> Result<f64> {
    let mut sums = vec![0.0; feed.len().div_ceil(RUN_ROWS)];
    let work = feed.len() * (centres.count() + 32) * centres.width().min(1024);
    let threads = (work / WORK_PER_THREAD).clamp(1, parallel::threads());
    let share = sums.len().div_ceil(threads).max(1);
    let parts = labels.chunks_mut(share * RUN_ROWS).zip(sums.chunks_mut(share)).enumerate();
    parallel::each(parts, |(part, (labels, sums))| {
        let mut distances = Vec::new();
        for (run, (labels, sum)) in labels.chunks_mut(RUN_ROWS).zip(sums).enumerate() {
            let first = (part * share + run) * RUN_ROWS;
            feed.slice(first..first + labels.len()).each(&mut |rows, batch| {
                distances.resize(if measured { rows.len() } else { 0 }, 0.0);
                centres.assign(batch.rows, &mut labels[rows], &mut distances);
                *sum += distances.iter().enumerate().map(|(i, d)| d * batch.weight(i)).sum::<f64>();
            })?;
        }
        Ok(())
    })?;
    Ok(sums.iter().sum())
}

/// The mean of the columns' variances.
fn mean_variance(feed: Feed, width: usize) -> Result<f64> {
    let centroid = Centroid::of(feed, width)?;
    let mut middle = Centres::zeros(1, width)?;
    middle.place(0, crate::data::rows::Row::Dense64(&centroid.mean));
    Ok(label(&middle, feed, &mut vec![0; feed.len()], true)? / centroid.weight / width as f64)
}

/// Draws rows with replacement, in proportion to their weights.
struct Draws<'a> {
    data: &'a Dataset<'a>,
    totals: Option<Vec<f64>>,
}

impl<'a> Draws<'a> {
    fn new(data: &'a Dataset<'a>) -> Self {
        let weights = data.weights(0..data.matrix.len());
        Self { data, totals: weights.map(|all| seeding::running_totals(all.into_iter())) }
    }

    fn total_weight(&self) -> f64 {
        let last = self.totals.as_ref().and_then(|all| all.last().copied());
        last.unwrap_or(self.data.matrix.len() as f64)
    }

    /// The draw stands for the weights, so the rows come without them.
    fn draw<'s>(&'s self, size: usize, random: &mut Random, sample: &'s mut Sample) -> Batch<'s> {
        let draw = |_| match &self.totals {
            Some(totals) => random.weighted(totals) as u32,
            None => (random.uniform() * self.data.matrix.len() as f64) as u32,
        };
        let rows: Vec<u32> = (0..size).map(draw).collect();
        Batch { weights: None, ..sample.take(self.data, &rows) }
    }
}
