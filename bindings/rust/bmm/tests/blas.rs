//! The BLAS forms over slices: their results, and the checks that keep them in bounds.

use bmm::blas::*;
use bmm::{Complex, Context, Options, Result, Stream};
use std::fmt::Debug;

fn cpu() -> Stream {
    Context::new("cpu").unwrap().default_stream()
}

fn check_forms<T: Scalar + PartialEq + Debug>(of: fn(u8) -> T) -> Result<()> {
    // Two column-major 3x2 matrices with a leading dimension of 4, and two vectors.
    let (a, x) = ([1, 2, 3, 0, 4, 5, 6, 0, 1, 0, 0, 0, 0, 0, 1].map(of), [1, 1, 2, 5, 0, 7].map(of));
    let gemm = Gemm { layout: Layout::ColMajor, trans_a: Transpose::Yes, batch: 2, ..Gemm::new(2, 1, 3) };
    let gemv = Gemv { layout: Layout::ColMajor, trans: Transpose::Yes, batch: 2, ..Gemv::new(3, 2) };
    let (stream, alpha, beta, options) = (cpu(), of(2), of(3), Options::new().alpha(2.0).beta(3.0));
    let result = |call: &dyn Fn(&mut [T]) -> Result<()>| {
        let mut y = [of(1); 4];
        call(&mut y).map(|()| y)
    };
    let expected = [21, 45, 13, 17].map(of);

    let (matrices, vectors) = (Strided::new(&a, 4).stride(8), |ld| Strided::new(&x, ld).stride(3));
    let strided =
        |call: &dyn Fn(StridedMut<T>) -> Result<()>, ld| result(&|y| call(StridedMut::new(y, ld).stride(2)));
    assert_eq!(strided(&|y| stream.gemm(&gemm, alpha, matrices, vectors(3), beta, y), 2)?, expected);
    assert_eq!(strided(&|y| stream.gemm_ex(&gemm, matrices, vectors(3), y, &options), 2)?, expected);
    assert_eq!(
        strided(&|y| stream.gemv(&gemv, alpha, matrices, vectors(1), beta, y), -1)?,
        [45, 21, 17, 13].map(of)
    );

    let (a, x) = (&Pointers::new(a.chunks(8)), &Pointers::new(x.chunks(3)));
    let listed = |call: &dyn Fn(&mut PointersMut<T>) -> Result<()>| {
        result(&|y| call(&mut PointersMut::new(y.chunks_mut(2))))
    };
    assert_eq!(listed(&|y| stream.gemm_batched(&gemm, [4, 3, 2], alpha, a, x, beta, y))?, expected);
    assert_eq!(listed(&|y| stream.gemm_batched_ex(&gemm, [4, 3, 2], a, x, y, &options))?, expected);
    assert_eq!(
        listed(&|y| stream.gemv_batched(&gemv, [4, 1, -1], alpha, a, x, beta, y))?,
        [45, 21, 17, 13].map(of)
    );
    let groups = [
        Group { alpha: 2.0.into(), beta: 3.0.into(), ..Group::new(Gemm { batch: 1, ..gemm }, [4, 3, 2]) },
        Group::new(Gemm { layout: Layout::ColMajor, ..Gemm::new(1, 1, 1) }, [1; 3]),
    ];
    assert_eq!(listed(&|y| stream.gemm_grouped(&groups, a, x, y, &Options::new()))?, [21, 45, 5, 1].map(of));
    assert_eq!(listed(&|y| stream.gemm_grouped(&[], a, x, y, &Options::new()))?, [of(1); 4]);
    Ok(())
}

#[test]
fn every_form_of_every_type() -> Result<()> {
    check_forms(f32::from)?;
    check_forms(f64::from)?;
    check_forms(|value| Complex::from(f32::from(value)))?;
    check_forms(|value| Complex::from(f64::from(value)))
}

#[track_caller]
fn assert_refused(result: Result<()>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn operands_must_have_exactly_the_length_that_is_reached() {
    use Transpose::{No, Yes};
    let (stream, input) = (cpu(), [1.0f32; 200]);
    // For m, n, k = 2, 3, 5 and a leading dimension of 10.
    for (layout, trans, spans) in [
        (Layout::RowMajor, No, [15, 43, 13]),
        (Layout::RowMajor, Yes, [42, 25, 13]),
        (Layout::ColMajor, No, [42, 25, 22]),
        (Layout::ColMajor, Yes, [15, 43, 22]),
    ] {
        let gemm = Gemm { layout, trans_a: trans, trans_b: trans, batch: 2, ..Gemm::new(2, 3, 5) };
        let call = |short: [usize; 3]| {
            let [a, b] = [0, 1].map(|i| Strided::new(&input[..50 + spans[i] - short[i]], 10).stride(50));
            stream.gemm(
                &gemm,
                1.0,
                a,
                b,
                0.0,
                StridedMut::new(&mut vec![0.0; 50 + spans[2] - short[2]], 10).stride(50),
            )
        };
        call([0, 0, 0]).unwrap();
        assert_refused(call([1, 0, 0]), "a has");
        assert_refused(call([0, 1, 0]), "b has");
        assert_refused(call([0, 0, 1]), "c has");
    }
}

#[test]
fn outputs_may_interleave_but_not_overlap() {
    let (stream, gemm) = (cpu(), Gemm { batch: 2, ..Gemm::new(2, 2, 1) });
    let call = |stride| {
        let (a, b, mut c) = (Strided::new(&[1.0f32; 2], 1), Strided::new(&[1.0; 2], 2), [0.0; 16]);
        stream.gemm(&gemm, 1.0, a, b, 0.0, StridedMut::new(&mut c, 6).stride(stride))
    };
    call(2).unwrap();
    for stride in [0, 1, 5, 7] {
        assert_refused(call(stride), "must not overlap");
    }
    assert_refused(call(usize::MAX), "c has 16 elements");
}

#[test]
fn the_sum_of_an_empty_batch_needs_its_output() {
    let (none, empty) = (Strided::<f32>::new(&[], 2), Gemm { batch: 0, ..Gemm::new(2, 2, 2) });
    let call = |c: &mut [f32]| {
        cpu().gemm_ex(&empty, none, none, StridedMut::new(c, 2), &Options::new().reduce_batch())
    };
    assert_refused(call(&mut [1.0; 3]), "c has 3 elements");
    let mut c = [1.0; 4];
    call(&mut c).unwrap();
    assert_eq!(c, [0.0; 4]);
}

#[test]
fn pointer_lists_and_vectors_are_checked() {
    let (stream, values, mut output) = (cpu(), [1.0f32; 7], [0.0f32; 8]);
    let (a, x) = (Strided::new(&values, 2), Strided::new(&values, -7));
    assert_refused(stream.gemv(&Gemv::new(2, 2), 1.0, a, x, 0.0, StridedMut::new(&mut output, 1)), "x has 7");

    let (list, mut c) = (Pointers::new(values.chunks(4)), PointersMut::new(output.chunks_mut(4)));
    let group = |size, batch| Group::new(Gemm { batch, ..Gemm::new(size, size, size) }, [2; 3]);
    let mut call = |groups: &[Group], options| stream.gemm_grouped(groups, &list, &list, &mut c, &options);
    call(&[group(2, 1), group(1, 1)], Options::new()).unwrap();
    assert_refused(call(&[group(1, 1), group(2, 1)], Options::new()), "a[1] has 3 elements");
    assert_refused(call(&[group(1, 1), group(1, 2)], Options::new()), "a has 2 entries");
    assert_refused(call(&[group(1, 1)], Options::new().beta(1.0)), "each group");
    let other = Group::new(Gemm { layout: Layout::ColMajor, ..Gemm::new(1, 1, 1) }, [1; 3]);
    assert_refused(call(&[group(1, 1), other], Options::new()), "groups[1]");
}
