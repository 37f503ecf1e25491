//! Views: of slices, of raw memory and of other tensors.
//!
//! libbmm checks a view only against the whole storage. So what derives a view from a borrowed one must
//! itself keep within that one's elements, since the rest of the storage may be lent elsewhere.

use crate::error::require;
use crate::overlap::is_disjoint;
use crate::tensor::rank_of;
use crate::{Access, Context, Element, Result, Tensor, TensorBase, View, ViewMut, Writable, sys};
use std::ops::{Bound, RangeBounds};

/// Null for no strides, which means row-major.
fn strides_for(shape: &[usize], strides: Option<&[isize]>) -> Result<*const i64> {
    let Some(strides) = strides else { return Ok(std::ptr::null()) };
    require!(
        strides.len() == shape.len(),
        "strides is {strides:?}, but needs one for each extent of {shape:?}"
    );
    Ok(strides.as_ptr().cast())
}

fn require_count(shape: &[usize], count: usize) -> Result<()> {
    let needed = shape.iter().fold(1usize, |product, &extent| product.saturating_mul(extent));
    require!(needed == count, "shape is {shape:?}, but must have exactly {count} elements");
    Ok(())
}

impl<T: Element, A: Access> TensorBase<T, A> {
    /// # Safety
    /// The elements are ones that A may hold, for as long as it and any work on them last.
    unsafe fn wrap(
        context: &Context,
        data: *const T,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Self> {
        let (rank, extents, strides) = (rank_of(shape), shape.as_ptr().cast(), strides_for(shape, strides)?);
        let (data, dtype) = (data.cast_mut().cast(), T::DTYPE as i32);
        // SAFETY: the caller's promise.
        unsafe {
            Self::adopt(|out| {
                sys::bmm_tensor_wrap(context.as_raw(), data, dtype, rank, extents, strides, out)
            })
        }
    }

    /// # Safety
    /// The slice is one that A may hold.
    unsafe fn wrap_slice(cpu: &Context, slice: *const [T], shape: &[usize]) -> Result<Self> {
        require!(cpu.is_cpu(), "the context is on {}, but only the CPU can view a slice", cpu.device());
        require_count(shape, slice.len())?;
        // SAFETY: the shape covers the slice exactly, and the CPU leaves no work in flight.
        unsafe { Self::wrap(cpu, slice.cast(), shape, None) }
    }

    /// # Safety
    /// Whatever part of the storage the result reaches is one that B may hold.
    unsafe fn derive<B: Access>(
        &self,
        offset: isize,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<TensorBase<T, B>> {
        let (rank, extents, strides) = (rank_of(shape), shape.as_ptr().cast(), strides_for(shape, strides)?);
        // SAFETY: the caller's promise.
        unsafe {
            TensorBase::adopt(|out| {
                sys::bmm_tensor_view(self.as_raw(), offset as i64, rank, extents, strides, out)
            })
        }
    }

    pub(crate) fn require_disjoint(self) -> Result<Self> {
        let (shape, strides) = (self.shape(), self.strides());
        require!(
            is_disjoint(shape, strides),
            "strides is {strides:?} for shape {shape:?}, but in a writable tensor each stride must step over all smaller ones"
        );
        Ok(self)
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        require!(axis < self.rank(), "axis is {axis}, but the shape is {:?}", self.shape());
        Ok(self.shape()[axis])
    }

    /// `count` indices along an axis, from `first`. Products wrap only where they reach no element.
    ///
    /// # Safety
    /// The indices are in range, and B may hold their elements.
    unsafe fn along<B: Access>(
        &self,
        axis: usize,
        first: usize,
        count: usize,
        step: isize,
    ) -> Result<TensorBase<T, B>> {
        let (mut shape, mut strides) = (self.shape().to_vec(), self.strides().to_vec());
        let offset = strides[axis].wrapping_mul(first as isize);
        (shape[axis], strides[axis]) = (count, strides[axis].wrapping_mul(step));
        // SAFETY: the caller's promise.
        unsafe { self.derive(offset, &shape, Some(&strides)) }
    }

    /// Borrows the elements. The other views consume their tensor, so a chain of them starts here.
    ///
    /// ```
    /// # let stream = bmm::Context::new("auto")?.default_stream();
    /// let matrix = bmm::Tensor::from_values(&stream, &[2, 3], &[0, 1, 2, 3, 4, 5])?;
    /// assert_eq!(matrix.view()?.slice(1, 1..)?.transpose()?.to_vec(&stream)?, [1, 4, 2, 5]);
    /// # Ok::<(), bmm::Error>(())
    /// ```
    pub fn view(&self) -> Result<View<'_, T>> {
        // SAFETY: the same elements, under a borrow of `self`.
        unsafe { self.derive(0, self.shape(), Some(self.strides())) }
    }

    /// Keeps a range of indices on one axis.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let extent = self.extent(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => extent,
        };
        require!(start <= end && end <= extent, "range is {start}..{end}, but must lie within 0..{extent}");
        // SAFETY: some of the elements of `self`, which is consumed.
        unsafe { self.along(axis, start, end - start, 1) }
    }

    /// Keeps every `step`-th index on one axis, from the first.
    pub fn step_by(self, axis: usize, step: usize) -> Result<Self> {
        require!(step > 0, "step is 0, but must be positive");
        // SAFETY: some of the elements of `self`, which is consumed.
        unsafe { self.along(axis, 0, self.extent(axis)?.div_ceil(step), step as isize) }
    }

    /// Reverses one axis.
    pub fn flip(self, axis: usize) -> Result<Self> {
        let extent = self.extent(axis)?;
        // SAFETY: the elements of `self`, which is consumed.
        unsafe { self.along(axis, extent.saturating_sub(1), extent, -1) }
    }

    /// Fixes one index, and drops its axis.
    pub fn select(self, axis: usize, index: usize) -> Result<Self> {
        let extent = self.extent(axis)?;
        require!(index < extent, "index is {index}, but must lie within 0..{extent}");
        let (mut shape, mut strides) = (self.shape().to_vec(), self.strides().to_vec());
        shape.remove(axis);
        let offset = strides.remove(axis).wrapping_mul(index as isize);
        // SAFETY: some of the elements of `self`, which is consumed.
        unsafe { self.derive(offset, &shape, Some(&strides)) }
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]` of this tensor.
    pub fn permute(self, axes: &[usize]) -> Result<Self> {
        let rank = self.rank();
        require!(
            axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)),
            "axes is {axes:?}, but must name each of 0..{rank} once"
        );
        let (shape, strides): (Vec<_>, Vec<_>) =
            axes.iter().map(|&axis| (self.shape()[axis], self.strides()[axis])).unzip();
        // SAFETY: the elements of `self`, which is consumed.
        unsafe { self.derive(0, &shape, Some(&strides)) }
    }

    /// Swaps the last two axes.
    pub fn transpose(self) -> Result<Self> {
        let rank = self.rank();
        require!(rank >= 2, "the shape is {:?}, but a transpose needs two axes", self.shape());
        self.permute(&(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())
    }

    /// Gives a contiguous tensor another shape with as many elements.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        require!(self.is_contiguous(), "the tensor is {self:?}, but only a contiguous one can be reshaped");
        require_count(shape, self.len())?;
        // SAFETY: the elements of `self`, which is consumed.
        unsafe { self.derive(0, shape, None) }
    }
}

impl<T: Element, A: Writable> TensorBase<T, A> {
    /// Borrows the elements exclusively.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        // SAFETY: the same elements, under an exclusive borrow of `self`.
        unsafe { self.derive(0, self.shape(), Some(self.strides())) }
    }
}

impl<T: Element> Tensor<T> {
    /// Any view within the storage, starting `offset` elements from this tensor's first.
    pub fn strided(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<View<'_, T>> {
        // SAFETY: an owner holds its whole storage, and is borrowed.
        unsafe { self.derive(offset, shape, Some(strides)) }
    }

    /// Like [`strided`](Self::strided), for strides that keep the elements apart.
    pub fn strided_mut(
        &mut self,
        offset: isize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<ViewMut<'_, T>> {
        // SAFETY: an owner holds its whole storage, and is borrowed exclusively.
        unsafe { self.derive(offset, shape, Some(strides)) }?.require_disjoint()
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Views a whole slice, row-major, on a CPU context.
    pub fn from_slice(cpu: &Context, slice: &'a [T], shape: &[usize]) -> Result<Self> {
        // SAFETY: borrowed for 'a.
        unsafe { Self::wrap_slice(cpu, slice, shape) }
    }

    /// Views a slice with any strides, starting at `slice[offset]`, on a CPU context.
    ///
    /// ```
    /// # let cpu = bmm::Context::new("cpu")?;
    /// let diagonal = bmm::View::from_strided_slice(&cpu, &[1, 2, 3, 4], 3, &[2], &[-3])?;
    /// assert_eq!(diagonal.to_vec(&cpu.default_stream())?, [4, 1]);
    /// # Ok::<(), bmm::Error>(())
    /// ```
    pub fn from_strided_slice(
        cpu: &Context,
        slice: &'a [T],
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: the storage is the slice, borrowed for 'a.
        unsafe { Self::from_slice(cpu, slice, &[slice.len()])?.derive(offset as isize, shape, Some(strides)) }
    }

    /// Views memory on the context's device, such as another CUDA library's.
    ///
    /// # Safety
    /// The elements are initialised, and stay allocated and unwritten for `'a` and until work on them has ended.
    pub unsafe fn from_raw_parts(
        context: &Context,
        data: *const T,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::wrap(context, data, shape, Some(strides)) }
    }

    /// Repeats elements by NumPy's rules, without copying.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        let mut strides = vec![0; shape.len()];
        let mut fits = shape.len() >= self.rank();
        let own = self.shape().iter().zip(self.strides()).rev();
        for ((&extent, &stride), (&wanted, result)) in own.zip(shape.iter().zip(&mut strides).rev()) {
            fits &= extent == wanted || extent == 1;
            *result = if extent == 1 { 0 } else { stride };
        }
        require!(fits, "shape is {shape:?}, but {:?} does not broadcast to it", self.shape());
        // SAFETY: the elements of `self`, shared.
        unsafe { self.derive(0, shape, Some(&strides)) }
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Views a whole slice, row-major, on a CPU context.
    pub fn from_slice(cpu: &Context, slice: &'a mut [T], shape: &[usize]) -> Result<Self> {
        // SAFETY: borrowed exclusively for 'a. Going through `*mut` keeps the right to write.
        unsafe { Self::wrap_slice(cpu, std::ptr::from_mut(slice), shape) }
    }

    /// Views a slice, starting at `slice[offset]`, with strides that keep the elements apart, on a CPU context.
    pub fn from_strided_slice(
        cpu: &Context,
        slice: &'a mut [T],
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let whole = [slice.len()];
        // SAFETY: the storage is the slice, borrowed exclusively for 'a.
        unsafe { Self::from_slice(cpu, slice, &whole)?.derive(offset as isize, shape, Some(strides)) }?
            .require_disjoint()
    }

    /// Views memory on the context's device, such as another CUDA library's.
    ///
    /// # Safety
    /// The elements are initialised, and stay allocated and otherwise unused for `'a` and until work on them
    /// has ended.
    pub unsafe fn from_raw_parts(
        context: &Context,
        data: *mut T,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::wrap(context, data, shape, Some(strides)) }?.require_disjoint()
    }

    /// Splits into the parts before and from `index` on one axis, which can then be used independently.
    ///
    /// ```
    /// # let stream = bmm::Context::new("auto")?.default_stream();
    /// let mut matrix = bmm::Tensor::from_values(&stream, &[1, 2], &[3.0, 0.0])?;
    /// let (left, mut right) = matrix.view_mut()?.split_at(1, 1)?;
    /// stream.matmul(&left, &left, &mut right)?;
    /// # drop((left, right));
    /// assert_eq!(matrix.to_vec(&stream)?, [3.0, 9.0]);
    /// # Ok::<(), bmm::Error>(())
    /// ```
    pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        let extent = self.extent(axis)?;
        require!(index <= extent, "index is {index}, but must lie within 0..={extent}");
        require!(!self.is_read_only(), "the tensor is read-only, but only a writable one can be split");
        // SAFETY: no two elements of `self` coincide, so these parts are disjoint; and it is consumed.
        unsafe { Ok((self.along(axis, 0, index, 1)?, self.along(axis, index, extent - index, 1)?)) }
    }
}
