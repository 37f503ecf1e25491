//! Errors, and the crossing of statuses, handles and strings from C.

use crate::sys;
use std::ffi::{CStr, CString, c_char};
use std::{fmt, ptr};

/// The result of a call to libbmm.
pub type Result<T> = std::result::Result<T, Error>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call breaks a rule, and has written nothing.
    InvalidArgument,
    /// The call is well formed, but cannot be served.
    Unsupported,
    /// The host or the device ran out of memory.
    OutOfMemory,
    /// The device is absent or unusable.
    NoDevice,
    /// CUDA or cuBLAS failed, perhaps in earlier work.
    Device,
    /// A tuning file cannot be read or written.
    Io,
    /// A fault in libbmm.
    Internal,
    /// A status from a later libbmm.
    Other(i32),
}

/// A failure. Its message names the call, the argument, its value and the rule.
///
/// ```
/// let error = bmm::Context::new("abacus").unwrap_err();
/// assert_eq!(error.kind(), bmm::ErrorKind::InvalidArgument);
/// assert!(error.to_string().contains("abacus"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Why it went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Turns the status of a call just made through [`sys`] into a result.
    #[inline]
    pub fn check(status: sys::bmm_status) -> Result<()> {
        if status == sys::BMM_OK { Ok(()) } else { Err(Self::last(status)) }
    }

    #[cold]
    fn last(status: sys::bmm_status) -> Self {
        // SAFETY: the message lasts until this thread's next failure.
        Self::new(status, unsafe { text(sys::bmm_last_error()) }.unwrap_or_default())
    }

    pub(crate) fn new(status: sys::bmm_status, message: String) -> Self {
        let kind = match status {
            sys::BMM_ERROR_INVALID_ARGUMENT => ErrorKind::InvalidArgument,
            sys::BMM_ERROR_UNSUPPORTED => ErrorKind::Unsupported,
            sys::BMM_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            sys::BMM_ERROR_NO_DEVICE => ErrorKind::NoDevice,
            sys::BMM_ERROR_DEVICE => ErrorKind::Device,
            sys::BMM_ERROR_IO => ErrorKind::Io,
            sys::BMM_ERROR_INTERNAL => ErrorKind::Internal,
            other => ErrorKind::Other(other),
        };
        Self { kind, message }
    }

    #[cold]
    pub(crate) fn invalid(message: fmt::Arguments) -> Self {
        Self { kind: ErrorKind::InvalidArgument, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Returns an argument error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::invalid(format_args!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Makes a call that gives a new handle through its argument.
pub(crate) fn create<T>(call: impl FnOnce(*mut *mut T) -> sys::bmm_status) -> Result<*mut T> {
    let mut handle = ptr::null_mut();
    Error::check(call(&mut handle)).map(|()| handle)
}

/// # Safety
/// `string` is null or a C string.
pub(crate) unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

pub(crate) fn c_string(name: &str, bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).map_err(|_| {
        Error::invalid(format_args!("{name} is \"{}\", but must not contain NUL", bytes.escape_ascii()))
    })
}
