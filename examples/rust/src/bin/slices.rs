//! Rust's own memory, multiplied in place on the CPU: through strided views, and through a BLAS form.

use bmm::blas::{Gemm, Strided, StridedMut};
use bmm::{Activation, Context, F16, Options, View, ViewMut};

fn main() -> bmm::Result<()> {
    let cpu = Context::new("cpu")?;
    let stream = cpu.default_stream();
    let rows = [1.0f32, 2.0, 3.0, 4.0];
    let weights = [1.0, 1.0, 2.0, -1.5].map(F16::from_f32);
    let mut output = [9.0f32; 6];

    // relu(rows @ transpose(weights)), into the first two columns of a 2x3 matrix.
    let a = View::from_slice(&cpu, &rows, &[2, 2])?;
    let b = View::from_slice(&cpu, &weights, &[2, 2])?.transpose()?;
    let mut c = ViewMut::from_strided_slice(&cpu, &mut output, 0, &[2, 2], &[3, 1])?;
    stream.matmul_with(&a, &b, &mut c, &Options::new().activation(Activation::Relu))?;
    drop(c);
    assert_eq!(output, [3.0, 0.0, 9.0, 7.0, 0.0, 9.0]);

    // Each row times itself: a batch of two 1x2 @ 2x1 products.
    let (gemm, mut norms) = (Gemm { batch: 2, ..Gemm::new(1, 1, 2) }, [0.0; 2]);
    let (a, b) = (Strided::new(&rows, 2).stride(2), Strided::new(&rows, 1).stride(2));
    stream.gemm(&gemm, 1.0, a, b, 0.0, StridedMut::new(&mut norms, 1).stride(1))?;
    assert_eq!(norms, [5.0, 25.0]);

    println!("{output:?} and {norms:?}");
    Ok(())
}
