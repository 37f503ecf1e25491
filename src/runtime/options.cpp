#include "runtime/options.hpp"

#include <algorithm>

#include "core/support/fail.hpp"
#include "runtime/context.hpp"
#include "runtime/environment.hpp"
#include "runtime/tensor.hpp"

namespace bmm {
namespace {

// Far more than any release will have, so a larger value means that struct_size was never set.
constexpr size_t kLargestStruct = 4096;

template <size_t kFirstReleaseSize, class Options>
Options read_struct(const Options* given) {
    Options options{};
    if (given == nullptr) return options;
    const size_t size = given->struct_size;
    if (size < kFirstReleaseSize || size > kLargestStruct) {
        reject("options.struct_size is {}, but must be the struct's size, from {} to {}", size,
               kFirstReleaseSize, kLargestStruct);
    }
    const auto* const bytes = reinterpret_cast<const unsigned char*>(given);
    for (size_t at = sizeof options; at < size; ++at) {
        if (bytes[at] == 0) continue;
        fail(BMM_ERROR_UNSUPPORTED,
             "options.struct_size is {} and byte {} is set, but this libbmm knows only the first {} bytes",
             size, at, sizeof options);
    }
    memcpy(&options, given, std::min(size, sizeof options));
    return options;
}

void check_enum(int32_t value, int32_t last, const char* name, const char* type) {
    if (value < 0 || value > last)
        reject("options.{} is {}, but must be a {} (0 to {})", name, value, type, last);
}

void read_blocks(const int64_t (&given)[2], const char* name, int64_t (&blocks)[2]) {
    for (int i = 0; i < 2; ++i) {
        if (given[i] < 0) reject("options.{}[{}] is {}, but must not be negative", name, i, given[i]);
        blocks[i] = std::max<int64_t>(given[i], 1);
    }
}

}  // namespace

bmm_context_options read_context_options(const bmm_context_options* given) {
    const bmm_context_options options = read_struct<40>(given);
    if (options.parallel_for != nullptr && options.struct_size < sizeof options) {
        reject("options.struct_size is {}, but must be at least {} when parallel_for is set",
               options.struct_size, sizeof options);
    }
    if (options.threads < 0 || options.threads > cpu::kMostThreads)
        reject("options.threads is {}, but must be 0 to {}", options.threads, cpu::kMostThreads);
    check_enum(options.precision, BMM_PRECISION_INT8, "precision", "bmm_precision");
    check_enum(options.batch_invariant, BMM_OFF, "batch_invariant", "bmm_switch");
    check_enum(options.pointer_checks, BMM_OFF, "pointer_checks", "bmm_switch");
    check_enum(options.autotune, BMM_OFF, "autotune", "bmm_switch");
    return options;
}

bmm_pack_options read_pack_options(const bmm_pack_options* given) {
    bmm_pack_options options = read_struct<56>(given);
    if (options.flags != 0)
        fail(BMM_ERROR_UNSUPPORTED,
             "options.flags is {0} ({0:#x}), but this libbmm knows no flag for packing", options.flags);
    if (options.k < 0) reject("options.k is {}, but must not be negative", options.k);
    read_blocks(options.block, "block", options.block);
    return options;
}

ProductOptions read_product_options(const bmm_stream& stream, const bmm_matmul_options* given) {
    ProductOptions read = stream.context->defaults;
    if (given == nullptr) return read;
    const bmm_matmul_options options = read_struct<128>(given);
    if (options.split_k < 0) reject("options.split_k is {}, but must not be negative", options.split_k);
    check_enum(options.precision, BMM_PRECISION_INT8, "precision", "bmm_precision");
    check_enum(options.batch_invariant, BMM_OFF, "batch_invariant", "bmm_switch");
    check_enum(options.activation, BMM_ACTIVATION_SILU, "activation", "bmm_activation");
    if ((options.flags & ~uint32_t{BMM_CONJ_A | BMM_CONJ_B | BMM_REDUCE_BATCH}) != 0) {
        fail(BMM_ERROR_UNSUPPORTED,
             "options.flags is {0} ({0:#x}), but this libbmm knows only BMM_CONJ_A, BMM_CONJ_B and "
             "BMM_REDUCE_BATCH",
             options.flags);
    }
    read_blocks(options.block_a, "block_a", read.block_a);
    read_blocks(options.block_b, "block_b", read.block_b);

    if (options.kernel != nullptr && options.kernel[0] != '\0') read.kernel = options.kernel;
    read.split_k = options.split_k;
    if (options.precision != BMM_PRECISION_DEFAULT) read.precision = options.precision;
    if (options.batch_invariant != BMM_INHERIT) read.batch_invariant = options.batch_invariant == BMM_ON;
    read.activation = options.activation;
    read.flags = options.flags;
    read.alpha_imag = options.alpha_imag;
    read.beta_imag = options.beta_imag;
    read.has_epilogue = read.activation != BMM_ACTIVATION_NONE || read.flags != 0 || read.alpha_imag != 0 ||
                        read.beta_imag != 0;

    const auto read_tensor = [&](Role role, const bmm_tensor* tensor, const char* name) {
        if (tensor == nullptr) return;
        read.tensor[role] = &input_view(stream, tensor, name);
        read.has_epilogue = true;
    };
    read_tensor(kAddend, options.addend, "options.addend");
    read_tensor(kBias, options.bias, "options.bias");
    read_tensor(kScaleA, options.scale_a, "options.scale_a");
    read_tensor(kScaleB, options.scale_b, "options.scale_b");
    read_tensor(kScaleC, options.scale_c, "options.scale_c");
    return read;
}

}  // namespace bmm
