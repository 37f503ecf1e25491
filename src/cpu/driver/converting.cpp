// A pair of types with no kernel of its own goes through a third, where that cannot change the result.
#include "cpu/driver/converting.hpp"

#include <algorithm>

#include "core/backend/elementwise.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

// Only bf16 tells integers apart that f32 does not.
bmm_dtype type_between(bmm_dtype from, bmm_dtype to) {
    if (widens_to_f32(to)) {
        if (to == BMM_BF16 && from == BMM_I32) return BMM_F64;
        if (to == BMM_BF16 && from == BMM_I64) return kNoType;
        return is_complex(from) || from == BMM_F8E8M0 ? kNoType : BMM_F32;
    }
    if (is_integer_byte(from) && to == BMM_I64) return BMM_I32;
    return widens_to_f32(from) && (to == BMM_F64 || to == BMM_I32) ? BMM_F32 : kNoType;
}

[[gnu::noinline]] void convert_row(const InstructionSet& isa, bmm_dtype from, bmm_dtype to,
                                   const char* source, char* target, int64_t count) {
    const bmm_dtype between = type_between(from, to);
    if (between == kNoType) {
        for (int64_t i = 0; i < count; ++i)
            elementwise::convert_element(target + i * size_of(to), to, source + i * size_of(from), from);
        return;
    }
    alignas(kCacheLine) char buffer[2048];
    const int64_t most = int64_t{sizeof buffer} >> size_shift(between);
    const MoveKernel first = from == BMM_F64 ? isa.passes->f64_to_odd_f32 : isa.converter(from, between);
    for (int64_t done = 0; done < count; done += most) {
        const int64_t length = std::min(most, count - done);
        first({source + done * size_of(from), buffer, 0, 0, 1, length});
        convert_rows(isa, between, to, {buffer, target + done * size_of(to), 0, 0, 1, length});
    }
}

}  // namespace

void convert_rows(const InstructionSet& isa, bmm_dtype from, bmm_dtype to, const BlockMove& move) {
    if (const MoveKernel converter = isa.converter(from, to)) return converter(move);
    if (is_complex(from) && is_complex(to)) {
        BlockMove parts = move;
        parts.columns *= 2;
        return (from == BMM_C64 ? isa.converter(BMM_F32, BMM_F64) : isa.converter(BMM_F64, BMM_F32))(parts);
    }
    for (int64_t block = 0; block < move.count; ++block) {
        for (int64_t row = 0; row < move.rows; ++row) {
            convert_row(isa, from, to, move.from + block * move.from_step + row * move.from_row,
                        move.to + block * move.to_step + row * move.to_row, move.columns);
        }
    }
}

}  // namespace bmm::cpu
