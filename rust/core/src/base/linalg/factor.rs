//! Products and factorisations of whole matrices, by faer.
//!
//! faer's generic code is slow to compile, so it is called from here alone, and for `f64` only.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::tridiag;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{evd, householder, matmul, qr, svd};
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par, Spec};

use super::tridiagonal::Tridiagonal;
use crate::{Error, Result};

/// Divide and conquer pays from this size on, well below faer's default.
const SMALLEST_SPLIT: usize = 40;
/// From this size on, a search for some eigenvalues is quicker than finding them all.
/// It makes PCA 1.3 to 2.2 times as fast.
const SMALLEST_SEARCH: usize = 24;

/// A borrowed matrix. `transpose()` costs nothing.
pub type View<'a> = MatRef<'a, f64>;

/// Views values as rows of `width`, which is not zero.
pub fn view(values: &[f64], width: usize) -> View<'_> {
    MatRef::from_row_major_slice(values, values.len() / width, width)
}

/// `out = a · b`.
pub fn multiply(a: View, b: View, out: &mut [f64]) {
    // Transposed, because faer is fastest when it writes down columns.
    let out = MatMut::from_column_major_slice_mut(out, b.ncols(), a.nrows());
    matmul::matmul(out, Accum::Replace, b.transpose(), a.transpose(), 1.0, Par::Seq);
}

/// `out += a' · a`, on and above the diagonal only.
pub fn add_gram(a: View, out: &mut [f64]) {
    let out = MatMut::from_column_major_slice_mut(out, a.ncols(), a.ncols());
    let (half, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(out, half, Accum::Add, a.transpose(), full, a, full, 1.0, Par::Seq);
}

/// Eigenvalues or singular values in descending order, with a unit vector each.
pub struct Spectrum {
    /// The values.
    pub values: Vec<f64>,
    /// A row per value.
    pub vectors: Vec<f64>,
}

/// The `count` leading eigenpairs of a symmetric matrix of `size` rows, read on and above its
/// diagonal.
pub fn eigen(symmetric: &[f64], size: usize, count: usize) -> Result<Spectrum> {
    let (unit, scaled) = near_unit_size(view(symmetric, size).transpose());
    let few =
        (size >= SMALLEST_SEARCH && 2 * count <= size).then(|| leading(scaled.clone(), count));
    let mut spectrum = few.flatten().map_or_else(|| all_pairs(scaled.as_ref(), count), Ok)?;
    spectrum.values.iter_mut().for_each(|value| *value *= unit);
    Ok(spectrum)
}

/// Finds only the leading pairs, in the matrix's tridiagonal form.
fn leading(mut matrix: Mat<f64>, count: usize) -> Option<Spectrum> {
    let size = matrix.nrows();
    let block = qr::no_pivoting::factor::recommended_block_size::<f64>(size, size).min(count);
    let mut reflections = Mat::zeros(block, size - 1);
    let mut scratch = MemBuffer::new(StackReq::any_of(&[
        tridiag::tridiag_in_place_scratch::<f64>(size, Par::Seq, Default::default()),
        householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
            size - 1,
            block,
            count,
        ),
    ]));
    let scratch = MemStack::new(&mut scratch);
    tridiag::tridiag_in_place(
        matrix.as_mut(),
        reflections.as_mut(),
        Par::Seq,
        scratch,
        Default::default(),
    );
    let diagonal = (0..size).map(|i| matrix[(i, i)]).collect();
    let beside = (1..size).map(|i| matrix[(i, i - 1)]).chain([0.0]).collect();
    let mut spectrum = Tridiagonal { diagonal, beside }.leading(count)?;
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        matrix.submatrix(1, 0, size - 1, size - 1),
        reflections.as_ref(),
        Conj::No,
        MatMut::from_column_major_slice_mut(&mut spectrum.vectors, size, count)
            .subrows_mut(1, size - 1),
        Par::Seq,
        scratch,
    );
    Some(spectrum)
}

/// Finds every pair, and keeps the leading ones.
fn all_pairs(matrix: View, count: usize) -> Result<Spectrum> {
    let size = matrix.nrows();
    let mut values = vec![0.0; size];
    let mut vectors = Mat::zeros(size, size);
    let wanted = evd::ComputeEigenvectors::Yes;
    let mut tuning: Spec<evd::SelfAdjointEvdParams, f64> = Spec::default();
    tuning.recursion_threshold = SMALLEST_SPLIT;
    let scratch = evd::self_adjoint_evd_scratch::<f64>(size, wanted, Par::Seq, tuning);
    evd::self_adjoint_evd(
        matrix,
        DiagMut::from_slice_mut(&mut values),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        tuning,
    )
    .map_err(|_| not_converged())?;
    Ok(Spectrum {
        values: values.into_iter().rev().take(count).collect(),
        vectors: (0..size)
            .rev()
            .take(count)
            .flat_map(|j| vectors.col_as_slice(j))
            .copied()
            .collect(),
    })
}

/// The singular values and right singular vectors of `a`, as many as its shorter side.
pub fn singular(a: View) -> Result<Spectrum> {
    let (len, width) = a.shape();
    let size = len.min(width);
    let mut values = vec![0.0; size];
    let mut vectors = vec![0.0; size * width];
    let (no, thin) = (svd::ComputeSvdVectors::No, svd::ComputeSvdVectors::Thin);
    let mut tuning: Spec<svd::SvdParams, f64> = Spec::default();
    tuning.recursion_threshold = SMALLEST_SPLIT;
    let scratch = svd::svd_scratch::<f64>(len, width, no, thin, Par::Seq, tuning);
    let (unit, scaled) = near_unit_size(a);
    svd::svd(
        scaled.as_ref(),
        DiagMut::from_slice_mut(&mut values),
        None,
        Some(MatMut::from_column_major_slice_mut(&mut vectors, width, size)),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        tuning,
    )
    .map_err(|_| not_converged())?;
    values.iter_mut().for_each(|value| *value *= unit);
    Ok(Spectrum { values, vectors })
}

/// The rows of `R` in `a = QR`: no more than `a` has columns, with the same spectrum.
pub fn triangle(a: View) -> Vec<f64> {
    use qr::no_pivoting::factor;
    let (len, width) = a.shape();
    let size = len.min(width);
    let block = factor::recommended_block_size::<f64>(len, width);
    let scratch =
        factor::qr_in_place_scratch::<f64>(len, width, block, Par::Seq, Default::default());
    let (unit, mut factors) = near_unit_size(a);
    factor::qr_in_place(
        factors.as_mut(),
        Mat::zeros(block, size).as_mut(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    );
    let entry = |i, j| if j < i { 0.0 } else { unit * factors[(i, j)] };
    (0..size).flat_map(|i| (0..width).map(move |j| entry(i, j))).collect()
}

/// A power of two and `a` divided by it, so that no square overflows or vanishes.
fn near_unit_size(a: View) -> (f64, Mat<f64>) {
    let mut scaled = a.to_owned();
    let unit = power_of_two(scaled.norm_max());
    for j in 0..scaled.ncols() {
        scaled.col_as_slice_mut(j).iter_mut().for_each(|value| *value *= 1.0 / unit);
    }
    (unit, scaled)
}

/// The power of two at or below a magnitude; 1 for a vanishing one.
pub fn power_of_two(magnitude: f64) -> f64 {
    if magnitude.is_normal() { f64::from_bits(magnitude.to_bits() & (0x7ff << 52)) } else { 1.0 }
}

fn not_converged() -> Error {
    Error::Input("a matrix factorisation did not converge; rescale the data".into())
}
