//! FTRL-Proximal: `w = -(z - sign(z)·l1) / ((β + √n)/α + l2)`, or 0 where `|z| ≤ l1`.
//!
//! A slot is `z` and `√n`; keeping the root saves taking it when scoring.

use serde::{Deserialize, Serialize};

use super::MAX_GRADIENT;
use super::features::{Features, GROUP};
use crate::base::simd::vectors::{f32x16, u32x16, u64x8};
use crate::base::simd::{Bytes, Simd, SimdBase, SimdFloat, within};

/// Numbers per slot.
pub const SLOT: usize = 2;

/// The parameters of the rule.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ftrl {
    pub alpha: f32,
    pub beta: f32,
    pub l1: f32,
    pub l2: f32,
}

/// The `z` and the `√n` of a group of slots.
#[inline(always)]
fn gather<S: Simd>(simd: S, table: &[u64], at: &[u32; GROUP]) -> (f32x16<S>, f32x16<S>) {
    // One check for the group: sixteen separate ones spill registers and cost as much as the loads.
    let largest = u32x16::load_array_ref(simd, at).reduce_max();
    assert!((largest as usize) < table.len());
    let mut slots = [[0; 8]; 2];
    for (slot, &at) in slots.as_flattened_mut().iter_mut().zip(at) {
        // SAFETY: the largest index was checked above.
        *slot = unsafe { *table.get_unchecked(at as usize) };
    }
    let low: f32x16<S> = u64x8::load_array(simd, slots[0]).bitcast();
    let high: f32x16<S> = u64x8::load_array(simd, slots[1]).bitcast();
    low.deinterleave(high)
}

/// The weights of slots that hold `z` and `root`, under [`Ftrl::constants`].
#[inline(always)]
fn weights_under<S: Simd, V: SimdFloat<S, Element = f32>>(constants: [V; 3], z: V, root: V) -> V {
    let [l1, per_alpha, floor] = constants;
    (z.max(-l1).min(l1) - z) / (root * per_alpha + floor)
}

/// The changes of `z` and of `√n`: `z += g - w(√(n + g²) - √n)/α` and `n += g²`.
#[inline(always)]
fn changes<S: Simd, V: SimdFloat<S, Element = f32>>(
    [_, per_alpha, _]: [V; 3],
    gradient: V,
    weights: V,
    root: V,
) -> [V; 2] {
    let gradient = within(gradient, MAX_GRADIENT);
    let growth = (root.mul_add(root, gradient * gradient).sqrt() - root).max(0.0);
    [gradient - weights * (growth * per_alpha), growth]
}

impl Ftrl {
    /// `l1`, `1/α`, and the divisor of an untouched slot.
    #[inline(always)]
    pub fn constants(self) -> [f32; 3] {
        // With beta and l2 both 0, an untouched slot must still give 0 and not 0/0.
        [self.l1, self.alpha.recip(), (self.beta / self.alpha + self.l2).max(1e-20)]
    }

    #[inline(always)]
    fn splat<S: Simd, V: SimdFloat<S, Element = f32>>(self, simd: S) -> [V; 3] {
        let [a, b, c] = self.constants();
        [V::splat(simd, a), V::splat(simd, b), V::splat(simd, c)]
    }

    /// The weights of slots that hold `z` and `root`.
    #[inline(always)]
    pub fn weights<S: Simd, V: SimdFloat<S, Element = f32>>(self, z: V, root: V) -> V {
        weights_under(self.splat(z.token()), z, root)
    }

    /// The score. Unless `kept` is empty, it receives each group's weights and roots.
    #[inline(always)]
    pub fn score<S: Simd>(self, simd: S, table: &[f32], row: &Features, kept: &mut [f32]) -> f32 {
        let table = bytemuck::cast_slice(table);
        let mut kept = kept.as_chunks_mut::<{ 2 * GROUP }>().0.iter_mut();
        let mut sum = f32x16::splat(simd, 0.0);
        for (at, values) in row.groups::<GROUP>() {
            let (z, root) = gather(simd, table, at);
            let weights = self.weights(z, root);
            sum = weights.mul_add(f32x16::load_array_ref(simd, values), sum);
            if let Some(kept) = kept.next() {
                weights.store_slice(&mut kept[..GROUP]);
                root.store_slice(&mut kept[GROUP..]);
            }
        }
        sum.reduce_sum()
    }

    /// Steps the row's slots. `kept` is what [`Self::score`] left.
    #[inline(always)]
    pub fn update<S: Simd>(
        self,
        simd: S,
        table: &mut [f32],
        row: &Features,
        kept: &mut [f32],
        slope: f32,
    ) {
        for ((_, values), kept) in
            row.groups::<GROUP>().zip(kept.as_chunks_mut::<{ 2 * GROUP }>().0)
        {
            let weights = f32x16::from_slice(simd, &kept[..GROUP]);
            let root = f32x16::from_slice(simd, &kept[GROUP..]);
            let gradient = f32x16::load_array_ref(simd, values) * slope;
            let [change, growth] = changes(self.splat(simd), gradient, weights, root);
            let (low, high) = change.interleave(growth);
            low.store_slice(&mut kept[..GROUP]);
            high.store_slice(&mut kept[GROUP..]);
        }
        let table = table.as_chunks_mut::<SLOT>().0;
        for (&at, change) in row.slots().iter().zip(kept.as_chunks::<SLOT>().0) {
            let slot = &mut table[at as usize];
            *slot = [slot[0] + change[0], slot[1] + change[1]];
        }
    }
}

/// The score from a table of plain weights, summed in the same order as [`Ftrl::score`].
#[inline(always)]
pub fn frozen_score<S: Simd>(simd: S, table: &[f32], row: &Features) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (at, values) in row.groups::<GROUP>() {
        let weights = f32x16::load_array(simd, std::array::from_fn(|k| table[at[k] as usize]));
        sum = weights.mul_add(f32x16::load_array_ref(simd, values), sum);
    }
    sum.reduce_sum()
}
