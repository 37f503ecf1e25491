//! Devices, with their settings and tuning.

use crate::error::{c_string, create, text};
use crate::options::to_switch;
use crate::parallel::ParallelFor;
use crate::{Error, Precision, Result, sys};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, ptr};

/// A context's settings. One that is left unset takes the environment's value, or else the default.
///
/// ```
/// let cpu = bmm::ContextOptions::new().threads(1).batch_invariant(true).open("cpu")?;
/// assert_eq!(cpu.threads(), 1);
/// # Ok::<(), bmm::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextOptions {
    tuning_file: Option<PathBuf>,
    threads: usize,
    precision: Option<Precision>,
    batch_invariant: Option<bool>,
    pointer_checks: Option<bool>,
    autotune: Option<bool>,
    parallel_for: Option<Arc<ParallelFor>>,
}

impl ContextOptions {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The file of tuned kernel choices. A missing one counts as empty.
    pub fn tuning_file(self, path: impl Into<PathBuf>) -> Self {
        Self { tuning_file: Some(path.into()), ..self }
    }

    /// The most CPU threads for one product.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// How products may be computed.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Whether an element's bits must not depend on m, n, the batch or the strides.
    pub fn batch_invariant(self, on: bool) -> Self {
        Self { batch_invariant: Some(on), ..self }
    }

    /// Whether to refuse raw pointers that the GPU cannot reach. Safe code does not rely on this.
    pub fn pointer_checks(self, on: bool) -> Self {
        Self { pointer_checks: Some(on), ..self }
    }

    /// Whether to time the kernels on each new shape.
    pub fn autotune(self, on: bool) -> Self {
        Self { autotune: Some(on), ..self }
    }

    /// A parallel loop to use in place of libbmm's threads, whose width is [`threads`](Self::threads). Given
    /// a count and a task, it calls the task once for each index below the count. If it panics, the process
    /// aborts.
    ///
    /// ```
    /// let cpu = bmm::ContextOptions::new().threads(4).parallel_for(|count, task| {
    ///     std::thread::scope(|scope| {
    ///         for index in 0..count {
    ///             scope.spawn(move || task(index));
    ///         }
    ///     })
    /// }).open("cpu")?;
    /// # Ok::<(), bmm::Error>(())
    /// ```
    pub fn parallel_for(self, run: impl Fn(usize, &(dyn Fn(usize) + Sync)) + Send + Sync + 'static) -> Self {
        Self { parallel_for: Some(Arc::new(ParallelFor(Box::new(run)))), ..self }
    }

    /// Opens a device, named as for [`Context::new`].
    pub fn open(&self, device: &str) -> Result<Context> {
        let device = c_string("device", device.as_bytes())?;
        let tuning_file = self.tuning_file.as_deref().map(c_path).transpose()?;
        let options = sys::bmm_context_options {
            struct_size: size_of::<sys::bmm_context_options>(),
            tuning_file: tuning_file.as_deref().map_or(ptr::null(), CStr::as_ptr),
            threads: self.threads as i64,
            precision: self.precision.map_or(sys::BMM_PRECISION_DEFAULT, |precision| precision as i32),
            batch_invariant: to_switch(self.batch_invariant),
            pointer_checks: to_switch(self.pointer_checks),
            autotune: to_switch(self.autotune),
            parallel_for: self.parallel_for.as_ref().and(Some(ParallelFor::forward)),
            parallel_user: self.parallel_for.as_ref().map_or(ptr::null(), Arc::as_ptr).cast_mut().cast(),
        };
        // SAFETY: the strings outlive the call, and the new handle is live. Only work on a stream uses the
        // loop, and every `Stream` holds its `Context`.
        unsafe {
            let raw = create(|out| sys::bmm_context_create(device.as_ptr(), &options, out))?;
            let handle = Handle { raw, _parallel_for: self.parallel_for.clone() };
            Ok(Context { handle: Arc::new(handle), is_cpu: is_cpu(raw) })
        }
    }
}

fn c_path(path: &Path) -> Result<CString> {
    c_string("the tuning file's path", path.as_os_str().as_bytes())
}

/// # Safety
/// `context` is live.
pub(crate) unsafe fn is_cpu(context: *const sys::bmm_context) -> bool {
    // SAFETY: the name lasts as long as the context.
    unsafe { CStr::from_ptr(sys::bmm_context_device(context)) == c"cpu" }
}

struct Handle {
    raw: *mut sys::bmm_context,
    _parallel_for: Option<Arc<ParallelFor>>,
}

// SAFETY: any libbmm handle may be used from several threads.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release.
        unsafe { sys::bmm_context_release(self.raw) }
    }
}

/// A device, with its settings and tuning. Clones refer to the same one.
#[derive(Clone)]
pub struct Context {
    handle: Arc<Handle>,
    is_cpu: bool,
}

impl Context {
    /// Opens `"cpu"`, `"cuda"`, `"cuda:N"` or `"auto"`, which is `BMM_DEVICE` if set, else the first usable
    /// GPU, else the CPU. [`ContextOptions`] opens one with settings.
    pub fn new(device: &str) -> Result<Self> {
        ContextOptions::new().open(device)
    }

    /// `"cpu"` or `"cuda:N"`.
    pub fn device(&self) -> String {
        // SAFETY: the handle is live, and holds the string.
        unsafe { text(sys::bmm_context_device(self.as_raw())) }.unwrap_or_default()
    }

    /// Whether the device is the CPU, and so can work on slices.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        self.is_cpu
    }

    /// The device's model.
    pub fn model(&self) -> String {
        // SAFETY: the handle is live, and holds the string.
        unsafe { text(sys::bmm_context_model(self.as_raw())) }.unwrap_or_default()
    }

    /// The most CPU threads that one product uses; 1 on a GPU.
    pub fn threads(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { sys::bmm_context_threads(self.as_raw()) as usize }
    }

    /// The names of the device's kernels.
    pub fn kernels(&self) -> Vec<String> {
        // SAFETY: the handle is live, and holds the strings.
        (0..).map_while(|index| unsafe { text(sys::bmm_context_kernel(self.as_raw(), index)) }).collect()
    }

    /// Adds what this context has tuned to its tuning file.
    pub fn save_tuning(&self) -> Result<()> {
        // SAFETY: the handle is live.
        Error::check(unsafe { sys::bmm_context_save_tuning(self.as_raw(), ptr::null()) })
    }

    /// Adds what this context has tuned to the file at `path`.
    pub fn save_tuning_to(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = c_path(path.as_ref())?;
        // SAFETY: the handle and the string are live.
        Error::check(unsafe { sys::bmm_context_save_tuning(self.as_raw(), path.as_ptr()) })
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_context {
        self.handle.raw
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Context").field(&self.device()).finish()
    }
}
