// Moves, special registers, and conversions between address spaces.
#include <algorithm>

#include "instructions/lanewise.hpp"

namespace sim {
namespace {

struct Special {
    std::string_view name;
    int target;
    uint64_t (*read)(const Warp& warp, int lane, int axis);
};

const Launch& launch_of(const Warp& warp) {
    return warp.grid->launch;
}

// Those that differ between lanes come first.
constexpr size_t kVaryingSpecials = 7;
constexpr Special kSpecials[] = {
    {"%tid", 0,
     [](const Warp& w, int lane, int axis) -> uint64_t {
         const Extent& block = launch_of(w).block;
         const unsigned thread = w.thread(lane);
         if (thread < block[0]) return axis == 0 ? thread : 0;
         return axis == 0   ? thread % block[0]
                : axis == 1 ? thread / block[0] % block[1]
                            : thread / block[0] / block[1];
     }},
    {"%laneid", 0, [](const Warp&, int lane, int) -> uint64_t { return lane; }},
    {"%lanemask_eq", 0, [](const Warp&, int lane, int) -> uint64_t { return 1U << lane; }},
    {"%lanemask_lt", 0, [](const Warp&, int lane, int) -> uint64_t { return (1U << lane) - 1; }},
    {"%lanemask_le", 0, [](const Warp&, int lane, int) -> uint64_t { return (2U << lane) - 1; }},
    {"%lanemask_gt", 0, [](const Warp&, int lane, int) -> uint64_t { return ~1U << lane; }},
    {"%lanemask_ge", 0, [](const Warp&, int lane, int) -> uint64_t { return ~0U << lane; }},
    {"%ntid", 0, [](const Warp& w, int, int axis) -> uint64_t { return launch_of(w).block[axis]; }},
    {"%ctaid", 0, [](const Warp& w, int, int axis) -> uint64_t { return w.block->id[axis]; }},
    {"%nctaid", 0, [](const Warp& w, int, int axis) -> uint64_t { return launch_of(w).grid[axis]; }},
    {"%warpid", 0, [](const Warp& w, int, int) -> uint64_t { return w.index; }},
    {"WARP_SZ", 0, [](const Warp&, int, int) -> uint64_t { return kLanes; }},
    {"%smid", 0, [](const Warp& w, int, int) -> uint64_t { return w.block->id[0] % launch_of(w).sm_count; }},
    {"%nsmid", 0, [](const Warp& w, int, int) -> uint64_t { return launch_of(w).sm_count; }},
    {"%clock", 0, [](const Warp& w, int, int) { return w.grid->counters.steps; }},
    {"%clock64", 0, [](const Warp& w, int, int) { return w.grid->counters.steps; }},
    {"%dynamic_smem_size", 0,
     [](const Warp& w, int, int) -> uint64_t { return launch_of(w).dynamic_shared_bytes; }},
    {"%clusterid", 90, [](const Warp& w, int, int axis) -> uint64_t { return w.block->cluster->id[axis]; }},
    {"%nclusterid", 90,
     [](const Warp& w, int, int axis) -> uint64_t {
         return launch_of(w).grid[axis] / launch_of(w).cluster[axis];
     }},
    {"%cluster_ctaid", 90,
     [](const Warp& w, int, int axis) -> uint64_t { return w.block->id_in_cluster[axis]; }},
    {"%cluster_nctaid", 90,
     [](const Warp& w, int, int axis) -> uint64_t { return launch_of(w).cluster[axis]; }},
    {"%cluster_ctarank", 90, [](const Warp& w, int, int) -> uint64_t { return w.block->rank; }},
    {"%cluster_nctarank", 90, [](const Warp& w, int, int) { return volume(launch_of(w).cluster); }},
};

struct SpecialChoice {
    uint8_t index, axis;
};

template <class T>
void move_special(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto [index, axis] = instruction.options<SpecialChoice>();
    alignas(32) T values[kLanes];
    if (index >= kVaryingSpecials) {
        std::fill_n(values, kLanes, kSpecials[index].read(warp, 0, axis));
    } else if (index == 0 && axis == 0 &&
               static_cast<unsigned>(warp.thread(kLanes)) <= launch_of(warp).block[0]) {
        for (int lane = 0, first = warp.thread(0); lane < kLanes; ++lane) values[lane] = first + lane;
    } else {
        for (int lane = 0; lane < kLanes; ++lane) values[lane] = kSpecials[index].read(warp, lane, axis);
    }
    write_lanes(warp, instruction.op[0], values, mask);
}

void move_predicate(Warp& warp, const Instruction& instruction, Mask mask) {
    warp.set_predicate(instruction.op[0], warp.predicate(instruction.op[1]), mask);
}

// Joins equal parts, lowest first, into one register.
Operand join(Decoder& d, std::span<const Argument> parts, int bits, Operand result) {
    const Type half{Kind::kBits, static_cast<uint8_t>(bits / 2)};
    Operand halves[2];
    for (size_t index = 0; index < 2; ++index) {
        halves[index] = parts.size() == 2
                            ? d.read(parts[index], half)
                            : join(d, parts.subspan(2 * index, 2), half.bits, d.temporary(half));
    }
    const Handler handler =
        bits == 64   ? lanewise([](uint32_t a, uint32_t b) { return uint64_t{b} << 32 | a; })
        : bits == 32 ? lanewise([](uint32_t a, uint32_t b) { return b << 16 | (a & 0xFFFF); })
                     : lanewise([](uint32_t a, uint32_t b) { return b << 8 | (a & 0xFF); });
    d.emit(handler, {result, halves[0], halves[1]});
    return Decoder::as_read(result);
}

void decode_move(Decoder& d) {
    const Type type = d.take_type();
    const auto targets = d.elements(0), sources = d.elements(1);
    d.check(targets.size() * sources.size() <= 4 && (targets.size() * sources.size()) != 3);
    if (sources.size() > 1) {
        join(d, sources, type.bits, d.write(0, type));
    } else if (targets.size() > 1) {
        const Type part{Kind::kBits, static_cast<uint8_t>(type.bits / targets.size())};
        const Operand whole = d.read(1, type);
        const Handler shift = by_width(type, []<class T>(T) {
            return lanewise(
                [](T a, T bits) { return static_cast<uint32_t>(a >> (bits & (8 * sizeof(T) - 1))); });
        });
        for (size_t index = 0; index < targets.size(); ++index) {
            d.emit(shift, {d.write(targets[index], part), whole, d.constant(index * part.bits, type)});
        }
    } else {
        const Type copied = type.bits == 64 ? kU64 : kU32;
        d.emit(type == kPred ? move_predicate : integer_conversion(copied, copied),
               {d.write(targets[0], type), d.read(sources[0], type)});
    }
}

void decode_convert_address(Decoder& d) {
    const bool from_generic = d.take("to");
    const uint64_t window = is_shared(d.take_space()) ? kSharedWindow : 0;
    d.check(d.take_type() == kU64);
    d.emit(integer_addition(kU64),
           {d.write(0, kU64), d.read(1, kU64), d.constant(from_generic ? 0 - window : window, kU64)});
}

void decode_is_space(Decoder& d) {
    const Space space = d.take_space();
    const Handler in_window =
        lanewise([](uint64_t a, uint64_t window) { return (a ^ window) >> kWindowShift == 0; });
    const Handler is_global =
        lanewise([](uint64_t a, uint64_t) { return a < kSharedWindow || a >= kParamWindow; });
    d.check(space == Space::kGlobal || space == Space::kLocal || is_shared(space));
    d.emit(space == Space::kGlobal ? is_global : in_window,
           {d.write(0, kPred), d.read(1, kU64),
            d.constant(space == Space::kLocal ? kLocalWindow : kSharedWindow, kU64)});
}

void decode_map_address(Decoder& d) {
    d.require_target(90);
    d.take_space();
    const Type type = d.take_type();
    const Handler handler = by_width(type, []<class T>(T) {
        return lanewise([](T a, uint32_t rank) -> T {
            return (a & ~(T{0xFF} << kRankShift)) | (rank + 1) << kRankShift;
        });
    });
    d.emit(handler, {d.write(0, type), d.read(1, type), d.read(2, kU32)});
}

template <class T>
void merge(T* __restrict to, const T* __restrict from, Mask mask) {
    for (int lane = 0; lane < kLanes; ++lane) {
        const T take = -T{(mask & kLaneBits[lane]) != 0};
        to[lane] = (from[lane] & take) | (to[lane] & ~take);
    }
}

}  // namespace

void merge_lanes(void* to, const void* from, Mask mask, size_t bytes) {
    if (bytes == 4) return merge(static_cast<uint32_t*>(to), static_cast<const uint32_t*>(from), mask);
    merge(static_cast<uint64_t*>(to), static_cast<const uint64_t*>(from), mask);
}

Operand read_special(Decoder& d, std::string_view name, Type type) {
    const size_t dot = name.find('.');
    const auto* special = std::ranges::find(kSpecials, name.substr(0, dot), &Special::name);
    const size_t axis = dot == std::string_view::npos ? 0 : std::string_view("xyz").find(name.back());
    if (special == std::end(kSpecials) || axis > 2 || type == kPred)
        d.reject(("unknown name " + std::string(name)).c_str());
    d.require_target(special->target);
    const Operand value = d.temporary(type);
    d.emit(type.bits == 64 ? move_special<uint64_t> : move_special<uint32_t>, {value})
        .set_options(SpecialChoice{static_cast<uint8_t>(special - kSpecials), static_cast<uint8_t>(axis)});
    return Decoder::as_read(value);
}

void add_move_rules(Rules& rules) {
    rules["mov"] = decode_move;
    rules["cvta"] = decode_convert_address;
    rules["isspacep"] = decode_is_space;
    rules["mapa"] = decode_map_address;
}

}  // namespace sim
