// Memory, fills and copies on the CPU, and the rounding mode of what converts.
#include "cpu/device/cpu_queue.hpp"

#include <cstdlib>

#include "core/support/fail.hpp"
#include "core/support/float_mode.hpp"
#include "cpu/driver/block_copy.hpp"
#include "cpu/driver/weight_packing.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kBlockElements = 4096;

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

// The last two dimensions go to copy_block(), in blocks that are small enough to transpose in cache.
void CpuQueue::copy(const View& destination, const View& source) {
    const int outer_rank = std::max(0, destination.rank - 2);
    const auto from_end = [&](const int64_t* values, int place, int64_t otherwise) {
        return destination.rank >= place ? values[destination.rank - place] : otherwise;
    };
    const int64_t rows = from_end(destination.shape, 2, 1), columns = from_end(destination.shape, 1, 1);
    const auto runs_across = [&](const View& view) { return std::abs(from_end(view.strides, 1, 0)) <= 1; };
    const bool keeps_order = rows == 1 || (runs_across(source) && runs_across(destination));
    const int64_t width = std::min<int64_t>(columns, keeps_order ? kBlockElements : 64),
                  height = kBlockElements / width;
    const int64_t across = ceil_div(columns, width), down = ceil_div(rows, height),
                  count = element_count(destination);
    const double seconds =
        static_cast<double>(count) * (size_of(source.type) + size_of(destination.type)) / 40e9;

    pool_.run(count / (rows * columns) * down * across, seconds, [&](int64_t first, int64_t end) {
        for (int64_t block = first; block < end; ++block) {
            const int64_t row = block / across % down * height, column = block % across * width;
            const auto block_of = [&](const View& view) {
                const int64_t row_stride = from_end(view.strides, 2, 0),
                              col_stride = from_end(view.strides, 1, 0);
                int64_t at = row * row_stride + column * col_stride, rest = block / across / down;
                for (int d = outer_rank - 1; d >= 0; rest /= destination.shape[d--])
                    at += rest % destination.shape[d] * view.strides[d];
                return Operand{advance(view.data, view.type, at), row_stride, col_stride, view.type, false};
            };
            copy_block(isa_, block_of(source), block_of(destination), std::min(height, rows - row),
                       std::min(width, columns - column));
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
