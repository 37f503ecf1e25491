//! A layer's weights, packed once for many products.
//!
//! They have no address and no strides, so they are a type of their own and not a [`TensorBase`].

use crate::error::create;
use crate::tensor::{device_of, sealed, shape_of};
use crate::{Access, Element, Operand, Result, Scale, Stream, Tensor, TensorBase, sys};
use std::marker::PhantomData;
use std::{fmt, ptr};

/// How a tensor of shape `[..., n, a row]` holds n × k weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WeightFormat {
    /// One weight in each element: f32, f16, bf16, fp8, i8 or u8.
    #[default]
    Dense,
    /// Two codes from 0 to 15 in each `u8`, the low nibble first.
    U4,
    /// Two fp4 values in each `u8`, the low nibble first, as in MXFP4 and NVFP4.
    E2M1,
    /// GGUF's blocks as `u8`, with the number that the file gives for their type.
    Gguf(u32),
}

impl WeightFormat {
    fn to_raw(self) -> sys::bmm_weight_format {
        match self {
            Self::Dense => sys::BMM_WEIGHTS_DENSE,
            Self::U4 => sys::BMM_WEIGHTS_U4,
            Self::E2M1 => sys::BMM_WEIGHTS_E2M1,
            // Saturates, so that a damaged number cannot wrap round to another format.
            Self::Gguf(number) => sys::BMM_WEIGHTS_GGUF.saturating_add_unsigned(number),
        }
    }
}

/// What the data given to [`Stream::pack`] means: a weight is `scale * (code - zero)`. It borrows its tensors.
///
/// ```compile_fail,E0505
/// # use bmm::*;
/// fn early(stream: &Stream, codes: &Tensor<u8>, scales: Tensor<F16>) -> Result<PackedWeights> {
///     let options = PackOptions::new(WeightFormat::U4).scale(&scales);
///     drop(scales);
///     stream.pack(codes, &options)
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PackOptions<'a> {
    // Points only to tensors that are borrowed for 'a.
    raw: sys::bmm_pack_options,
    tensors: PhantomData<&'a ()>,
}

// SAFETY: the pointers stand for shared references to `Sync` values.
unsafe impl Send for PackOptions<'_> {}
// SAFETY: as above.
unsafe impl Sync for PackOptions<'_> {}

impl Default for PackOptions<'_> {
    fn default() -> Self {
        Self::new(WeightFormat::Dense)
    }
}

impl<'a> PackOptions<'a> {
    /// Whole rows of this format, with no scales and its default zero point.
    pub fn new(format: WeightFormat) -> Self {
        let raw = sys::bmm_pack_options {
            struct_size: size_of::<sys::bmm_pack_options>(),
            format: format.to_raw(),
            flags: 0,
            k: 0,
            block: [0; 2],
            scale: ptr::null(),
            zero: ptr::null(),
        };
        Self { raw, tensors: PhantomData }
    }

    /// The weights in a row, where the rest of it is padding. 0 means all that it holds.
    pub fn k(mut self, k: usize) -> Self {
        self.raw.k = k as i64;
        self
    }

    /// The weights that share one scale and one zero point.
    pub fn block(mut self, along_n: usize, along_k: usize) -> Self {
        self.raw.block = [along_n as i64, along_k as i64];
        self
    }

    /// One for each [block](Self::block): `[..., blocks along n, blocks along k]`, where any extent may be 1.
    pub fn scale(mut self, scale: &'a TensorBase<impl Scale, impl Access>) -> Self {
        self.raw.scale = scale.as_raw();
        self
    }

    /// Zero points of a real type, shaped as scales are. The default is 8 for [`WeightFormat::U4`], else 0.
    pub fn zero(mut self, zero: &'a TensorBase<impl Element, impl Access>) -> Self {
        self.raw.zero = zero.as_raw();
        self
    }
}

/// Weights of shape `[..., k, n]`, in the device's own layout. They can be `b` in a product, or be decoded.
///
/// ```
/// # use bmm::*;
/// # let stream = Context::new("auto")?.default_stream();
/// let codes = Tensor::from_values(&stream, &[1, 1], &[0xB9u8])?; // 9 and 11, less the zero point of 8
/// let scales = Tensor::from_values(&stream, &[1, 1], &[F16::from_f32(0.5)])?;
/// let weights = stream.pack(&codes, &PackOptions::new(WeightFormat::U4).scale(&scales))?;
///
/// let input = Tensor::from_values(&stream, &[1, 2], &[2.0f32, 20.0])?;
/// let mut output = Tensor::<f32>::zeros(&stream, &[1, 1])?;
/// stream.matmul(&input, &weights, &mut output)?;
/// assert_eq!(output.to_vec(&stream)?, [31.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct PackedWeights {
    // Live, and owns its memory, which is written only by the packing.
    raw: *mut sys::bmm_tensor,
}

// SAFETY: any libbmm handle may be used from several threads.
unsafe impl Send for PackedWeights {}
// SAFETY: as above.
unsafe impl Sync for PackedWeights {}

impl Stream {
    /// Copies a layer's weights, without rounding, into the layout that the device multiplies fastest. `data` is
    /// `[..., n, a row of the format]`. The result borrows nothing.
    pub fn pack(
        &self,
        data: &TensorBase<impl Element, impl Access>,
        options: &PackOptions,
    ) -> Result<PackedWeights> {
        // SAFETY: the handles are live, and only read. A GPU reads them after the borrows have ended, but it
        // refuses the CPU's tensors, and libbmm keeps a GPU's storage for work in flight.
        create(|out| unsafe { sys::bmm_tensor_pack(self.as_raw(), data.as_raw(), &options.raw, out) })
            .map(|raw| PackedWeights { raw })
    }
}

impl PackedWeights {
    /// `[..., k, n]`: the transpose of how checkpoints store a layer.
    pub fn shape(&self) -> &[usize] {
        // SAFETY: the handle lives as long as `self`.
        unsafe { shape_of(self.raw) }
    }

    /// `"cpu"` or `"cuda:N"`.
    pub fn device(&self) -> String {
        // SAFETY: the handle is live.
        unsafe { device_of(self.raw) }
    }

    /// A new row-major tensor of the decoded weights.
    pub fn convert<U: Element>(&self, stream: &Stream) -> Result<Tensor<U>> {
        let mut result = Tensor::zeros(stream, self.shape())?;
        result.copy_from(stream, self).map(|()| result)
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_tensor {
        self.raw
    }
}

impl Operand for PackedWeights {}

impl sealed::HasHandle for PackedWeights {
    #[inline]
    fn handle(&self) -> *mut sys::bmm_tensor {
        self.raw
    }
}

impl Drop for PackedWeights {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release. libbmm keeps the storage for plans and work in flight.
        unsafe { sys::bmm_tensor_release(self.raw) }
    }
}

impl fmt::Debug for PackedWeights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PackedWeights").field("device", &self.device()).field("shape", &self.shape()).finish()
    }
}
