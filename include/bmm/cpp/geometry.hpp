// The arithmetic of views: how each one changes an offset, a shape and strides. Include <bmm/bmm.hpp>.
#pragma once

#include <algorithm>
#include <array>
#include <bmm/cpp/types.hpp>
#include <initializer_list>
#include <ranges>
#include <span>

namespace bmm::inline v1 {

// A shape, strides or axes: written in braces, or taken from a range of integers.
class Dims {
public:
    Dims() = default;
    Dims(std::initializer_list<int64_t> values) {
        for (const int64_t value : values) push_back(value);
    }
    template <std::ranges::input_range Range>
        requires std::is_integral_v<std::ranges::range_value_t<Range>>
    Dims(const Range& values) {
        for (const auto value : values) push_back(static_cast<int64_t>(value));
    }

    void push_back(int64_t value) {
        if (size_ == BMM_MAX_RANK) detail::reject("bmm::Dims: a tensor has at most 16 dimensions");
        values_[size_++] = value;
    }
    void erase(size_t axis) {
        for (--size_; axis < size_; ++axis) values_[axis] = values_[axis + 1];
    }

    size_t size() const noexcept { return size_; }
    const int64_t* data() const noexcept { return values_.data(); }
    const int64_t* begin() const noexcept { return data(); }
    const int64_t* end() const noexcept { return data() + size_; }
    int64_t operator[](size_t axis) const { return values_[axis]; }
    int64_t& operator[](size_t axis) { return values_[axis]; }
    bool operator==(const Dims& other) const {
        return std::equal(begin(), end(), other.begin(), other.end());
    }

private:
    std::array<int64_t, BMM_MAX_RANK> values_{};
    size_t size_ = 0;
};

namespace detail {

inline std::string text(const Dims& values) {
    std::string list;
    for (const int64_t value : values) list.append(list.empty() ? "" : ", ").append(std::to_string(value));
    return std::string("[").append(list).append("]");
}

// For strides and offsets, which can overflow only where they reach no element.
constexpr int64_t wrapping_product(int64_t x, int64_t y) {
    return static_cast<int64_t>(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
}

// Saturates, so a count that overflows differs from that of any tensor that can be stored.
inline int64_t element_count(const Dims& shape) {
    int64_t count = 1;
    for (const int64_t extent : shape) {
        if (extent <= 0) return extent == 0 ? 0 : -1;
        count = count > INT64_MAX / extent ? INT64_MAX : count * extent;
    }
    return count;
}

inline void check_strides(const Dims& shape, const Dims& strides) {
    if (strides.size() == shape.size()) return;
    reject("bmm::Tensor: strides is " + text(strides) + ", but needs one for each extent of " + text(shape));
}

struct Geometry {
    Dims shape, strides;
    int64_t offset = 0;

    [[noreturn]] void refuse(const char* call, const std::string& fault, const char* rule) const {
        reject(std::string("bmm::Tensor::") + call + ": " + fault + ", but " + rule + " (the shape is " +
               text(shape) + " and the strides are " + text(strides) + ")");
    }

    // A negative axis counts from the last.
    size_t axis_index(const char* call, int64_t axis) const {
        const int64_t rank = std::ssize(shape);
        if (axis < -rank || axis >= rank)
            refuse(call, "axis is " + std::to_string(axis), "must be in [-rank, rank)");
        return static_cast<size_t>(axis < 0 ? axis + rank : axis);
    }

    bool is_contiguous() const {
        if (element_count(shape) == 0) return true;
        int64_t dense = 1;
        for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
            if (shape[axis] != 1 && strides[axis] != dense) return false;
        }
        return true;
    }

    Geometry& slice(int64_t axis, int64_t begin, int64_t end, int64_t step) {
        const size_t at = axis_index("slice", axis);
        if (begin < 0 || begin > end || end > shape[at] || step < 1) {
            refuse("slice", "begin, end and step are " + text({begin, end, step}),
                   "need 0 <= begin <= end <= the extent, and step >= 1");
        }
        offset = wrapping_product(begin, strides[at]);
        shape[at] = begin == end ? 0 : (end - begin - 1) / step + 1;
        strides[at] = wrapping_product(strides[at], step);
        return *this;
    }

    Geometry& select(int64_t axis, int64_t index) {
        const size_t at = axis_index("select", axis);
        if (index < 0 || index >= shape[at])
            refuse("select", "index is " + std::to_string(index), "must be in [0, the extent)");
        offset = wrapping_product(index, strides[at]);
        shape.erase(at);
        strides.erase(at);
        return *this;
    }

    Geometry& flip(int64_t axis) {
        const size_t at = axis_index("flip", axis);
        offset = wrapping_product(shape[at] - 1, strides[at]);
        strides[at] = wrapping_product(strides[at], -1);
        return *this;
    }

    Geometry& transpose(int64_t first, int64_t second) {
        const size_t one = axis_index("transpose", first), other = axis_index("transpose", second);
        std::swap(shape[one], shape[other]);
        std::swap(strides[one], strides[other]);
        return *this;
    }

    Geometry permute(const Dims& axes) const {
        Geometry result;
        uint32_t seen = 0;
        for (const int64_t axis : axes) {
            const size_t at = axis_index("permute", axis);
            seen |= 1U << at;
            result.shape.push_back(shape[at]);
            result.strides.push_back(strides[at]);
        }
        if (axes.size() != shape.size() || seen + 1 != 1U << shape.size())
            refuse("permute", "axes is " + text(axes), "must name each axis once");
        return result;
    }

    Geometry broadcast(const Dims& target) const {
        Geometry result{target, {}};
        bool fits = target.size() >= shape.size();
        for (size_t axis = 0; fits && axis < target.size(); ++axis) {
            const size_t own = axis + shape.size() - target.size();  // wraps for a new axis
            const bool repeats = own >= shape.size() || shape[own] == 1;
            fits = repeats || shape[own] == target[axis];
            result.strides.push_back(repeats ? 0 : strides[own]);
        }
        if (!fits) refuse("broadcast", "shape is " + text(target), "may only add axes or widen extents of 1");
        return result;
    }

    Geometry reshape(const Dims& target) const {
        if (!is_contiguous() || element_count(target) != element_count(shape))
            refuse("reshape", "shape is " + text(target), "needs a contiguous tensor with as many elements");
        Geometry result{target, target};
        int64_t dense = 1;
        for (size_t axis = target.size(); axis-- > 0; dense = wrapping_product(dense, target[axis]))
            result.strides[axis] = dense;
        return result;
    }
};

}  // namespace detail
}  // namespace bmm::inline v1
