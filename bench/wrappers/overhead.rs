//! What the `bmm` crate adds to a 4x4x4 f32 product. `run` gives the method.

use bmm::blas::{Gemm, Strided, StridedMut};
use bmm::{Context, Error, Options, Result, Tensor, sys};
use std::hint::black_box;
use std::time::Instant;

const ROUNDS: u32 = 500;
const CALLS: u32 = 1000;

fn nanoseconds_per_call(mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(|_| call());
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn race(name: &str, direct: impl Fn() -> sys::bmm_status, mut wrapped: impl FnMut() -> Result<()>) {
    Error::check(direct()).unwrap();
    let (mut c, mut wrapper) = (f64::MAX, f64::MAX);
    for _ in 0..ROUNDS {
        c = c.min(nanoseconds_per_call(|| _ = direct()));
        wrapper = wrapper.min(nanoseconds_per_call(|| wrapped().unwrap()));
    }
    println!("Rust  {name:<8} {c:8.1} {wrapper:8.1} {:8.1}", wrapper - c);
}

fn main() -> Result<()> {
    let stream = Context::new("cpu")?.default_stream();
    let matrix = || Tensor::<f32>::zeros(&stream, &[4, 4]);
    let (a, b, mut c) = (matrix()?, matrix()?, matrix()?);
    let (raw, x, y, z) = (stream.as_raw(), a.as_raw(), b.as_raw(), c.as_raw());
    let struct_size = size_of::<sys::bmm_matmul_options>();
    let options = sys::bmm_matmul_options { struct_size, split_k: 1, ..unsafe { std::mem::zeroed() } };

    race(
        "matmul",
        || unsafe { sys::bmm_matmul(raw, 1.0, x, y, black_box(1.0), z, std::ptr::null()) },
        || stream.matmul_with(&a, &b, &mut c, &Options::new().beta(black_box(1.0))),
    );
    race(
        "options",
        || unsafe { sys::bmm_matmul(raw, 1.0, x, y, black_box(1.0), z, &options) },
        || stream.matmul_with(&a, &b, &mut c, &Options::new().beta(black_box(1.0)).split_k(1)),
    );

    let (x, y, z) = (a.as_slice().unwrap(), b.as_slice().unwrap(), c.as_mut_ptr());
    let (layout, no) = (sys::BMM_ROW_MAJOR, sys::BMM_NO_TRANS);
    race(
        "sgemm",
        || unsafe {
            let (n, x, y) = (black_box(4), x.as_ptr(), y.as_ptr());
            sys::bmm_sgemm_strided_batched(
                raw, layout, no, no, n, n, n, 1.0, x, n, 0, y, n, 0, 0.0, z, n, 0, 1,
            )
        },
        || {
            let (n, ld, batch) = (black_box(4), black_box(4), black_box(1));
            let gemm = Gemm { batch, ..Gemm::new(n, n, n) };
            // The same output as C's, since its address can change the time.
            let c = StridedMut::new(unsafe { std::slice::from_raw_parts_mut(z, 16) }, ld);
            stream.gemm(&gemm, 1.0, Strided::new(x, ld), Strided::new(y, ld), 0.0, c)
        },
    );
    Ok(())
}
