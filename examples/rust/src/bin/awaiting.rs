//! Two streams in flight at once, awaited without blocking. Any executor will do; this file has a tiny one.

use bmm::{Bf16, Context, Stream, Tensor};
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};

const SIZE: usize = 64;

fn filled(stream: &Stream, value: f64) -> bmm::Result<Tensor<Bf16>> {
    let mut tensor = Tensor::zeros(stream, &[SIZE, SIZE])?;
    tensor.fill(stream, value).map(|()| tensor)
}

async fn squares(context: &Context) -> bmm::Result<[Vec<f32>; 2]> {
    let (first, second) = (Stream::new(context)?, Stream::new(context)?);
    let (twos, threes) = (filled(&first, 2.0)?, filled(&second, 3.0)?);
    let mut fours = Tensor::zeros(&first, &[SIZE, SIZE])?;
    let mut nines = Tensor::zeros(&second, &[SIZE, SIZE])?;

    first.matmul(&twos, &twos, &mut fours)?;
    second.matmul(&threes, &threes, &mut nines)?;
    first.done().await?;
    second.done().await?;
    Ok([fours.to_vec(&first)?, nines.to_vec(&second)?])
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Asks for `Send`, as the executors with several threads do.
fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn main() -> bmm::Result<()> {
    let context = Context::new("auto")?;
    let results = block_on(squares(&context))?;
    assert_eq!(results, [4.0, 9.0].map(|square| vec![square * SIZE as f32; SIZE * SIZE]));
    println!("awaited two streams on {}", context.device());
    Ok(())
}
