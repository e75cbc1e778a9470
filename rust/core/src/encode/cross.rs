//! Interactions: products of the features of several columns, made on the fly.

use super::emitter::{Role, Term};
use super::keys;
use super::schema::Schema;
use super::settings::MAX_ORDER;

/// The most features that the interactions of one record may make.
pub const MAX_CROSSED: usize = 1 << 20;

/// The interactions of a schema.
#[derive(Clone, Default)]
pub(super) struct Crosses {
    /// Each distinct name or prefix.
    patterns: Vec<String>,
    /// Each interaction as ascending positions in `patterns`.
    products: Vec<Vec<u32>>,
    /// Each way to share the sides of an interaction between two parts of a record.
    pub splits: Vec<[Vec<u32>; 2]>,
}

/// Whether `pattern` is the column's name, or its start followed by `*`.
pub(super) fn matches(pattern: &str, column: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == column, |prefix| column.starts_with(prefix))
}

fn splits_of(sides: &[u32]) -> impl Iterator<Item = [Vec<u32>; 2]> {
    let chosen = move |bits: u32| (0..).zip(sides).filter(move |(at, _)| bits >> at & 1 == 1);
    let part = move |bits: u32| chosen(bits).map(|(_, &side)| side).collect();
    (1..(1 << sides.len()) - 1).map(move |bits| [part(bits), part(!bits)])
}

impl Crosses {
    pub fn new(interactions: &[Vec<String>]) -> Self {
        let mut patterns: Vec<String> = interactions.concat();
        patterns.sort();
        patterns.dedup();
        let positions = |names: &Vec<String>| {
            let position = |name| patterns.partition_point(|pattern| pattern < name) as u32;
            let mut sides: Vec<u32> = names.iter().map(position).collect();
            sides.sort_unstable();
            sides
        };
        let mut products: Vec<_> = interactions.iter().map(positions).collect();
        products.sort();
        products.dedup();
        let mut splits: Vec<_> = products.iter().flat_map(|sides| splits_of(sides)).collect();
        splits.sort();
        splits.dedup();
        Self { patterns, products, splits }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.products.is_empty()
    }

    pub fn sides_of(&self, column: &str) -> Vec<u32> {
        let sides = (0..).zip(&self.patterns).filter(|(_, pattern)| matches(pattern, column));
        sides.map(|(side, _)| side).collect()
    }
}

/// The terms of one record that match one pattern.
#[derive(Clone, Default)]
struct Side {
    shares: Vec<u64>,
    values: Vec<f64>,
    terms: Vec<u32>,
}

/// The features that differ only in their last part.
pub(super) struct Run<'a> {
    /// The sum of the shares of the earlier parts, the product of their values, and their terms.
    pub share: u64,
    pub value: f64,
    pub parts: &'a [u32],
    /// The same for each last part.
    pub shares: &'a [u64],
    pub values: &'a [f64],
    pub terms: &'a [u32],
}

/// The terms of one record, sorted onto the sides of the interactions.
#[derive(Default)]
pub(super) struct Sides {
    sides: Vec<Side>,
    /// Whether any part is a z-score. It counts as 1 here, and is multiplied in later.
    pub scaled: bool,
}

impl Sides {
    /// Returns the number of features that the interactions make.
    pub fn gather(&mut self, schema: &Schema, terms: &[(Term, u32)]) -> Result<usize, String> {
        if schema.crosses.is_empty() {
            return Ok(0);
        }
        self.clear(schema);
        for (position, (term, _)) in (0..).zip(terms) {
            let value = if term.role == Role::Scaled { 1.0 } else { term.value };
            if term.crosses && value != 0.0 {
                self.scaled |=
                    self.push(schema, term, value, position) && term.role == Role::Scaled;
            }
        }
        let count: f64 = schema.crosses.products.iter().map(|sides| self.count(sides)).sum();
        if count > MAX_CROSSED as f64 {
            return Err(format!(
                "the interactions make {count:.0} features of this record, past the limit of \
                 {MAX_CROSSED}; cross fewer or shorter columns"
            ));
        }
        Ok(count.round() as usize)
    }

    #[inline]
    pub fn clear(&mut self, schema: &Schema) {
        self.sides.resize(schema.crosses.patterns.len(), Side::default());
        for side in &mut self.sides {
            side.shares.clear();
            side.values.clear();
            side.terms.clear();
        }
        self.scaled = false;
    }

    /// Puts a term on the sides of its column, and says whether there are any.
    #[inline]
    pub fn push(&mut self, schema: &Schema, term: &Term, value: f64, position: u32) -> bool {
        let sides = &schema.columns()[term.column as usize].sides;
        for &side in sides {
            let side = &mut self.sides[side as usize];
            side.shares.push(keys::share(term.key));
            side.values.push(value);
            side.terms.push(position);
        }
        !sides.is_empty()
    }

    /// A side that is taken several times gives each multiset of its terms once.
    pub fn count(&self, product: &[u32]) -> f64 {
        let multisets = |same: &[u32]| {
            let len = self.sides[same[0] as usize].terms.len();
            (0..same.len()).fold(1.0, |count, k| count * (len + k) as f64 / (k + 1) as f64)
        };
        product.chunk_by(u32::eq).map(multisets).product()
    }

    #[inline]
    pub fn each_run(&self, schema: &Schema, visit: &mut impl FnMut(Run)) {
        for product in schema.crosses.products.iter().filter(|sides| self.count(sides) > 0.0) {
            self.descend(product, 0, (0, 1.0), &mut [0; MAX_ORDER], 0, visit);
        }
    }

    /// Visits the sum of the shares and the product of the values of each feature of `product`.
    #[inline]
    pub fn each_feature(&self, product: &[u32], mut visit: impl FnMut(u64, f64)) {
        self.descend(product, 0, (0, 1.0), &mut [0; MAX_ORDER], 0, &mut |run: Run| {
            for (share, value) in run.shares.iter().zip(run.values) {
                visit(share.wrapping_add(run.share), value * run.value);
            }
        });
    }

    fn descend(
        &self,
        product: &[u32],
        depth: usize,
        (share, value): (u64, f64),
        parts: &mut [u32; MAX_ORDER],
        from: usize,
        visit: &mut impl FnMut(Run),
    ) {
        let Side { shares, values, terms } = &self.sides[product[depth] as usize];
        let Some(&next) = product.get(depth + 1) else {
            let (shares, values, terms) = (&shares[from..], &values[from..], &terms[from..]);
            return visit(Run { share, value, parts: &parts[..depth], shares, values, terms });
        };
        for at in from..terms.len() {
            parts[depth] = terms[at];
            let so_far = (share.wrapping_add(shares[at]), value * values[at]);
            let from = if next == product[depth] { at } else { 0 };
            self.descend(product, depth + 1, so_far, parts, from, visit);
        }
    }
}
