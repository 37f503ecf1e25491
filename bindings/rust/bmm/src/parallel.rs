//! The caller's parallel loop, as the C API calls it.

use crate::sys;
use std::ffi::c_void;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicPtr, Ordering};

type Loop = dyn Fn(usize, &(dyn Fn(usize) + Sync)) + Send + Sync;

pub(crate) struct ParallelFor(pub(crate) Box<Loop>);

// A panic in the loop aborts, so nothing sees what it left.
impl RefUnwindSafe for ParallelFor {}

impl ParallelFor {
    /// # Safety
    /// `user` is a live `ParallelFor`, and the other arguments are libbmm's.
    pub(crate) unsafe extern "C" fn forward(
        user: *mut c_void,
        count: i64,
        task: sys::bmm_parallel_task,
        job: *mut c_void,
    ) {
        let (count, task) = (count as usize, task.expect("libbmm passes a task"));
        let job = AtomicPtr::new(job); // unlike a bare pointer, it can be shared
        let run = |index: usize| {
            assert!(index < count, "the task's index is {index}, but must be below {count}");
            // SAFETY: the job lasts until this function returns. libbmm does each part of it once, even if a
            // task is repeated or left out.
            unsafe { task(job.load(Ordering::Relaxed), index as i64) }
        };
        // SAFETY: the caller's promise.
        unsafe { (*user.cast::<Self>()).0(count, &run) }
    }
}

impl fmt::Debug for ParallelFor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ParallelFor")
    }
}
