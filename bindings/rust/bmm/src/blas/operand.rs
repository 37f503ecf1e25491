//! The operands of the BLAS forms, and the checks that keep a call inside them.

use super::{Layout, Transpose};
use crate::error::require;
use crate::overlap::is_disjoint;
use crate::{Result, Stream};
use std::marker::PhantomData;

/// One stored matrix or vector: `lines` runs of `width` elements, a leading dimension apart.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    name: &'static str,
    lines: usize,
    width: usize,
}

impl Extent {
    #[inline]
    pub fn matrix(name: &'static str, layout: Layout, trans: Transpose, rows: usize, columns: usize) -> Self {
        let by_rows = (layout == Layout::RowMajor) == (trans == Transpose::No);
        let (lines, width) = if by_rows { (rows, columns) } else { (columns, rows) };
        Self { name, lines, width }
    }

    #[inline]
    pub fn vector(name: &'static str, length: usize) -> Self {
        Self { name, lines: length, width: 1 }
    }

    /// The elements from the lowest to the highest. Saturates at a length that no slice has.
    #[inline]
    fn span(self, ld: isize) -> usize {
        if self.lines == 0 || self.width == 0 {
            return 0;
        }
        (self.lines - 1).saturating_mul(ld.unsigned_abs()).saturating_add(self.width)
    }
}

#[inline]
fn require_cpu(stream: &Stream, name: &str) -> Result<()> {
    let context = stream.context();
    require!(
        context.is_cpu(),
        "{name} is a slice, but the stream is on {}: upload it to a tensor",
        context.device()
    );
    Ok(())
}

/// Input matrices or vectors in one buffer, a fixed stride apart.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, T> {
    pub(super) data: *const T,
    len: usize,
    pub(super) ld: isize,
    pub(super) stride: usize,
    is_slice: bool,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> Strided<'a, T> {
    /// In a slice, for the CPU, with this leading dimension or increment. The batch shares one matrix unless
    /// there is a [`stride`](Self::stride). A negative increment walks backwards, as in BLAS.
    pub fn new(slice: &'a [T], ld: isize) -> Self {
        Self { data: slice.as_ptr(), len: slice.len(), ld, stride: 0, is_slice: true, borrow: PhantomData }
    }

    /// In the memory of any device.
    ///
    /// # Safety
    /// The `len` elements are initialised, and stay allocated and unwritten until work on them has ended.
    /// They are used only on streams of their device.
    pub unsafe fn from_raw_parts(data: *const T, len: usize, ld: isize) -> Self {
        Self { data, len: len.min(isize::MAX as usize), ld, stride: 0, is_slice: false, borrow: PhantomData }
    }

    /// Sets the elements from the start of one matrix to the start of the next.
    #[must_use]
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    #[inline(always)]
    pub(super) fn check(&self, stream: &Stream, extent: Extent, batch: usize) -> Result<()> {
        if self.is_slice {
            require_cpu(stream, extent.name)?;
        }
        let (name, span, &Self { len, ld, stride, .. }) = (extent.name, extent.span(self.ld), self);
        if span == 0 || batch == 0 {
            return Ok(());
        }
        let needed = (batch - 1).saturating_mul(stride).saturating_add(span);
        require!(
            needed <= len,
            "{name} has {len} elements, but needs {needed} for ld {ld}, stride {stride} and batch {batch}"
        );
        Ok(())
    }
}

/// Output matrices or vectors in one buffer, a fixed stride apart.
#[derive(Debug)]
pub struct StridedMut<'a, T>(pub(super) Strided<'a, T>, PhantomData<&'a mut [T]>);

impl<'a, T> StridedMut<'a, T> {
    /// As [`Strided::new`].
    pub fn new(slice: &'a mut [T], ld: isize) -> Self {
        // SAFETY: the slice is borrowed for 'a, and `is_slice` keeps it on the CPU.
        let strided = unsafe { Strided::from_raw_parts(slice.as_mut_ptr(), slice.len(), ld) };
        Self(Strided { is_slice: true, ..strided }, PhantomData)
    }

    /// In the memory of any device.
    ///
    /// # Safety
    /// As for [`Strided::from_raw_parts`], and nothing else reads the elements meanwhile.
    pub unsafe fn from_raw_parts(data: *mut T, len: usize, ld: isize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Strided::from_raw_parts(data, len, ld) }, PhantomData)
    }

    /// Sets the elements from the start of one matrix to the start of the next.
    #[must_use]
    pub fn stride(self, stride: usize) -> Self {
        Self(self.0.stride(stride), PhantomData)
    }

    /// libbmm itself refuses a leading dimension that is too small, and a stride of 0 unless it sums the batch.
    #[inline(always)]
    pub(super) fn check(&self, stream: &Stream, extent: Extent, batch: usize) -> Result<()> {
        self.0.check(stream, extent, batch)?;
        let (Extent { name, lines, width }, &Strided { ld, stride, .. }) = (extent, &self.0);
        require!(
            stride == 0
                || stride >= extent.span(ld)
                || is_disjoint(&[batch, lines, width], &[stride as isize, ld, 1]),
            "{name} has ld {ld} and stride {stride}, but outputs must not overlap"
        );
        Ok(())
    }
}

#[derive(Clone, Debug)]
enum Array<T> {
    Slices { starts: Vec<*const T>, lengths: Vec<usize> },
    Raw { array: *const *const T, count: usize },
}

/// Input matrices or vectors, each in its own buffer.
#[derive(Clone, Debug)]
pub struct Pointers<'a, T>(Array<T>, PhantomData<&'a [T]>);

impl<'a, T> Pointers<'a, T> {
    /// In slices, for the CPU.
    pub fn new(slices: impl IntoIterator<Item = &'a [T]>) -> Self {
        let (starts, lengths) = slices.into_iter().map(|slice| (slice.as_ptr(), slice.len())).unzip();
        Self(Array::Slices { starts, lengths }, PhantomData)
    }

    /// From an array of `count` pointers in the memory of any device.
    ///
    /// # Safety
    /// The array and its matrices are as [`Strided::from_raw_parts`] requires, and each matrix is large enough
    /// for the calls that use it.
    pub unsafe fn from_raw_parts(array: *const *const T, count: usize) -> Self {
        Self(Array::Raw { array, count }, PhantomData)
    }

    /// Checks `batch` entries from `first`, and gives the whole array.
    pub(super) fn check(
        &self,
        stream: &Stream,
        extent: Extent,
        ld: isize,
        first: usize,
        batch: usize,
    ) -> Result<*const *const T> {
        let (name, span, end) = (extent.name, extent.span(ld), first.saturating_add(batch));
        let (array, count) = match &self.0 {
            Array::Slices { starts, .. } => (starts.as_ptr(), starts.len()),
            Array::Raw { array, count } => (*array, *count),
        };
        require!(end <= count, "{name} has {count} entries, but needs {end}");
        if let Array::Slices { lengths, .. } = &self.0 {
            require_cpu(stream, name)?;
            for (index, &len) in (first..).zip(&lengths[first..end]) {
                require!(span <= len, "{name}[{index}] has {len} elements, but needs {span} for ld {ld}");
            }
        }
        Ok(array)
    }
}

/// Output matrices or vectors, each in its own buffer.
#[derive(Debug)]
pub struct PointersMut<'a, T>(pub(super) Pointers<'a, T>, PhantomData<&'a mut [T]>);

impl<'a, T> PointersMut<'a, T> {
    /// In slices, for the CPU.
    pub fn new(slices: impl IntoIterator<Item = &'a mut [T]>) -> Self {
        let (starts, lengths) =
            slices.into_iter().map(|slice| (slice.as_mut_ptr().cast_const(), slice.len())).unzip();
        Self(Pointers(Array::Slices { starts, lengths }, PhantomData), PhantomData)
    }

    /// From an array of `count` pointers in the memory of any device.
    ///
    /// # Safety
    /// As for [`Pointers::from_raw_parts`]. The matrices are disjoint, and nothing else reads them meanwhile.
    pub unsafe fn from_raw_parts(array: *const *mut T, count: usize) -> Self {
        Self(Pointers(Array::Raw { array: array.cast(), count }, PhantomData), PhantomData)
    }
}
