//! One score's weights and vectors.
//!
//! With `S[f][g]` as the sum of `x[i]·v[i][g]` over the features of field `f`, the pairs of feature
//! `i` give `x[i] · Σ v[i][g]·S[g][field of i]` over the fields, less its pair with itself. So a
//! row costs its features times the fields, however many features a field has.

use super::USUAL_FEATURES;
use super::features::Entry;
use crate::base::list::List;
use crate::base::random::Random;
use crate::base::simd::vectors::{f32x4, f32x16, u32x16};
use crate::base::simd::{self, Select, Simd, SimdBase};
use crate::learn::prelude::*;

/// Vectors are padded with zeros to whole quads, and a feature's block to whole cache lines.
type Quad = [f32; 4];
pub type Line = [f32; 16];

/// With one quad for each and one for the header, a block of rank 4 fills four lines.
const MOST_FIELDS: usize = 15;
/// So many entries are paired one by one, which is quicker than summing them by field.
const FEW_ENTRIES: usize = 16;
/// How much faster the intercept learns than a weight.
const INTERCEPT_FACTOR: f32 = 3.0;
/// The penalty on a vector, for each unit of slope with which it is learned.
const RIDGE: f32 = 0.01;
/// The bound on the first vectors, and the first sum of their squared gradients.
const FIRST_SIZE: f32 = 0.05;
const FIRST_SUM: f32 = 0.01;

/// The places in a block's header, which ends its last line.
pub const WEIGHT: usize = 12;
pub const WEIGHT_SUM: usize = 13;
pub const VECTOR_SUM: usize = 14;
/// One more than the field that it was last learned in. Only merging reads this.
pub const FIELD: usize = 15;

/// How a feature's block is laid out and started.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Geometry {
    pub fields: usize,
    pub rank: usize,
    /// The quads of one vector, and the lines of a block.
    quads: usize,
    lines: usize,
    first_size: f32,
    seed: u64,
}

impl Geometry {
    pub fn new(shape: &Shape, rank: usize, seed: u64) -> Self {
        let fields = if shape.views.is_some() { shape.inputs.clamp(1, MOST_FIELDS) } else { 1 };
        let quads = rank.div_ceil(4);
        let first_size = FIRST_SIZE * (USUAL_FEATURES / shape.inputs as f32).clamp(0.1, 1.0).sqrt();
        Self { fields, rank, quads, lines: (fields * quads + 1).div_ceil(4), first_size, seed }
    }

    /// The first vectors depend on the feature's place alone.
    pub fn draw_vectors(self, place: u32, block: &mut [Line]) {
        let mut random = Random::new(self.seed, place.into());
        for field in 0..self.fields {
            let vector = &mut block.as_flattened_mut()[self.numbers(field)];
            vector.fill_with(|| self.first_size * (2.0 * random.uniform() as f32 - 1.0));
        }
        block[self.lines - 1][VECTOR_SUM] = FIRST_SUM;
    }

    /// Where a vector lies among the numbers of a block.
    pub fn numbers(self, field: usize) -> std::ops::Range<usize> {
        4 * field * self.quads..4 * field * self.quads + self.rank
    }

    pub fn block_bytes(self) -> usize {
        self.lines * size_of::<Line>()
    }

    #[inline(always)]
    pub fn block(self, index: u32) -> std::ops::Range<usize> {
        index as usize * self.lines..(index as usize + 1) * self.lines
    }

    #[inline(always)]
    fn vector(self, field: usize) -> std::ops::Range<usize> {
        field * self.quads..(field + 1) * self.quads
    }
}

/// AdaGrad's rates.
#[derive(Clone, Copy)]
pub struct Rates {
    pub weights: f32,
    pub vectors: f32,
}

/// What scoring a row leaves for its update. Each has a block's worth of lines per field.
#[derive(Default)]
pub struct Sums {
    /// `S[f][g]`, and `S[g][f]` with zeros for a header.
    own: Vec<Line>,
    partners: Vec<Line>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unit {
    pub intercept: f32,
    pub intercept_sum: f32,
    /// Whether its pairs count against the score. No change of the vectors could negate them, so
    /// they always speak for the larger of two classes, and models agree whichever they met first.
    pub negates_pairs: bool,
    pub blocks: List<Line>,
}

#[inline(always)]
fn quads(lines: &[Line]) -> &[Quad] {
    bytemuck::cast_slice(lines)
}

#[inline(always)]
fn quads_mut(lines: &mut [Line]) -> &mut [Quad] {
    bytemuck::cast_slice_mut(lines)
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[Line], b: &[Line]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum += f32x16::load_array_ref(simd, a) * f32x16::load_array_ref(simd, b);
    }
    sum.reduce_sum()
}

#[inline(always)]
fn squares<S: Simd>(simd: S, vector: &[Quad]) -> f32x4<S> {
    let mut sum = f32x4::splat(simd, 0.0);
    for quad in vector {
        sum += f32x4::load_array_ref(simd, quad) * f32x4::load_array_ref(simd, quad);
    }
    sum
}

/// The slope of a row's pairs in one `line` of a feature's block: its `partners` there, less its own
/// `value` times the numbers that are its vector for its `own` field.
#[inline(always)]
fn gradient<S: Simd>(
    simd: S,
    line: usize,
    [block, partners]: [&Line; 2],
    value: f32,
    own: &std::ops::Range<usize>,
) -> f32x16<S> {
    let numbers =
        u32x16::from_fn(simd, |lane| lane as u32) + (16 * line).wrapping_sub(own.start) as u32;
    let partners = f32x16::load_array_ref(simd, partners);
    let without_own = partners - f32x16::load_array_ref(simd, block) * value;
    numbers.simd_lt(own.len() as u32).select(without_own, partners)
}

impl Unit {
    /// Starts a block for each of `places` that has none.
    pub fn cover(&mut self, geometry: Geometry, places: &[u32]) -> Result<()> {
        let known = self.blocks.len() / geometry.lines;
        self.blocks.grow(places.len() * geometry.lines)?;
        for (&place, block) in places.iter().zip(self.blocks.chunks_mut(geometry.lines)).skip(known)
        {
            geometry.draw_vectors(place, block);
        }
        Ok(())
    }

    /// Gives the opposite scores from now on.
    pub fn negate(&mut self, geometry: Geometry) {
        self.intercept = -self.intercept;
        self.negates_pairs ^= true;
        for block in self.blocks.chunks_mut(geometry.lines) {
            block[geometry.lines - 1][WEIGHT] *= -1.0;
        }
    }

    /// Negates the pairs alone, which start afresh.
    pub fn turn_pairs(&mut self, geometry: Geometry, places: &[u32]) {
        self.negates_pairs ^= true;
        for (&place, block) in places.iter().zip(self.blocks.chunks_mut(geometry.lines)) {
            geometry.draw_vectors(place, block);
        }
    }

    #[inline(always)]
    fn pair_sign(&self) -> f32 {
        if self.negates_pairs { -1.0 } else { 1.0 }
    }

    /// Starts loading a block.
    #[inline(always)]
    pub fn prefetch(&self, geometry: Geometry, block: u32) {
        geometry.block(block).for_each(|line| simd::prefetch(&self.blocks, line));
    }

    /// The score of the entries that have a block.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        geometry: Geometry,
        entries: &[Entry],
        sums: &mut Sums,
    ) -> f32 {
        let Geometry { fields, lines, .. } = geometry;
        let Sums { own, partners } = sums;
        for sums in [&mut *own, &mut *partners] {
            sums.clear();
            sums.resize(fields * lines, [0.0; 16]);
        }
        let (blocks, own, partners) = (&self.blocks[..], &mut own[..], &mut partners[..]);
        let mut linear = self.intercept;
        let mut with_itself = f32x4::splat(simd, 0.0);
        for entry in entries {
            let Some(block) = entry.block else { continue };
            let block = &blocks[geometry.block(block)];
            linear += entry.value * block[lines - 1][WEIGHT];
            let Some(field) = entry.field else { continue };
            for (sum, line) in own[geometry.block(field.into())].iter_mut().zip(block) {
                let term = f32x16::load_array_ref(simd, line) * entry.value;
                (f32x16::load_array_ref(simd, sum) + term).store_array(sum);
            }
            let vector = &quads(block)[geometry.vector(field.into())];
            with_itself += squares(simd, vector) * (entry.value * entry.value);
        }
        let pitch = 4 * lines;
        for quad in 0..geometry.quads {
            for (f, row) in quads_mut(partners).chunks_exact_mut(pitch).enumerate() {
                let column = quads(own).chunks_exact(pitch);
                for (g, source) in column.enumerate() {
                    row[g * geometry.quads + quad] = source[f * geometry.quads + quad];
                }
            }
        }
        linear + self.pair_sign() * (dot(simd, own, partners) - with_itself.reduce_sum()) / 2.0
    }

    /// What `entries` add to the score of a row that left the sums `context`.
    #[inline(always)]
    pub fn added_score<S: Simd>(
        &self,
        simd: S,
        geometry: Geometry,
        entries: &[Entry],
        context: &Sums,
        sums: &mut Sums,
    ) -> f32 {
        let are_few = entries.len() <= FEW_ENTRIES;
        let all = quads(&self.blocks);
        let mut linear = 0.0;
        let mut across = f32x16::splat(simd, 0.0);
        let mut within = f32x4::splat(simd, 0.0);
        for (at, entry) in entries.iter().enumerate() {
            let Some(block) = entry.block.map(|block| geometry.block(block)) else { continue };
            linear += entry.value * self.blocks[block.end - 1][WEIGHT];
            let Some(field) = entry.field else { continue };
            let partners = geometry.block(field.into());
            let mut sum = f32x16::splat(simd, 0.0);
            for line in 0..geometry.lines {
                sum += f32x16::load_array_ref(simd, &self.blocks[block.start + line])
                    * f32x16::load_array_ref(simd, &context.partners[partners.start + line]);
            }
            across += sum * entry.value;
            for other in if are_few { &entries[..at] } else { &[] } {
                let (Some(theirs), Some(partner)) = (other.block, other.field) else { continue };
                let own = 4 * block.start + geometry.vector(partner.into()).start;
                let theirs = 4 * geometry.block(theirs).start + geometry.vector(field.into()).start;
                for quad in 0..geometry.quads {
                    within += f32x4::load_array_ref(simd, &all[own + quad])
                        * f32x4::load_array_ref(simd, &all[theirs + quad])
                        * (entry.value * other.value);
                }
            }
        }
        let alone = match are_few {
            true => linear + self.pair_sign() * within.reduce_sum(),
            false => self.score(simd, geometry, entries, sums) - self.intercept,
        };
        alone + self.pair_sign() * across.reduce_sum()
    }

    /// An entry's linear term, and half of each of its pairs, in the row that was just scored.
    pub fn share_of<S: Simd>(
        &self,
        simd: S,
        geometry: Geometry,
        entry: &Entry,
        sums: &Sums,
    ) -> f32 {
        let Some(block) = entry.block else { return 0.0 };
        let block = &self.blocks[geometry.block(block)];
        let pairs = entry.field.map_or(0.0, |field| {
            let vector = &quads(block)[geometry.vector(field.into())];
            dot(simd, block, &sums.partners[geometry.block(field.into())])
                - entry.value * squares(simd, vector).reduce_sum()
        });
        entry.value * (block[geometry.lines - 1][WEIGHT] + self.pair_sign() * pairs / 2.0)
    }

    /// AdaGrad, with one sum of squared gradients for a feature's weight and one for its vectors.
    #[inline(always)]
    pub fn update<S: Simd>(
        &mut self,
        simd: S,
        geometry: Geometry,
        entries: &[Entry],
        sums: &Sums,
        slope: f32,
        rates: Rates,
    ) {
        self.intercept_sum += slope * slope;
        self.intercept -=
            INTERCEPT_FACTOR * rates.weights * slope / (1.0 + self.intercept_sum.sqrt());
        let sign = self.pair_sign();
        // In proportion to the slope, so that rare labels and small errors are not drowned.
        let ridge = RIDGE * slope.abs();
        let per_rank = (geometry.rank as f32).recip();
        let blocks = &mut self.blocks[..];
        for entry in entries {
            let Some(block) = entry.block else { continue };
            let block = &mut blocks[geometry.block(block)];
            let slope = slope * entry.value;
            let mut header = block[geometry.lines - 1];
            header[WEIGHT_SUM] += slope * slope;
            header[WEIGHT] -= rates.weights * slope / (1.0 + header[WEIGHT_SUM].sqrt());
            if let Some(field) = entry.field {
                let partners = &sums.partners[geometry.block(field.into())];
                let own = geometry.numbers(field.into());
                let value = if entry.was_scored { entry.value } else { 0.0 };
                let mut size = f32x16::splat(simd, 0.0);
                for (at, (line, partners)) in block.iter().zip(partners).enumerate() {
                    let gradient = gradient(simd, at, [line, partners], value, &own);
                    size += gradient * gradient;
                }
                header[FIELD] = f32::from(field + 1);
                header[VECTOR_SUM] += slope * slope * per_rank * size.reduce_sum();
                let rate = rates.vectors / header[VECTOR_SUM].sqrt();
                let kept = (1.0 - rate * ridge).max(0.0);
                for (at, (line, partners)) in block.iter_mut().zip(partners).enumerate() {
                    let step =
                        gradient(simd, at, [line, partners], value, &own) * (sign * rate * slope);
                    (f32x16::load_array_ref(simd, line) * kept - step).store_array(line);
                }
            }
            block[geometry.lines - 1][WEIGHT..].copy_from_slice(&header[WEIGHT..]);
        }
    }
}
