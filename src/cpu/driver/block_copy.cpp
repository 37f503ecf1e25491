// One pass changes either the layout or the type. A copy that needs more takes a piece at a time through
// dense buffers in L1, which have the source's order or the destination's:
//
//     source --close the gaps--> [ ] --convert--> [ ] --transpose--> [ ] --open the gaps--> destination
#include "cpu/driver/block_copy.hpp"

#include <algorithm>

#include "cpu/driver/converting.hpp"
#include "cpu/driver/rearranging.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kBufferBytes = 12 << 10;

// A box's axes, innermost first. Those along which it does not move come last.
using Order = std::array<int, 3>;

Order order_of(const Box& box, const Triple& extents) {
    const auto length = [&](int axis) {
        return extents[axis] == 1 || box.stride[axis] == 0 ? INT64_MAX : std::abs(box.stride[axis]);
    };
    Order order{2, 1, 0};
    for (const int i : {0, 1, 0}) {
        if (length(order[i]) > length(order[i + 1])) std::swap(order[i], order[i + 1]);
    }
    return order;
}

int64_t count_of(const Triple& extents) {
    return extents[0] * extents[1] * extents[2];
}

// How many elements follow one another.
int64_t run_of(const Box& box, const Order& order, const Triple& extents) {
    int64_t run = 1;
    for (const int axis : order) {
        if (box.stride[axis] != run * size_of(box.type)) break;
        run *= extents[axis];
    }
    return run;
}

// Without the axes along which the box repeats itself.
Triple distinct(const Box& box, Triple extents) {
    for (int axis = 0; axis < 3; ++axis) extents[axis] = box.stride[axis] == 0 ? 1 : extents[axis];
    return extents;
}

BMM_INLINE Axes axes_of(const Box& from, const Box& to, const Triple& extents) {
    return simplified(
        {Axis{extents[0], from.stride[0], to.stride[0]}, Axis{extents[1], from.stride[1], to.stride[1]},
         Axis{extents[2], from.stride[2], to.stride[2]}},
        size_of(from.type), size_of(to.type));
}

bool has_masks(const InstructionSet& isa) {
    return isa.passes->move_windows[0] != nullptr;
}

// Shorter rows are better joined up before they are converted.
int64_t least_converted_run(const InstructionSet& isa, const Box& from, const Box& to) {
    constexpr int64_t kWithMasks = 6, kThroughThirdType = 128;
    if (from.type != BMM_F32 && to.type != BMM_F32 && isa.converter(from.type, to.type) == nullptr)
        return kThroughThirdType;
    return has_masks(isa) ? kWithMasks : isa.vector_bytes / 4;
}

// Whether the box has gaps between its elements, which a window can close many at a time.
bool is_spaced(const InstructionSet& isa, const Box& box, int axis) {
    const int64_t stride = box.stride[axis], size = size_of(box.type);
    return has_masks(isa) && stride != size && stride != 0 && size <= 4 && std::abs(stride) <= 3 * size;
}

BMM_INLINE bool is_one_pass(const InstructionSet& isa, const Box& from, const Box& to, const Axes& axes) {
    const Axis& inner = axes[2];
    const int from_size = size_of(from.type);
    const bool writes_rows = inner.to == size_of(to.type);
    if (from.type == to.type)
        return writes_rows && (inner.from == from_size || axes[1].from == from_size || inner.from == 0);
    constexpr int64_t kFewRows = 8;
    return writes_rows && inner.from == from_size &&
           (inner.extent >= least_converted_run(isa, from, to) ||
            axes[0].extent * axes[1].extent <= kFewRows);
}

BMM_INLINE void run_pass(const InstructionSet& isa, const Box& from, const Box& to, const Axes& axes) {
    from.type == to.type ? rearrange(isa, from.data, to.data, size_of(to.type), axes)
                         : convert_rows(isa, from.type, to.type, move_of_rows(from.data, to.data, axes));
}

double cycles_of_pass(const InstructionSet& isa, const Box& from, const Box& to, const Axes& axes) {
    constexpr double kToStart = 30, kPerRow = 1, kToConvert = 1.3, kToWidenFp8 = 2.5, kToRoundToByte = 5;
    if (from.type == to.type) return kToStart + rearranging_cycles(isa, size_of(to.type), axes);
    const int64_t vectors =
        ceil_div(axes[2].extent * std::max(size_of(from.type), size_of(to.type)), isa.vector_bytes);
    const double each = size_of(to.type) == 1 ? kToRoundToByte : is_fp8(from.type) ? kToWidenFp8 : kToConvert;
    return kToStart + static_cast<double>(axes[0].extent * axes[1].extent) *
                          (kPerRow + each * static_cast<double>(vectors));
}

// The buffers between a copy's source and its destination.
class Route {
public:
    Route(const InstructionSet& isa, const Box& from, const Box& to, const Triple& extents)
        : from_order_(order_of(from, extents)), to_order_(order_of(to, extents)) {
        constexpr int64_t kLongSide = 8;
        const int from_inner = from_order_[0], to_inner = to_order_[0];
        const bool transposes =
            from_inner != to_inner && std::min(extents[from_inner], extents[to_inner]) >= kLongSide;
        const bool closes_gaps = transposes && is_spaced(isa, from, from_inner),
                   opens_gaps = transposes && is_spaced(isa, to, to_inner);
        if (from.type == to.type) {
            if (closes_gaps) add(true, from.type);
            if (opens_gaps) add(false, to.type);
            return;
        }
        const int64_t count = count_of(extents), given = count_of(distinct(from, extents));
        const bool reads_runs = run_of(from, from_order_, extents) >=
                                std::min(given, least_converted_run(isa, from, to)),
                   writes_runs =
                       run_of(to, to_order_, extents) >= std::min(count, least_converted_run(isa, from, to));
        // The layout changes in the wider type, whose kernels take shorter sides.
        const bool converts_first =
            given < count ||
            (reads_runs == writes_runs ? size_of(to.type) >= size_of(from.type) : reads_runs);
        if (converts_first ? !reads_runs : closes_gaps) add(true, from.type);
        add(converts_first, converts_first ? to.type : from.type);
        if (converts_first ? opens_gaps : !writes_runs) add(false, to.type);
    }

    int stop_count() const { return count_; }

    // Calls action(from, to, axes) for each pass over a piece. The stops take turns in two buffers.
    template <class Action>
    void for_each_pass(const Box& from, const Box& to, const Triple& extents,
                       const std::array<char*, 2>& buffers, Action action) const {
        Box last = from;
        for (int i = 0; i < count_; ++i) {
            const Triple held = stops_[i].has_source_order ? distinct(from, extents) : extents;
            Box stop{buffers[i % 2], stops_[i].type, {}};
            int64_t bytes = size_of(stop.type);
            for (const int axis : stops_[i].has_source_order ? from_order_ : to_order_) {
                stop.stride[axis] = held[axis] == 1 ? 0 : bytes;
                bytes *= held[axis];
            }
            action(last, stop, axes_of(last, stop, held));
            last = stop;
        }
        action(last, to, axes_of(last, to, extents));
    }

private:
    struct Stop {
        bool has_source_order;
        bmm_dtype type;
    };

    void add(bool has_source_order, bmm_dtype type) { stops_[count_++] = {has_source_order, type}; }

    Order from_order_, to_order_;
    Stop stops_[3]{};
    int count_ = 0;
};

// A piece at the edge may have lost the axis along which its elements were adjacent.
void run_any_pass(const InstructionSet& isa, const Box& from, const Box& to, const Axes& axes) {
    const Axis single{1, size_of(from.type), size_of(to.type)};
    if (from.type == to.type || (axes[2].from == single.from && axes[2].to == single.to))
        return run_pass(isa, from, to, axes);
    for (int64_t i = 0; i < axes[0].extent; ++i) {
        convert_rows(
            isa, from.type, to.type,
            move_of_rows(from.data + i * axes[0].from, to.data + i * axes[0].to, {axes[1], axes[2], single}));
    }
}

[[gnu::noinline]] void copy_by_route(const InstructionSet& isa, const Box& from, const Box& to,
                                     const Triple& extents, const Route& route) {
    alignas(kCacheLine) char buffer[kBufferBytes];
    const int64_t bytes = route.stop_count() == 1 ? kBufferBytes : kBufferBytes / 2;
    const int64_t most = bytes >> std::max(size_shift(from.type), size_shift(to.type));
    for_each_piece(
        extents, piece_to_copy(from, to, extents, most), [&](const Triple& corner, const Triple& piece) {
            route.for_each_pass(from.at(corner), to.at(corner), piece, {buffer, buffer + kBufferBytes / 2},
                                [&](const Box& source, const Box& target, const Axes& axes) {
                                    run_any_pass(isa, source, target, axes);
                                });
        });
}

}  // namespace

Triple piece_to_copy(const Box& from, const Box& to, const Triple& extents, int64_t most) {
    if (count_of(extents) <= most) return extents;
    Triple piece{1, 1, 1};
    const auto grow = [&](const Order& order, int64_t wanted_run) {
        constexpr int64_t kUnit = 16;
        for (const int axis : order) {
            const int64_t room = most / (piece[(axis + 1) % 3] * piece[(axis + 2) % 3]);
            int64_t size = std::min({extents[axis], wanted_run, room});
            if (size < extents[axis] && size > kUnit) size -= size % kUnit;
            piece[axis] = std::max(piece[axis], size);
            if (piece[axis] < extents[axis]) return;
            wanted_run = ceil_div(wanted_run, piece[axis]);
        }
    };
    constexpr int64_t kLargePiece = 4096;
    grow(order_of(from, extents), most < kLargePiece ? 32 : 64);
    grow(order_of(to, extents), most);
    return piece;
}

void copy_box(const InstructionSet& isa, const Box& from, const Box& to, const Triple& extents) {
    const Axes axes = axes_of(from, to, extents);
    if (!is_one_pass(isa, from, to, axes)) {
        const Route route(isa, from, to, extents);
        if (route.stop_count() > 0) return copy_by_route(isa, from, to, extents, route);
    }
    run_pass(isa, from, to, axes);
}

// Packing a small B by transposing it is so common, and so quick, that it would feel the choice of a way.
void copy_block(const InstructionSet& isa, const Operand& from, const Operand& to, int64_t rows,
                int64_t columns, const Repeat& repeat) {
    const int size = size_of(from.type);
    const bool is_turned = from.col_stride == 1 && to.row_stride == 1 && rows >= 4 && columns >= 2;
    if (is_turned && from.type == to.type && (size == 4 || size == 8)) {
        return isa.real(size).transpose({static_cast<const char*>(from.data), static_cast<char*>(to.data),
                                         from.row_stride * size, to.col_stride * size, rows, columns,
                                         repeat.count, repeat.from_step, repeat.to_step});
    }
    copy_box(isa, box_of(from, repeat.from_step), box_of(to, repeat.to_step), {repeat.count, rows, columns});
}

double copy_cycles(const InstructionSet& isa, const Box& from, const Box& to, const Triple& extents) {
    const Axes whole = axes_of(from, to, extents);
    if (is_one_pass(isa, from, to, whole)) return cycles_of_pass(isa, from, to, whole);
    double cycles = 0;
    Route(isa, from, to, extents)
        .for_each_pass(from, to, extents, {}, [&](const Box& source, const Box& target, const Axes& axes) {
            cycles += cycles_of_pass(isa, source, target, axes);
        });
    return cycles;
}

}  // namespace bmm::cpu
