// Copies a block between any two layouts and types, with vector kernels wherever the strides allow.
#pragma once

#include <array>

#include "cpu/driver/item.hpp"
#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

// A number for each of three axes.
using Triple = std::array<int64_t, 3>;

// Elements along three axes, such as items, rows and columns.
struct Box {
    char* data;
    bmm_dtype type;
    Triple stride;  // in bytes

    Box at(const Triple& place) const {
        return {data + place[0] * stride[0] + place[1] * stride[1] + place[2] * stride[2], type, stride};
    }
};

// An operand's items, rows and columns.
inline Box box_of(const Operand& operand, int64_t item_bytes) {
    const int size = size_of(operand.type);
    return {static_cast<char*>(operand.data),
            operand.type,
            {item_bytes, operand.row_stride * size, operand.col_stride * size}};
}

// The boxes do not overlap. Within one type every bit is kept, and no alignment is needed.
void copy_box(const InstructionSet& isa, const Box& from, const Box& to, const Triple& extents);
double copy_cycles(const InstructionSet& isa, const Box& from, const Box& to, const Triple& extents);

// A part of at most `most` elements, which has long runs in both boxes.
Triple piece_to_copy(const Box& from, const Box& to, const Triple& extents, int64_t most);

// Calls action(corner, extents) for each piece of a box.
template <class Action>
BMM_INLINE void for_each_piece(const Triple& extents, const Triple& piece, Action action) {
    for (int64_t i = 0; i < extents[0]; i += piece[0]) {
        for (int64_t j = 0; j < extents[1]; j += piece[1]) {
            for (int64_t l = 0; l < extents[2]; l += piece[2]) {
                action(Triple{i, j, l},
                       Triple{std::min(piece[0], extents[0] - i), std::min(piece[1], extents[1] - j),
                              std::min(piece[2], extents[2] - l)});
            }
        }
    }
}

// `count` blocks, each this many bytes on from the last.
struct Repeat {
    int64_t count = 1, from_step = 0, to_step = 0;
};

void copy_block(const InstructionSet& isa, const Operand& from, const Operand& to, int64_t rows,
                int64_t columns, const Repeat& repeat = {});

}  // namespace bmm::cpu
