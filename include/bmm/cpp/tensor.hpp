// Tensors and their views. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/context.hpp>
#include <bmm/cpp/geometry.hpp>
#include <bmm/cpp/library.hpp>

namespace bmm::inline v1 {

// A tensor whose element type is known only at run time. Like std::span, it is a view: const protects the
// handle and not the elements. It can be moved, and view() makes another handle to the same elements.
class AnyTensor {
public:
    // Takes over a handle from the C API.
    explicit AnyTensor(bmm_tensor* handle) noexcept : handle_(handle) {}

    // Zeroed and row-major.
    AnyTensor(const Stream& stream, DType type, const Dims& shape)
        : AnyTensor(detail::create<bmm_tensor>(bmm_tensor_create, stream.get(), detail::to_c(type),
                                               rank_of(shape), shape.data())) {}

    // Describes memory on the context's device, which the caller keeps alive. No strides means row-major.
    static AnyTensor wrap(const Context& context, void* data, DType type, const Dims& shape,
                          const Dims& strides = {}) {
        if (strides.size() > 0) detail::check_strides(shape, strides);
        return AnyTensor(detail::create<bmm_tensor>(bmm_tensor_wrap, context.get(), data, detail::to_c(type),
                                                    rank_of(shape), shape.data(),
                                                    strides.size() > 0 ? strides.data() : nullptr));
    }

    // Takes over `source`, unless this throws.
    static AnyTensor from_dlpack(const Context& context, DLManagedTensorVersioned* source) {
        return AnyTensor(detail::create<bmm_tensor>(bmm_tensor_from_dlpack, context.get(), source));
    }

    // The receiver calls the result's deleter.
    [[nodiscard]] DLManagedTensorVersioned* to_dlpack() const {
        return detail::create<DLManagedTensorVersioned>(bmm_tensor_to_dlpack, get());
    }

    DType dtype() const { return DType{bmm_tensor_dtype(get())}; }
    size_t rank() const { return static_cast<size_t>(bmm_tensor_rank(get())); }
    Dims shape() const { return std::span(bmm_tensor_shape(get()), rank()); }
    int64_t size() const { return detail::element_count(shape()); }
    bool is_packed() const { return dtype() == DType::kPacked; }
    bool is_contiguous() const { return !is_packed() && geometry().is_contiguous(); }
    bool is_read_only() const { return bmm_tensor_is_read_only(get()) != 0; }
    std::string device() const { return bmm_context_device(detail::non_null(bmm_tensor_context(get()))); }
    AnyTensor view() const { return AnyTensor(new_view(geometry())); }

    // Packed weights have no strides, and their address is null.
    Dims strides() const { return std::span(bmm_tensor_strides(get()), is_packed() ? 0 : rank()); }
    void* data() const { return bmm_tensor_data(get()); }

    // Borrowed, for the C API.
    bmm_tensor* get() const noexcept { return handle_.get(); }

protected:
    detail::Geometry geometry() const { return {shape(), strides()}; }

    bmm_tensor* new_view(const detail::Geometry& to) const {
        return detail::create<bmm_tensor>(bmm_tensor_view, get(), to.offset, rank_of(to.shape),
                                          to.shape.data(), to.strides.data());
    }

private:
    static int32_t rank_of(const Dims& shape) { return static_cast<int32_t>(shape.size()); }

    struct Release {
        void operator()(bmm_tensor* tensor) const noexcept { bmm_tensor_release(tensor); }
    };
    std::unique_ptr<bmm_tensor, Release> handle_;
};

// A tensor of T. Tensor<const T> cannot be written.
template <Element T>
class Tensor : public AnyTensor {
public:
    using Value = std::remove_const_t<T>;

    // Throws if `any` has another element type.
    explicit Tensor(AnyTensor any) : AnyTensor(std::move(any)) {
        if (dtype() == kDTypeOf<T>) return;
        detail::reject("bmm::Tensor: the elements are " + std::string(name(dtype())) + ", but must be " +
                       std::string(name(kDTypeOf<T>)));
    }

    // Zeroed and row-major.
    Tensor(const Stream& stream, const Dims& shape) : AnyTensor(stream, kDTypeOf<T>, shape) {}

    // Row-major, holding a copy of `values`.
    Tensor(const Stream& stream, const Dims& shape, std::span<const Value> values) : Tensor(stream, shape) {
        check(bmm_tensor_upload(stream.get(), get(), values.data(), values.size_bytes()));
    }
    Tensor(const Stream& stream, const Dims& shape, std::initializer_list<Value> values)
        : Tensor(stream, shape, std::span(values.begin(), values.size())) {}

    static Tensor wrap(const Context& context, T* data, const Dims& shape, const Dims& strides = {}) {
        return Tensor(AnyTensor::wrap(context, const_cast<Value*>(data), kDTypeOf<T>, shape, strides));
    }

    // The device address of element [0, ..., 0].
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the typed form
    T* data() const { return static_cast<T*>(AnyTensor::data()); }

    // ---- Views. Each shares the elements and keeps them alive. A negative axis counts from the last. ----

    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the typed form
    Tensor view() const { return Tensor(geometry(), *this); }

    // Indices begin, begin + step, ... below end, on one axis.
    Tensor slice(int64_t axis, int64_t begin, int64_t end, int64_t step = 1) const {
        return Tensor(geometry().slice(axis, begin, end, step), *this);
    }

    // Fixes one index, and drops its axis.
    Tensor select(int64_t axis, int64_t index) const { return Tensor(geometry().select(axis, index), *this); }
    Tensor operator[](int64_t index) const { return select(0, index); }

    Tensor flip(int64_t axis) const { return Tensor(geometry().flip(axis), *this); }

    Tensor transpose(int64_t first = -2, int64_t second = -1) const {
        return Tensor(geometry().transpose(first, second), *this);
    }

    // Axis i of the result is axes[i] of this tensor.
    Tensor permute(const Dims& axes) const { return Tensor(geometry().permute(axes), *this); }

    // Only for a contiguous tensor.
    Tensor reshape(const Dims& shape) const { return Tensor(geometry().reshape(shape), *this); }

    // Repeats elements by NumPy's rules, without copying.
    Tensor<const T> broadcast(const Dims& shape) const {
        return Tensor<const T>(AnyTensor(new_view(geometry().broadcast(shape))));
    }

    // Any view within the storage, starting `offset` elements from this one's first.
    Tensor strided(int64_t offset, const Dims& shape, const Dims& strides) const {
        detail::check_strides(shape, strides);
        return Tensor(detail::Geometry{shape, strides, offset}, *this);
    }

    // ---- Elements. Host buffers are row-major, and hold exactly size() values. ----

    void upload(const Stream& stream, std::span<const Value> values) const
        requires WritableElement<T>
    {
        check(bmm_tensor_upload(stream.get(), get(), values.data(), values.size_bytes()));
    }

    void download(const Stream& stream, std::span<Value> values) const {
        check(bmm_tensor_download(stream.get(), get(), values.data(), values.size_bytes()));
    }

    std::vector<Value> download(const Stream& stream) const {
        std::vector<Value> values(static_cast<size_t>(size()));
        download(stream, values);
        return values;
    }

    void fill(const Stream& stream, double value) const
        requires WritableElement<T>
    {
        check(bmm_tensor_fill(stream.get(), get(), value));
    }

    void fill_uniform(const Stream& stream, double low, double high, uint64_t seed) const
        requires WritableElement<T>
    {
        check(bmm_tensor_fill_uniform(stream.get(), get(), low, high, seed));
    }

    void fill_normal(const Stream& stream, double mean, double deviation, uint64_t seed) const
        requires WritableElement<T>
    {
        check(bmm_tensor_fill_normal(stream.get(), get(), mean, deviation, seed));
    }

    // Broadcasts and converts `source`, on the device.
    void copy_from(const Stream& stream, const AnyTensor& source) const
        requires WritableElement<T>
    {
        check(bmm_tensor_copy(stream.get(), get(), source.get()));
    }

    // A new row-major tensor with these values, converted.
    template <WritableElement To = Value>
    Tensor<To> to(const Stream& stream) const {
        Tensor<To> result(stream, shape());
        result.copy_from(stream, *this);
        return result;
    }

private:
    Tensor(const detail::Geometry& to, const Tensor& base) : AnyTensor(base.new_view(to)) {}
};

}  // namespace bmm::inline v1
