// Gathers one instruction set's kernels. It is all constants, so none of this code runs on a processor that
// lacks the set.
#include "cpu/isa/built_sets.hpp"
#include "cpu/tiles/combine.hpp"
#include "cpu/tiles/moves.hpp"
#include "cpu/tiles/tile_sets.hpp"

namespace bmm::cpu::BMM_ISA {

extern const PassKernels kPassKernels;
extern const WeightKernels kWeightKernels;
MoveKernel converter(bmm_dtype from, bmm_dtype to);

namespace {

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
    BMM_ISA_NAME,          kFuses,       kVectorBytes, kTileSets,     &kRealKernels<float>,
    &kRealKernels<double>, copy_bytes<>, converter,    &kPassKernels, &kWeightKernels};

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
