//! The parallel stage of history: each record's keys, values and time.

use super::feature::{HistoryFeature, Moment};
use crate::data::records::{Cell, Records, new_version};
use crate::encode::encoded::Refusal;
use crate::encode::schema::Schema;
use crate::encode::spelling::Spelling;
use crate::encode::{cells, day_order, emitter, keys, time};

/// Stands for the key of a record that lacks a part of it.
pub(super) const NO_KEY: u64 = 0;
/// The key of a feature that all rows share, and the seed of every other.
const ROOT_KEY: u64 = 1;

/// Where one feature's inputs are among [`Sources::positions`].
struct FeatureSources {
    by: Vec<usize>,
    column: Option<usize>,
    /// A field with the feature's own name, which would be taken for it.
    namesake: Option<usize>,
}

/// Where the inputs are in a block, worked out once for each schema and set of fields.
#[derive(Default)]
pub(super) struct Sources {
    /// The position of each field that is read, unless the block lacks it.
    positions: Vec<Option<usize>>,
    /// The other way: by field, its place among those.
    places: Vec<Option<usize>>,
    features: Vec<FeatureSources>,
    time: Option<usize>,
    versions: (u64, u64),
    /// The block's fields and then the features' names, with a version for that list.
    pub names: Vec<String>,
    pub names_version: u64,
}

impl Sources {
    fn new(schema: &Schema, fields: &[String], versions: (u64, u64)) -> Self {
        let settings = schema.settings();
        let find = |name: &str| fields.iter().position(|field| field == name);
        let mut positions = Vec::new();
        let mut place = |name: &str| {
            let position = find(name);
            positions.iter().position(|&known| known == position).unwrap_or_else(|| {
                positions.push(position);
                positions.len() - 1
            })
        };
        let label = schema.declared.label.as_deref();
        let of_feature = |feature: &HistoryFeature| FeatureSources {
            by: feature.by.iter().map(|name| place(name)).collect(),
            column: feature.column().filter(|_| !feature.is_of_label(label)).map(&mut place),
            namesake: find(&feature.name).map(|_| place(&feature.name)),
        };
        let features = settings.history.iter().map(of_feature).collect();
        let time = settings.clock().map(place);
        let place_of = |field| positions.iter().position(|&known| known == Some(field));
        let places = (0..fields.len()).map(place_of).collect();
        let own_names = settings.history.iter().map(|feature| &feature.name);
        let names = fields.iter().chain(own_names).cloned().collect();
        Self { positions, places, features, time, versions, names, names_version: new_version() }
    }
}

/// What history needs of a block's records, and what it gives them.
#[derive(Default)]
pub(in crate::encode) struct Events {
    pub(super) sources: Sources,
    /// By record and feature.
    pub(super) keys: Vec<u64>,
    /// By record and feature: the value of the column that it names, or NaN if that is missing.
    pub(super) values: Vec<f64>,
    /// By record, unless spans count rows.
    pub(super) moments: Vec<Moment>,
    pub(super) refused: Vec<Refusal>,
    /// By record and feature, once the tables have been asked.
    pub(super) features: Vec<f64>,
    /// Whether some record happened before an earlier one with its key.
    pub(super) steps_back: bool,
}

impl Events {
    #[inline(never)]
    pub(in crate::encode) fn read<R: Records>(&mut self, schema: &Schema, records: &R) {
        self.begin(schema, records.fields(), records.fields_version());
        let time_field = self.sources.time.and_then(|place| self.sources.positions[place]);
        let day_first = time_field.and_then(|field| {
            let learned =
                || schema.columns()[schema.id(&records.fields()[field])? as usize].day_first;
            day_order::day_first(records, field).or(schema.settings().day_first).or_else(learned)
        });
        let mut cells = vec![Cell::Missing; self.sources.positions.len()];
        for record in 0..records.len() {
            if R::IS_TABLE {
                for (cell, position) in cells.iter_mut().zip(&self.sources.positions) {
                    *cell = position.map_or(Cell::Missing, |field| records.cell(record, field));
                }
            } else {
                cells.fill(Cell::Missing);
                records.visit(record, |field, cell| {
                    let place = self.sources.places[field];
                    if let Some(place) = place.filter(|&place| cells[place] == Cell::Missing) {
                        cells[place] = cell;
                    }
                });
            }
            if let Err(cause) = self.push(schema, &cells, day_first) {
                self.refused.push(Refusal { record, cause });
            }
        }
    }

    fn begin(&mut self, schema: &Schema, fields: &[String], fields_version: u64) {
        let versions = (schema.version, fields_version);
        if self.sources.versions != versions {
            self.sources = Sources::new(schema, fields, versions);
        }
        self.keys.clear();
        self.values.clear();
        self.moments.clear();
        self.refused.clear();
        self.features.clear();
        self.steps_back = false;
    }

    /// Adds a record, even one that is refused, from the `cells` of the fields that are read.
    fn push(
        &mut self,
        schema: &Schema,
        cells: &[Cell],
        day_first: Option<bool>,
    ) -> Result<(), String> {
        let settings = schema.settings();
        let mut outcome = Ok(());
        for (feature, sources) in settings.history.iter().zip(&self.sources.features) {
            let key = sources.by.iter().try_fold(ROOT_KEY, |key, &place| extend(key, cells[place]));
            self.keys.push(key.unwrap_or(NO_KEY));
            self.values.push(sources.column.map_or(0.0, |place| number(cells[place])));
            if sources.namesake.is_some_and(|place| !cells::is_missing(cells[place])) {
                outcome = Err(format!(
                    "the record has a column {:?}, which is the name of a history feature; give \
                     the feature another name",
                    feature.name
                ));
            }
        }
        if let Some((place, column)) = self.sources.time.zip(settings.clock()) {
            let moment = moment(cells[place], day_first);
            self.moments.push(moment.unwrap_or_default());
            moment.ok_or_else(|| unreadable_time(column, cells[place]))?;
        }
        outcome
    }

    /// When a record happened, if it follows so many `rows`.
    #[inline]
    pub(super) fn moment(&self, record: usize, rows: u64) -> Moment {
        let by_rows = Moment { now: rows as f64, units_per_second: 1.0 };
        self.moments.get(record).copied().unwrap_or(by_rows)
    }

    pub(super) fn is_refused(&self, record: usize) -> bool {
        self.refused.binary_search_by_key(&record, |refusal| refusal.record).is_ok()
    }
}

/// A key with one more part, unless that is missing.
#[inline]
fn extend(key: u64, cell: Cell) -> Option<u64> {
    match Spelling::Text.resolve(cell, None) {
        Cell::Text(text) if cells::is_plain(text) => Some(keys::text(key, text)),
        Cell::Time(time) => keys::category(key, Cell::Time(time.in_utc())),
        cell => keys::category(key, cell),
    }
}

/// NaN if the cell holds no number.
pub(super) fn number(cell: Cell) -> f64 {
    let resolved = || emitter::quantity(Spelling::Numbers.resolve(cell, None));
    emitter::quantity(cell).or_else(resolved).unwrap_or(f64::NAN)
}

fn moment(cell: Cell, day_first: Option<bool>) -> Option<Moment> {
    if let Some(count) = cells::number(cell) {
        let (units_per_second, _) = time::unit_of(count);
        return Some(Moment { now: count / units_per_second, units_per_second });
    }
    let now = cells::seconds(Spelling::Times.resolve(cell, day_first), day_first)?;
    Some(Moment { now, units_per_second: 1.0 })
}

#[cold]
fn unreadable_time(column: &str, cell: Cell) -> String {
    let found: String = cells::word(cell).chars().take(40).collect();
    if cells::is_missing(cell) {
        format!("column {column:?} is empty, and history needs each row's time")
    } else if cells::seconds(cell, Some(true)).is_some() {
        day_order::doubt(column, &found)
    } else {
        format!(
            "column {column:?} holds {found:?}, and history needs a number or a date such as \
             2024-05-31 14:00"
        )
    }
}
