//! Tensors: who owns them, how they are made, and moving their elements.

use crate::context::is_cpu;
use crate::error::{create, require, text};
use crate::{Context, DType, Element, Error, Result, Stream, sys};
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::Deref;
use std::{fmt, slice};

pub(crate) mod sealed {
    pub trait Sealed {}

    pub trait HasHandle {
        /// Live, and readable, for as long as `self` is borrowed.
        fn handle(&self) -> *mut crate::sys::bmm_tensor;
    }
}

/// What can be `b` in a product, or the source of a copy: a tensor, [`PackedWeights`](crate::PackedWeights), or a
/// pointer to either, such as an `Arc`.
pub trait Operand: sealed::HasHandle {}

impl<T: Element, A: Access> Operand for TensorBase<T, A> {}
impl<P: Deref<Target: Operand>> Operand for P {}

impl<T: Element, A: Access> sealed::HasHandle for TensorBase<T, A> {
    #[inline]
    fn handle(&self) -> *mut sys::bmm_tensor {
        self.raw
    }
}

impl<P: Deref<Target: Operand>> sealed::HasHandle for P {
    #[inline]
    fn handle(&self) -> *mut sys::bmm_tensor {
        (**self).handle()
    }
}

/// How a tensor holds its elements: [`Owned`], [`Shared`] or [`Exclusive`].
pub trait Access: sealed::Sealed + Send + Sync {}
/// An [`Access`] that permits writing.
pub trait Writable: Access {}

/// The [`Access`] of a [`Tensor`].
#[derive(Debug)]
pub struct Owned(());
/// The [`Access`] of a [`View`].
#[derive(Debug)]
pub struct Shared<'a>(PhantomData<&'a ()>);
/// The [`Access`] of a [`ViewMut`].
#[derive(Debug)]
pub struct Exclusive<'a>(PhantomData<&'a mut ()>);

impl sealed::Sealed for Owned {}
impl sealed::Sealed for Shared<'_> {}
impl sealed::Sealed for Exclusive<'_> {}
impl Access for Owned {}
impl Access for Shared<'_> {}
impl Access for Exclusive<'_> {}
impl Writable for Owned {}
impl Writable for Exclusive<'_> {}

/// A tensor that owns its elements, like `Box<[T]>`.
pub type Tensor<T> = TensorBase<T, Owned>;
/// A tensor that borrows its elements, like `&[T]`.
pub type View<'a, T> = TensorBase<T, Shared<'a>>;
/// A tensor that borrows its elements exclusively, like `&mut [T]`.
pub type ViewMut<'a, T> = TensorBase<T, Exclusive<'a>>;

/// A typed, strided array in a device's memory: a [`Tensor`], a [`View`] or a [`ViewMut`].
pub struct TensorBase<T: Element, A: Access> {
    // Live, with T's dtype. If A is writable, no two elements share an address, and nothing else reaches them.
    raw: *mut sys::bmm_tensor,
    marker: PhantomData<(T, A)>,
}

// SAFETY: any libbmm handle may be used from several threads, and writing elements needs `&mut self`.
unsafe impl<T: Element, A: Access> Send for TensorBase<T, A> {}
// SAFETY: as above.
unsafe impl<T: Element, A: Access> Sync for TensorBase<T, A> {}

/// Saturates, so that libbmm refuses a rank that does not fit.
pub(crate) fn rank_of(shape: &[usize]) -> i32 {
    shape.len().try_into().unwrap_or(i32::MAX)
}

/// # Safety
/// `tensor` is live for `'a`.
pub(crate) unsafe fn shape_of<'a>(tensor: *const sys::bmm_tensor) -> &'a [usize] {
    // SAFETY: the handle holds `rank` extents, none of them negative.
    unsafe {
        slice::from_raw_parts(sys::bmm_tensor_shape(tensor).cast(), sys::bmm_tensor_rank(tensor) as usize)
    }
}

/// # Safety
/// `tensor` is live.
pub(crate) unsafe fn device_of(tensor: *const sys::bmm_tensor) -> String {
    // SAFETY: the handle keeps its context, and so the string, alive.
    unsafe { text(sys::bmm_context_device(sys::bmm_tensor_context(tensor))) }.unwrap_or_default()
}

impl<T: Element> Tensor<T> {
    /// A row-major tensor of zeros on the stream's device.
    pub fn zeros(stream: &Stream, shape: &[usize]) -> Result<Self> {
        let (rank, shape) = (rank_of(shape), shape.as_ptr().cast());
        // SAFETY: `shape` has `rank` extents, and the storage is new.
        unsafe {
            Self::adopt(|out| sys::bmm_tensor_create(stream.as_raw(), T::DTYPE as i32, rank, shape, out))
        }
    }

    /// A row-major tensor on the stream's device, holding a copy of `values`.
    pub fn from_values(stream: &Stream, shape: &[usize], values: &[T]) -> Result<Self> {
        let mut tensor = Self::zeros(stream, shape)?;
        tensor.upload(stream, values).map(|()| tensor)
    }

    /// Gives the tensor to another library, which calls the result's deleter. Does not wait for its work.
    pub fn into_dlpack(self) -> Result<*mut sys::DLManagedTensorVersioned> {
        // SAFETY: the handle is live.
        create(|out| unsafe { sys::bmm_tensor_to_dlpack(self.raw, out) })
    }

    /// Takes over a DLPack 1.x tensor on the context's device. Its deleter is called even if this fails.
    ///
    /// # Safety
    /// `source` is valid and the caller's to give, and its deleter may run on any thread. The memory from its
    /// lowest element to its highest is initialised, and nothing else writes it or, unless `source` is
    /// flagged read-only, reads it.
    pub unsafe fn from_dlpack(context: &Context, source: *mut sys::DLManagedTensorVersioned) -> Result<Self> {
        /// The fields that every version of DLPack keeps in place.
        #[repr(C)]
        struct Header {
            version: [u32; 2],
            manager: *mut std::ffi::c_void,
            deleter: Option<unsafe extern "C" fn(*mut sys::DLManagedTensorVersioned)>,
        }
        // SAFETY: the caller's promise. The type and the strides are checked before any element is reached.
        let tensor = unsafe {
            Self::adopt(|out| sys::bmm_tensor_from_dlpack(context.as_raw(), source, out)).inspect_err(
                |_| {
                    if let Some(deleter) = (*source.cast::<Header>()).deleter {
                        deleter(source);
                    }
                },
            )?
        };
        // SAFETY: the handle is live.
        let dtype = unsafe { sys::bmm_tensor_dtype(tensor.raw) };
        // SAFETY: the names are static.
        let name = unsafe { text(sys::bmm_dtype_name(dtype)) }.unwrap_or_default();
        require!(dtype == T::DTYPE as i32, "from_dlpack: source holds {name}, but must hold {}", T::DTYPE);
        if tensor.is_read_only() { Ok(tensor) } else { tensor.require_disjoint() }
    }
}

impl<T: Element, A: Access> TensorBase<T, A> {
    /// # Safety
    /// The handle that `call` makes has T's dtype, and reaches only elements that A may hold.
    pub(crate) unsafe fn adopt(
        call: impl FnOnce(*mut *mut sys::bmm_tensor) -> sys::bmm_status,
    ) -> Result<Self> {
        create(call).map(|raw| Self { raw, marker: PhantomData })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { sys::bmm_tensor_rank(self.raw) as usize }
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        // SAFETY: the handle lives as long as `self`.
        unsafe { shape_of(self.raw) }
    }

    /// The stride of each dimension, in elements.
    pub fn strides(&self) -> &[isize] {
        // SAFETY: the handle holds `rank` strides.
        unsafe { slice::from_raw_parts(sys::bmm_tensor_strides(self.raw).cast(), self.rank()) }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.shape().iter().product() }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether the elements lie one after another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides()).rev();
        let dense = |next: usize, (&extent, &stride): (&usize, &isize)| {
            (extent == 1 || stride == next as isize).then(|| next * extent)
        };
        self.is_empty() || axes.try_fold(1, dense).is_some()
    }

    /// Whether this views a read-only DLPack import.
    pub fn is_read_only(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { sys::bmm_tensor_is_read_only(self.raw) != 0 }
    }

    /// `"cpu"` or `"cuda:N"`.
    pub fn device(&self) -> String {
        // SAFETY: the handle is live.
        unsafe { device_of(self.raw) }
    }

    pub(crate) fn is_on(&self, device: &str) -> bool {
        // SAFETY: as in `device_of`.
        unsafe { CStr::from_ptr(sys::bmm_context_device(sys::bmm_tensor_context(self.raw))) }.to_bytes()
            == device.as_bytes()
    }

    /// The device address of the element whose indices are all 0.
    pub fn as_ptr(&self) -> *const T {
        // SAFETY: the handle is live.
        unsafe { sys::bmm_tensor_data(self.raw) }.cast()
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_tensor {
        self.raw
    }

    fn host_elements(&self) -> Option<*mut [T]> {
        // SAFETY: the handle keeps its context alive.
        let on_cpu = unsafe { is_cpu(sys::bmm_tensor_context(self.raw)) };
        let data = if self.is_empty() { std::ptr::dangling() } else { self.as_ptr() };
        (on_cpu && self.is_contiguous() && !data.is_null() && data.is_aligned())
            .then(|| std::ptr::slice_from_raw_parts_mut(data.cast_mut(), self.len()))
    }

    /// The elements in place, if the tensor is contiguous and on the CPU.
    pub fn as_slice(&self) -> Option<&[T]> {
        // SAFETY: no CPU work is ever in flight, and nothing can write while `self` is borrowed.
        self.host_elements().map(|elements| unsafe { &*elements })
    }

    /// Waits for the stream, and copies the elements in row-major order. `values` has exactly their number.
    pub fn download(&self, stream: &Stream, values: &mut [T]) -> Result<()> {
        let (bytes, host) = (size_of_val(values), values.as_mut_ptr().cast());
        // SAFETY: libbmm checks `bytes`, and is done with `host` on return.
        Error::check(unsafe { sys::bmm_tensor_download(stream.as_raw(), self.raw, host, bytes) })
    }

    /// Waits for the stream, and gives the elements in row-major order.
    pub fn to_vec(&self, stream: &Stream) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values.try_reserve_exact(self.len()).map_err(|error| {
            Error::new(
                sys::BMM_ERROR_OUT_OF_MEMORY,
                format!("to_vec: the shape is {:?}: {error}", self.shape()),
            )
        })?;
        values.resize(self.len(), T::default());
        self.download(stream, &mut values).map(|()| values)
    }

    /// A new row-major tensor with these values, converted as by [`copy_from`](Self::copy_from).
    pub fn convert<U: Element>(&self, stream: &Stream) -> Result<Tensor<U>> {
        let mut result = Tensor::zeros(stream, self.shape())?;
        result.copy_from(stream, self).map(|()| result)
    }
}

impl<T: Element, A: Writable> TensorBase<T, A> {
    /// The device address of the element whose indices are all 0.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.as_ptr().cast_mut()
    }

    /// The elements in place, if the tensor is contiguous, on the CPU and not read-only.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: no CPU work is ever in flight, and nothing else reaches a writable tensor's elements.
        self.host_elements().filter(|_| !self.is_read_only()).map(|elements| unsafe { &mut *elements })
    }

    /// Copies in the elements in row-major order. `values` has exactly their number.
    pub fn upload(&mut self, stream: &Stream, values: &[T]) -> Result<()> {
        let (bytes, host) = (size_of_val(values), values.as_ptr().cast());
        // SAFETY: libbmm checks `bytes`, and is done with `host` on return.
        Error::check(unsafe { sys::bmm_tensor_upload(stream.as_raw(), self.raw, host, bytes) })
    }

    /// Sets every element.
    pub fn fill(&mut self, stream: &Stream, value: f64) -> Result<()> {
        // SAFETY: the handles are live, and `self` is exclusive.
        Error::check(unsafe { sys::bmm_tensor_fill(stream.as_raw(), self.raw, value) })
    }

    /// Fills with uniform values, which depend only on the seed and the row-major index.
    pub fn fill_uniform(&mut self, stream: &Stream, range: std::ops::Range<f64>, seed: u64) -> Result<()> {
        // SAFETY: the handles are live, and `self` is exclusive.
        Error::check(unsafe {
            sys::bmm_tensor_fill_uniform(stream.as_raw(), self.raw, range.start, range.end, seed)
        })
    }

    /// Fills with normal values.
    pub fn fill_normal(&mut self, stream: &Stream, mean: f64, deviation: f64, seed: u64) -> Result<()> {
        // SAFETY: the handles are live, and `self` is exclusive.
        Error::check(unsafe { sys::bmm_tensor_fill_normal(stream.as_raw(), self.raw, mean, deviation, seed) })
    }

    /// Copies `source`, broadcast to this shape, on their device. Conversion rounds to nearest even, and
    /// saturates for integers and fp8.
    pub fn copy_from(&mut self, stream: &Stream, source: &impl Operand) -> Result<()> {
        // SAFETY: the handles are live, and `self` is exclusive.
        Error::check(unsafe { sys::bmm_tensor_copy(stream.as_raw(), self.raw, source.handle()) })
    }
}

impl<T: Element, A: Access> Drop for TensorBase<T, A> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release. libbmm keeps the storage for work in flight.
        unsafe { sys::bmm_tensor_release(self.raw) }
    }
}

impl<T: Element, A: Access> fmt::Debug for TensorBase<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("device", &self.device())
            .field("dtype", &T::DTYPE)
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .finish()
    }
}
