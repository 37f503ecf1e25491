// Allocates operands and calls libbmm.
#include "workload.hpp"

#include <limits>

#include "shapes/element.hpp"

namespace bench {
namespace {

// Keeps each copy as well aligned as the first.
constexpr int64_t kCopyAlignment = 256;

}  // namespace

Workload::Workload(Platform& platform, const Shape& shape, uint64_t seed)
    : layout_(shape), stream_(platform.stream()), copies_(platform.copies(layout_.bytes())) {
    const auto allocate = [&](const OperandLayout& operand, Tensor Operands::* view, void* Operands::* data) {
        const int64_t pitch = (operand.elements / kCopyAlignment + 1) * kCopyAlignment;
        // Sums of small integers fit an f16 output.
        const double bound = operand.dtype == BMM_I8 ? 8 : 1;
        const Tensor storage =
            platform.random_vector(operand.dtype, pitch * std::ssize(copies_), bound, ++seed);
        int64_t offset = shape.misaligned ? 1 : 0;
        for (Operands& copy : copies_) {
            copy.*view = make_view(storage.get(), offset, operand.extents, operand.strides);
            copy.*data = bmm_tensor_data((copy.*view).get());
            offset += pitch;
        }
    };
    allocate(layout_.a, &Operands::a, &Operands::a_data);
    allocate(layout_.b, &Operands::b, &Operands::b_data);
    allocate(layout_.c, &Operands::c, &Operands::c_data);
    if (shape.bias_relu) bias_ = platform.random_vector(shape.c_type, shape.n, 1, ++seed);
    if (shape.scale_b) {
        scale_b_ =
            make_view(platform.random_vector(BMM_F32, shape.n, 1, ++seed).get(), 0, {1, shape.n}, {0, 1});
    }
    if (shape.is_ragged()) row_offsets_ = upload_vector(stream_, BMM_I64, layout_.row_offsets);
    if (shape.grouped) prepare_pointer_arrays();
}

void Workload::poison() {
    const bool is_integer = element(layout_.c.dtype).epsilon == 0;
    const double value =
        is_integer ? std::numeric_limits<int32_t>::max() : std::numeric_limits<double>::quiet_NaN();
    check(bmm_tensor_fill(stream_, first().c.get(), value));
}

void Workload::prepare_pointer_arrays() {
    const int64_t count = layout_.shape.products();
    const auto address = [](void* base, const OperandLayout& operand, const MatrixLayout& matrix) {
        return static_cast<char*>(base) + matrix.offset * element(operand.dtype).bytes;
    };
    for (Operands& copy : copies_) {
        if (copy.pointer_table) continue;
        std::vector<void*> table(3 * count);
        for (int64_t i = 0; i < count; ++i) {
            const Product product = layout_.product(i);
            table[i] = address(copy.a_data, layout_.a, product.a);
            table[count + i] = address(copy.b_data, layout_.b, product.b);
            table[2 * count + i] = address(copy.c_data, layout_.c, product.c);
        }
        copy.pointer_table = upload_vector(stream_, BMM_I64, table);
    }
}

PointerArrays Workload::pointer_arrays(const Operands& operands) const {
    const int64_t count = layout_.shape.products();
    void* const* table = static_cast<void* const*>(bmm_tensor_data(operands.pointer_table.get()));
    return {table, table + count, table + 2 * count};
}

bmm_matmul_options Workload::options(const std::string& kernel) const {
    bmm_matmul_options options{};
    options.struct_size = sizeof options;
    options.kernel = kernel.empty() ? nullptr : kernel.c_str();
    options.precision = layout_.shape.precision;
    options.batch_invariant = layout_.shape.invariant ? BMM_ON : BMM_INHERIT;
    options.activation = bias_ ? BMM_ACTIVATION_RELU : BMM_ACTIVATION_NONE;
    options.bias = bias_.get();
    options.scale_b = scale_b_.get();
    return options;
}

template <typename T>
std::function<void()> Workload::blas_form(auto single, auto batched) {
    return [this, single, batched, call = blas_call(layout_, 0)] {
        const Operands& operands = next();
        const auto* a = static_cast<const T*>(operands.a_data);
        const auto* b = static_cast<const T*>(operands.b_data);
        auto* c = static_cast<T*>(operands.c_data);
        check(call.batch == 1 ? single(stream_, BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n,
                                       call.k, 1, a, call.lda, b, call.ldb, 0, c, call.ldc)
                              : batched(stream_, BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n,
                                        call.k, 1, a, call.lda, call.stride_a, b, call.ldb, call.stride_b, 0,
                                        c, call.ldc, call.stride_c, call.batch));
    };
}

std::function<void()> Workload::grouped_form(const std::string& kernel) {
    const Shape& shape = layout_.shape;
    std::vector<bmm_gemm_group> groups;
    for (int64_t i = 0; i < shape.products(); ++i) {
        const BlasCall call = blas_call(layout_, i);
        groups.push_back({call.trans_a, call.trans_b, call.m, call.n, call.k, call.lda, call.ldb, call.ldc, 1,
                          1, 0, 0, 0});
    }
    return [this, &shape, kernel, groups] {
        const PointerArrays arrays = pointer_arrays(next());
        const bmm_matmul_options chosen = options(kernel);
        check(bmm_gemm_grouped_ex(stream_, BMM_ROW_MAJOR, groups.data(), std::ssize(groups), arrays.a,
                                  shape.a_type, arrays.b, shape.b_type, arrays.c, shape.c_type, &chosen));
    };
}

std::function<void()> Workload::libbmm_call(const std::string& kernel) {
    const Shape& shape = layout_.shape;
    if (shape.grouped) return grouped_form(kernel);
    if (shape.is_plain_blas() && kernel.empty() && !shape.invariant &&
        shape.precision == BMM_PRECISION_DEFAULT) {
        if (shape.a_type == BMM_F32) return blas_form<float>(bmm_sgemm, bmm_sgemm_strided_batched);
        if (shape.a_type == BMM_F64) return blas_form<double>(bmm_dgemm, bmm_dgemm_strided_batched);
    }
    return [this, kernel] {
        const Operands& operands = next();
        const bmm_matmul_options chosen = options(kernel);
        check(row_offsets_
                  ? bmm_matmul_ragged(stream_, 1, operands.a.get(), operands.b.get(), 0, operands.c.get(),
                                      row_offsets_.get(), &chosen)
                  : bmm_matmul(stream_, 1, operands.a.get(), operands.b.get(), 0, operands.c.get(), &chosen));
    };
}

bool Workload::tune() {
    if (layout_.shape.has_groups()) return false;
    const bmm_matmul_options chosen = options("");
    check(bmm_matmul_tune(stream_, 1, first().a.get(), first().b.get(), 0, first().c.get(), &chosen));
    return true;
}

}  // namespace bench
