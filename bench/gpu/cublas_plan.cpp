// Cutting, merging and folding batches for cuBLAS.
#include "gpu/cublas_plan.hpp"

#include <utility>

#include "shapes/element.hpp"

namespace bench {
namespace {

// Joins single products into one strided batch, if they are alike and evenly spaced.
std::vector<PlacedCall> merged(std::vector<PlacedCall> calls) {
    if (calls.size() < 2) return calls;
    PlacedCall whole = calls.front();
    BlasCall& call = whole.call;
    if (call.batch == 1) {
        call.stride_a = calls[1].a_offset;
        call.stride_b = calls[1].b_offset;
        call.stride_c = calls[1].c_offset;
    }
    int64_t products = 0;
    for (const PlacedCall& part : calls) {
        if (part.a_offset != products * call.stride_a || part.b_offset != products * call.stride_b ||
            part.c_offset != products * call.stride_c) {
            return calls;
        }
        products += part.call.batch;
    }
    call.batch = products;
    return {whole};
}

// One call for each run along the last batch dimension, or for each group.
std::vector<PlacedCall> runs(const Layout& layout) {
    std::vector<PlacedCall> calls;
    for (int64_t index = 0; index < layout.shape.products(); index += calls.back().call.batch) {
        const Product product = layout.product(index);
        calls.push_back({blas_call(layout, index), product.a.offset, product.b.offset, product.c.offset});
    }
    return calls;
}

}  // namespace

std::vector<PlacedCall> plan_calls(const Layout& layout) {
    return layout.shape.has_groups() ? runs(layout) : merged(runs(layout));
}

std::vector<PlacedCall> plan_folded_calls(const Layout& layout, bool& swapped) {
    const Shape& shape = layout.shape;
    const bool stacks_a = shape.share_b && (!shape.trans_a || shape.m == 1);
    const bool stacks_vectors = shape.share_a && shape.n == 1;
    if (shape.share_a == shape.share_b || shape.interleave_c || !(stacks_a || stacks_vectors)) return {};
    swapped = stacks_vectors;

    std::vector<PlacedCall> calls = runs(layout);
    for (auto& [call, a_offset, b_offset, c_offset] : calls) {
        if (swapped) {
            // Each vector becomes a row, which is multiplied by the transpose of A.
            call.trans_b = shape.trans_a ? BMM_NO_TRANS : BMM_TRANS;
            call.ldb = call.lda;
            call.ldc = call.n = std::exchange(call.m, 1);
            std::swap(a_offset, b_offset);
        }
        call.trans_a = BMM_NO_TRANS;
        call.lda = call.k;
        call.m *= std::exchange(call.batch, 1);
    }
    return merged(calls);
}

bool suits_pointer_arrays(const Layout& layout) {
    constexpr int64_t kMaxPointers = 1 << 20;
    constexpr int64_t kAlignment = 16;
    const Shape& shape = layout.shape;
    if (shape.products() > kMaxPointers) return false;
    if (element(shape.a_type).bytes >= 4 && shape.precision != BMM_PRECISION_TF32) return true;
    for (int64_t index = 0; index < shape.products(); ++index) {
        const Product product = layout.product(index);
        const int64_t input_bytes = (product.a.offset | product.b.offset) * element(shape.a_type).bytes;
        if ((input_bytes | product.c.offset * element(shape.c_type).bytes) % kAlignment != 0) return false;
    }
    return !shape.misaligned;
}

}  // namespace bench
