//! How well the rows of each group are ordered: NDCG, MRR and the AUC within groups.

use std::collections::VecDeque;

use super::batches::{Jackknife, MOST_BATCHES};
use super::segments::Segments;
use super::sums::Metrics;
use super::{PredictionKind, Scored};
use crate::data::label::Label;
use crate::stored_as;

/// The most rows in one group.
pub const MAX_GROUP_ROWS: u64 = 1_000_000;

/// What groups add to [`Scored`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Groups<'a> {
    /// For each row, whether it is in the group of the row before; or nothing.
    pub continues: &'a [bool],
    /// The classes of the columns.
    pub classes: &'a [Label],
    /// What was taken off each row's quantity and its prediction, or nothing.
    pub offsets: &'a [f64],
}

/// Weighted sums of the metrics of groups.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GroupSums {
    weight: f64,
    ndcg: f64,
    mrr: f64,
    /// Of the groups that also have an irrelevant row.
    mixed_weight: f64,
    auc: f64,
}

stored_as!(GroupSums {
    "weight" => weight, "ndcg" => ndcg, "mrr" => mrr, "mixed_weight" => mixed_weight, "auc" => auc,
});

impl GroupSums {
    pub fn merge(&mut self, other: &Self) {
        self.weight += other.weight;
        self.ndcg += other.ndcg;
        self.mrr += other.mrr;
        self.mixed_weight += other.mixed_weight;
        self.auc += other.auc;
    }

    fn total<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.merge(part));
        total
    }

    /// The metrics of the rows, with those of their groups.
    pub fn added_to(&self, metrics: Metrics) -> Metrics {
        let mean = |sum: f64, weight: f64| (weight > 0.0).then(|| sum / weight);
        Metrics {
            ndcg: mean(self.ndcg, self.weight),
            mrr: mean(self.mrr, self.weight),
            group_auc: mean(self.auc, self.mixed_weight),
            ..metrics
        }
    }

    /// Those of one group, unless it has no relevant row or no second one. Rows of equal score
    /// count as the mean over their orders.
    fn of(rows: &mut [RankedRow]) -> Option<Self> {
        let [relevant, positive, negative] = RankedRow::tally(rows);
        if relevant == 0.0 || rows.len() < 2 {
            return None;
        }
        let discount = |place: usize| (place as f64 + 2.0).log2().recip();
        rows.sort_by(|a, b| b.score.total_cmp(&a.score));
        let (mut dcg, mut mrr, mut pairs) = (0.0, None, 0.0);
        let (mut place, mut above) = (0, 0.0);
        for tied in rows.chunk_by(|a, b| a.score == b.score) {
            let [hits, own_positive, own_negative] = RankedRow::tally(tied);
            if hits > 0.0 {
                let gain = tied.iter().map(|row| row.gain).sum::<f64>() / tied.len() as f64;
                dcg += gain * (place..place + tied.len()).map(discount).sum::<f64>();
                mrr.get_or_insert_with(|| reciprocal_rank(place, tied.len(), hits));
            }
            pairs += own_negative * (above + own_positive / 2.0);
            above += own_positive;
            place += tied.len();
        }
        rows.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let best = rows[..relevant as usize].iter().enumerate();
        let ideal: f64 = best.map(|(place, row)| row.gain * discount(place)).sum();
        let weight = positive / relevant;
        let mixed = (negative > 0.0).then(|| pairs / positive / negative);
        Some(Self {
            weight,
            ndcg: weight * (dcg / ideal),
            mrr: weight * mrr?,
            mixed_weight: mixed.map_or(0.0, |_| weight),
            auc: weight * mixed.unwrap_or(0.0),
        })
    }
}

/// The expected reciprocal rank of the first of so many `hits` among `tied` rows from `place` on.
fn reciprocal_rank(place: usize, tied: usize, hits: f64) -> f64 {
    let (mut expected, mut all_missed) = (0.0, 1.0);
    for misses in 0..=tied - hits as usize {
        let chance = hits / (tied - misses) as f64;
        expected += all_missed * chance / (place + misses + 1) as f64;
        all_missed *= 1.0 - chance;
    }
    expected
}

#[derive(Clone, Copy)]
struct RankedRow {
    score: f64,
    /// Above 0 if the row is relevant.
    gain: f64,
    weight: f64,
}

stored_as!(RankedRow { "score" => score, "gain" => gain, "weight" => weight });

impl RankedRow {
    /// The number of relevant rows, their weight, and the weight of the others.
    fn tally(rows: &[Self]) -> [f64; 3] {
        rows.iter().fold([0.0; 3], |[count, positive, negative], row| match row.gain > 0.0 {
            true => [count + 1.0, positive + row.weight, negative],
            false => [count, positive, negative + row.weight],
        })
    }
}

/// The relevance of each class: that of the positive one of two, or else the numbers that they are.
fn grades(classes: &[Label]) -> Option<Vec<f64>> {
    match classes {
        [_, positive] => Some(vec![0.0, positive.number().unwrap_or(1).max(1) as f64]),
        _ => classes.iter().map(|class| Some(class.number()? as f64)).collect(),
    }
}

/// The groups of a stream so far.
#[derive(Clone, Default)]
pub(super) struct Ranking {
    /// Whether it judges a random order in place of the predictions.
    is_blind: bool,
    /// The labelled rows of the group that has not ended, its segment, and whether it is left out.
    open: Vec<RankedRow>,
    segment: Option<usize>,
    is_uncounted: bool,
    /// The rows and the counted groups so far.
    rows: u64,
    groups: u64,
    /// Runs of equally many groups, which are joined in pairs as they become too many.
    batches: Vec<GroupSums>,
    doublings: u32,
    /// The groups that ended within the window, each with the rows up to its end.
    recent: VecDeque<(u64, GroupSums)>,
}

stored_as!(Ranking {
    "is_blind" => is_blind,
    "open" => open,
    "segment" => segment,
    "is_uncounted" => is_uncounted,
    "rows" => rows,
    "groups" => groups,
    "batches" => batches,
    "doublings" => doublings,
    "recent" => recent,
});

impl Ranking {
    pub fn new(is_blind: bool) -> Self {
        Self { is_blind, ..Self::default() }
    }

    /// Adds the next rows, which `segments` has taken. Recent groups end in the last `window` rows.
    pub fn add(
        &mut self,
        kind: PredictionKind,
        scored: &Scored,
        segments: &mut Segments,
        window: usize,
    ) {
        let Groups { continues, classes, offsets } = scored.groups;
        let columns = scored.predictions.len() / scored.weights.len();
        let grades = grades(classes).filter(|_| kind != PredictionKind::Scores || columns == 1);
        for (row, predicted) in scored.predictions.chunks_exact(columns).enumerate() {
            if !continues[row] {
                self.end_group(segments, window);
                let name = |&code: &u32| &scored.segment_names[code as usize];
                self.segment = scored.segments.get(row).and_then(|code| segments.find(name(code)));
            }
            self.rows += 1;
            self.is_uncounted |= row < scored.uncounted || grades.is_none();
            let (target, weight) = (scored.targets[row], scored.weights[row]);
            let Some(grades) = grades.as_ref().filter(|_| weight > 0.0) else { continue };
            let offset = offsets.get(row).unwrap_or(&0.0);
            let (score, gain) = match kind {
                PredictionKind::Values => (predicted[0] + offset, target + offset),
                PredictionKind::Scores => (predicted[0], grades[target as usize]),
                PredictionKind::Probabilities => {
                    let expected = grades.iter().zip(predicted).map(|(grade, p)| grade * p).sum();
                    (expected, grades[target as usize])
                }
            };
            let score = if self.is_blind { 0.0 } else { score + 0.0 };
            self.open.push(RankedRow { score, gain: gain.max(0.0), weight });
        }
    }

    /// Counts the open group.
    pub fn end_group(&mut self, segments: &mut Segments, window: usize) {
        let is_counted = !std::mem::take(&mut self.is_uncounted);
        if let Some(group) = is_counted.then(|| GroupSums::of(&mut self.open)).flatten() {
            if (self.groups >> self.doublings) as usize == MOST_BATCHES {
                self.batches = self.batches.chunks(2).map(GroupSums::total).collect();
                self.doublings += 1;
            }
            let batch = (self.groups >> self.doublings) as usize;
            self.batches.resize(batch + 1, GroupSums::default());
            self.batches[batch].merge(&group);
            self.groups += 1;
            self.segment.inspect(|&place| segments.add_group(place, &group));
            self.recent.push_back((self.rows, group));
        }
        self.open.clear();
        while self.recent.front().is_some_and(|&(end, _)| end + window as u64 <= self.rows) {
            self.recent.pop_front();
        }
    }

    pub fn total(&self) -> GroupSums {
        GroupSums::total(&self.batches)
    }

    pub fn recent(&self) -> GroupSums {
        GroupSums::total(self.recent.iter().map(|(_, group)| group))
    }

    /// The metrics of groups without each batch of them.
    pub fn jackknife(&self) -> Jackknife {
        let metrics = |sums: GroupSums| sums.added_to(Metrics::default());
        let without = |left_out: usize| {
            let others = self.batches[..left_out].iter().chain(&self.batches[left_out + 1..]);
            (self.batches[left_out].weight, metrics(GroupSums::total(others)))
        };
        let without = (0..self.batches.len()).map(without).collect();
        Jackknife { whole: metrics(self.total()), without, of_groups: None }
    }
}
