// Gathers one instruction set's kernels. It is all constants, so none of this code runs on a processor that
// lacks the set.
#include "cpu/isa/built_sets.hpp"
#include "cpu/tiles/combine.hpp"
#include "cpu/tiles/moves.hpp"
#include "cpu/tiles/tile_sets.hpp"

namespace bmm::cpu::BMM_ISA {

extern const WeightKernels kWeightKernels;

namespace {

template <class Narrow>
constexpr MoveKernel to_or_from_f32(bool to_f32) {
    return to_f32 ? convert_block<Narrow, float, float> : convert_block<float, float, Narrow>;
}

MoveKernel converter(bmm_dtype from, bmm_dtype to) {
    if (from == BMM_I8 && to == BMM_I32) return convert_block<int8_t, uint32_t, int32_t>;
    if (from == BMM_U8 && to == BMM_I32) return convert_block<uint8_t, uint32_t, int32_t>;
    if (from == BMM_I32 && to == BMM_F32) return convert_block<int32_t, float, float>;
    if (from == BMM_I32 && to == BMM_F64) return convert_block<int32_t, double, double>;
    if (from == BMM_F32 && to == BMM_F64) return convert_block<float, double, double>;
    if (from == BMM_F64 && to == BMM_I32) return convert_block<double, double, int32_t>;
    if (from == BMM_F64 && to == BMM_F32) return convert_block<double, double, float>;
    if (from != BMM_F32 && to != BMM_F32) return nullptr;
    const bool to_f32 = to == BMM_F32;
    switch (to_f32 ? from : to) {
        case BMM_F16: return to_or_from_f32<Half>(to_f32);
        case BMM_BF16: return to_or_from_f32<BFloat16>(to_f32);
        case BMM_I8: return to_or_from_f32<int8_t>(to_f32);
        case BMM_U8: return to_or_from_f32<uint8_t>(to_f32);
        case BMM_F8E4M3: return to_or_from_f32<Float8E4M3>(to_f32);
        case BMM_F8E5M2: return to_or_from_f32<Float8E5M2>(to_f32);
        default: return nullptr;
    }
}

template <class T>
constexpr RealKernels kRealKernels{transpose<T>, expand_complex<T>, combine<T>};

constexpr const TileSet* kTileSets[] = {&kOuterF32,
                                        &kOuterF64,
                                        &kDotF32,
                                        &kDotF64,
                                        &kStreamF16,
                                        &kStreamBF16,
                                        &kStreamI8,
                                        &kStreamE4M3,
                                        &kStreamE5M2,
                                        &kStreamI32,
                                        &kStreamC64,
                                        &kStreamC128,
                                        &kDotF16,
                                        &kDotBF16,
                                        &kDotI8,
                                        &kDotE4M3,
                                        &kDotE5M2,
                                        &kDotI32,
                                        &kIntegerDot,
#ifdef BMM_EXTENDED_INTEGER_DOT
                                        &kExtendedIntegerDot,
#endif
#ifdef BMM_BFLOAT_DOT
                                        &kBFloatDot,
#endif
#if defined(BMM_AMX) || defined(BMM_MMLA)
                                        &kIntegerUnit,
                                        &kBFloatUnit,
#endif
                                        nullptr};

constexpr InstructionSet kSet{
    BMM_ISA_NAME,          kFuses,       kVectorBytes, kTileSets,      &kRealKernels<float>,
    &kRealKernels<double>, copy_bytes<>, converter,    &kWeightKernels};

}  // namespace
}  // namespace bmm::cpu::BMM_ISA

constinit const bmm::cpu::InstructionSet bmm::cpu::BMM_ISA_SET = bmm::cpu::BMM_ISA::kSet;

#ifdef BMM_AMX
constinit const bmm::cpu::InstructionSet bmm::cpu::amx_set = [] {
    InstructionSet set = BMM_ISA::kSet;
    set.chosen_extension = Extension::kAmx;
    return set;
}();
#endif
