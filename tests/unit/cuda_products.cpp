#include "cuda_products.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/weights/describe_packing.hpp"
#include "cuda/table.hpp"
#include "dispatch/tuning/tuning_file.hpp"
#include "problems.hpp"
#include "shapes/layout.hpp"

namespace bmm::test {
namespace {

struct Card {
    const char* model;
    int architecture, multiprocessors;
    int l2_mebibytes, shared_kibibytes;
    double clock_hz, memory_bytes_per_second;
};

constexpr Card kCards[] = {
    {"NVIDIA A100-SXM4-80GB", 80, 108, 40, 164, 1.41e9, 2.039e12},
    {"NVIDIA GeForce RTX 4090", 89, 128, 72, 100, 2.52e9, 1.008e12},
    {"NVIDIA H100 80GB HBM3", 90, 132, 50, 228, 1.98e9, 3.35232e12},
    {"NVIDIA H200", 90, 132, 60, 228, 1.98e9, 4.814304e12},
    {"NVIDIA B200", 100, 148, 126, 228, 1.965e9, 7.672e12},
    {"NVIDIA GeForce RTX 5090", 120, 170, 96, 100, 2.407e9, 1.792e12},
};

DeviceProperties first_card(const auto& is_wanted) {
    const Card* const card = std::ranges::find_if(kCards, is_wanted);
    if (card == std::end(kCards)) throw std::invalid_argument("add this GPU to kCards in " __FILE__);
    return {.model = card->model,
            .l2_bytes = card->l2_mebibytes << 20,
            .architecture = card->architecture,
            .code_architecture = card->architecture == 89 ? 80 : card->architecture,
            .may_use_cublas = true,
            .multiprocessors = card->multiprocessors,
            .shared_bytes_per_block = (card->shared_kibibytes - 1) << 10,
            .shared_bytes_per_multiprocessor = card->shared_kibibytes << 10,
            .clock_hz = card->clock_hz,
            .memory_bytes_per_second = card->memory_bytes_per_second};
}

bmm_transpose transpose(bool is_transposed) {
    return is_transposed ? BMM_TRANS : BMM_NO_TRANS;
}

BlasMatrix pointer_array(bmm_dtype type, int64_t leading) {
    return {view({}).data, type, leading, 1};
}

void describe_grouped(const bench::Layout& layout, const ProductOptions& options, Problem& problem,
                      std::vector<Group>& groups) {
    const bench::Shape& shape = layout.shape;
    std::vector<bmm_gemm_group> given;
    for (int64_t i = 0; i < shape.products(); ++i) {
        const bench::Product product = layout.product(i);
        given.push_back({transpose(shape.trans_a), transpose(shape.trans_b), product.m, product.n, product.k,
                         product.a.leading, product.b.leading, product.c.leading, 1, 1, 0, 0, 0});
    }
    describe_groups({BMM_ROW_MAJOR, given.data(), std::ssize(given), pointer_array(shape.a_type, 1),
                     pointer_array(shape.b_type, 1), pointer_array(shape.c_type, 1)},
                    options, false, problem, groups);
}

void describe_pointers(const bench::Layout& layout, const ProductOptions& options, Problem& problem) {
    const bench::Shape& shape = layout.shape;
    const bench::Product item = layout.product(0);
    describe_gemm({BMM_ROW_MAJOR,
                   transpose(shape.trans_a),
                   transpose(shape.trans_b),
                   item.m,
                   item.n,
                   item.k,
                   {1, 0},
                   {0, 0},
                   pointer_array(shape.a_type, item.a.leading),
                   pointer_array(shape.b_type, item.b.leading),
                   pointer_array(shape.c_type, item.c.leading),
                   shape.products(),
                   Addressing::kPointerArray},
                  options, problem);
}

View tensor_of(const bench::OperandLayout& operand, const bench::Shape& shape) {
    View tensor = view(operand.extents, operand.strides, operand.dtype);
    tensor.data = advance(tensor.data, tensor.type, shape.misaligned ? 1 : 0);
    return tensor;
}

View tensor_of(const bench::ScaleLayout& scales) {
    return view({scales.rows, scales.columns}, {scales.row_stride, scales.column_stride});
}

// The options point into `views`, which has C already.
void add_epilogue(const bench::Layout& layout, View (&views)[kRoleCount], ProductOptions& options) {
    const bench::Shape& shape = layout.shape;
    const auto add = [&](Role role, const View& tensor) { options.tensor[role] = &(views[role] = tensor); };
    const auto add_scales = [&](Role role, const bench::ScaleLayout& scales, int64_t(&block)[2]) {
        add(role, tensor_of(scales));
        if (scales.block_rows == 1 && scales.block_columns == 1) return;
        block[0] = scales.block_rows;
        block[1] = scales.block_columns;
    };
    options.has_epilogue = shape.has_epilogue();
    options.activation = shape.activation;
    if (shape.bias) add(kBias, view({shape.n}, {}, shape.c_type));
    if (shape.bias_c) add(kBias, views[kC]);
    if (shape.addend || shape.addend_c) add(kAddend, shape.addend ? tensor_of(layout.c, shape) : views[kC]);
    if (layout.scale_a) add_scales(kScaleA, *layout.scale_a, options.block_a);
    if (layout.scale_b && !(shape.packed && shape.scale_32))
        add_scales(kScaleB, *layout.scale_b, options.block_b);
}

View by_columns(View tensor) {
    std::swap(tensor.shape[tensor.rank - 2], tensor.shape[tensor.rank - 1]);
    std::swap(tensor.strides[tensor.rank - 2], tensor.strides[tensor.rank - 1]);
    return tensor;
}

// As in the benchmark, the scales of scale-32 are packed with the weights.
View packed(const bench::Layout& layout, const View& b, WeightLayout& weights) {
    const bool has_scales = layout.shape.scale_32;
    const bench::ScaleLayout blocks = layout.scale_b.value_or(bench::ScaleLayout{});
    const View data = by_columns(b), scales = by_columns(tensor_of(blocks));
    const Packing packing = describe_packing({data,
                                              BMM_WEIGHTS_DENSE,
                                              0,
                                              {1, has_scales ? blocks.block_rows : 1},
                                              has_scales ? &scales : nullptr,
                                              nullptr},
                                             true);
    weights = packing.layout;
    View tensor = view_of_packed(packing);
    tensor.data = view({}).data;
    return tensor;
}

void describe_tensors(const bench::Layout& layout, const View (&views)[kRoleCount],
                      const ProductOptions& options, Problem& problem, WeightLayout& weights) {
    const bench::Shape& shape = layout.shape;
    const View b = shape.packed ? packed(layout, views[kB], weights) : views[kB];
    const TensorCall call{
        shape.alpha(),
        shape.addend || shape.addend_c ? 1.0 : 0.0,
        views[kA],
        b,
        views[kC],
        shape.packed ? PackedOperand{&weights, hash_of(weights), weights.counts_as} : PackedOperand{}};
    if (!shape.is_ragged()) return describe_matmul(call, options, problem);
    describe_ragged(call, view({std::ssize(layout.offsets)}, {}, BMM_I64), options, problem);
}

std::unique_ptr<MachineRecord> record_of(const DeviceProperties& device) {
    const std::optional<RecordText> text = builtin_record(device.architecture);
    return text ? std::make_unique<MachineRecord>(*text, cuda::kernel_table()) : nullptr;
}

}  // namespace

DeviceProperties gpu(int architecture, bool may_use_cublas) {
    DeviceProperties device = first_card([&](const Card& card) { return card.architecture == architecture; });
    device.may_use_cublas = may_use_cublas;
    return device;
}

DeviceProperties gpu_named(const std::string& model) {
    return first_card([&](const Card& card) { return card.model == model; });
}

GpuChoice::GpuChoice(DeviceProperties properties)
    : device_(std::move(properties)),
      record_(record_of(device_)),
      choice_{cuda::kernel_table(), device_, record_.get()} {}

ShapeProblem::ShapeProblem(const bench::Shape& shape) {
    if (shape.copy) throw std::invalid_argument("a copy is not a product");
    const bench::Layout layout(shape);
    View views[kRoleCount] = {tensor_of(layout.a, shape), tensor_of(layout.b, shape),
                              tensor_of(layout.c, shape)};
    ProductOptions options;
    add_epilogue(layout, views, options);
    if (shape.reduce) options.flags |= BMM_REDUCE_BATCH;
    options.precision = std::max<bmm_precision>(shape.precision, BMM_PRECISION_FULL);
    options.batch_invariant = shape.invariant;
    if (shape.grouped) {
        describe_grouped(layout, options, problem, groups_);
    } else if (shape.has_pointer_arrays()) {
        describe_pointers(layout, options, problem);
    } else {
        describe_tensors(layout, views, options, problem, weights_);
    }
    normalise(problem);
}

}  // namespace bmm::test
