//! A product's scalars, epilogue and choice of kernel.

use crate::error::c_string;
use crate::{Access, Complex, Element, Result, Scale, TensorBase, sys};
use std::ffi::CString;
use std::marker::PhantomData;
use std::sync::Arc;

/// How products may be computed. The other modes permit less than `Full`, and never require it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum Precision {
    /// No input is rounded.
    Full = sys::BMM_PRECISION_FULL,
    /// f32 inputs rounded to 10 mantissa bits.
    Tf32 = sys::BMM_PRECISION_TF32,
    /// Three TF32 products, for accuracy near f32's.
    Tf32x3 = sys::BMM_PRECISION_TF32X3,
    /// A rounded, in blocks, to 16-bit integers, against weights of 8 bits or fewer.
    Int16 = sys::BMM_PRECISION_INT16,
    /// Likewise, to 8-bit integers.
    Int8 = sys::BMM_PRECISION_INT8,
}

/// A function applied to each element of a real product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum Activation {
    /// `x`
    #[default]
    None = sys::BMM_ACTIVATION_NONE,
    /// `max(x, 0)`, keeping NaN
    Relu = sys::BMM_ACTIVATION_RELU,
    /// GELU, with erf
    Gelu = sys::BMM_ACTIVATION_GELU,
    /// GELU, with tanh
    GeluTanh = sys::BMM_ACTIVATION_GELU_TANH,
    /// `x * sigmoid(x)`
    Silu = sys::BMM_ACTIVATION_SILU,
}

pub(crate) fn to_switch(setting: Option<bool>) -> sys::bmm_switch {
    setting.map_or(sys::BMM_INHERIT, |on| if on { sys::BMM_ON } else { sys::BMM_OFF })
}

/// The terms of `c = scale_c * activation(alpha * (A @ B) + beta * addend + bias)`, and how to compute it.
/// It borrows its tensors, and can serve many calls.
///
/// ```
/// # use bmm::*;
/// # let stream = Context::new("auto")?.default_stream();
/// let input = Tensor::from_values(&stream, &[1, 1], &[2.0f32])?;
/// let weights = Tensor::from_values(&stream, &[1, 2], &[100i8, -100])?;
/// let scales = Tensor::from_values(&stream, &[1, 2], &[0.25f32, 0.5])?;
/// let mut output = Tensor::<F16>::zeros(&stream, &[1, 2])?;
/// let options = Options::new().scale_b(&scales).activation(Activation::Relu);
/// stream.matmul_with(&input, &weights, &mut output, &options)?;
/// assert_eq!(output.to_vec(&stream)?, [50.0, 0.0].map(F16::from_f32));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options<'a> {
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    // Points only to tensors that are borrowed for 'a, and into `kernel`.
    // None while only real scalars are set, which spares the library reading the struct.
    raw: Option<sys::bmm_matmul_options>,
    kernel: Option<Arc<CString>>,
    tensors: PhantomData<&'a ()>,
}

// SAFETY: the pointers stand for shared references to `Sync` values.
unsafe impl Send for Options<'_> {}
// SAFETY: as above.
unsafe impl Sync for Options<'_> {}

impl Default for Options<'_> {
    #[inline]
    fn default() -> Self {
        Self { alpha: 1.0, beta: 0.0, raw: None, kernel: None, tensors: PhantomData }
    }
}

impl<'a> Options<'a> {
    /// Those of a plain product: alpha is 1, beta is 0, and the rest is absent or the context's.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *const sys::bmm_matmul_options {
        self.raw.as_ref().map_or(std::ptr::null(), std::ptr::from_ref)
    }

    #[inline]
    fn raw_mut(&mut self) -> &mut sys::bmm_matmul_options {
        let struct_size = size_of::<sys::bmm_matmul_options>();
        // SAFETY: zero is each field's default.
        self.raw
            .get_or_insert_with(|| sys::bmm_matmul_options { struct_size, ..unsafe { std::mem::zeroed() } })
    }

    /// Multiplies `A @ B`: an `f64`, or a [`Complex`] for complex products. At 0, A and B are not read.
    pub fn alpha(mut self, alpha: impl Into<Complex<f64>>) -> Self {
        let Complex { re, im } = alpha.into();
        self.alpha = re;
        if im != 0.0 || self.raw.is_some() {
            self.raw_mut().alpha_imag = im;
        }
        self
    }

    /// Multiplies the addend. At 0, that is not read.
    pub fn beta(mut self, beta: impl Into<Complex<f64>>) -> Self {
        let Complex { re, im } = beta.into();
        self.beta = re;
        if im != 0.0 || self.raw.is_some() {
            self.raw_mut().beta_imag = im;
        }
        self
    }

    /// What beta multiplies, in place of `c`. Broadcasts to `c`.
    pub fn addend(mut self, addend: &'a TensorBase<impl Element, impl Access>) -> Self {
        self.raw_mut().addend = addend.as_raw();
        self
    }

    /// Added before the activation. Broadcasts to `c`.
    pub fn bias(mut self, bias: &'a TensorBase<impl Element, impl Access>) -> Self {
        self.raw_mut().bias = bias.as_raw();
        self
    }

    /// Applied after the bias.
    #[inline]
    pub fn activation(mut self, activation: Activation) -> Self {
        self.raw_mut().activation = activation as i32;
        self
    }

    /// Multiplies the stored values of A: per tensor, row, column or [block](Self::block_a).
    pub fn scale_a(mut self, scale: &'a TensorBase<impl Scale, impl Access>) -> Self {
        self.raw_mut().scale_a = scale.as_raw();
        self
    }

    /// Multiplies the stored values of B: per tensor, row, column or [block](Self::block_b).
    pub fn scale_b(mut self, scale: &'a TensorBase<impl Scale, impl Access>) -> Self {
        self.raw_mut().scale_b = scale.as_raw();
        self
    }

    /// Multiplies the result before it is rounded. Broadcasts to `c`.
    pub fn scale_c(mut self, scale: &'a TensorBase<impl Scale, impl Access>) -> Self {
        self.raw_mut().scale_c = scale.as_raw();
        self
    }

    /// The rows and columns of A that share one scale.
    #[inline]
    pub fn block_a(mut self, rows: usize, columns: usize) -> Self {
        self.raw_mut().block_a = [rows as i64, columns as i64];
        self
    }

    /// The rows and columns of B that share one scale.
    #[inline]
    pub fn block_b(mut self, rows: usize, columns: usize) -> Self {
        self.raw_mut().block_b = [rows as i64, columns as i64];
        self
    }

    /// Uses A's complex conjugate.
    #[inline]
    pub fn conjugate_a(mut self) -> Self {
        self.raw_mut().flags |= sys::BMM_CONJ_A;
        self
    }

    /// Uses B's complex conjugate.
    #[inline]
    pub fn conjugate_b(mut self) -> Self {
        self.raw_mut().flags |= sys::BMM_CONJ_B;
        self
    }

    /// Sums over the batch dimensions where `c` has extent 1.
    #[inline]
    pub fn reduce_batch(mut self) -> Self {
        self.raw_mut().flags |= sys::BMM_REDUCE_BATCH;
        self
    }

    /// Overrides the context's precision.
    #[inline]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.raw_mut().precision = precision as i32;
        self
    }

    /// Overrides the context's batch invariance.
    #[inline]
    pub fn batch_invariant(mut self, on: bool) -> Self {
        self.raw_mut().batch_invariant = to_switch(Some(on));
        self
    }

    /// Splits k into at most this many pieces: 0 is automatic, and 1 never splits.
    #[inline]
    pub fn split_k(mut self, pieces: usize) -> Self {
        self.raw_mut().split_k = pieces as i64;
        self
    }

    /// Forces one of [`Context::kernels`](crate::Context::kernels).
    pub fn kernel(mut self, name: &str) -> Result<Self> {
        self.raw_mut().kernel = self.kernel.insert(Arc::new(c_string("kernel", name.as_bytes())?)).as_ptr();
        Ok(self)
    }
}
