//! The calls that take no handle: version, devices and the log.

use crate::error::text;
use crate::{Error, Result, sys};
use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

/// The loaded library's major, minor and patch versions.
pub fn version() -> (u32, u32, u32) {
    // SAFETY: takes nothing.
    let version = unsafe { sys::bmm_version() };
    (version / 10000, version / 100 % 100, version % 100)
}

/// The usable devices: `"cpu"`, then `"cuda:N"` for each GPU. Starts CUDA if there is a driver.
pub fn devices() -> Vec<String> {
    // SAFETY: the names are static.
    unsafe { (0..sys::bmm_device_count()).filter_map(|index| text(sys::bmm_device_name(index))).collect() }
}

/// The kernel of this thread's last product, or `""` if there was none.
pub fn last_kernel() -> String {
    // SAFETY: the names are static.
    unsafe { text(sys::bmm_last_kernel()) }.unwrap_or_default()
}

/// How much libbmm logs. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum LogLevel {
    /// Nothing, which is the default.
    Off = sys::BMM_LOG_OFF,
    /// Failed calls.
    Error = sys::BMM_LOG_ERROR,
    /// Trouble that a call survived.
    Warning = sys::BMM_LOG_WARNING,
    /// Devices and tuning.
    Info = sys::BMM_LOG_INFO,
    /// Everything.
    Debug = sys::BMM_LOG_DEBUG,
}

/// Sets the whole process's log level, overriding `BMM_LOG`.
pub fn set_log_level(level: LogLevel) -> Result<()> {
    // SAFETY: takes any value.
    Error::check(unsafe { sys::bmm_set_log_level(level as i32) })
}

type LogCallback = Option<Arc<dyn Fn(LogLevel, &str) + Send + Sync>>;

// Never locked while a callback runs or is dropped, so it cannot be poisoned, and a callback can replace itself.
static LOG_CALLBACK: Mutex<LogCallback> = Mutex::new(None);

unsafe extern "C" fn forward(_: *mut c_void, level: sys::bmm_log_level, message: *const c_char) {
    let level = match level {
        sys::BMM_LOG_ERROR => LogLevel::Error,
        sys::BMM_LOG_WARNING => LogLevel::Warning,
        sys::BMM_LOG_INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    };
    // SAFETY: libbmm lends the message for this call.
    let message = unsafe { text(message) }.unwrap_or_default();
    let Some(callback) = LOG_CALLBACK.lock().unwrap().clone() else { return };
    let _ = catch_unwind(AssertUnwindSafe(move || callback(level, &message)));
}

fn replace_log_callback(callback: LogCallback) {
    let raw = callback.is_some().then_some(forward as _);
    let _previous = mem::replace(&mut *LOG_CALLBACK.lock().unwrap(), callback);
    // SAFETY: `forward` uses only statics.
    unsafe { sys::bmm_set_log_callback(raw, ptr::null_mut()) }
}

/// Sends log lines to `callback` instead of stderr. A panic in it loses that line and no more.
pub fn set_log_callback(callback: impl Fn(LogLevel, &str) + Send + Sync + 'static) {
    replace_log_callback(Some(Arc::new(callback)));
}

/// Sends log lines to stderr again.
pub fn clear_log_callback() {
    replace_log_callback(None);
}
