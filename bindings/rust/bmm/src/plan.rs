//! Products that are prepared once and run many times.
//!
//! A plan does not borrow the operands that it was made from, so safe code never runs it at their addresses:
//! each run lends it operands with the same layout.

use crate::error::{create, require, text};
use crate::{
    Access, Element, Error, Operand, Options, PackedWeights, Result, Stream, TensorBase, Writable, sys,
};
use std::marker::PhantomData;
use std::ptr;

/// A product of elements `A` and `B` into `C`, checked and prepared once. It borrows its options' tensors.
///
/// ```
/// # use bmm::*;
/// # let stream = Context::new("auto")?.default_stream();
/// let step = Tensor::from_values(&stream, &[2, 2], &[1.0, 1.0, 1.0, 0.0])?;
/// let mut state = Tensor::from_values(&stream, &[2], &[1.0, 0.0])?;
/// let mut next = Tensor::<f64>::zeros(&stream, &[2])?;
/// let plan = stream.plan(&step, &state, &next, &Options::new())?;
/// for _ in 0..10 {
///     plan.run(&stream, &step, &state, &mut next)?;
///     std::mem::swap(&mut state, &mut next);
/// }
/// assert_eq!(state.to_vec(&stream)?, [89.0, 55.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// It cannot outlive a tensor of its options:
///
/// ```compile_fail,E0515
/// # use bmm::*;
/// fn biased(stream: &Stream, a: &Tensor<f32>, c: &Tensor<f32>) -> Result<Plan<'static, f32, f32, f32>> {
///     let bias = Tensor::<f32>::zeros(stream, &[1])?;
///     stream.plan(a, a, c, &Options::new().bias(&bias))
/// }
/// ```
#[derive(Debug)]
pub struct Plan<'a, A: Element, B: Element, C: Element> {
    prepared: Prepared,
    b: Layout,
    marker: PhantomData<(&'a (), A, B, C)>,
}

/// A [`Plan`] whose `b` is [`PackedWeights`]. It keeps them alive itself, so a run takes only `a` and `c`.
#[derive(Debug)]
pub struct PackedPlan<'a, A: Element, C: Element> {
    prepared: Prepared,
    marker: PhantomData<(&'a (), A, C)>,
}

#[derive(Debug)]
struct Layout {
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// The number of elements, if they are contiguous.
    dense_len: Option<usize>,
}

impl Layout {
    fn of(tensor: &TensorBase<impl Element, impl Access>) -> Self {
        let dense_len = tensor.is_contiguous().then(|| tensor.len());
        Self { shape: tensor.shape().to_vec(), strides: tensor.strides().to_vec(), dense_len }
    }

    fn require(
        &self,
        tensor: &TensorBase<impl Element, impl Access>,
        name: &str,
        device: &str,
    ) -> Result<()> {
        let Self { shape, strides, .. } = self;
        require!(
            tensor.shape() == shape && tensor.strides() == strides && tensor.is_on(device),
            "{name} is {tensor:?}, but the plan needs shape {shape:?} and strides {strides:?} on {device}"
        );
        Ok(())
    }

    #[inline]
    fn require_len(&self, len: usize, name: &str) -> Result<()> {
        require!(
            self.dense_len == Some(len),
            "{name} has {len} elements, but must be contiguous with the planned shape {:?} and strides {:?}",
            self.shape,
            self.strides
        );
        Ok(())
    }
}

/// What the two kinds of plan share: everything but `b`.
#[derive(Debug)]
struct Prepared {
    raw: *mut sys::bmm_plan,
    a: Layout,
    c: Layout,
    device: String,
    is_on_cpu: bool,
}

// SAFETY: any libbmm handle may be used from several threads.
unsafe impl Send for Prepared {}
// SAFETY: as above.
unsafe impl Sync for Prepared {}

impl Prepared {
    fn new(
        stream: &Stream,
        a: &TensorBase<impl Element, impl Access>,
        b: &impl Operand,
        c: &TensorBase<impl Element, impl Writable>,
        options: &Options,
    ) -> Result<Self> {
        // SAFETY: the handles are live, and `c` is not written.
        let raw = create(|out| unsafe {
            let (a, b, c) = (a.as_raw(), b.handle(), c.as_raw());
            sys::bmm_plan_create(stream.as_raw(), options.alpha, a, b, options.beta, c, options.as_raw(), out)
        })?;
        let (device, is_on_cpu) = (stream.context().device(), stream.context().is_cpu());
        Ok(Self { raw, a: Layout::of(a), c: Layout::of(c), device, is_on_cpu })
    }

    fn require_tensors(
        &self,
        a: &TensorBase<impl Element, impl Access>,
        c: &TensorBase<impl Element, impl Writable>,
    ) -> Result<()> {
        self.a.require(a, "a", &self.device)?;
        self.c.require(c, "c", &self.device)?;
        require!(!c.is_read_only(), "c is read-only, but an output must be writable");
        Ok(())
    }

    #[inline]
    fn require_slices(&self, a_len: usize, c_len: usize) -> Result<()> {
        require!(self.is_on_cpu, "the plan is on {}, but only the CPU takes slices", self.device);
        self.a.require_len(a_len, "a")?;
        self.c.require_len(c_len, "c")
    }

    fn kernel(&self) -> String {
        // SAFETY: the handle is live, and the name is copied.
        unsafe { text(sys::bmm_plan_kernel(self.raw)) }.unwrap_or_default()
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release.
        unsafe { sys::bmm_plan_release(self.raw) }
    }
}

impl Stream {
    /// Prepares what [`matmul_with`](Self::matmul_with) would do, without doing it. The operands only show their
    /// layout and alignment, but memory that libbmm owns for them is not freed before the plan is dropped.
    pub fn plan<'a, A: Element, B: Element, C: Element>(
        &self,
        a: &TensorBase<A, impl Access>,
        b: &TensorBase<B, impl Access>,
        c: &TensorBase<C, impl Writable>,
        options: &Options<'a>,
    ) -> Result<Plan<'a, A, B, C>> {
        Ok(Plan { prepared: Prepared::new(self, a, b, c, options)?, b: Layout::of(b), marker: PhantomData })
    }

    /// Like [`plan`](Self::plan), for packed weights, which every run then uses.
    pub fn plan_packed<'a, A: Element, C: Element>(
        &self,
        a: &TensorBase<A, impl Access>,
        b: &PackedWeights,
        c: &TensorBase<C, impl Writable>,
        options: &Options<'a>,
    ) -> Result<PackedPlan<'a, A, C>> {
        Ok(PackedPlan { prepared: Prepared::new(self, a, b, c, options)?, marker: PhantomData })
    }
}

impl<A: Element, B: Element, C: Element> Plan<'_, A, B, C> {
    /// Does the product on a stream of the plan's context, for tensors with the planned shapes and strides.
    pub fn run(
        &self,
        stream: &Stream,
        a: &TensorBase<A, impl Access>,
        b: &TensorBase<B, impl Access>,
        c: &mut TensorBase<C, impl Writable>,
    ) -> Result<()> {
        self.prepared.require_tensors(a, c)?;
        self.b.require(b, "b", &self.prepared.device)?;
        // SAFETY: the tensors have the planned layouts, and `c` is exclusive. Only an empty one has a null
        // address, and then the planned one is not followed either.
        unsafe { self.run_raw(stream, a.as_ptr(), b.as_ptr(), c.as_ptr().cast_mut()) }
    }

    /// Like [`run`](Self::run), on the CPU, for a plan whose operands were contiguous. It checks less, and so is faster.
    #[inline]
    pub fn run_slices(&self, stream: &Stream, a: &[A], b: &[B], c: &mut [C]) -> Result<()> {
        self.prepared.require_slices(a.len(), c.len())?;
        self.b.require_len(b.len(), "b")?;
        // SAFETY: the slices hold the operands exactly, and the CPU leaves no work in flight.
        unsafe { self.run_raw(stream, a.as_ptr(), b.as_ptr(), c.as_mut_ptr()) }
    }

    /// Like [`run`](Self::run), with the address of each operand's first element. Null means the planned tensor's.
    ///
    /// # Safety
    /// Until the work has ended, the elements lie on the plan's device, nothing writes those of `a` and `b`, and
    /// nothing else uses those of `c`.
    #[inline]
    pub unsafe fn run_raw(&self, stream: &Stream, a: *const A, b: *const B, c: *mut C) -> Result<()> {
        // SAFETY: the caller's promise.
        Error::check(unsafe {
            sys::bmm_plan_run(self.as_raw(), stream.as_raw(), a.cast(), b.cast(), c.cast())
        })
    }

    /// The name of its kernel, or "" if its output is empty.
    pub fn kernel(&self) -> String {
        self.prepared.kernel()
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_plan {
        self.prepared.raw
    }
}

impl<A: Element, C: Element> PackedPlan<'_, A, C> {
    /// As [`Plan::run`].
    pub fn run(
        &self,
        stream: &Stream,
        a: &TensorBase<A, impl Access>,
        c: &mut TensorBase<C, impl Writable>,
    ) -> Result<()> {
        self.prepared.require_tensors(a, c)?;
        // SAFETY: as in `Plan::run`.
        unsafe { self.run_raw(stream, a.as_ptr(), c.as_mut_ptr()) }
    }

    /// As [`Plan::run_slices`].
    #[inline]
    pub fn run_slices(&self, stream: &Stream, a: &[A], c: &mut [C]) -> Result<()> {
        self.prepared.require_slices(a.len(), c.len())?;
        // SAFETY: as in `Plan::run_slices`.
        unsafe { self.run_raw(stream, a.as_ptr(), c.as_mut_ptr()) }
    }

    /// As [`Plan::run_raw`].
    ///
    /// # Safety
    /// Until the work has ended, the elements lie on the plan's device, nothing writes those of `a`, and nothing
    /// else uses those of `c`.
    #[inline]
    pub unsafe fn run_raw(&self, stream: &Stream, a: *const A, c: *mut C) -> Result<()> {
        // SAFETY: the caller's promise. The plan holds the weights, which nothing can write.
        Error::check(unsafe {
            sys::bmm_plan_run(self.as_raw(), stream.as_raw(), a.cast(), ptr::null(), c.cast())
        })
    }

    /// The name of its kernel, or "" if its output is empty.
    pub fn kernel(&self) -> String {
        self.prepared.kernel()
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_plan {
        self.prepared.raw
    }
}
