//! Sparse codes of one row, from the atoms' Gram matrix and their products with the row.

use crate::base::simd;
use crate::dispatch;

/// An atom whose squared distance from the span of the chosen ones is below this share of its
/// squared norm adds nothing to them.
const DEPENDENT: f64 = 1e-12;
/// Atoms of a smaller squared norm count as zero.
const VANISHING: f64 = 1e-60;

/// How a code is found.
#[derive(Clone, Copy)]
pub enum Method {
    /// The minimum of `|x - hD|²/2 + alpha·|h|₁`, by following its path (Efron et al. 2004).
    Lasso { alpha: f64, positive: bool, max_steps: usize },
    /// Least-angle regression, up to this many atoms.
    LeastAngle(usize),
    /// Orthogonal matching pursuit, up to this many atoms.
    Pursuit(usize),
    /// The products, shrunk towards zero.
    Threshold { alpha: f64, positive: bool },
}

/// Reused buffers for coding rows against one dictionary.
pub struct Coder<'a> {
    gram: &'a [f64],
    size: usize,
    /// The chosen atoms.
    active: Vec<usize>,
    /// 1 for an atom that may still be chosen, otherwise 0.
    open: Vec<f64>,
    /// The Cholesky factor of the chosen atoms' Gram matrix: its rows, packed, with the
    /// reciprocal of each diagonal entry.
    factor: Vec<f64>,
    /// Each atom's product with the residual.
    products: Vec<f64>,
    /// How the chosen atoms' coefficients move, and how fast each product falls meanwhile.
    direction: Vec<f64>,
    slopes: Vec<f64>,
    waits: Vec<u64>,
}

impl<'a> Coder<'a> {
    pub fn new(gram: &'a [f64], size: usize) -> Self {
        Self {
            gram,
            size,
            active: Vec::new(),
            open: vec![1.0; size],
            factor: Vec::new(),
            products: vec![0.0; size],
            direction: Vec::new(),
            slopes: vec![0.0; size],
            waits: vec![0; size],
        }
    }

    /// Replaces a row's products with the atoms by its code.
    pub fn code(&mut self, method: Method, row: &mut [f64]) {
        if let Method::Threshold { alpha, positive } = method {
            let floor = if positive { f64::NEG_INFINITY } else { -alpha };
            return row.iter_mut().for_each(|value| *value -= value.max(floor).min(alpha));
        }
        self.products.copy_from_slice(row);
        row.fill(0.0);
        self.open.fill(1.0);
        self.active.clear();
        self.factor.clear();
        match method {
            Method::Lasso { alpha, positive, max_steps } => {
                self.follow_path(Path { alpha, positive, max_steps, lasso: true }, row);
            }
            Method::LeastAngle(max_steps) => {
                self.follow_path(
                    Path { alpha: 0.0, positive: false, max_steps, lasso: false },
                    row,
                );
            }
            Method::Pursuit(count) => self.pursue(count, row),
            Method::Threshold { .. } => {}
        }
    }

    /// The open atom with the largest product, and its size.
    fn leader(&self, positive: bool) -> (usize, f64) {
        let size = |product: f64| if positive { product } else { product.abs() };
        let sizes =
            self.products.iter().zip(&self.open).map(|(&product, open)| size(product) * open);
        sizes.enumerate().fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
    }

    fn pursue(&mut self, count: usize, code: &mut [f64]) {
        let negligible = 1e-13 * self.leader(false).1;
        while self.active.len() < count {
            let (atom, size) = self.leader(false);
            if size <= negligible || !self.choose(atom) {
                return;
            }
            self.aim(|product| product);
            self.advance(1.0, code);
        }
    }

    fn follow_path(&mut self, path: Path, code: &mut [f64]) {
        // The size of every chosen atom's product, which falls to alpha.
        let (first, mut level) = self.leader(path.positive);
        let mut entering = Some(first);
        let end = path.alpha.max(1e-13 * level);
        for _ in 0..path.max_steps {
            if level <= end {
                return;
            }
            if let Some(atom) = entering {
                self.choose(atom);
            }
            self.aim(f64::signum);
            let (atom, wait) = self.next_to_enter(level, path.positive);
            let mut step = wait.min(level - path.alpha);
            entering = (wait < level - path.alpha).then_some(atom);
            let mut leaving = None;
            for (place, (&atom, &rate)) in self.active.iter().zip(&self.direction).enumerate() {
                let shrinks = rate * self.products[atom] < 0.0;
                if path.lasso && shrinks && code[atom].abs() < step * rate.abs() {
                    (step, leaving, entering) = ((code[atom] / rate).abs(), Some(place), None);
                }
            }
            self.advance(step, code);
            level -= step;
            match leaving {
                Some(place) => code[self.release(place)] = 0.0,
                None if entering.is_none() => return,
                None => {}
            }
        }
    }

    /// The open atom whose product first meets the falling `level`, and after how long.
    fn next_to_enter(&mut self, level: f64, positive: bool) -> (usize, f64) {
        let atoms = self.products.iter().zip(&self.slopes).zip(&self.open);
        let least = dispatch!(_ => {
            // Waits are not negative, so they order as their bits do, and this loop vectorises.
            let mut least = u64::MAX;
            for (((&product, &slope), &open), out) in atoms.zip(&mut self.waits) {
                let wait = |gap: f64, closing: f64| {
                    let wait = if gap > 0.0 { gap } else { 0.0 } / closing;
                    if closing * open > DEPENDENT { wait } else { f64::INFINITY }.to_bits()
                };
                let below = if positive { u64::MAX } else { wait(level + product, 1.0 + slope) };
                *out = below.min(wait(level - product, 1.0 - slope));
                least = least.min(*out);
            }
            least
        });
        (self.waits.iter().position(|&wait| wait == least).unwrap_or(0), f64::from_bits(least))
    }

    /// Adds an atom to the chosen ones, unless it depends on them.
    fn choose(&mut self, atom: usize) -> bool {
        self.open[atom] = 0.0;
        let start = self.factor.len();
        let gram = &self.gram[atom * self.size..][..self.size];
        self.factor.extend(self.active.iter().map(|&other| gram[other]));
        let (factor, row) = self.factor.split_at_mut(start);
        solve_lower(factor, row);
        let rest = gram[atom] - row.iter().map(|value| value * value).sum::<f64>();
        let independent = rest > DEPENDENT * gram[atom] && rest > VANISHING;
        if independent {
            self.factor.push(1.0 / rest.sqrt());
            self.active.push(atom);
        } else {
            self.factor.truncate(start);
        }
        independent
    }

    /// Takes the atom at `place` from the chosen ones, and returns it.
    fn release(&mut self, place: usize) -> usize {
        let later = self.active.split_off(place);
        self.factor.truncate(place * (place + 1) / 2);
        // An atom that depended on the chosen ones may no longer do so.
        self.open.fill(1.0);
        self.active.iter().for_each(|&atom| self.open[atom] = 0.0);
        for &atom in &later[1..] {
            self.choose(atom);
        }
        later[0]
    }

    /// Finds the direction along which each chosen atom's product falls at `rate(product)`.
    fn aim(&mut self, rate: impl Fn(f64) -> f64) {
        self.direction.clear();
        self.direction.extend(self.active.iter().map(|&atom| rate(self.products[atom])));
        solve_lower(&self.factor, &mut self.direction);
        for place in (0..self.active.len()).rev() {
            let row = &self.factor[place * (place + 1) / 2..][..=place];
            self.direction[place] *= row[place];
            let value = self.direction[place];
            self.direction[..place].iter_mut().zip(row).for_each(|(x, entry)| *x -= value * entry);
        }
        self.slopes.fill(0.0);
        dispatch!(simd => for (&atom, &rate) in self.active.iter().zip(&self.direction) {
            simd::axpy(simd, rate, &self.gram[atom * self.size..], &mut self.slopes);
        });
    }

    fn advance(&mut self, step: f64, code: &mut [f64]) {
        self.active.iter().zip(&self.direction).for_each(|(&atom, rate)| code[atom] += step * rate);
        self.products.iter_mut().zip(&self.slopes).for_each(|(x, slope)| *x -= step * slope);
    }
}

struct Path {
    alpha: f64,
    positive: bool,
    max_steps: usize,
    /// Whether an atom leaves when its coefficient reaches zero.
    lasso: bool,
}

/// Solves `factor · x = values` in place.
fn solve_lower(factor: &[f64], values: &mut [f64]) {
    for place in 0..values.len() {
        let row = &factor[place * (place + 1) / 2..][..=place];
        let known: f64 = row[..place].iter().zip(&*values).map(|(entry, x)| entry * x).sum();
        values[place] = (values[place] - known) * row[place];
    }
}
