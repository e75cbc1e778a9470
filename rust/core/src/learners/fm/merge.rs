//! Joining machines: each feature is averaged by how much either has learned about it.
//!
//! Turning all the vectors that meet in one pair of fields changes no score, so two machines can
//! learn the same thing and still cancel. The other's vectors are first turned to match (Procrustes).

use super::unit::{FIELD, Geometry, Line, Unit, VECTOR_SUM, WEIGHT, WEIGHT_SUM};
use super::{MOST_BYTES, Machine};
use crate::base::linalg::{self, view};
use crate::learn::merge::reorder;
use crate::learn::prelude::*;

impl Merging for Machine {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let Merge { other, start, .. } = merge;
        let geometry = self.geometry;
        if geometry.fields != other.geometry.fields {
            return Err(Error::Unsupported("the models began with different columns".into()));
        }
        let limit = MOST_BYTES / (geometry.block_bytes() * self.units.len());
        let places = other.features.places();
        let blocks = Vec::from_iter(places.iter().map(|&at| self.features.admit_place(at, limit)));
        self.add_blocks()?;
        for ((own, theirs), first) in self.units.iter_mut().zip(&other.units).zip(&start.units) {
            let turns = turns(geometry, own, &blocks, theirs)?;
            let pairs_agree = own.negates_pairs == theirs.negates_pairs;
            for ((index, &place), &block) in (0..).zip(places).zip(&blocks) {
                let first = start
                    .features
                    .block_at(place)
                    .map(|at| header(&first.blocks[geometry.block(at)]));
                let turned = turned(geometry, &theirs.blocks[geometry.block(index)], &turns);
                join(
                    &mut own.blocks[geometry.block(block)],
                    &turned,
                    first.unwrap_or_default(),
                    pairs_agree,
                );
            }
            own.intercept = merge.mean(own.intercept.into(), theirs.intercept.into()) as f32;
            own.intercept_sum += theirs.intercept_sum - first.intercept_sum;
        }
        self.features.merge(&merge.part(|machine| &machine.features));
        for class in 0..2 {
            merge.add(&mut self.class_weights[class], |machine| machine.class_weights[class]);
        }
        self.link.merge(&merge.part(|machine| &machine.link));
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        if self.units.len() > 1 {
            reorder(&mut self.units, order, 1, order.len());
            self.link.handicaps.reorder(order);
        } else {
            self.units[0].negate(self.geometry);
            self.class_weights.reverse();
        }
        Ok(())
    }
}

fn header(block: &[Line]) -> Line {
    block[block.len() - 1]
}

/// Each field for which a block has a vector, with the number of the pair of fields that it serves.
fn pairs(geometry: Geometry, block: &[Line]) -> impl Iterator<Item = (usize, usize)> + use<> {
    let fields = geometry.fields;
    let own = (header(block)[FIELD] as usize).checked_sub(1);
    own.into_iter().flat_map(move |f| (0..fields).map(move |g| (g, f.min(g) * fields + f.max(g))))
}

/// For each pair of fields, the rotation that brings the other's vectors nearest to one's own.
fn turns(geometry: Geometry, own: &Unit, blocks: &[u32], other: &Unit) -> Result<Vec<Vec<f64>>> {
    let rank = geometry.rank;
    // Where the vectors say nothing, the rotation is none.
    let identity = (0..rank * rank).map(|at| if at % (rank + 1) == 0 { 1e-6 } else { 0.0 });
    let mut products = vec![Vec::from_iter(identity); geometry.fields.pow(2)];
    for (index, &block) in (0..).zip(blocks) {
        let theirs = &other.blocks[geometry.block(index)];
        let own = own.blocks[geometry.block(block)].as_flattened();
        for (field, pair) in pairs(geometry, theirs) {
            let vector = &theirs.as_flattened()[geometry.numbers(field)];
            for (row, a) in products[pair].chunks_mut(rank).zip(vector) {
                row.iter_mut()
                    .zip(&own[geometry.numbers(field)])
                    .for_each(|(sum, b)| *sum += f64::from(a * b));
            }
        }
    }
    products.iter().map(|product| nearest_rotation(product, rank)).collect()
}

/// `U·V'` of the matrix `U·S·V'`, found as the matrix times `V·S⁻¹·V'`.
fn nearest_rotation(matrix: &[f64], rank: usize) -> Result<Vec<f64>> {
    let mut spectrum = linalg::singular(view(matrix, rank))?;
    for (vector, value) in spectrum.vectors.chunks_mut(rank).zip(&spectrum.values) {
        vector.iter_mut().for_each(|x| *x /= value.max(1e-12).sqrt());
    }
    let vectors = view(&spectrum.vectors, rank);
    let mut inverse = vec![0.0; rank * rank];
    let mut rotation = inverse.clone();
    linalg::multiply(vectors.transpose(), vectors, &mut inverse);
    linalg::multiply(view(matrix, rank), view(&inverse, rank), &mut rotation);
    Ok(rotation)
}

fn turned(geometry: Geometry, block: &[Line], turns: &[Vec<f64>]) -> Vec<Line> {
    let mut turned = block.to_vec();
    for (field, pair) in pairs(geometry, block) {
        let vector = &block.as_flattened()[geometry.numbers(field)];
        for (at, out) in turned.as_flattened_mut()[geometry.numbers(field)].iter_mut().enumerate() {
            let column = turns[pair][at..].iter().step_by(geometry.rank);
            *out = vector.iter().zip(column).map(|(x, turn)| x * *turn as f32).sum();
        }
    }
    turned
}

/// `first` is the header that both blocks began with. Unless their pairs agree in sign, only the
/// weights are joined.
fn join(own: &mut [Line], other: &[Line], first: Line, pairs_agree: bool) {
    let learned = |block: &[Line], sum: usize| (header(block)[sum] - first[sum]).max(0.0);
    let gained = learned(other, WEIGHT_SUM);
    if gained == 0.0 {
        return;
    }
    let share = gained / (gained + learned(own, WEIGHT_SUM));
    let sums = [WEIGHT_SUM, VECTOR_SUM].map(|sum| header(own)[sum] + learned(other, sum));
    let last = own.len() - 1;
    let skipped = if pairs_agree { 0 } else { last * first.len() + WEIGHT };
    for (own, other) in own.as_flattened_mut().iter_mut().zip(other.as_flattened()).skip(skipped) {
        *own += share * (other - *own);
    }
    [own[last][WEIGHT_SUM], own[last][VECTOR_SUM]] = sums;
    own[last][FIELD] = header(other)[FIELD];
}
