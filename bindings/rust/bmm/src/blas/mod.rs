//! The BLAS forms, over slices on the CPU or raw memory on any device.
//!
//! Each operand carries its leading dimension (a vector, its increment), and is checked against its length.
//! With a batch of 1, the strided forms are plain `gemm` and `gemv`.
//!
//! ```
//! use bmm::blas::{Gemm, Strided, StridedMut};
//!
//! let stream = bmm::Context::new("cpu")?.default_stream();
//! let (a, b, mut c) = ([1.0f32, 2.0, 3.0, 4.0], [10.0, 1.0], [0.0; 2]);
//! let gemm = Gemm { batch: 2, ..Gemm::new(1, 1, 2) };
//! let (a, b) = (Strided::new(&a, 2).stride(2), Strided::new(&b, 1)); // b is shared
//! stream.gemm(&gemm, 1.0, a, b, 0.0, StridedMut::new(&mut c, 1).stride(1))?;
//! assert_eq!(c, [12.0, 34.0]);
//! # Ok::<(), bmm::Error>(())
//! ```

mod calls;
mod operand;
mod scalar;

use crate::{Complex, sys};
use operand::Extent;
pub use operand::{Pointers, PointersMut, Strided, StridedMut};
pub use scalar::Scalar;

/// Whether a matrix's rows or its columns are contiguous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum Layout {
    /// Rows, as in C.
    #[default]
    RowMajor = sys::BMM_ROW_MAJOR,
    /// Columns, as in Fortran and cuBLAS.
    ColMajor = sys::BMM_COL_MAJOR,
}

/// What is done to a stored matrix before it is multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum Transpose {
    /// Nothing.
    #[default]
    No = sys::BMM_NO_TRANS,
    /// It is transposed.
    Yes = sys::BMM_TRANS,
    /// It is transposed and conjugated.
    Conjugate = sys::BMM_CONJ_TRANS,
}

/// The sizes of `batch` products `C = op(A) @ op(B)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gemm {
    /// The layout of all three matrices.
    pub layout: Layout,
    /// op, for A.
    pub trans_a: Transpose,
    /// op, for B.
    pub trans_b: Transpose,
    /// The rows of op(A) and C.
    pub m: usize,
    /// The columns of op(B) and C.
    pub n: usize,
    /// The columns of op(A), and the rows of op(B).
    pub k: usize,
    /// The number of products.
    pub batch: usize,
}

impl Gemm {
    /// One row-major product with no transposes.
    pub const fn new(m: usize, n: usize, k: usize) -> Self {
        Self { layout: Layout::RowMajor, trans_a: Transpose::No, trans_b: Transpose::No, m, n, k, batch: 1 }
    }

    #[inline]
    fn extents(&self) -> [Extent; 3] {
        [
            Extent::matrix("a", self.layout, self.trans_a, self.m, self.k),
            Extent::matrix("b", self.layout, self.trans_b, self.k, self.n),
            Extent::matrix("c", self.layout, Transpose::No, self.m, self.n),
        ]
    }
}

/// The sizes of `batch` products `y = op(A) @ x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gemv {
    /// The layout of A.
    pub layout: Layout,
    /// op.
    pub trans: Transpose,
    /// The rows of A, before op.
    pub m: usize,
    /// The columns of A, before op.
    pub n: usize,
    /// The number of products.
    pub batch: usize,
}

impl Gemv {
    /// One row-major product with no transpose.
    pub const fn new(m: usize, n: usize) -> Self {
        Self { layout: Layout::RowMajor, trans: Transpose::No, m, n, batch: 1 }
    }

    #[inline]
    fn extents(&self) -> [Extent; 3] {
        let (x, y) = if self.trans == Transpose::No { (self.n, self.m) } else { (self.m, self.n) };
        [
            Extent::matrix("a", self.layout, Transpose::No, self.m, self.n),
            Extent::vector("x", x),
            Extent::vector("y", y),
        ]
    }
}

/// Products of one size, for [`Stream::gemm_grouped`](crate::Stream::gemm_grouped).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    /// Their sizes and number. All groups in a call have one layout.
    pub gemm: Gemm,
    /// The leading dimensions of A, B and C.
    pub ld: [isize; 3],
    /// Multiplies `op(A) @ op(B)`.
    pub alpha: Complex<f64>,
    /// Multiplies C.
    pub beta: Complex<f64>,
}

impl Group {
    /// With alpha 1 and beta 0.
    pub const fn new(gemm: Gemm, ld: [isize; 3]) -> Self {
        Self { gemm, ld, alpha: Complex::new(1.0, 0.0), beta: Complex::new(0.0, 0.0) }
    }
}
