//! The BLAS calls.
//!
//! Each is sound for one reason: its operands have been checked against every element that it can reach, and
//! its output is exclusive. A size above `i64::MAX` arrives negative, and libbmm refuses it.

use super::{Extent, Gemm, Gemv, Group, Pointers, PointersMut, Scalar, Strided, StridedMut};
use crate::error::require;
use crate::{Element, Error, Options, Result, Stream, sys};

type Arrays<A, B, C> = (*const *const A, *const *const B, *const *mut C);

impl Stream {
    #[inline(always)]
    fn check_strided<A, B, C>(
        &self,
        extents: [Extent; 3],
        batch: usize,
        a: &Strided<A>,
        b: &Strided<B>,
        c: &StridedMut<C>,
    ) -> Result<()> {
        a.check(self, extents[0], batch)?;
        b.check(self, extents[1], batch)?;
        c.check(self, extents[2], batch)
    }

    fn check_arrays<A, B, C>(
        &self,
        extents: [Extent; 3],
        ld: [isize; 3],
        (first, batch): (usize, usize),
        (a, b, c): (&Pointers<A>, &Pointers<B>, &PointersMut<C>),
    ) -> Result<Arrays<A, B, C>> {
        Ok((
            a.check(self, extents[0], ld[0], first, batch)?,
            b.check(self, extents[1], ld[1], first, batch)?,
            c.0.check(self, extents[2], ld[2], first, batch)?.cast(),
        ))
    }
}

#[rustfmt::skip] // a line for each operand
#[allow(clippy::too_many_arguments)]
impl Stream {
    /// `C = alpha * op(A) @ op(B) + beta * C` for each product of a strided batch.
    #[inline(always)]
    pub fn gemm<T: Scalar>(
        &self, gemm: &Gemm, alpha: T, a: Strided<T>, b: Strided<T>, beta: T, c: StridedMut<T>,
    ) -> Result<()> {
        self.check_strided(gemm.extents(), gemm.batch, &a, &b, &c)?;
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            T::GEMM(
                self.as_raw(), gemm.layout as i32, gemm.trans_a as i32, gemm.trans_b as i32,
                gemm.m as i64, gemm.n as i64, gemm.k as i64,
                alpha.argument(), a.data.cast(), a.ld as i64, a.stride as i64,
                b.data.cast(), b.ld as i64, b.stride as i64,
                beta.argument(), c.0.data.cast_mut().cast(), c.0.ld as i64, c.0.stride as i64,
                gemm.batch as i64,
            )
        })
    }

    /// [`gemm`](Self::gemm) for any types, with options. Their tensors index op(A), op(B) and C as
    /// `[batch, row, column]` in either layout.
    pub fn gemm_ex<A: Element, B: Element, C: Element>(
        &self, gemm: &Gemm, a: Strided<A>, b: Strided<B>, c: StridedMut<C>, options: &Options,
    ) -> Result<()> {
        self.check_strided(gemm.extents(), gemm.batch, &a, &b, &c)?;
        if gemm.batch == 0 && c.0.stride == 0 {
            // The sum of an empty batch is still written.
            c.check(self, gemm.extents()[2], 1)?;
        }
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            sys::bmm_gemm_strided_batched_ex(
                self.as_raw(), gemm.layout as i32, gemm.trans_a as i32, gemm.trans_b as i32,
                gemm.m as i64, gemm.n as i64, gemm.k as i64,
                options.alpha, a.data.cast(), A::DTYPE as i32, a.ld as i64, a.stride as i64,
                b.data.cast(), B::DTYPE as i32, b.ld as i64, b.stride as i64,
                options.beta, c.0.data.cast_mut().cast(), C::DTYPE as i32, c.0.ld as i64, c.0.stride as i64,
                gemm.batch as i64, options.as_raw(),
            )
        })
    }

    /// [`gemm`](Self::gemm) for matrices in separate buffers. `ld` holds `lda`, `ldb` and `ldc`.
    pub fn gemm_batched<T: Scalar>(
        &self, gemm: &Gemm, ld: [isize; 3], alpha: T, a: &Pointers<T>, b: &Pointers<T>, beta: T,
        c: &mut PointersMut<T>,
    ) -> Result<()> {
        let (a, b, c) = self.check_arrays(gemm.extents(), ld, (0, gemm.batch), (a, b, c))?;
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            T::GEMM_BATCHED(
                self.as_raw(), gemm.layout as i32, gemm.trans_a as i32, gemm.trans_b as i32,
                gemm.m as i64, gemm.n as i64, gemm.k as i64,
                alpha.argument(), a.cast(), ld[0] as i64,
                b.cast(), ld[1] as i64,
                beta.argument(), c.cast(), ld[2] as i64,
                gemm.batch as i64,
            )
        })
    }

    /// [`gemm_batched`](Self::gemm_batched) for any types, with options.
    pub fn gemm_batched_ex<A: Element, B: Element, C: Element>(
        &self, gemm: &Gemm, ld: [isize; 3], a: &Pointers<A>, b: &Pointers<B>, c: &mut PointersMut<C>,
        options: &Options,
    ) -> Result<()> {
        let (a, b, c) = self.check_arrays(gemm.extents(), ld, (0, gemm.batch), (a, b, c))?;
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            sys::bmm_gemm_batched_ex(
                self.as_raw(), gemm.layout as i32, gemm.trans_a as i32, gemm.trans_b as i32,
                gemm.m as i64, gemm.n as i64, gemm.k as i64,
                options.alpha, a.cast(), A::DTYPE as i32, ld[0] as i64,
                b.cast(), B::DTYPE as i32, ld[1] as i64,
                options.beta, c.cast(), C::DTYPE as i32, ld[2] as i64,
                gemm.batch as i64, options.as_raw(),
            )
        })
    }

    /// Products of several sizes in one call. `a`, `b` and `c` hold the groups' matrices one after another.
    /// Alpha and beta come from each group, and not from `options`.
    pub fn gemm_grouped<A: Element, B: Element, C: Element>(
        &self, groups: &[Group], a: &Pointers<A>, b: &Pointers<B>, c: &mut PointersMut<C>, options: &Options,
    ) -> Result<()> {
        require!(
            options.alpha == 1.0 && options.beta == 0.0,
            "options sets alpha or beta, but a grouped call takes them from each group"
        );
        let layout = groups.first().map(|group| group.gemm.layout).unwrap_or_default();
        let mut arrays = (std::ptr::null(), std::ptr::null(), std::ptr::null());
        let (mut raw, mut first) = (Vec::with_capacity(groups.len()), 0);
        for (index, &Group { gemm, ld, alpha, beta }) in groups.iter().enumerate() {
            require!(gemm.layout == layout, "groups[{index}] is {:?}, but all must be {layout:?}", gemm.layout);
            arrays = self.check_arrays(gemm.extents(), ld, (first, gemm.batch), (a, b, c))?;
            first += gemm.batch;
            raw.push(sys::bmm_gemm_group {
                trans_a: gemm.trans_a as i32, trans_b: gemm.trans_b as i32,
                m: gemm.m as i64, n: gemm.n as i64, k: gemm.k as i64, count: gemm.batch as i64,
                lda: ld[0] as i64, ldb: ld[1] as i64, ldc: ld[2] as i64,
                alpha: alpha.re, alpha_imag: alpha.im, beta: beta.re, beta_imag: beta.im,
            });
        }
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            sys::bmm_gemm_grouped_ex(
                self.as_raw(), layout as i32, raw.as_ptr(), raw.len() as i64,
                arrays.0.cast(), A::DTYPE as i32,
                arrays.1.cast(), B::DTYPE as i32,
                arrays.2.cast(), C::DTYPE as i32, options.as_raw(),
            )
        })
    }

    /// `y = alpha * op(A) @ x + beta * y` for each product of a strided batch.
    #[inline(always)]
    pub fn gemv<T: Scalar>(
        &self, gemv: &Gemv, alpha: T, a: Strided<T>, x: Strided<T>, beta: T, y: StridedMut<T>,
    ) -> Result<()> {
        self.check_strided(gemv.extents(), gemv.batch, &a, &x, &y)?;
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            T::GEMV(
                self.as_raw(), gemv.layout as i32, gemv.trans as i32, gemv.m as i64, gemv.n as i64,
                alpha.argument(), a.data.cast(), a.ld as i64, a.stride as i64,
                x.data.cast(), x.ld as i64, x.stride as i64,
                beta.argument(), y.0.data.cast_mut().cast(), y.0.ld as i64, y.0.stride as i64,
                gemv.batch as i64,
            )
        })
    }

    /// [`gemv`](Self::gemv) for operands in separate buffers. `ld` holds `lda`, `incx` and `incy`.
    pub fn gemv_batched<T: Scalar>(
        &self, gemv: &Gemv, ld: [isize; 3], alpha: T, a: &Pointers<T>, x: &Pointers<T>, beta: T,
        y: &mut PointersMut<T>,
    ) -> Result<()> {
        let (a, x, y) = self.check_arrays(gemv.extents(), ld, (0, gemv.batch), (a, x, y))?;
        // SAFETY: see the top of this file.
        Error::check(unsafe {
            T::GEMV_BATCHED(
                self.as_raw(), gemv.layout as i32, gemv.trans as i32, gemv.m as i64, gemv.n as i64,
                alpha.argument(), a.cast(), ld[0] as i64,
                x.cast(), ld[1] as i64,
                beta.argument(), y.cast(), ld[2] as i64,
                gemv.batch as i64,
            )
        })
    }
}
