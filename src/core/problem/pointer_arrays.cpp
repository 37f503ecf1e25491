// A small item takes ten nanoseconds, so the first pass has no branches and the compiler gives it to the
// vector unit. Addresses are below 2^63: the top bit of a difference stands for a comparison, which SSE2
// lacks.
#include "core/problem/pointer_arrays.hpp"

#include <algorithm>
#include <bit>

#include "core/support/fail.hpp"

namespace bmm {
namespace {

constexpr bool is_negative(uint64_t difference) {
    return difference >> 63 != 0;
}

// Negative if the two ranges meet.
constexpr uint64_t meeting(uintptr_t left, uint64_t left_bytes, uintptr_t right, uint64_t right_bytes) {
    return (left - right - right_bytes) & (right - left - left_bytes);
}

// Negative if the entry is null; its low bits are set if it is misaligned.
constexpr uint64_t defects(uintptr_t entry) {
    return entry | ((entry - 1) & uint64_t{1} << 63);
}

Group group_of_all_items(const Problem& problem) {
    const Operand &a = problem.a(), &b = problem.b(), &c = problem.c();
    return {problem.m,
            problem.n,
            problem.reads_inputs() ? problem.k : 0,
            0,
            problem.dimension[0].extent,
            {a.row_stride, b.row_stride, c.row_stride},
            {a.col_stride, b.col_stride, c.col_stride},
            problem.alpha,
            problem.beta,
            {a.conjugate, b.conjugate}};
}

int64_t rows_of(const Group& group, Role role) {
    return role == kB ? group.k : group.m;
}

int64_t columns_of(const Group& group, Role role) {
    return role == kA ? group.k : group.n;
}

}  // namespace

PointerArrays::PointerArrays(const Problem& problem, OperandNames& names)
    : problem_(problem), names_(names), only_group_(group_of_all_items(problem)), groups_(&only_group_, 1) {
    if (problem.addressing == Addressing::kGrouped)
        groups_ = {problem.groups, static_cast<size_t>(problem.group_count)};
    const uintptr_t* const outputs = entries(kC);
    const Group* before = nullptr;
    for (const Group& group : groups_) {
        const bool is_settled = group.count == 1 ? is_lone_item_right(group)
                                                 : check_if_evenly_spaced(group) || looks_right(group);
        if (!is_settled) check_items(group, group.count);
        if (before != nullptr) {
            const uintptr_t last = outputs[before->first + before->count - 1];
            ascends_ = ascends_ && last < outputs[group.first];
            descends_ = descends_ && last > outputs[group.first];
        }
        before = &group;
    }
    written_ = range_of_outputs();
    if (!ascends_ && !descends_ && !are_close_and_distinct()) check_no_repeats();
}

const uintptr_t* PointerArrays::entries(Role role) const {
    return static_cast<const uintptr_t*>(problem_.operand[role].data);
}

// An entry is its item's lowest address, even for a vector that runs backwards.
View PointerArrays::item_view(const Group& group, Role role, int64_t item) const {
    View view;
    view.data = static_cast<void* const*>(problem_.operand[role].data)[item];
    view.type = problem_.operand[role].type;
    view.rank = 2;
    view.shape[0] = rows_of(group, role);
    view.shape[1] = columns_of(group, role);
    view.strides[0] = view.shape[0] > 1 ? std::abs(group.row_stride[role]) : 0;
    view.strides[1] = view.shape[1] > 1 ? std::abs(group.col_stride[role]) : 0;
    return view;
}

uint64_t PointerArrays::item_bytes(const Group& group, Role role) const {
    const bmm_dtype type = problem_.operand[role].type;
    ByteRange range = range_of_element(nullptr, type);
    range.extend(rows_of(group, role), group.row_stride[role], size_shift(type));
    range.extend(columns_of(group, role), group.col_stride[role], size_shift(type));
    return range.end - range.first;
}

// Arrays that describe a strided batch need a third of the work. Returns whether that settled it.
bool PointerArrays::check_if_evenly_spaced(const Group& group) {
    constexpr int64_t kLeastItems = 8;
    if (group.count < kLeastItems || group.k == 0) return false;
    const uintptr_t* const arrays[3] = {entries(kA) + group.first, entries(kB) + group.first,
                                        entries(kC) + group.first};
    const int64_t last = group.count - 1;
    int64_t steps[3];
    ByteRange ranges[3];
    for (const Role role : {kA, kB, kC}) {
        const uintptr_t *const array = arrays[role],
                               found = defects(array[0]) | defects(array[1]) | defects(array[last]);
        steps[role] = static_cast<int64_t>(array[1] - array[0]);
        int64_t reach = 0;
        if (!is_sound(role, found) || __builtin_mul_overflow(steps[role], last, &reach) ||
            array[0] + reach != array[last])
            return false;
        ranges[role] = {std::min(array[0], array[last]),
                        std::max(array[0], array[last]) + item_bytes(group, role)};
    }
    // With equal steps, every item is like the first.
    for (const Role role : {kA, kB}) {
        if (steps[role] != steps[kC] && ranges[role].meets(ranges[kC])) return false;
    }
    uintptr_t a = arrays[kA][0], b = arrays[kB][0], c = arrays[kC][0], strays = 0;
    for (int64_t i = 0; i <= last; ++i, a += steps[kA], b += steps[kB], c += steps[kC])
        strays |= (arrays[kA][i] ^ a) | (arrays[kB][i] ^ b) | (arrays[kC][i] ^ c);
    if (strays != 0) return false;
    check_items(group, 1);
    ascends_ = ascends_ && steps[kC] > 0;
    descends_ = descends_ && steps[kC] < 0;
    return true;
}

bool PointerArrays::is_sound(Role role, uint64_t found) const {
    return !is_negative(found) && (found & (alignment_of(problem_.operand[role].type) - 1)) == 0;
}

// Thousands of groups may have one item each. False means that a closer look is needed.
BMM_INLINE bool PointerArrays::is_lone_item_right(const Group& group) const {
    const auto bytes_of = [&](Role role) {
        const uint64_t last = (rows_of(group, role) - uint64_t{1}) * std::abs(group.row_stride[role]) +
                              (columns_of(group, role) - uint64_t{1}) * std::abs(group.col_stride[role]);
        return (last + 1) << size_shift(problem_.operand[role].type);
    };
    if (group.k == 0) return false;
    const uintptr_t a = entries(kA)[group.first], b = entries(kB)[group.first], c = entries(kC)[group.first];
    return is_sound(kA, defects(a)) && is_sound(kB, defects(b)) && is_sound(kC, defects(c)) &&
           !is_negative(meeting(c, bytes_of(kC), a, bytes_of(kA)) |
                        meeting(c, bytes_of(kC), b, bytes_of(kB)));
}

// Notes the outputs' order too.
bool PointerArrays::looks_right(const Group& group) {
    const uintptr_t* const c = entries(kC) + group.first;
    uint64_t rises = ~uint64_t{0}, falls = rises, of_c = defects(c[0]);
    for (int64_t i = 1; i < group.count; ++i) {
        rises &= c[i - 1] - c[i];
        falls &= c[i] - c[i - 1];
        of_c |= defects(c[i]);
    }
    ascends_ = ascends_ && is_negative(rises);
    descends_ = descends_ && is_negative(falls);
    if (!is_sound(kC, of_c)) return false;
    if (group.k == 0) return true;

    const uint64_t c_bytes = item_bytes(group, kC);
    for (const Role role : {kA, kB}) {
        const uintptr_t* const input = entries(role) + group.first;
        const uint64_t input_bytes = item_bytes(group, role);
        uint64_t meetings = 0, of_input = 0;
        for (int64_t i = 0; i < group.count; ++i) {
            meetings |= meeting(c[i], c_bytes, input[i], input_bytes);
            of_input |= defects(input[i]);
        }
        if (is_negative(meetings) || !is_sound(role, of_input)) return false;
    }
    return true;
}

void PointerArrays::check_items(const Group& group, int64_t count) const {
    // Items that interleave usually all do so alike, so one answer serves until the distance changes.
    uint64_t safe_distance[2] = {};
    const uint64_t bytes[3] = {item_bytes(group, kA), item_bytes(group, kB), item_bytes(group, kC)};
    for (int64_t item = group.first; item < group.first + count; ++item) {
        const uintptr_t output = entries(kC)[item];
        for (const Role role : {kC, kA, kB}) {
            const bmm_dtype type = problem_.operand[role].type;
            const uintptr_t entry = entries(role)[item];
            if (entry == 0 || (entry & (alignment_of(type) - 1)) != 0) {
                reject_data(item_view(group, role, item).data, type,
                            fmt::format("{}[{}]", names_[role], item).c_str());
            }
            if (group.k == 0) break;
            if (role == kC || !is_negative(meeting(output, bytes[kC], entry, bytes[role])) ||
                (entry != output && entry - output == safe_distance[role]))
                continue;
            const View c = item_view(group, kC, item), input = item_view(group, role, item);
            if (share_bytes(c, input)) {
                reject(
                    "{0}[{2}] is {3} and {1}[{2}] is {4}, but an output must not overlap its item's inputs",
                    names_[kC], names_[role], item, c.data, input.data);
            }
            safe_distance[role] = entry - output;
        }
    }
}

// Outputs that share one allocation have few possible addresses, and a bit for each stays in cache.
bool PointerArrays::are_close_and_distinct() const {
    constexpr uint64_t kMostBitsPerItem = 256, kLeastItems = 256;
    uint64_t count = 0, offsets = 0;
    for (const Group& group : groups_) {
        count += group.count;
        for (const uintptr_t output : std::span(entries(kC) + group.first, group.count))
            offsets |= output - written_.first;
    }
    if (count < kLeastItems || offsets == 0) return false;
    const int shift = std::countr_zero(offsets);
    const uint64_t places = ((written_.end - written_.first) >> shift) + 1;
    if (places / kMostBitsPerItem > count) return false;
    std::vector<uint64_t> seen(ceil_div(places, 64));
    uint64_t repeats = 0;
    for (const Group& group : groups_) {
        for (const uintptr_t output : std::span(entries(kC) + group.first, group.count)) {
            const uint64_t place = (output - written_.first) >> shift, bit = uint64_t{1} << place % 64;
            repeats |= seen[place / 64] & bit;
            seen[place / 64] |= bit;
        }
    }
    return repeats == 0;
}

// An open-addressed table of the outputs seen so far. Sorting would take longer than small products do.
void PointerArrays::check_no_repeats() const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    constexpr size_t kSlotsOnStack = 512;
    uint64_t count = 0;
    for (const Group& group : groups_) count += group.count;
    const size_t slots = std::bit_ceil(2 * count);
    const int shift = std::countl_zero(slots) + 1;
    uintptr_t on_stack[kSlotsOnStack];
    std::vector<uintptr_t> on_heap(slots > kSlotsOnStack ? slots : 0);
    uintptr_t* const table = on_heap.empty() ? std::fill_n(on_stack, slots, 0) - slots : on_heap.data();

    const uintptr_t* const outputs = entries(kC);
    for (const Group& group : groups_) {
        for (int64_t item = group.first; item < group.first + group.count; ++item) {
            size_t slot = outputs[item] * kGoldenRatio >> shift;
            while (table[slot] != 0 && table[slot] != outputs[item]) slot = (slot + 1) & (slots - 1);
            if (table[slot] != 0) {
                reject("{0}[{1}] is {2:#x}, and so is an earlier entry of {0}, but outputs must not overlap",
                       names_[kC], item, outputs[item]);
            }
            table[slot] = outputs[item];
        }
    }
}

ByteRange PointerArrays::range_of_outputs() const {
    ByteRange all{UINTPTR_MAX, 0};
    for (const Group& group : groups_) {
        const std::span outputs(entries(kC) + group.first, group.count);
        auto [lowest, highest] = std::minmax({outputs.front(), outputs.back()});
        if (!ascends_ && !descends_) {
            for (const uintptr_t output : outputs) {
                lowest = std::min(lowest, output);
                highest = std::max(highest, output);
            }
        }
        all = {std::min(all.first, lowest), std::max(all.end, highest + item_bytes(group, kC))};
    }
    return all;
}

bool PointerArrays::outputs_meet(const ByteRange& range) const {
    if (!written_.meets(range)) return false;
    uint64_t meetings = 0;
    for (const Group& group : groups_) {
        const uint64_t bytes = item_bytes(group, kC);
        for (const uintptr_t output : std::span(entries(kC) + group.first, group.count))
            meetings |= meeting(output, bytes, range.first, range.end - range.first);
    }
    return is_negative(meetings);
}

}  // namespace bmm
