//! The numbers that the trees split on, and how a row gives them.
//!
//! | in a row | inputs |
//! |---|---|
//! | a number | itself, or less than any other if it is missing |
//! | a category or a whole number | its share of the rows, and its mean label |
//! | two of the four columns with the most values | the mean label of the pair |
//! | a word, an item of a list or a ready-made feature | its value, or 0 |
//!
//! The first input is the row's number in the stream, by which a tree can follow a drift.

use std::ops::Range;

use super::key_statistics::{AsOf, KeyStatistics};
use super::tile::Tile;
use crate::base::random::scramble;
use crate::data::views::{Event, Keyed, Views};
use crate::learn::link::Link;
use crate::learn::prelude::*;

/// The input that holds the row's number.
pub const POSITION: usize = 0;
const MISSING: f32 = f32::MIN;
/// Of more than two classes, only so many have a mean per key.
const CLASSES_WITH_MEANS: usize = 8;
/// A numeric column may hold ids once it has had this many values, all whole.
const WHOLE_VALUES: u32 = 8;
/// After this many rows, so many columns are paired with each other.
const PAIRING_ROW: u64 = 256;
const PAIRED_FIELDS: usize = 4;
/// The size of the table that gives a word its input.
const WORD_PLACES: usize = 1 << 12;

/// What is known of one column of the records.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Field {
    /// The inputs of its number, and of a time's weekday. 0 stands for none.
    numbers: [u16; 2],
    whole_values: u32,
    has_fractions: bool,
    share: u16,
    /// Each class slot that has a mean, with its input.
    means: Vec<(u16, u16)>,
    distinct_keys: u64,
    /// Its place among the paired fields.
    paired: Option<u8>,
}

/// A mean to look up for a row.
#[derive(Clone, Copy)]
struct Lookup {
    hash: u64,
    class: u16,
    mean: u16,
    /// The input that takes the key's share too, or 0.
    share: u16,
    field: u32,
}

/// An input that a row needs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Wanted {
    /// By its column in the view of numbers.
    Number(u32),
    /// Of a field's keys.
    Means(u32),
    /// By its id and its field.
    Word(u32, u32),
}

/// A row's key in each of the paired fields.
type Paired = [Option<u32>; PAIRED_FIELDS];

/// A reused buffer.
#[derive(Clone, Default)]
pub struct Lookups(Vec<Lookup>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Inputs {
    views: Option<Views>,
    limit: usize,
    /// For each input, its value in a row that lacks it, and the fields that it comes from.
    blanks: Vec<f32>,
    sources: Vec<[u32; 2]>,
    fields: Vec<Field>,
    /// By hash, the key of a word and its input.
    words: Table<[u32; 2]>,
    /// Two places among the paired fields, and the input of their mean.
    pairs: Vec<([u8; 2], u16)>,
    statistics: KeyStatistics,
    /// The recent mean of the quantity, or of each class that has means.
    overall: [f64; CLASSES_WITH_MEANS],
}

impl Inputs {
    /// Plain rows with more columns than the `limit` have them summed in turn into its inputs.
    pub fn new(shape: &Shape, limit: usize) -> Result<Self> {
        let columns = if shape.views.is_some() { 0 } else { shape.width.min(limit - 1) };
        Ok(Self {
            views: shape.views,
            limit,
            blanks: vec![0.0; 1 + columns],
            sources: vec![[u32::MAX; 2]; 1 + columns],
            fields: Vec::new(),
            words: Table::zeros(&[if shape.views.is_some() { WORD_PLACES } else { 0 }])?,
            pairs: Vec::new(),
            statistics: KeyStatistics::new(shape.views.is_some())?,
            overall: Default::default(),
        })
    }

    pub fn blanks(&self) -> &[f32] {
        &self.blanks
    }

    pub fn bytes(&self) -> usize {
        self.statistics.bytes()
    }

    /// The field of an input, twice, or the two fields of a pair.
    pub fn source(&self, input: usize) -> [u32; 2] {
        self.sources[input]
    }

    /// Of the `values` that were read from a `context`, those that no row beside it can change.
    pub fn known_from(&self, context: Row, values: &[f32]) -> Vec<Option<f32>> {
        let mut is_given = vec![false; self.fields.len()];
        if let Some(event) = self.event(context) {
            let numbered = event.numbers().map(|(column, _)| column / 2);
            for field in event.keys().map(|keyed| keyed.field).chain(numbered) {
                is_given.get_mut(field as usize).into_iter().for_each(|given| *given = true);
            }
        }
        let is_given = |field: &u32| is_given.get(*field as usize) == Some(&true);
        let known = |(input, &value): (usize, &f32)| {
            (input == POSITION || self.sources[input].iter().all(is_given)).then_some(value)
        };
        values.iter().enumerate().map(known).collect()
    }

    #[inline(always)]
    fn event<'a>(&self, row: Row<'a>) -> Option<Event<'a, f32>> {
        self.views?.event(row)
    }

    /// Appends the inputs of a row to `tile`. So many rows have been learned before it.
    #[inline(always)]
    pub fn read(
        &self,
        row: Row,
        position: u64,
        as_of: AsOf,
        lookups: &mut Lookups,
        tile: &mut Tile,
    ) {
        self.read_beside((&self.blanks, Paired::default()), row, position, as_of, lookups, tile);
    }

    /// The same for the rest of a row, whose `context` gave some inputs and paired keys. Returns
    /// the row's own paired keys.
    #[inline(always)]
    pub fn read_beside(
        &self,
        context: (&[f32], Paired),
        row: Row,
        position: u64,
        as_of: AsOf,
        lookups: &mut Lookups,
        tile: &mut Tile,
    ) -> Paired {
        let mut inputs = tile.push(context.0);
        inputs[POSITION] = position as f32;
        lookups.0.clear();
        let Some(event) = self.event(row) else {
            let columns = self.blanks.len() - 1;
            row.for_each(|column, value| {
                let column = if column < columns { column } else { column % columns };
                inputs[1 + column] += value as f32;
            });
            return Paired::default();
        };
        let mut paired = Paired::default();
        for (keyed, is_category) in event.keys_by_kind() {
            let Some(field) = self.fields.get(keyed.field as usize) else { continue };
            if is_category {
                self.look_up(field, keyed, lookups);
                field.paired.inspect(|&place| paired[usize::from(place)] = Some(keyed.id()));
            } else if let [id, input @ (1..)] = self.words[word_place(keyed.id())]
                && id == keyed.id()
            {
                inputs[input as usize] += keyed.value;
            }
        }
        for &(places, mean) in &self.pairs {
            let key = |place: u8| paired[usize::from(place)].or(context.1[usize::from(place)]);
            if let (Some(first), Some(second)) = (key(places[0]), key(places[1])) {
                let hash = scramble(u64::from(first + 1) << 32 | u64::from(second));
                lookups.0.push(Lookup { hash, class: 1, mean, share: 0, field: u32::MAX });
            }
        }
        lookups.0.iter().for_each(|lookup| self.statistics.prefetch(lookup.hash));
        for (column, value) in event.numbers() {
            let field = self.fields.get(column as usize / 2);
            if let Some(input @ 1..) = field.map(|field| field.numbers[column as usize % 2]) {
                inputs[input.into()] = value;
            }
        }
        let per_row = 1.0 / (self.statistics.rows(as_of) + 1.0);
        for lookup in &lookups.0 {
            let tally = self.statistics.of(lookup.hash, as_of);
            inputs[lookup.mean.into()] = tally.mean();
            if lookup.share > 0 {
                inputs[lookup.share.into()] = tally.count * per_row;
            }
        }
        paired
    }

    #[inline(always)]
    fn look_up(&self, field: &Field, keyed: Keyed<f32>, lookups: &mut Lookups) {
        let mut share = field.share;
        for &(class, mean) in &field.means {
            let hash = scramble(u64::from(keyed.id()) << 3 | u64::from(class) | 1 << 63);
            lookups.0.push(Lookup { hash, class, mean, share, field: keyed.field });
            share = 0;
        }
    }

    /// Counts the label of the row that was just read, which `link` has observed.
    #[inline(always)]
    pub fn learn(&mut self, Lookups(lookups): &Lookups, target: f64, link: &Link) {
        let rows = link.rows() as f64;
        let rate = 1.0 / (rows / 4.0).max(rows.min(50.0));
        let deviations: [f32; CLASSES_WITH_MEANS] = std::array::from_fn(|class| {
            let label = if link.classes() > 0 { f64::from(target == class as f64) } else { target };
            self.overall[class] += rate * (label - self.overall[class]);
            (label - self.overall[class]) as f32
        });
        for lookup in lookups {
            if self.statistics.add(lookup.hash, deviations[usize::from(lookup.class)])
                && lookup.share > 0
            {
                self.fields[lookup.field as usize].distinct_keys += 1;
            }
        }
        self.statistics.end_row(link.rows());
        if link.rows() == PAIRING_ROW && link.units() == 1 {
            self.choose_pairs();
        }
    }

    /// Pairs the fields with the most keys, leaving out those whose keys hardly repeat.
    #[cold]
    fn choose_pairs(&mut self) {
        let keys = |&field: &usize| self.fields[field].distinct_keys;
        let repeats = |field: &usize| (2..PAIRING_ROW * 3 / 4).contains(&keys(field));
        let mut chosen = Vec::from_iter((0..self.fields.len()).filter(repeats));
        chosen.sort_by_key(|field| std::cmp::Reverse(keys(field)));
        for (place, &field) in (0u8..).zip(&chosen).take(PAIRED_FIELDS) {
            self.fields[field].paired = Some(place);
            for (earlier, &other) in (0..place).zip(&chosen) {
                if let input @ 1.. = self.add([other as u32, field as u32], 0.0) {
                    self.pairs.push(([earlier, place], input));
                }
            }
        }
    }

    /// Gives inputs to what a row has for the first time.
    #[inline(always)]
    pub fn admit(&mut self, row: Row, link: &Link) {
        let Some(event) = self.event(row).filter(|_| self.blanks.len() < self.limit) else {
            return;
        };
        let mut wanted = Vec::new();
        for (column, value) in event.numbers() {
            let field = self.field(column / 2);
            field.whole_values = field.whole_values.saturating_add(1);
            field.has_fractions |= value != (value as i64) as f32 || column % 2 == 1;
            if field.numbers[column as usize % 2] == 0 {
                wanted.push(Wanted::Number(column));
            }
        }
        let classes = match link.units() {
            1 => 1..2,
            units => 0..units.min(CLASSES_WITH_MEANS),
        };
        // The words of a text must not take all the inputs.
        let takes_words = self.blanks.len() < self.limit * 3 / 4;
        for (keyed, is_category) in event.keys_by_kind() {
            let field = self.field(keyed.field);
            let is_number = field.whole_values > 0;
            let may_be_id = !field.has_fractions && field.whole_values >= WHOLE_VALUES;
            if is_category || is_number {
                let has_means = !is_number || may_be_id && link.units() == 1;
                if has_means && field.means.len() < classes.len() {
                    wanted.push(Wanted::Means(keyed.field));
                }
            } else if takes_words && self.words[word_place(keyed.id())][1] == 0 {
                wanted.push(Wanted::Word(keyed.id(), keyed.field));
            }
        }
        if !wanted.is_empty() {
            self.grant(wanted, classes);
        }
    }

    #[cold]
    fn grant(&mut self, mut wanted: Vec<Wanted>, classes: Range<usize>) {
        // So that the order of a dict's keys cannot matter.
        wanted.sort_unstable();
        wanted.dedup();
        for wanted in wanted {
            match wanted {
                Wanted::Number(column) => {
                    let input = self.add([column / 2; 2], MISSING);
                    self.field(column / 2).numbers[column as usize % 2] = input;
                }
                Wanted::Means(field) => self.add_means(field, classes.clone()),
                Wanted::Word(id, field) => {
                    self.words[word_place(id)] = [id, self.add([field; 2], 0.0).into()]
                }
            }
        }
    }

    #[inline(always)]
    fn field(&mut self, field: u32) -> &mut Field {
        if self.fields.len() <= field as usize {
            self.fields.resize(field as usize + 1, Field::default());
        }
        &mut self.fields[field as usize]
    }

    fn add_means(&mut self, field: u32, classes: Range<usize>) {
        if self.field(field).share == 0 {
            self.field(field).share = self.add([field; 2], 0.0);
        }
        for class in classes.map(|class| class as u16) {
            if self.field(field).means.iter().all(|&(known, _)| known != class)
                && let input @ 1.. = self.add([field; 2], 0.0)
            {
                self.field(field).means.push((class, input));
            }
        }
    }

    /// A new input, or 0 at the limit.
    #[cold]
    fn add(&mut self, source: [u32; 2], blank: f32) -> u16 {
        if self.blanks.len() >= self.limit {
            return 0;
        }
        self.blanks.push(blank);
        self.sources.push(source);
        (self.blanks.len() - 1) as u16
    }
}

#[inline(always)]
fn word_place(id: u32) -> usize {
    (scramble(id.into()) >> 32) as usize % WORD_PLACES
}
