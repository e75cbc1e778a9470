//! Joining encoders that learned from different shards.

use std::sync::Arc;

use super::column::Column;
use super::schema::{MAX_WATCHED, Schema};
use super::{Encoder, Kind, Statistics};
use crate::{Error, Result};

fn refuse<T>(cause: String) -> Result<T> {
    Err(Error::Unsupported(format!("the pipelines cannot be merged: {cause}")))
}

impl Encoder {
    /// Refuses an encoder whose state cannot be put together from those of shards.
    pub fn check_merges(&self) -> Result<()> {
        if !self.has_history() {
            return Ok(());
        }
        Err(Error::Unsupported(
            "history features need all the rows in one order, so a model that has them cannot be \
             merged or learn from shards; replay the log on one machine"
                .into(),
        ))
    }

    /// Takes in what `other` has learned since `start`, or refuses and changes nothing.
    /// The statistics become those of all the records together.
    pub fn merge(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        self.check_merges()?;
        if self.settings() != other.settings() || self.layout() != other.layout() {
            return refuse("their encoders have different parameters".into());
        }
        if !self.started {
            *self = other.clone();
            return Ok(());
        }
        if !other.started {
            return Ok(());
        }
        let mut merged = self.clone();
        if self.schema.has_places() && !self.lays_out_like(other) {
            if !other.lays_out_like(self) {
                return refuse(
                    "their rows hold columns or categories in different places; start all \
                     from one pipeline that has seen them"
                        .into(),
                );
            }
            merged.places = other.places.clone();
            Arc::make_mut(&mut merged.schema).declared.geometry = other.schema.declared.geometry;
        }
        let schema = Arc::make_mut(&mut merged.schema);
        for theirs in other.schema.columns() {
            schema.store(joined(schema, theirs)?);
        }
        merged.statistics.resize(schema.columns().len(), Statistics::default());
        for (id, column) in schema.columns().iter().enumerate() {
            let [added, counted] = [Some(other), start].map(|encoder| {
                encoder.and_then(|encoder| encoder.statistics_of(&column.name)).unwrap_or_default()
            });
            let total = &mut merged.statistics[id];
            total.moments.merge(&added.moments, &counted.moments);
            total.strays = (total.strays + added.strays).saturating_sub(counted.strays);
        }
        let renumbered = |id: u32| {
            let name = other.schema.columns().get(id as usize).map(|column| &column.name);
            name.and_then(|name| schema.id(name)).unwrap_or(id)
        };
        merged.names.merge(&other.names, renumbered, self.settings().max_names);
        *self = merged;
        Ok(())
    }

    fn statistics_of(&self, column: &str) -> Option<Statistics> {
        self.statistics.get(self.schema.id(column)? as usize).cloned()
    }

    /// Whether each place that `other` uses in a dense row means the same here.
    fn lays_out_like(&self, other: &Self) -> bool {
        let placed_alike = |theirs: &Column| {
            !theirs.active || self.schema.draft(&theirs.name).place == theirs.place
        };
        self.shape(0) == other.shape(0)
            && self.places.includes(&other.places)
            && other.schema.columns().iter().all(placed_alike)
    }
}

/// The column that results from taking `theirs` into `schema`.
fn joined(schema: &Schema, theirs: &Column) -> Result<Column> {
    let mine = schema.draft(&theirs.name);
    if let (Some(a), Some(b)) = (mine.kind, theirs.kind)
        && (a, mine.length) != (b, theirs.length)
    {
        let [a, b] = [a, b].map(|kind: Kind| format!("{kind:?}").to_lowercase());
        return refuse(format!(
            "column {:?} is read as {a} in one and as {b} in another; name it in categorical or \
             numbers",
            mine.name
        ));
    }
    if mine.active || theirs.kind.is_none() {
        return Ok(mine);
    }
    let bit = schema.watched.len();
    let watch = theirs.watch.and((bit < MAX_WATCHED).then_some(bit as u8));
    Ok(Column { watch, ..theirs.clone() })
}
