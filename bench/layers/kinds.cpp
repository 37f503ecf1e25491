#include "layers/kinds.hpp"

#include "layers/names.hpp"
#include "shapes/element.hpp"

namespace bench::layers {
namespace {

constexpr Kind gguf(std::string_view name, Gguf type, std::string_view twin = {}) {
    return {.name = name, .format = BMM_WEIGHTS_GGUF + static_cast<int32_t>(type), .twin = twin};
}

constexpr Kind u4(std::string_view name, int64_t group, bool has_zeros, std::string_view twin = {}) {
    return {.name = name,
            .format = BMM_WEIGHTS_U4,
            .scales = BMM_F16,
            .group = group,
            .has_zeros = has_zeros,
            .twin = twin};
}

constexpr Kind i8_blocks(std::string_view name, bmm_dtype scales, Storage storage) {
    return {.name = name, .codes = BMM_I8, .scales = scales, .group = 32, .storage = storage, .twin = "q8_0"};
}

constexpr Kind integers(std::string_view name, bmm_dtype input, bmm_dtype codes, Storage storage) {
    return {.name = name, .codes = codes, .input = input, .output = BMM_I32, .storage = storage};
}

constexpr Kind kKinds[] = {
    gguf("q4_0", kQ4_0, "u4-32"),
    gguf("q4_1", kQ4_1),
    gguf("q5_0", kQ5_0),
    gguf("q5_1", kQ5_1),
    gguf("q8_0", kQ8_0, "i8-32"),
    gguf("q4_k", kQ4_K),
    gguf("q5_k", kQ5_K),
    gguf("q6_k", kQ6_K),
    gguf("gguf-mxfp4", kMxfp4),
    u4("u4-32", 32, false, "q4_0"),
    u4("u4-128", 128, false),
    u4("u4-32-zero", 32, true),
    u4("u4-128-zero", 128, true),
    {.name = "mxfp4", .format = BMM_WEIGHTS_E2M1, .scales = BMM_F8E8M0, .group = 32, .twin = "gguf-mxfp4"},
    {.name = "nvfp4", .format = BMM_WEIGHTS_E2M1, .scales = BMM_F8E4M3, .group = 16},
    i8_blocks("i8-32", BMM_F16, Storage::kPacked),
    {.name = "i8-column", .codes = BMM_I8, .scales = BMM_F32},
    {.name = "u8-column", .codes = BMM_U8, .scales = BMM_F32, .has_zeros = true},
    {.name = "e4m3-column", .codes = BMM_F8E4M3, .scales = BMM_F32},
    {.name = "e5m2-column", .codes = BMM_F8E5M2, .scales = BMM_F32},
    integers("i8xi8", BMM_I8, BMM_I8, Storage::kPacked),
    integers("u8xi8", BMM_U8, BMM_I8, Storage::kPacked),
    integers("i8xu8", BMM_I8, BMM_U8, Storage::kPacked),
    {.name = "f32", .codes = BMM_F32},
    {.name = "f16", .codes = BMM_F16},
    {.name = "bf16", .codes = BMM_BF16, .input = BMM_BF16},
    i8_blocks("plain-i8-32-f32", BMM_F32, Storage::kContiguousK),
    i8_blocks("plain-i8-32-f16", BMM_F16, Storage::kContiguousK),
    integers("plain-i8xi8-nt", BMM_I8, BMM_I8, Storage::kContiguousK),
    integers("plain-i8xi8-nn", BMM_I8, BMM_I8, Storage::kContiguousN),
    integers("plain-u8xi8-nt", BMM_U8, BMM_I8, Storage::kContiguousK),
    integers("plain-u8xi8-nn", BMM_U8, BMM_I8, Storage::kContiguousN),
    {.name = "plain-bf16", .codes = BMM_BF16, .input = BMM_BF16, .storage = Storage::kContiguousK},
};

}  // namespace

GgufBlock gguf_block(Gguf type) {
    switch (type) {
        case kQ4_0: return {32, 18, 0, 1};
        case kQ4_1: return {32, 20, 0, 2};
        case kQ5_0: return {32, 22, 0, 1};
        case kQ5_1: return {32, 24, 0, 2};
        case kQ8_0: return {32, 34, 0, 1};
        case kQ4_K: return {256, 144, 0, 2};
        case kQ5_K: return {256, 176, 0, 2};
        case kQ6_K: return {256, 210, 208, 1};
        case kMxfp4: return {32, 17, 0, 0};
    }
    throw std::logic_error("not a GGUF type");
}

int64_t Kind::row_bytes(int64_t k) const {
    if (is_gguf()) return k / k_multiple() * gguf_block(gguf()).bytes;
    return has_nibbles() ? (k + 1) / 2 : k * element(codes).bytes;
}

int64_t Kind::scale_bytes() const {
    return scales == 0 ? 0 : scales == BMM_F8E8M0 ? 1 : element(scales).bytes;
}

std::span<const Kind> all_kinds() {
    return kKinds;
}

const Kind& kind_named(std::string_view name) {
    return find_named(kKinds, "--weights", name);
}

}  // namespace bench::layers
