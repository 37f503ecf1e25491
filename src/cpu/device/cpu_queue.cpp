// Memory, fills and copies on the CPU, and the rounding mode of what converts.
#include "cpu/device/cpu_queue.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/support/fail.hpp"
#include "core/support/float_mode.hpp"
#include "cpu/driver/block_copy.hpp"
#include "cpu/driver/weight_packing.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kPieceElements = 8192, kNearBytes = 512 << 10;

int innermost_axis(const Box& box, const Triple& extents) {
    return std::ranges::min({2, 1, 0}, {}, [&](int axis) {
        return extents[axis] == 1 || box.stride[axis] == 0 ? INT64_MAX : std::abs(box.stride[axis]);
    });
}

// Only a box that has runs of a line or more.
void fetch(const Box& box, Triple extents) {
    const int inner = innermost_axis(box, extents);
    const int64_t bytes = std::exchange(extents[inner], 1) * box.stride[inner];
    if (bytes < kCacheLine || box.stride[inner] > kCacheLine) return;
    for_each_piece(extents, {1, 1, 1}, [&](const Triple& place, const Triple& /*size*/) {
        const char* const start = box.at(place).data;
        for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(start + at, 0, 2);
    });
}

// The destination's dimensions, outermost first, except that the source's innermost is among the last three.
std::array<int, BMM_MAX_RANK> copying_order(const View& destination, const View& source) {
    std::array<int, BMM_MAX_RANK> order{};
    const auto end = order.begin() + destination.rank;
    std::iota(order.begin(), end, 0);
    std::ranges::sort(order.begin(), end, std::greater(),
                      [&](int d) { return std::abs(destination.strides[d]); });
    const auto innermost = std::ranges::min_element(order.begin(), end, {}, [&](int d) {
        return source.strides[d] == 0 ? INT64_MAX : std::abs(source.strides[d]);
    });
    const int of_source = *innermost;
    if (end - innermost > 3) std::rotate(innermost, innermost + 1, end - 2);
    if (destination.rank <= 3) return order;
    // A box of a few elements would be all overhead, so it takes the longest of the other dimensions.
    constexpr int64_t kFewElements = 256;
    const auto extent = [&](int d) { return destination.shape[d]; };
    const auto longest = std::ranges::max_element(order.begin(), end - 3, {}, extent),
               spare = end[-3] == of_source ? end - 2 : end - 3;
    if (extent(end[-3]) * extent(end[-2]) * extent(end[-1]) < kFewElements &&
        extent(*longest) > extent(*spare))
        std::iter_swap(longest, spare);
    return order;
}

// Sums follow the caller's rounding mode, as in BLAS. Conversions and activations are defined without it.
bool needs_nearest(const Problem& problem) {
    return problem.activation != BMM_ACTIVATION_NONE || problem.c().type != problem.sum_type() ||
           problem.has_integer_inputs() || problem.precision >= BMM_PRECISION_INT16;
}

}  // namespace

std::shared_ptr<void> CpuQueue::allocate(size_t bytes) {
    constexpr size_t kAlignment = 256;
    // calloc leaves fresh pages untouched, so a large tensor costs nothing until it is used.
    void* block = std::calloc(bytes + kAlignment, 1);
    if (block == nullptr) fail(BMM_ERROR_OUT_OF_MEMORY, "the host cannot allocate {} bytes", bytes);
    return {std::shared_ptr<void>(block, std::free),
            static_cast<char*>(block) + (kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment)};
}

void CpuQueue::upload(const View& destination, const void* host) {
    run(copy_operation(destination, contiguous_like(destination, host)));
}

void CpuQueue::download(const View& source, void* host) {
    run(copy_operation(contiguous_like(source, host), source));
}

// The innermost dimensions go to copy_box(), in pieces that are small enough to transpose in cache.
void CpuQueue::copy(const View& destination, const View& source) {
    const std::array order = copying_order(destination, source);
    const int outer_rank = std::max(0, destination.rank - 3);
    Box from{static_cast<char*>(source.data), source.type, {}},
        to{static_cast<char*>(destination.data), destination.type, {}};
    Triple extents{1, 1, 1}, counts;
    for (int place = outer_rank; place < destination.rank; ++place) {
        const int d = order[place], axis = place + 3 - destination.rank;
        extents[axis] = destination.shape[d];
        from.stride[axis] = source.strides[d] * size_of(source.type);
        to.stride[axis] = destination.strides[d] * size_of(destination.type);
    }
    const Triple piece = piece_to_copy(from, to, extents, kPieceElements);
    for (int axis = 0; axis < 3; ++axis) counts[axis] = ceil_div(extents[axis], piece[axis]);
    const int64_t count = element_count(destination), boxes = count / (extents[0] * extents[1] * extents[2]);
    const double seconds =
        static_cast<double>(count) * (size_of(source.type) + size_of(destination.type)) / 40e9;

    // A large transposition takes its lines in an order that the hardware does not foresee.
    const bool is_scattered = count * size_of(source.type) > kNearBytes &&
                              innermost_axis(from, extents) != innermost_axis(to, extents);

    pool_.run(boxes * counts[0] * counts[1] * counts[2], seconds, [&](int64_t first, int64_t end) {
        for (int64_t task = first; task < end; ++task) {
            int64_t rest = task;
            Triple corner, size;
            for (int axis = 2; axis >= 0; rest /= counts[axis--]) {
                corner[axis] = rest % counts[axis] * piece[axis];
                size[axis] = std::min(piece[axis], extents[axis] - corner[axis]);
            }
            Box some_from = from.at(corner), some_to = to.at(corner);
            for (int place = outer_rank - 1; place >= 0; rest /= destination.shape[order[place--]]) {
                const int d = order[place];
                some_from.data += rest % destination.shape[d] * source.strides[d] * size_of(source.type);
                some_to.data +=
                    rest % destination.shape[d] * destination.strides[d] * size_of(destination.type);
            }
            if (is_scattered) {
                fetch(some_from, size);
                fetch(some_to, size);
            }
            copy_box(isa_, some_from, some_to, size);
        }
    });
}

void CpuQueue::run(const Elementwise& operation) {
    const bool is_copy = operation.kind == Elementwise::Kind::kCopy;
    if (is_copy && operation.destination.type == operation.source.type)
        return copy(operation.destination, operation.source);
    const FloatModeScope as_on_every_device(FloatModeScope::kAllDefaults);
    if (is_copy) return copy(operation.destination, operation.source);
    if (operation.kind == Elementwise::Kind::kFill) {
        // A fill is a copy of one element, broadcast.
        Complex<double> element{};
        View source = operation.source;
        source.data = &element;
        source.type = operation.destination.type;
        elementwise::store(&element, source.type, 0, {operation.offset, 0});
        return copy(operation.destination, source);
    }
    pool_.run(operation.count, 20e-9 * static_cast<double>(operation.count), [&](int64_t first, int64_t end) {
        for (int64_t index = first; index < end; ++index) apply(operation, index);
    });
}

void CpuQueue::pack(Packing& packing) {
    const FloatModeScope as_on_every_device(FloatModeScope::kAllDefaults);
    pack_weights(packing, pool_);
}

void CpuQueue::unpack(const Unpacking& unpacking) {
    const FloatModeScope as_on_every_device(FloatModeScope::kAllDefaults);
    unpack_weights(unpacking, pool_);
}

const char* CpuQueue::launch(const Launcher& launcher, const Problem& problem) {
    if (rounds_to_nearest() || !needs_nearest(problem)) return launcher.launch(problem, *this);
    const FloatModeScope nearest(FloatModeScope::kRoundToNearest);
    return launcher.launch(problem, *this);
}

}  // namespace bmm::cpu
