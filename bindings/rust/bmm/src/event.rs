//! Points in a stream.

use crate::error::create;
use crate::{Context, Error, Result, Stream, sys};
use std::time::Duration;

/// A point in a stream, for ordering streams and for timing.
///
/// ```
/// # let stream = bmm::Context::new("auto")?.default_stream();
/// let start = stream.record()?;
/// bmm::Tensor::<f32>::zeros(&stream, &[100])?.fill(&stream, 1.0)?;
/// println!("filled in {:?}", stream.record()?.duration_since(&start)?);
/// # Ok::<(), bmm::Error>(())
/// ```
#[derive(Debug)]
pub struct Event(*mut sys::bmm_event);

// SAFETY: any libbmm handle may be used from several threads.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// Makes an event. Until it is recorded, it counts as complete.
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the handle is live.
        create(|out| unsafe { sys::bmm_event_create(context.as_raw(), out) }).map(Self)
    }

    /// Moves the event to the present end of a stream on its device.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the handles are live.
        Error::check(unsafe { sys::bmm_event_record(self.0, stream.as_raw()) })
    }

    /// Waits until the event is complete.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        Error::check(unsafe { sys::bmm_event_synchronize(self.0) })
    }

    /// Whether the work before the event has ended. Does not wait.
    pub fn is_complete(&self) -> Result<bool> {
        let mut complete = 0;
        // SAFETY: the handle is live.
        Error::check(unsafe { sys::bmm_event_query(self.0, &mut complete) }).map(|()| complete != 0)
    }

    /// Waits for both events, and gives the time from `start` to this one, or zero if `start` is later.
    pub fn duration_since(&self, start: &Event) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the handles are live.
        Error::check(unsafe { sys::bmm_event_elapsed_ms(start.0, self.0, &mut milliseconds) })?;
        Ok(Duration::from_secs_f64(milliseconds.max(0.0) / 1000.0))
    }

    /// The handle, borrowed, for [`sys`].
    pub fn as_raw(&self) -> *mut sys::bmm_event {
        self.0
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only release.
        unsafe { sys::bmm_event_release(self.0) }
    }
}
