//! What the solver asks of its weights, whether the rows are dense or sparse.

use crate::base::simd::Simd;
use crate::data::rows::Row;

/// The weights of each score, with the sum of the remembered gradients, for centred rows.
pub trait Weights {
    /// Starts loading what the row at `position` will need.
    fn prefetch(&self, _position: usize) {}

    /// Starts loading the weights that the next `row` will need.
    fn prefetch_columns(&self, _row: Row) {}

    /// Writes the scores of `row`, without intercepts.
    fn score<S: Simd>(&mut self, simd: S, row: Row, position: usize, scores: &mut [f64]);

    /// Adds `changes` times the row just scored to the sums, then takes the
    /// `step` `[shrink, rate]`: `w = shrink·w - rate·sums`.
    fn update<S: Simd>(
        &mut self,
        simd: S,
        row: Row,
        position: usize,
        changes: &[f64],
        step: [f64; 2],
    );

    /// Says how far the weights have moved since this was last called.
    fn end_pass(&mut self) -> Movement<1>;

    /// Writes the weights at the end of a pass, a row per score.
    fn read(&self, out: &mut [f64]);
}

/// The largest magnitude of some values and of their changes, in `N` lanes. They are kept as bits,
/// which order as magnitudes do, with NaN on top: an integer maximum vectorises.
#[derive(Clone, Copy)]
pub struct Movement<const N: usize> {
    largest: [u64; N],
    change: [u64; N],
}

impl<const N: usize> Movement<N> {
    pub const NONE: Self = Self { largest: [0; N], change: [0; N] };

    /// Replaces `old` by `new`.
    #[inline(always)]
    pub fn note(&mut self, old: &mut [f64; N], new: [f64; N]) {
        for lane in 0..N {
            self.largest[lane] = self.largest[lane].max(new[lane].abs().to_bits());
            self.change[lane] = self.change[lane].max((new[lane] - old[lane]).abs().to_bits());
        }
        *old = new;
    }

    #[inline(always)]
    pub fn overall(self) -> Movement<1> {
        let most = |lanes: [u64; N]| [lanes.into_iter().fold(0, u64::max)];
        Movement { largest: most(self.largest), change: most(self.change) }
    }
}

impl Movement<1> {
    pub fn overflowed(self) -> bool {
        self.largest[0] > 1e200f64.to_bits()
    }

    /// Whether no value moved by more than `tol` times the largest of them and `floor`.
    pub fn is_within(self, tol: f64, floor: f64) -> bool {
        f64::from_bits(self.change[0]) <= tol * f64::from_bits(self.largest[0]).max(floor)
    }
}
