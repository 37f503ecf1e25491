//! The s, d, c and z functions, chosen by type.

use crate::{Complex, Element, sys};
use std::ffi::c_void;

/// The types that BLAS's `s`, `d`, `c` and `z` forms take.
pub trait Scalar: Element + Forms {}

/// Not nameable outside the crate, which seals [`Scalar`].
pub trait Forms: Sized {
    /// What C's pointers point to.
    type Data;
    /// How C takes alpha and beta.
    type Argument;

    fn argument(&self) -> Self::Argument;

    const GEMM: Gemm<Self::Argument, Self::Data>;
    const GEMM_BATCHED: GemmBatched<Self::Argument, Self::Data>;
    const GEMV: Gemv<Self::Argument, Self::Data>;
    const GEMV_BATCHED: GemvBatched<Self::Argument, Self::Data>;
}

#[rustfmt::skip]
type Gemm<S, D> = unsafe extern "C" fn(*mut sys::bmm_stream, i32, i32, i32, i64, i64, i64,
    S, *const D, i64, i64, *const D, i64, i64, S, *mut D, i64, i64, i64) -> i32;
#[rustfmt::skip]
type GemmBatched<S, D> = unsafe extern "C" fn(*mut sys::bmm_stream, i32, i32, i32, i64, i64, i64,
    S, *const *const D, i64, *const *const D, i64, S, *const *mut D, i64, i64) -> i32;
#[rustfmt::skip]
type Gemv<S, D> = unsafe extern "C" fn(*mut sys::bmm_stream, i32, i32, i64, i64,
    S, *const D, i64, i64, *const D, i64, i64, S, *mut D, i64, i64, i64) -> i32;
#[rustfmt::skip]
type GemvBatched<S, D> = unsafe extern "C" fn(*mut sys::bmm_stream, i32, i32, i64, i64,
    S, *const *const D, i64, *const *const D, i64, S, *const *mut D, i64, i64) -> i32;

macro_rules! scalar {
    ($type:ty, $data:ty, $argument:ty, $pass:expr, $gemm:ident, $gemm_batched:ident, $gemv:ident, $gemv_batched:ident) => {
        impl Scalar for $type {}

        impl Forms for $type {
            type Data = $data;
            type Argument = $argument;

            #[inline]
            fn argument(&self) -> $argument {
                $pass(self)
            }

            const GEMM: Gemm<$argument, $data> = sys::$gemm;
            const GEMM_BATCHED: GemmBatched<$argument, $data> = sys::$gemm_batched;
            const GEMV: Gemv<$argument, $data> = sys::$gemv;
            const GEMV_BATCHED: GemvBatched<$argument, $data> = sys::$gemv_batched;
        }
    };
}

fn address<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

scalar! {f32, f32, f32, Clone::clone,
bmm_sgemm_strided_batched, bmm_sgemm_batched, bmm_sgemv_strided_batched, bmm_sgemv_batched}
scalar! {f64, f64, f64, Clone::clone,
bmm_dgemm_strided_batched, bmm_dgemm_batched, bmm_dgemv_strided_batched, bmm_dgemv_batched}
scalar! {Complex<f32>, c_void, *const c_void, address,
bmm_cgemm_strided_batched, bmm_cgemm_batched, bmm_cgemv_strided_batched, bmm_cgemv_batched}
scalar! {Complex<f64>, c_void, *const c_void, address,
bmm_zgemm_strided_batched, bmm_zgemm_batched, bmm_zgemv_strided_batched, bmm_zgemv_batched}
