//! Waiting for a stream without blocking: callbacks, and a future built on them.

use crate::error::text;
use crate::{Error, Result, Stream, sys};
use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{self, Poll, Waker};

unsafe extern "C" fn forward<F: FnOnce(Result<()>)>(
    user: *mut c_void,
    status: sys::bmm_status,
    message: *const c_char,
) {
    // SAFETY: `user` is the box that `notify` gave up, and libbmm calls this once, lending the message.
    let (done, message) = unsafe { (Box::from_raw(user.cast::<F>()), text(message)) };
    let result =
        if status == sys::BMM_OK { Ok(()) } else { Err(Error::new(status, message.unwrap_or_default())) };
    let _ = catch_unwind(AssertUnwindSafe(|| done(result)));
}

impl Stream {
    /// Calls `done` when the work queued so far has finished or failed: before returning on the CPU, and
    /// on another thread for a GPU. A panic in it goes no further.
    pub fn notify<F: FnOnce(Result<()>) + Send + 'static>(&self, done: F) -> Result<()> {
        let user = Box::into_raw(Box::new(done));
        // SAFETY: the box goes to `forward` if the call succeeds, and is still ours if it fails.
        unsafe {
            Error::check(sys::bmm_stream_notify(self.as_raw(), Some(forward::<F>), user.cast()))
                .inspect_err(|_| drop(Box::from_raw(user)))
        }
    }

    /// A future for the work queued so far, for any executor. Awaiting `&stream` is the same.
    ///
    /// ```
    /// # use bmm::*;
    /// async fn square(stream: &Stream, a: &Tensor<f32>, c: &mut Tensor<f32>) -> Result<()> {
    ///     stream.matmul(a, a, c)?;
    ///     stream.await
    /// }
    /// ```
    pub fn done(&self) -> Done {
        let state = Arc::new(State::default());
        let shared = Arc::clone(&state);
        if let Err(error) = self.notify(move |result| shared.finish(result)) {
            state.finish(Err(error));
        }
        Done(state)
    }
}

#[derive(Debug, Default)]
struct State {
    result: OnceLock<Result<()>>,
    waker: Mutex<Option<Waker>>,
}

impl State {
    fn finish(&self, result: Result<()>) {
        self.result.get_or_init(|| result);
        let waker = self.waker.lock().unwrap().take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// The future from [`Stream::done`]. It borrows nothing, and dropping it does not cancel the work.
#[derive(Debug)]
#[must_use = "the work's result is known only by awaiting this"]
pub struct Done(Arc<State>);

impl Future for Done {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context) -> Poll<Result<()>> {
        // The waker goes in before the result is read, and `finish` does the reverse, so no wake is lost.
        let waker = context.waker().clone();
        let _previous = self.0.waker.lock().unwrap().replace(waker);
        self.0.result.get().cloned().map_or(Poll::Pending, Poll::Ready)
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Done;

    fn into_future(self) -> Done {
        self.done()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering};

    #[derive(Default)]
    struct Wakes(AtomicU32);

    impl task::Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_late_failure_wakes_the_latest_waker() {
        let state = Arc::new(State::default());
        let mut done = Done(Arc::clone(&state));
        let mut poll = |wakes: &Arc<Wakes>| {
            Pin::new(&mut done).poll(&mut task::Context::from_waker(&wakes.clone().into()))
        };
        let wakes = [Arc::default(), Arc::default()];
        assert!(poll(&wakes[0]).is_pending() && poll(&wakes[1]).is_pending());

        let fault = Error::new(sys::BMM_ERROR_DEVICE, "a fault".into());
        state.finish(Err(fault.clone()));
        assert_eq!(wakes.each_ref().map(|each| each.0.load(Ordering::Relaxed)), [0, 1]);
        assert_eq!(poll(&wakes[1]), Poll::Ready(Err(fault)));
    }
}
