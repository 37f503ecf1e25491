//! Proving that an output's elements have different addresses.

/// True if each axis steps over everything that the axes with smaller strides reach. That holds for
/// whatever slicing, flipping and permuting make of a dense array; the rest is refused as possibly overlapping.
#[inline]
pub(crate) fn is_disjoint(shape: &[usize], strides: &[isize]) -> bool {
    let axes =
        || shape.iter().zip(strides).map(|(&extent, stride)| (extent, stride.unsigned_abs())).enumerate();
    shape.contains(&0)
        || axes().all(|(axis, (extent, stride))| {
            let inner = axes().filter(|&(other, (_, step))| other != axis && step <= stride);
            let reach = inner.map(|(_, (extent, step))| (extent - 1).saturating_mul(step));
            extent == 1 || stride > reach.fold(0, usize::saturating_add)
        })
}

#[cfg(test)]
mod tests {
    use super::is_disjoint;
    use std::collections::HashSet;

    #[test]
    fn nothing_that_overlaps_is_accepted() {
        let mut accepted = 0;
        for code in 0..27 * 13usize.pow(3) {
            let shape = [1, 3, 9].map(|place| code / place % 3 + 1);
            let strides = [1, 13, 169].map(|place| (code / 27 / place % 13) as isize - 6);
            let count = shape.iter().product();
            let address = |i: usize| {
                let index = [i % shape[0], i / shape[0] % shape[1], i / shape[0] / shape[1]];
                index.iter().zip(strides).map(|(&index, stride)| index as isize * stride).sum::<isize>()
            };
            if is_disjoint(&shape, &strides) {
                assert_eq!(
                    (0..count).map(address).collect::<HashSet<_>>().len(),
                    count,
                    "{shape:?} {strides:?}"
                );
                accepted += 1;
            }
        }
        assert!(accepted > 10_000);
    }

    #[test]
    fn interleaved_heads_are_accepted() {
        assert!(is_disjoint(&[8, 128, 64], &[64, -512, 1]));
    }
}
