//! Ordered queues of work.

use crate::error::create;
use crate::{Context, Error, Event, Result, sys};
use std::ffi::c_void;

/// An ordered queue of work. On the CPU, work is complete when its call returns. On a GPU it is not, and
/// [`synchronize`](Self::synchronize), a download, or `(&stream).await` waits for it.
#[derive(Debug)]
pub struct Stream {
    raw: *mut sys::bmm_stream,
    // The default stream does not keep its context alive by itself.
    context: Context,
}

// SAFETY: any libbmm handle may be used from several threads.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Context {
    /// The default stream: on a GPU, CUDA's legacy one.
    pub fn default_stream(&self) -> Stream {
        // SAFETY: the handle is live.
        Stream { raw: unsafe { sys::bmm_context_default_stream(self.as_raw()) }, context: self.clone() }
    }
}

impl Stream {
    /// Makes a stream that does not wait for the default one.
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the handle is live.
        let raw = create(|out| unsafe { sys::bmm_stream_create(context.as_raw(), out) })?;
        Ok(Self { raw, context: context.clone() })
    }

    /// Borrows a `cudaStream_t`, which may be the null, legacy or per-thread handle.
    ///
    /// # Safety
    /// `cuda_stream` belongs to the device's primary context, and outlives the result. Tensors that a
    /// captured graph uses outlive the graph's launches.
    pub unsafe fn from_cuda(context: &Context, cuda_stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        let raw = create(|out| unsafe { sys::bmm_stream_wrap_cuda(context.as_raw(), cuda_stream, out) })?;
        Ok(Self { raw, context: context.clone() })
    }

    /// Waits for the stream's work, and reports any fault in it.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        Error::check(unsafe { sys::bmm_stream_synchronize(self.raw) })
    }

    /// A new event at the present end of the stream.
    pub fn record(&self) -> Result<Event> {
        let event = Event::new(&self.context)?;
        event.record(self).map(|()| event)
    }

    /// Makes later work on this stream wait for the event, which may be on any device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: the handles are live.
        Error::check(unsafe { sys::bmm_stream_wait_event(self.raw, event.as_raw()) })
    }

    /// Lends device memory, aligned to 256 bytes, for products to use as scratch. Null ends the loan.
    ///
    /// # Safety
    /// Nothing else uses or frees the memory until the loan, and the work and graphs queued in it, have ended.
    pub unsafe fn set_workspace(&self, workspace: *mut c_void, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Error::check(unsafe { sys::bmm_stream_set_workspace(self.raw, workspace, bytes) })
    }

    /// The stream's context.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The `cudaStream_t`, borrowed; null on the CPU.
    pub fn native_handle(&self) -> *mut c_void {
        // SAFETY: the handle is live.
        unsafe { sys::bmm_stream_native_handle(self.raw) }
    }

    /// The handle, borrowed, for [`sys`].
    #[inline]
    pub fn as_raw(&self) -> *mut sys::bmm_stream {
        self.raw
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release, but for the default stream, where it does nothing.
        unsafe { sys::bmm_stream_release(self.raw) }
    }
}
