//! A first program: a batch of two matrices times a shared one, on a GPU if there is one.

use bmm::{Context, Tensor};

fn main() -> bmm::Result<()> {
    let stream = Context::new("auto")?.default_stream();
    let a = Tensor::from_values(&stream, &[2, 2, 2], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?;
    let b = Tensor::from_values(&stream, &[2, 1], &[10.0f32, 1.0])?;
    let mut c = Tensor::<f32>::zeros(&stream, &[2, 2, 1])?;

    stream.matmul(&a, &b, &mut c)?;

    let result = c.to_vec(&stream)?;
    println!("{result:?} on {}", c.device());
    assert_eq!(result, [12.0, 34.0, 56.0, 78.0]);
    Ok(())
}
