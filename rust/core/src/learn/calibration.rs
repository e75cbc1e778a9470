//! Probabilities that are as sure as their record warrants.
//!
//! Naive Bayes is far too sure of itself, and an average of many trees may be too unsure. So the
//! given probabilities `p` are mixed with a sharper form, two flatter ones and the base rate `π`:
//! `p²`, and `π (p / π)^k` for `k` of 1, 1/4, 1/16 and 0, each normalised. Online EM (Cappé and
//! Moulines 2009) fits the shares to rows that were predicted before they were learned. With the base
//! rate among them, the mixture does not stay behind it. With two classes it keeps the rows' order.

use crate::learn::prelude::*;

const FORMS: usize = 5;
/// A step is this much over the root of the squared gaps so far, as in AdaGrad. A fixed rate would
/// be too slow for rare classes, where few rows say anything.
const RATE: f64 = 0.3;
/// Those gaps fade over about this many rows, so that the shares can follow a change.
const MEMORY: f64 = 1e4;
/// A form keeps about this share, from which it can come back.
const LEAST_SHARE: f64 = 1e-3;
/// Each class is credited with this part of an average row, so that none is ruled out.
pub const CREDIT: f64 = 0.1;
/// Predictions that only the calibration wants are held this many values at a time.
const HELD_VALUES: usize = 1 << 12;

/// The mixture, with what it has seen.
#[derive(Clone, Serialize, Deserialize)]
pub struct Calibration {
    shares: [f64; FORMS],
    /// The weight of each class slot.
    weights: Vec<f64>,
    weight: f64,
    rows: f64,
    squared_gaps: f64,
    #[serde(skip)]
    held: Vec<f64>,
}

impl Default for Calibration {
    fn default() -> Self {
        let shares = [0.05, 0.35, 0.3, 0.2, 0.1];
        Self {
            shares,
            weights: vec![0.0; 2],
            weight: 0.0,
            rows: 0.0,
            squared_gaps: 0.0,
            held: Vec::new(),
        }
    }
}

/// The forms of the probability `p` of a class whose base rate is `base`, before normalising.
#[inline(always)]
fn forms(p: f64, base: f64) -> [f64; FORMS] {
    // The floor keeps the products clear of the slow subnormal numbers.
    let p = p.max(1e-100);
    let flatten = |p: f64| (p * base * base * base).sqrt().sqrt();
    let flatter = flatten(p);
    [p * p, p, flatter, flatten(flatter), base]
}

impl Calibration {
    /// Takes the third or a later class.
    pub fn add_class(&mut self) {
        self.weights.push(0.0);
    }

    /// Calibrates rows of probabilities.
    pub fn apply(&self, probabilities: &mut [f64]) {
        probabilities.chunks_exact_mut(self.weights.len()).for_each(|row| _ = self.mix(row, 0));
    }

    /// Has `learn` take the rows and give its raw probabilities, and calibrates those. Rows past the
    /// end of the repeats count once.
    pub fn step(
        &mut self,
        ResampledBatch { batch, repeats, output, before, after }: ResampledBatch,
        mut learn: impl FnMut(ResampledBatch) -> Result<()>,
    ) -> Result<()> {
        let (len, classes) = (batch.rows.len(), self.weights.len());
        let at_once = if before.is_empty() { HELD_VALUES.div_ceil(classes) } else { len.max(1) };
        let mut held = std::mem::take(&mut self.held);
        for start in (0..len).step_by(at_once) {
            let end = len.min(start + at_once);
            let batch = batch.slice(start..end);
            let repeats = repeats.get(start..end).unwrap_or_default();
            let after = after.get_mut(start * classes..end * classes).unwrap_or_default();
            let before = if before.is_empty() {
                held.resize((end - start) * classes, 0.0);
                &mut held[..]
            } else {
                &mut *before
            };
            learn(ResampledBatch { batch, repeats, output, before, after })?;
            let mut afters = after.chunks_exact_mut(classes);
            for (index, row) in before.chunks_exact_mut(classes).enumerate() {
                let weight = batch.weight(index) * repeats.get(index).unwrap_or(&1.0);
                self.learn(row, batch.targets[index] as u32 as usize, weight);
                self.apply(afters.next().unwrap_or_default());
            }
        }
        self.held = held;
        Ok(())
    }

    /// Calibrates a `row` of probabilities, and then learns that its class was `class`.
    #[inline]
    fn learn(&mut self, row: &mut [f64], class: usize, weight: f64) {
        let parts = self.mix(row, class);
        if weight == 0.0 {
            return;
        }
        self.rows += 1.0;
        self.weight += weight;
        self.weights[class] += weight;
        let in_rows = weight / self.weight * self.rows;
        // How each form's part in the outcome differs from its share.
        let per_part = 1.0 / row[class];
        let gaps: [f64; FORMS] =
            std::array::from_fn(|form| parts[form] * per_part - self.shares[form]);
        let squared: f64 = gaps.iter().map(|gap| gap * gap).sum();
        self.squared_gaps += in_rows * squared - self.squared_gaps / MEMORY;
        let rate = (in_rows * RATE / (self.squared_gaps + RATE * RATE).sqrt()).min(0.5);
        for (share, gap) in self.shares.iter_mut().zip(gaps) {
            *share = (*share + rate * gap).max(LEAST_SHARE);
        }
        let per_total = 1.0 / self.shares.iter().sum::<f64>();
        self.shares.iter_mut().for_each(|share| *share *= per_total);
    }

    /// Calibrates a `row` of probabilities, and returns what each form gives to `class`.
    #[inline]
    fn mix(&self, row: &mut [f64], class: usize) -> [f64; FORMS] {
        let row_weight = (self.weight / self.rows.max(1.0)).max(1e-300);
        let per_row = 1.0 / row_weight;
        let base = |weight: &f64| weight * per_row + CREDIT;
        let mut totals = [0.0; FORMS];
        for (&p, weight) in row.iter().zip(&self.weights) {
            let forms = forms(p, base(weight));
            totals = std::array::from_fn(|form| totals[form] + forms[form]);
        }
        let factors: [f64; FORMS] = std::array::from_fn(|form| self.shares[form] / totals[form]);
        let mut found = [0.0; FORMS];
        for (slot, (p, weight)) in row.iter_mut().zip(&self.weights).enumerate() {
            let forms = forms(*p, base(weight));
            let parts: [f64; FORMS] = std::array::from_fn(|form| forms[form] * factors[form]);
            *p = parts.iter().sum();
            if slot == class {
                found = parts;
            }
        }
        found
    }
}
