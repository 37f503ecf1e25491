//! Batched matrix multiplication on CPUs and CUDA GPUs: safe bindings to libbmm.
//!
//! ```
//! use bmm::{Context, Tensor};
//!
//! let stream = Context::new("auto")?.default_stream();
//! let a = Tensor::from_values(&stream, &[2, 1, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! let b = Tensor::from_values(&stream, &[2, 1], &[10.0f32, 1.0])?;
//! let mut c = Tensor::<f32>::zeros(&stream, &[2, 1, 1])?;
//! stream.matmul(&a, &b, &mut c)?; // b is shared by the batch
//! assert_eq!(c.to_vec(&stream)?, [12.0, 34.0]);
//! # Ok::<(), bmm::Error>(())
//! ```
//!
//! # Why this is safe
//!
//! - **Rust's memory is never in flight.** Slices are accepted only by CPU contexts, whose work is complete
//!   when the call returns, and by uploads and downloads, which are done with them on return. No guard
//!   has to be dropped, so [`std::mem::forget`] can only leak.
//! - **GPU memory is libbmm's.** It stays allocated until its work has ended, whenever handles are dropped.
//!   Rust gets no reference to it, and every bit pattern is a valid [`Element`]. So using a tensor on two
//!   streams without an [`Event`] between them gives unspecified values, and nothing worse.
//! - **Writing needs `&mut`.** A [`View`] borrows its elements and a [`ViewMut`] borrows them exclusively.
//!   An output whose elements might coincide is refused, since libbmm writes from several threads.
//! - **Handles are `Send` and `Sync`,** as libbmm's are.
//!
//! An output cannot also be an input:
//!
//! ```compile_fail,E0502
//! # use bmm::*;
//! fn square(stream: &Stream, mut a: Tensor<f32>) -> Result<()> {
//!     let transposed = a.view()?.transpose()?;
//!     stream.matmul(&transposed, &transposed, &mut a)
//! }
//! ```
//!
//! or the tensor of an option:
//!
//! ```compile_fail,E0502
//! # use bmm::*;
//! fn biased(stream: &Stream, a: Tensor<f32>, mut c: Tensor<f32>) -> Result<()> {
//!     let options = Options::new().bias(&c);
//!     stream.matmul_with(&a, &a, &mut c, &options)
//! }
//! ```
//!
//! A view cannot outlive its slice:
//!
//! ```compile_fail,E0515
//! # use bmm::*;
//! fn dangling(cpu: &Context) -> Result<View<'static, f32>> {
//!     let values = vec![1.0; 4];
//!     View::from_slice(cpu, &values, &[2, 2])
//! }
//! ```
//!
//! and a shared view cannot be written:
//!
//! ```compile_fail,E0599
//! # use bmm::*;
//! fn clear(stream: &Stream, mut shared: View<f32>) -> Result<()> {
//!     shared.fill(stream, 0.0)
//! }
//! ```

// Shapes and strides cross the boundary as they are.
#[cfg(not(target_pointer_width = "64"))]
compile_error!("libbmm needs a 64-bit target");

pub mod blas;
mod context;
mod element;
mod error;
mod event;
mod library;
mod matmul;
mod notify;
mod options;
mod overlap;
mod parallel;
mod plan;
mod stream;
mod tensor;
mod view;
mod weights;

pub use bmm_sys as sys;
pub use context::{Context, ContextOptions};
pub use element::{Bf16, Complex, DType, Element, F8E4M3, F8E5M2, F8E8M0, F16, Offset, Scale};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use library::{
    LogLevel, clear_log_callback, devices, last_kernel, set_log_callback, set_log_level, version,
};
pub use notify::Done;
pub use options::{Activation, Options, Precision};
pub use plan::{PackedPlan, Plan};
pub use stream::Stream;
pub use tensor::{Access, Exclusive, Operand, Owned, Shared, Tensor, TensorBase, View, ViewMut, Writable};
pub use weights::{PackOptions, PackedWeights, WeightFormat};
