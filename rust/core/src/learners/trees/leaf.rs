//! What a tree needs of its leaves, whatever they predict.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::settings::TreeSettings;
use super::subsets::Subset;
use crate::learners::columns::schema::Schema;

/// Each branch of a split must take this part of the weight.
pub const LEAST_BRANCH: f64 = 0.01;

/// A part of a tree's saved state.
pub trait State: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> State for T {}

/// One kind of leaf. A value of the type holds what all leaves of a tree share.
pub trait LeafKind: State + Default {
    /// The parameter `leaf_prediction`.
    type Prediction: State + Copy + Default;
    /// What a leaf keeps in order to predict.
    type Summary: Summary;
    /// What it keeps in order to split.
    type Observer: Observer<Summary = Self::Summary>;

    /// The outputs of a new tree.
    const FIRST_OUTPUTS: usize;

    fn new(settings: &TreeSettings<Self::Prediction>) -> Self;

    /// Takes the columns that `schema` has gained at its end.
    fn widen(&mut self, schema: &Schema);

    /// The memory of what is shared.
    fn bytes(&self) -> usize;
}

/// What a leaf knows of its targets, including its estimated part of the parent's. `outputs` is the
/// number of classes, or 1.
pub trait Summary: State {
    fn new(outputs: usize) -> Self;

    /// The memory that one takes on the heap, in a tree of `width` columns.
    fn heap_bytes(width: usize, outputs: usize) -> usize;

    fn weight(&self) -> f64;

    /// The most that splitting the leaf could gain.
    fn promise(&self) -> f64;

    /// The range of a split's lead, for the Hoeffding bound; 0 if all targets are alike.
    fn lead_range(&self) -> f64;
}

/// Statistics of the columns of a `schema`, from which a leaf chooses its split.
pub trait Observer: State {
    type Summary;

    fn new(schema: &Schema, outputs: usize) -> Self;

    /// What a new one takes.
    fn least_bytes(schema: &Schema, outputs: usize) -> usize;

    fn bytes(&self) -> usize;

    /// Takes the columns that `schema` has gained at its end.
    fn widen(&mut self, schema: &Schema, outputs: usize);

    /// The weight that it has seen.
    fn weight(&self) -> f64;

    /// Counts the wait for the next attempt to split from this weight on.
    fn wait_from(&mut self, weight: f64);

    /// The best split, if any gains something.
    fn best_split(&self, schema: &Schema, summary: &Self::Summary) -> Option<Choice>;

    /// The two leaves that `split` makes of the one with this `summary`.
    fn branches(
        &self,
        schema: &Schema,
        summary: &Self::Summary,
        split: Split,
    ) -> [Self::Summary; 2];
}

/// Sends a value in `low..=high` to the first branch: a threshold has no lower end, and a category
/// is a range of one code.
#[derive(Clone, Copy)]
pub struct Split {
    /// Among the observer's columns.
    pub column: usize,
    pub low: f64,
    pub high: f64,
    /// Per unit of weight: bits of information, or variance.
    pub gain: f64,
}

/// The best split, and how far ahead it is of the best on any other column.
#[derive(Clone, Copy)]
pub struct Choice {
    pub split: Split,
    pub lead: f64,
}

impl Choice {
    /// Takes the best `split` of one more column into `choice`.
    #[inline]
    pub fn offer(choice: &mut Option<Self>, split: Option<Split>) {
        let Some(split) = split else { return };
        match choice {
            Some(best) if split.gain <= best.split.gain => {
                best.lead = best.lead.min(best.split.gain - split.gain);
            }
            _ => {
                let runner_up = choice.map_or(0.0, |best| best.split.gain);
                *choice = Some(Self { split, lead: split.gain - runner_up });
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Leaf<K: LeafKind> {
    #[serde(alias = "weights")]
    pub summary: K::Summary,
    pub depth: u32,
    /// Only while it may still split.
    pub observer: Option<Box<K::Observer>>,
    /// The observer's columns, unless it has them all.
    #[serde(default)]
    pub subset: Option<Subset>,
}

impl<K: LeafKind> Leaf<K> {
    pub fn new(summary: K::Summary, depth: u32) -> Self {
        Self { summary, depth, observer: None, subset: None }
    }

    pub fn observer_bytes(&self) -> usize {
        let subset = self.subset.as_ref().map_or(0, Subset::bytes);
        self.observer.as_ref().map_or(0, |observer| observer.bytes() + subset)
    }
}
