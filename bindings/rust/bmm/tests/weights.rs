//! Packed weights, u8, and scales that are not f32.

use bmm::*;
use std::sync::Arc;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(error.message().contains(part), "{error}");
}

/// Two experts of two inputs and one output. Their source is dropped, perhaps with the packing in flight.
fn experts(stream: &Stream) -> Result<PackedWeights> {
    stream.pack(&Tensor::from_values(stream, &[2, 1, 2], &[10i8, 1, -1, 2])?, &PackOptions::default())
}

#[test]
fn each_option_reaches_the_packing() -> Result<()> {
    use WeightFormat::*;
    let stream = Context::new("auto")?.default_stream();
    let codes = Tensor::from_values(&stream, &[1, 2], &[0xB9u8, 0x21])?;
    let scales = Tensor::from_values(&stream, &[1, 2], &[2.0, 0.5].map(F8E8M0::from_f32))?;
    let decoded = |options| stream.pack(&codes, &options)?.convert::<f32>(&stream)?.to_vec(&stream);
    let new = PackOptions::new;
    assert_eq!(decoded(new(Dense))?, [185.0, 33.0]);
    assert_eq!(decoded(new(U4))?, [1.0, 3.0, -7.0, -6.0]);
    assert_eq!(decoded(new(E2M1).k(3))?, [-0.5, -1.5, 0.5]);
    assert_eq!(decoded(new(U4).block(1, 2).scale(&scales))?, [2.0, 6.0, -3.5, -3.0]);
    assert_eq!(decoded(new(U4).block(1, 2).zero(&codes))?, [-176.0, -174.0, -32.0, -31.0]);
    assert_refused(decoded(new(U4).k(usize::MAX)), "options.k");
    assert_refused(decoded(new(U4).block(1, usize::MAX)), "block");
    assert_refused(decoded(new(Gguf(12))), "Q4_K");
    assert_eq!(decoded(new(Gguf(0xFFFF_FF01))).unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn packed_weights_outlive_the_slice_that_they_came_from() -> Result<()> {
    let cpu = Context::new("cpu")?;
    let stream = cpu.default_stream();
    let mut values = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    let weights = stream.pack(&View::from_slice(&cpu, &values, &[2, 3])?, &PackOptions::default())?;
    values.fill(0.0);
    assert_eq!(format!("{weights:?}"), r#"PackedWeights { device: "cpu", shape: [3, 2] }"#);
    ViewMut::from_slice(&cpu, &mut values, &[3, 2])?.copy_from(&stream, &weights)?;
    assert_eq!(values, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    Ok(())
}

#[test]
fn packed_weights_are_b_in_products() -> Result<()> {
    let stream = Context::new("auto")?.default_stream();
    let weights = Arc::new(experts(&stream)?);
    let a = Tensor::from_values(&stream, &[2, 2], &[127.0f32, 2.0, 3.0, 127.0])?;
    let mut c = Tensor::<f32>::zeros(&stream, &[2, 2, 1])?;
    for precision in [Precision::Full, Precision::Int16, Precision::Int8] {
        c.fill(&stream, 0.0)?;
        stream.matmul_with(&a, &weights, &mut c, &Options::new().precision(precision))?;
        let rounded: Vec<_> = c.to_vec(&stream)?.into_iter().map(f32::round).collect();
        assert_eq!(rounded, [1272.0, 157.0, -123.0, 251.0], "{precision:?}");
    }

    let fastest = stream.tune(&a, &weights, &c, &Options::new())?;
    stream.matmul(&a, &weights, &mut c)?;
    assert_eq!(last_kernel(), fastest);

    let (mut routed, offsets) = (c.select(0, 0)?, Tensor::from_values(&stream, &[3], &[0, 1, 2])?);
    stream.matmul_ragged(&a, &weights, &mut routed, &offsets, &Options::new())?;
    assert_eq!(routed.to_vec(&stream)?, [1272.0, 251.0]);
    Ok(())
}

#[test]
fn a_plan_keeps_its_packed_weights_and_checks_the_other_operands() -> Result<()> {
    let stream = Context::new("cpu")?.default_stream();
    let a = Tensor::from_values(&stream, &[1, 2], &[200u8, 3])?;
    let mut c = Tensor::<i32>::zeros(&stream, &[2, 1, 1])?;
    let plan = stream.plan_packed(&a, &experts(&stream)?, &c, &Options::new())?;
    plan.run(&stream, &a, &mut c)?;
    assert_eq!(c.to_vec(&stream)?, [2003, -194]);
    assert_eq!(plan.kernel(), last_kernel());

    let mut output = [0; 2];
    plan.run_slices(&stream, &[1, 2], &mut output)?;
    assert_eq!(output, [12, 3]);

    assert_refused(plan.run(&stream, &a.view()?.slice(1, 1..)?, &mut c), "a is");
    assert_refused(plan.run(&stream, &a, &mut c.view_mut()?.slice(0, 1..)?), "c is");
    assert_refused(plan.run_slices(&stream, &[1], &mut output), "a has 1");
    assert_refused(plan.run_slices(&stream, &[1, 2], &mut output[1..]), "c has 1");
    Ok(())
}

#[test]
fn scales_have_any_real_floating_type() -> Result<()> {
    let stream = Context::new("auto")?.default_stream();
    let three = Tensor::from_values(&stream, &[1, 1], &[3u8])?;
    let (half, double) = (three.convert::<F16>(&stream)?, three.convert::<f64>(&stream)?);
    let four = Tensor::from_values(&stream, &[], &[F8E8M0::from_bits(129)])?;
    let mut c = Tensor::<f32>::zeros(&stream, &[1, 1])?;
    stream.matmul_with(
        &three,
        &three,
        &mut c,
        &Options::new().scale_a(&half).scale_b(&four).scale_c(&double),
    )?;
    assert_eq!(c.to_vec(&stream)?, [324.0]);
    Ok(())
}
