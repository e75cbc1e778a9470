//! Reading a linear model by the names of its features.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Pipeline, RecordStream};
use crate::data::label::Label;
use crate::data::records::Records;
use crate::data::rows::Row;
use crate::encode::{Encoded, Feature, HIDDEN};
use crate::learn::abilities::{Explaining, FieldContributions};
use crate::learn::learner::Output;
use crate::learn::settings::Task;
use crate::{Error, Result};

/// A feature and its weight.
#[derive(Clone, Debug, Serialize)]
pub struct Weighted {
    /// Its name, or `#` and its index if the name is not remembered.
    pub name: String,
    /// Of two classes, a positive weight favours the larger.
    pub weight: f64,
    /// Of more than two classes, the one in whose score the weight is largest.
    pub label: Option<Label>,
    /// Its column in the learner's rows.
    pub index: usize,
}

/// The features of one record, and their weights.
pub struct Explanation {
    /// The record's scores, as `decision_function` or a regressor's `predict` gives them.
    pub scores: Vec<f64>,
    /// Each feature, with its weight in each of the scores.
    pub features: Vec<(Feature, Vec<f64>)>,
}

/// A linear learner, and how its scores become the caller's.
struct Linear<'a> {
    learner: &'a dyn Explaining,
    output: Output,
    /// For each visible score, the learner's column and a sign.
    visible: Vec<(usize, f64)>,
    columns: usize,
}

impl Linear<'_> {
    fn shown(&self, raw: &[f64]) -> impl Iterator<Item = f64> {
        self.visible.iter().map(|&(column, sign)| sign * raw[column] + 0.0)
    }
}

impl Pipeline {
    fn linear(&self) -> Result<Linear<'_>> {
        let (model, slots) = (&self.model, self.model.classes().slots());
        let learner = model.learner();
        let learner =
            learner.ok_or(Error::Unsupported("the model has not seen any rows yet".into()))?;
        let output =
            if model.settings().offers(Output::Score) { Output::Score } else { Output::Value };
        let columns = if model.settings().offers(output) { learner.columns(output) } else { 0 };
        let Some(learner) = learner.ability::<dyn Explaining>().filter(|_| columns > 0) else {
            let name = &model.spec().name;
            return Err(Error::Unsupported(format!("{name} has no weight per feature")));
        };
        let visible = match slots {
            _ if model.task() != Task::Classification => (0..columns).map(|at| (at, 1.0)).collect(),
            [0] | [_, 0] => vec![(0, -1.0)],
            [] | [_, _] => vec![(0, 1.0)],
            _ => slots.iter().map(|&slot| (slot, 1.0)).collect(),
        };
        Ok(Linear { learner, output, visible, columns })
    }

    /// The `count` features with the largest weights in size, strongest first.
    pub fn top_features(&self, count: usize) -> Result<Vec<Weighted>> {
        self.strongest(count, 0..self.model.shape().map_or(0, |shape| shape.hashed().width))
    }

    /// The same among the features whose names an encoder, if there is one, remembers in full.
    pub fn top_named_features(&self, count: usize) -> Result<Vec<Weighted>> {
        let Some(encoder) = &self.encoder else { return self.top_features(count) };
        let named = encoder.names().filter(|(_, name)| !name.contains(HIDDEN));
        self.strongest(count, named.map(|(index, _)| index))
    }

    fn strongest(&self, count: usize, among: impl Iterator<Item = usize>) -> Result<Vec<Weighted>> {
        let (linear, labels) = (self.linear()?, self.model.classes().labels());
        let mut raw = vec![0.0; linear.columns];
        let mut strongest = |index: usize| {
            linear.learner.feature_weights(index, &mut raw);
            let larger = |best: (usize, f64), next: (usize, f64)| {
                if next.1.abs() > best.1.abs() { next } else { best }
            };
            linear.shown(&raw).enumerate().fold((0, 0.0), larger)
        };
        let (mut best, mut floor) = (BinaryHeap::new(), 0);
        for index in among {
            let size = strongest(index).1.abs().to_bits();
            if size > floor {
                best.push((Reverse(size), index));
                if best.len() > count {
                    floor = best.pop().map_or(0, |(Reverse(size), _)| size);
                }
            }
        }
        let mut names: FxHashMap<usize, &str> = best.iter().map(|&(_, at)| (at, "")).collect();
        let given = (0..).zip(self.model.feature_names.iter().flatten().map(String::as_str));
        for (index, name) in self.encoder.iter().flat_map(|encoder| encoder.names()).chain(given) {
            names.entry(index).and_modify(|unknown| *unknown = name);
        }
        let weighted = |(_, index)| {
            let (class, weight) = strongest(index);
            let name =
                if names[&index].is_empty() { format!("#{index}") } else { names[&index].into() };
            Weighted {
                name,
                weight,
                label: (labels.len() > 2).then(|| labels[class].clone()),
                index,
            }
        };
        Ok(best.into_sorted_vec().into_iter().map(weighted).collect())
    }

    /// Names those of `features` that have no name and occur in `stream`.
    pub fn find_names(
        &self,
        features: &mut [Weighted],
        stream: &mut dyn RecordStream,
    ) -> Result<()> {
        let (encoder, mut encoded) = (self.encoder()?, Encoded::default());
        let unnamed = features.iter_mut().filter(|found| {
            found.name == format!("#{}", found.index) || found.name.contains(HIDDEN)
        });
        let mut unnamed: FxHashMap<_, _> = unnamed.map(|found| (found.index, found)).collect();
        while let Some(block) = stream.next()? {
            block.transform(encoder, &mut encoded);
            for record in 0..block.count() {
                let mut wanted = false;
                encoded.rows().row(record).for_each(|index, value| {
                    wanted |= value != 0.0 && unnamed.contains_key(&index);
                });
                if wanted {
                    let mut list = Default::default();
                    block.copy_to(&mut list, record..record + 1);
                    for feature in encoder.describe(&list)? {
                        if let Some(found) = unnamed.remove(&feature.index) {
                            found.name = feature.name;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds what a column gives through trees or pairs to the weights of its first feature.
    fn add_field_contributions(&self, row: Row, features: &[Feature], weights: &mut [f64]) {
        let learner = self.model.learner().and_then(|own| own.ability::<dyn FieldContributions>());
        let (Some(learner), Some(encoder)) = (learner, &self.encoder) else { return };
        let columns = weights.len() / features.len().max(1);
        let mut firsts = FxHashMap::default();
        learner.contribute(row, &mut |field, column, amount| {
            let first = firsts.entry(field).or_insert_with(|| {
                let name = encoder.name_of_field(field)?;
                let is_its = |own: &Feature| own.name == name || own.columns == [name];
                features.iter().position(|own| is_its(own) && own.value != 0.0)
            });
            if let Some(first) = *first {
                weights[first * columns + column] += amount / features[first].value;
            }
        });
    }

    /// The features of one record and their weights. With `in_score`, the weights are those
    /// whose products with the features' values make up this record's scores.
    pub fn explain(&self, records: &impl Records, in_score: bool) -> Result<Explanation> {
        let linear = self.linear()?;
        let encoder = self.encoder()?;
        let features =
            if in_score { encoder.describe(records) } else { encoder.describe_cells(records) }?;
        let mut encoded = Encoded::default();
        encoder.encode(records, &mut encoded);
        match in_score {
            true => self.complete(records, None, &mut encoded)?,
            false => encoder.fill(records, &mut encoded),
        }
        let row = encoded.rows().row(0);
        let indices: Vec<usize> = features.iter().map(|feature| feature.index).collect();
        let mut raw = vec![0.0; indices.len() * linear.columns];
        if in_score {
            linear.learner.row_weights(row, &indices, &mut raw);
            self.add_field_contributions(row, &features, &mut raw);
        } else {
            for (&index, out) in indices.iter().zip(raw.chunks_mut(linear.columns)) {
                linear.learner.feature_weights(index, out);
            }
        }
        let weights = raw.chunks(linear.columns).map(|raw| linear.shown(raw).collect());
        let has_log_link = self.model.settings().has_log_link();
        let to_score = |shown: f64| if has_log_link { shown.ln() } else { shown };
        let scores = |raw: &[f64]| linear.shown(raw).map(to_score).collect();
        Ok(Explanation {
            scores: self.model.predict_one(linear.output, row, scores)?,
            features: features.into_iter().zip(weights).collect(),
        })
    }
}
