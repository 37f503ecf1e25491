//! Tensors, views and their products, on the device that "auto" opens.

use bmm::*;
use std::fmt::Debug;
use std::sync::mpsc;

fn stream() -> Stream {
    Context::new("auto").unwrap().default_stream() // outlives the Context value
}

fn counting(stream: &Stream, shape: &[usize]) -> Tensor<i32> {
    Tensor::from_values(stream, shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i32)).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, part: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(error.message().contains(part), "{error}");
}

#[test]
fn handles_are_send_and_sync() {
    fn check<T: Send + Sync>() {}
    check::<(Context, Stream, Event, Done, Error, Options, Tensor<F16>, View<f32>, ViewMut<f32>)>();
    check::<(Plan<f32, f32, f32>, PackedPlan<f32, f32>, PackOptions, PackedWeights)>();
}

#[test]
fn a_context_describes_itself() -> Result<()> {
    let cpu = ContextOptions::new().threads(3).precision(Precision::Tf32).autotune(false).open("CPU")?;
    assert_eq!((cpu.device().as_str(), cpu.threads(), cpu.is_cpu()), ("cpu", 3, true));
    assert!(!cpu.model().is_empty() && !cpu.kernels().is_empty());
    assert_eq!((devices()[0].as_str(), version().0), ("cpu", 1));
    assert_refused(Context::new("c\0pu"), "NUL");
    assert_eq!(Context::new("cuda:999").unwrap_err().kind(), ErrorKind::NoDevice);
    Ok(())
}

#[test]
fn views_select_the_right_elements() -> Result<()> {
    let stream = stream();
    let matrix = || counting(&stream, &[2, 3]);
    assert_eq!(matrix().transpose()?.to_vec(&stream)?, [0, 3, 1, 4, 2, 5]);
    assert_eq!(matrix().slice(1, 1..=2)?.step_by(0, usize::MAX)?.to_vec(&stream)?, [1, 2]);
    assert_eq!(matrix().step_by(1, 2)?.to_vec(&stream)?, [0, 2, 3, 5]);
    assert_eq!(matrix().slice(0, 2..)?.flip(0)?.shape(), [0, 3]);
    assert_eq!(matrix().select(0, 1)?.flip(0)?.to_vec(&stream)?, [5, 4, 3]);
    assert_eq!(matrix().reshape(&[3, 2])?.select(1, 1)?.to_vec(&stream)?, [1, 3, 5]);
    assert_eq!(matrix().strided(4, &[2], &[-3])?.to_vec(&stream)?, [4, 1]);
    assert_eq!(matrix().view()?.slice(1, 1..2)?.broadcast(&[1, 2, 2])?.to_vec(&stream)?, [1, 1, 4, 4]);
    assert_eq!(counting(&stream, &[2, 3, 4]).permute(&[2, 0, 1])?.strides(), [1, 12, 4]);
    Ok(())
}

#[test]
fn views_cannot_leave_their_parent_or_overlap() -> Result<()> {
    let stream = stream();
    let mut whole = counting(&stream, &[4, 3]);
    // The storage goes on beyond this view, so libbmm alone would allow these.
    let top = || whole.view().and_then(|view| view.slice(0, ..2)).unwrap();
    assert_refused(top().slice(0, 1..3), "range is 1..3");
    assert_refused(top().slice(0, ..=usize::MAX), "range is 0..");
    assert_refused(top().select(0, 2), "index is 2");
    assert_refused(top().reshape(&[7]), "shape is [7]");
    assert_refused(top().reshape(&[(1 << 63) + 3, 2]), "exactly 6");
    assert_refused(top().slice(1, ..2)?.reshape(&[4]), "contiguous");
    assert_refused(top().broadcast(&[3, 3]), "shape is [3, 3]");
    assert_refused(top().broadcast(&[3]), "shape is [3]");
    assert_refused(top().permute(&[1, 1]), "axes is [1, 1]");
    assert_refused(top().flip(2), "axis is 2");
    assert_refused(top().step_by(0, 0), "step is 0");
    assert_refused(top().select(0, 0)?.transpose(), "two axes");
    assert_refused(whole.strided(1, &[12], &[1]), "storage");
    assert_refused(whole.strided(0, &[2, 2], &[1]), "strides is [1]");
    assert_refused(whole.strided_mut(0, &[2, 2], &[4, 4]), "strides is [4, 4]");
    assert_refused(whole.view_mut()?.split_at(0, 5), "index is 5");
    assert_refused(whole.upload(&stream, &[0; 11]), "bytes is 44");
    assert_refused(Tensor::<f32>::zeros(&stream, &[1; 17]), "rank is 17");
    assert_refused(Tensor::<f32>::zeros(&stream, &[usize::MAX]), "negative");
    let huge = whole.strided(0, &[1 << 62], &[0])?.to_vec(&stream);
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn slices_are_multiplied_in_place_on_the_cpu_alone() -> Result<()> {
    let cpu = Context::new("cpu")?;
    let (values, mut output) = ([1.0f32, 2.0, 3.0, 4.0], [9.0f32; 6]);
    let a = View::from_slice(&cpu, &values, &[2, 2])?;
    assert_eq!(a.as_slice(), Some(&values[..]));
    assert_eq!(a.view()?.transpose()?.as_slice(), None);
    cpu.default_stream().matmul(
        &a,
        &a,
        &mut ViewMut::from_strided_slice(&cpu, &mut output, 3, &[2, 2], &[-3, 1])?,
    )?;
    assert_eq!(output, [15.0, 22.0, 9.0, 7.0, 10.0, 9.0]);

    assert_refused(View::from_slice(&cpu, &values, &[5]), "exactly 4");
    assert_refused(View::from_strided_slice(&cpu, &values, 1, &[2], &[3]), "storage");
    assert_refused(View::<f32>::from_strided_slice(&cpu, &[], 0, &[], &[]), "storage");
    assert_refused(ViewMut::from_strided_slice(&cpu, &mut output, 0, &[2, 2], &[2, 2]), "strides");
    Ok(())
}

#[test]
fn a_contiguous_cpu_tensor_is_written_through_a_slice() -> Result<()> {
    let stream = Context::new("cpu")?.default_stream();
    let mut matrix = counting(&stream, &[2, 3]);
    matrix.view_mut()?.select(0, 1)?.as_mut_slice().unwrap().fill(9);
    assert_eq!(matrix.to_vec(&stream)?, [0, 1, 2, 9, 9, 9]);
    assert_eq!(matrix.view_mut()?.select(1, 1)?.as_mut_slice(), None);
    Ok(())
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn a_borrowed_cuda_stream_runs_products() -> Result<()> {
    // SAFETY: the null stream always exists.
    let borrow_null = |context: &Context| unsafe { Stream::from_cuda(context, std::ptr::null_mut()) };
    let stream = borrow_null(&Context::new("cuda")?)?;
    let a = Tensor::from_values(&stream, &[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
    let mut c = Tensor::<f32>::zeros(&stream, &[2, 2])?;
    stream.matmul(&a, &a, &mut c)?;
    assert_eq!(c.to_vec(&stream)?, [7.0, 10.0, 15.0, 22.0]);
    assert!(borrow_null(&Context::new("cpu")?).is_err());
    Ok(())
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn no_slice_can_be_in_flight_on_a_gpu() -> Result<()> {
    use blas::*;
    let (gpu, values) = (Context::new("cuda")?, [1.0f32]);
    let stream = gpu.default_stream();
    assert_refused(View::from_slice(&gpu, &values, &[1]), "only the CPU");
    let mut c = Tensor::<f32>::zeros(&stream, &[])?;
    assert_eq!(c.as_slice(), None);
    assert_eq!(c.as_mut_slice(), None);
    let on_cpu = View::from_slice(&Context::new("cpu")?, &values, &[1])?;
    assert_refused(stream.matmul(&on_cpu, &on_cpu, &mut c), "cpu");
    let (host, device) = (on_cpu.view()?.reshape(&[1, 1])?, Tensor::<f32>::zeros(&stream, &[1, 1])?);
    assert_refused(stream.pack(&host, &PackOptions::default()), "cpu");
    assert_refused(stream.pack(&device, &PackOptions::default().scale(&host)), "cpu");
    assert_refused(stream.pack(&device, &PackOptions::default().zero(&host)), "cpu");
    let (one, a, list) = (Gemm::new(1, 1, 1), Strided::new(&values, 1), Pointers::new([&values[..]]));
    assert_refused(stream.gemm(&one, 1.0, a, a, 0.0, StridedMut::new(&mut [0.0], 1)), "a is a slice");
    let result =
        stream.gemm_batched(&one, [1; 3], 1.0, &list, &list, 0.0, &mut PointersMut::new([&mut [0.0][..]]));
    assert_refused(result, "a is a slice");
    Ok(())
}

#[test]
fn everything_but_the_output_can_be_dropped_with_work_in_flight() -> Result<()> {
    let context = Context::new("auto")?;
    let (first, second) = (Stream::new(&context)?, Stream::new(&context)?);
    let (mut a, mut c) = (Tensor::<f32>::zeros(&first, &[40, 40])?, Tensor::<f32>::zeros(&first, &[40, 40])?);
    a.fill(&first, 2.0)?;
    first.matmul(&a, &a, &mut c)?;
    let finished = first.record()?;
    second.wait(&finished)?;
    std::mem::forget(first.done());
    drop((context, a, first));
    assert_eq!(c.to_vec(&second)?, [160.0; 1600]);
    finished.synchronize()?;
    assert!(finished.is_complete()?);
    assert_refused(finished.duration_since(&Event::new(second.context())?), "never recorded");
    Ok(())
}

#[test]
fn threads_share_inputs_and_write_halves_of_an_output() -> Result<()> {
    let stream = &stream();
    let a = &counting(stream, &[2, 2]).convert::<f64>(stream)?;
    let mut c = Tensor::<f64>::zeros(stream, &[2, 4])?;
    let halves: [_; 2] = c.view_mut()?.split_at(1, 2)?.into();
    std::thread::scope(|scope| {
        for (alpha, mut half) in [1.0, -1.0].into_iter().zip(halves) {
            scope.spawn(move || stream.matmul_with(a, a, &mut half, &Options::new().alpha(alpha)).unwrap());
        }
    });
    assert_eq!(c.to_vec(stream)?, [2.0, 3.0, -2.0, -3.0, 6.0, 11.0, -6.0, -11.0]);
    Ok(())
}

#[test]
fn a_stream_keeps_its_contexts_parallel_loop() -> Result<()> {
    let (sender, counts) = mpsc::channel();
    let options = ContextOptions::new().threads(3).parallel_for(move |count, task| {
        sender.send(count).unwrap();
        std::thread::scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || task(index)))));
    });
    let stream = options.open("cpu")?.default_stream();
    drop(options);
    let a = Tensor::from_values(&stream, &[256, 256], &vec![1f32; 256 * 256])?;
    let mut c = Tensor::<f32>::zeros(&stream, &[256, 256])?;
    counts.try_iter().for_each(drop);
    stream.matmul(&a, &a, &mut c)?;
    assert_eq!(counts.try_recv(), Ok(3));
    assert_eq!(c.to_vec(&stream)?, vec![256.0; 256 * 256]);
    Ok(())
}

#[test]
fn each_option_reaches_the_product() -> Result<()> {
    let stream = stream();
    let a = Tensor::from_values(&stream, &[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
    let b = Tensor::from_values(&stream, &[2, 2], &[1i8, 0, 1, -1])?;
    let row = Tensor::from_values(&stream, &[1, 2], &[10.0f32, 100.0])?;
    let product = |a: View<f32>, options: Options| {
        let mut c = Tensor::from_values(&stream, &[2, 2], &[1.0f32; 4])?;
        stream.matmul_with(&a, &b, &mut c, &options).and_then(|()| c.to_vec(&stream))
    };
    let result = |options| product(a.view()?, options);
    let new = Options::new;
    assert_eq!(result(new().alpha(2.0).beta(3.0))?, [9.0, -1.0, 17.0, -5.0]);
    assert_eq!(result(new().beta(2.0).addend(&row))?, [23.0, 198.0, 27.0, 196.0]);
    assert_eq!(result(new().bias(&row).batch_invariant(true))?, [13.0, 98.0, 17.0, 96.0]);
    assert_eq!(result(new().activation(Activation::Relu).precision(Precision::Full))?, [3.0, 0.0, 7.0, 0.0]);
    assert_eq!(result(new().scale_a(&row))?, [210.0, -200.0, 430.0, -400.0]);
    assert_eq!(result(new().scale_b(&row))?, [30.0, -200.0, 70.0, -400.0]);
    assert_eq!(result(new().bias(&a).scale_c(&row))?, [40.0, 0.0, 100.0, 0.0]);
    assert_eq!(product(a.view()?.broadcast(&[3, 2, 2])?, new().reduce_batch())?, [9.0, -6.0, 21.0, -12.0]);
    assert_refused(result(new().scale_a(&row).block_a(1, 2)), "blocks of 1x2");
    assert_refused(result(new().scale_b(&row).block_b(3, 2)), "blocks of 3x2");
    assert_refused(result(new().split_k(usize::MAX)), "split_k");
    let cloned = Options::clone(&new().kernel("abacus")?);
    assert!(result(cloned).unwrap_err().message().contains("abacus"));
    Ok(())
}

#[test]
fn complex_options() -> Result<()> {
    let stream = stream();
    let number = |shape, re, im| Tensor::from_values(&stream, shape, &[Complex::<f32>::new(re, im)]);
    let (a, b, mut c) = (number(&[1], 1.0, 2.0)?, number(&[1], 3.0, 1.0)?, number(&[], 1.0, 0.0)?);
    let options = Options::new().alpha(Complex::new(0.0, 1.0)).beta(Complex::new(0.0, 2.0)).conjugate_a();
    stream.matmul_with(&a, &b, &mut c, &options)?;
    assert_eq!(c.to_vec(&stream)?, [Complex::new(5.0, 7.0)]);
    stream.matmul_with(&a, &b, &mut c, &Options::new().conjugate_b())?;
    assert_eq!(c.to_vec(&stream)?, [Complex::new(5.0, 5.0)]);
    Ok(())
}

#[test]
fn random_fills_take_their_parameters() -> Result<()> {
    let stream = stream();
    let mut tensor = Tensor::<f64>::zeros(&stream, &[64])?;
    let mut uniform =
        |seed| tensor.fill_uniform(&stream, 2.0..3.0, seed).and_then(|()| tensor.to_vec(&stream));
    assert!(uniform(1)?.iter().all(|value| (2.0..3.0).contains(value)));
    assert_ne!(uniform(1)?, uniform(2)?);
    tensor.fill_normal(&stream, 5.0, 0.0, 1)?;
    assert_eq!(tensor.to_vec(&stream)?, [5.0; 64]);
    Ok(())
}

/// Every value of a narrow type, and every tie between two of them, converts as libbmm converts it.
fn check_conversions<T: Element + Into<f32>>(all: Vec<T>, from_f32: fn(f32) -> T) -> Result<()> {
    let stream = Context::new("cpu")?.default_stream();
    let bits = |value: f32| if value.is_nan() { None } else { Some(value.to_bits()) };
    assert_eq!(T::DTYPE.size(), size_of::<T>());
    let wide = Tensor::from_values(&stream, &[all.len()], &all)?.convert::<f32>(&stream)?.to_vec(&stream)?;
    assert!(all.iter().zip(&wide).all(|(&narrow, &wide)| bits(narrow.into()) == bits(wide)));

    let ties = wide.windows(2).map(|pair| (pair[0] / 2.0 + pair[1] / 2.0).to_bits());
    let near = ties.flat_map(|tie| [tie.wrapping_sub(1), tie, tie.wrapping_add(1)]).map(f32::from_bits);
    let inputs: Vec<f32> = near
        .chain([f32::MAX, f32::INFINITY, f32::NEG_INFINITY, -0.0, 464.0, 61440.0, 65519.0, 65520.0])
        .collect();
    let rounded = Tensor::from_values(&stream, &[inputs.len()], &inputs)?.convert::<T>(&stream)?;
    for (input, expected) in inputs.into_iter().zip(rounded.to_vec(&stream)?) {
        assert_eq!(bits(from_f32(input).into()), bits(expected.into()), "{input:e} to {}", T::DTYPE);
    }
    Ok(())
}

#[test]
fn narrow_floats_convert_as_libbmm_does() -> Result<()> {
    check_conversions((0..=u16::MAX).map(F16::from_bits).collect(), F16::from_f32)?;
    check_conversions((0..=u16::MAX).map(Bf16::from_bits).collect(), Bf16::from_f32)?;
    check_conversions((0..=u8::MAX).map(F8E4M3::from_bits).collect(), F8E4M3::from_f32)?;
    check_conversions((0..=u8::MAX).map(F8E5M2::from_bits).collect(), F8E5M2::from_f32)?;
    check_conversions((0..=u8::MAX).map(F8E8M0::from_bits).collect(), F8E8M0::from_f32)
}

#[test]
fn dlpack_keeps_the_elements_and_checks_their_type() -> Result<()> {
    let stream = stream();
    let export = || counting(&stream, &[2, 2]).transpose()?.into_dlpack();
    // SAFETY: each export is new, and is given away once.
    unsafe {
        assert_eq!(Tensor::<i32>::from_dlpack(stream.context(), export()?)?.to_vec(&stream)?, [0, 2, 1, 3]);
        assert_refused(Tensor::<f64>::from_dlpack(stream.context(), export()?), "holds i32");
    }
    Ok(())
}

#[test]
fn tuning_names_a_kernel_and_saves_it() -> Result<()> {
    let path = std::env::temp_dir().join(format!("bmm-rust-{}.json", std::process::id()));
    let stream = ContextOptions::new().tuning_file(&path).open("cpu")?.default_stream();
    let (a, mut c) = (Tensor::<f32>::zeros(&stream, &[4, 4])?, Tensor::<f32>::zeros(&stream, &[4, 4])?);
    let fastest = stream.tune(&a, &a, &c, &Options::new())?;
    stream.matmul_with(&a, &a, &mut c, &Options::new().kernel(&fastest)?)?;
    assert_eq!(last_kernel(), fastest);
    stream.context().save_tuning()?;
    assert_eq!(stream.context().save_tuning_to(path.join("below")).unwrap_err().kind(), ErrorKind::Io);
    std::fs::remove_file(path).unwrap();
    Ok(())
}

#[test]
fn callbacks_run_once_and_their_panics_go_no_further() -> Result<()> {
    let (stream, (sender, receiver)) = (stream(), mpsc::channel());
    stream.notify(|_| std::panic::resume_unwind(Box::new("a panic, without its report")))?;
    stream.notify(move |result| sender.send(result).unwrap())?;
    assert_eq!(Vec::from_iter(receiver), [Ok(())]);
    stream.synchronize()
}

#[test]
fn the_log_goes_to_a_callback_that_is_then_dropped() -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    set_log_callback(move |level, line| sender.send((level, line.to_owned())).unwrap());
    set_log_level(LogLevel::Error)?;
    assert_refused(Context::new("slide rule"), "slide rule");
    set_log_level(LogLevel::Off)?;
    clear_log_callback();
    assert!(
        Vec::from_iter(receiver)
            .iter()
            .any(|(level, line)| *level == LogLevel::Error && line.contains("slide rule"))
    );
    Ok(())
}
