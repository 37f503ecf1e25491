#include "layers/libbmm_stack.hpp"

#include <algorithm>

#include "shapes/element.hpp"

namespace bench::layers {
namespace {

Tensor transposed_view(const Tensor& matrix) {
    const int64_t* shape = bmm_tensor_shape(matrix.get());
    return make_view(matrix.get(), 0, {shape[1], shape[0]}, {1, shape[1]});
}

}  // namespace

LibbmmStack::LibbmmStack(bmm_stream* stream, const Stack& stack, int64_t copies)
    : stream_(stream), stack_(stack), copies_(copies) {
    const Kind& kind = stack.kind();
    input_ = upload(kind.input, {stack.input().size() / element(kind.input).bytes}, stack.input());
    if (kind.storage == Storage::kPacked) {
        add_packed(copies);
    } else {
        add_plain(copies);
    }
}

// Null for no bytes.
Tensor LibbmmStack::upload(bmm_dtype dtype, const std::vector<int64_t>& shape, const Bytes& bytes) const {
    if (bytes.size() == 0) return nullptr;
    Tensor tensor = make<Tensor>(bmm_tensor_create, stream_, dtype, std::ssize(shape), shape.data());
    check(bmm_tensor_upload(stream_, tensor.get(), bytes.data(), bytes.size()));
    return tensor;
}

void LibbmmStack::add_packed(int64_t copies) {
    const Kind& kind = stack_.kind();
    const bmm_context* context = bmm_stream_context(stream_);
    const bool is_one_thread = is_cpu(context) && bmm_context_threads(context) == 1;
    const clockid_t clock = is_one_thread ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    for (const Weights& weights : stack_.weights()) {
        const int64_t n = weights.layer.n, k = weights.layer.k;
        const Tensor codes =
            upload(kind.codes, {n, kind.row_bytes(k) / element(kind.codes).bytes}, weights.codes);
        const Tensor scales = upload(kind.scales, {n, kind.groups(k)}, weights.scales);
        const Tensor zeros = upload(BMM_U8, {n, kind.groups(k)}, weights.zeros);
        bmm_pack_options options{};
        options.struct_size = sizeof options;
        options.format = kind.format;
        options.k = k;
        options.block[1] = kind.group;
        options.scale = scales.get();
        options.zero = zeros.get();
        double best = std::numeric_limits<double>::infinity();
        for (int64_t copy = 0; copy < copies; ++copy) {
            check(bmm_stream_synchronize(stream_));
            const double start = read_clock(clock);
            copies_[copy].push_back({make<Tensor>(bmm_tensor_pack, stream_, codes.get(), &options), nullptr});
            check(bmm_stream_synchronize(stream_));
            best = std::min(best, read_clock(clock) - start);
        }
        pack_seconds_ += best;
    }
}

void LibbmmStack::add_plain(int64_t copies) {
    const Kind& kind = stack_.kind();
    const bool is_k_contiguous = kind.storage == Storage::kContiguousK;
    for (const Weights& weights : stack_.weights()) {
        const int64_t n = weights.layer.n, k = weights.layer.k;
        const Bytes by_terms = is_k_contiguous ? Bytes() : transposed(weights.codes, n);
        for (int64_t copy = 0; copy < copies; ++copy) {
            const Tensor scales = upload(kind.scales, {n, kind.groups(k)}, weights.scales);
            copies_[copy].push_back({is_k_contiguous
                                         ? transposed_view(upload(kind.codes, {n, k}, weights.codes))
                                         : upload(kind.codes, {k, n}, by_terms),
                                     scales ? transposed_view(scales) : nullptr});
        }
    }
}

void LibbmmStack::prepare(int64_t rows) {
    rows_ = rows;
    host_outputs_ = stack_.fresh_outputs(rows);
    inputs_.clear();
    outputs_.clear();
    for (size_t i = 0; i < host_outputs_.size(); ++i) {
        const Layer& layer = stack_.weights()[i].layer;
        inputs_.push_back(make_view(input_.get(), 0, {layer.rows(rows), layer.k}, {layer.k, 1}));
        outputs_.push_back(upload(stack_.kind().output, {layer.rows(rows), layer.n}, host_outputs_[i]));
    }
}

void LibbmmStack::run(const Precision& precision, const std::string& kernel) {
    bmm_matmul_options options{};
    options.struct_size = sizeof options;
    options.kernel = kernel.empty() ? nullptr : kernel.c_str();
    options.precision = precision.precision;
    options.batch_invariant = precision.is_invariant ? BMM_ON : BMM_OFF;
    const std::vector<Operand>& operands = copies_[calls_++ % copies_.size()];
    for (size_t i = 0; i < operands.size(); ++i) {
        options.scale_b = operands[i].scale_b.get();
        options.block_b[0] = options.scale_b == nullptr ? 0 : stack_.kind().group;
        check(bmm_matmul(stream_, 1, inputs_[i].get(), operands[i].b.get(), 0, outputs_[i].get(), &options));
    }
}

double LibbmmStack::error() {
    for (size_t i = 0; i < outputs_.size(); ++i)
        check(bmm_tensor_download(stream_, outputs_[i].get(), host_outputs_[i].data(),
                                  host_outputs_[i].size()));
    return stack_.error(rows_, host_outputs_);
}

}  // namespace bench::layers
