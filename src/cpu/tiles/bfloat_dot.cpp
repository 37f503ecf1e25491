// The tiles for packed bf16 on AVX-512's bf16 dot.
#include "cpu/tiles/group_sets.hpp"

#ifdef BMM_BFLOAT_DOT
namespace bmm::cpu::BMM_ISA {
namespace {

constinit const TileSet kCarefulBFloatDot = group_set<float, CarefulBFloatDot>(Extension::kNone, "");

consteval TileSet bfloat_dot_set() {
    TileSet set = group_set<float, BFloatDot>(Extension::kBf16Dot, "bf16");
    set.careful = &kCarefulBFloatDot;
    set.least_exponent = least_exponent;
    return set;
}

}  // namespace

constinit const TileSet kBFloatDot = bfloat_dot_set();

}  // namespace bmm::cpu::BMM_ISA
#endif
