#include "workload.hpp"

#include <limits>
#include <numeric>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

// Keeps each copy as well aligned as the first.
constexpr int64_t kCopyAlignment = 256;
// Keeps the results normal, as they are for those who need such an alpha.
constexpr double kBoundForTinyAlpha = 1e10;

// Sums of small integers fit an f16 output.
double bound_for(bmm_dtype dtype) {
    return element(dtype).epsilon == 0 ? 8 : 1;
}

std::vector<int64_t> order_of_items(const Shape& shape) {
    std::vector<int64_t> order(shape.products());
    std::iota(order.begin(), order.end(), 0);
    Draw draw(1);
    for (int64_t i = 1; shape.shuffled && i < std::ssize(order); ++i)
        std::swap(order[i], order[draw.uniform(0, i)]);
    return order;
}

}  // namespace

Workload::Workload(Platform& platform, const Shape& shape, uint64_t seed)
    : layout_(shape),
      products_(shape.products()),
      stream_(platform.stream()),
      copies_(platform.copies(layout_.bytes())) {
    Tensor shared;
    const auto allocate = [&](const OperandLayout& operand, Tensor Operands::* view, void* Operands::* data) {
        const bool is_shared = shape.one_buffer || (shape.overlap && view != &Operands::b);
        const OperandLayout& last = is_shared ? layout_.c : operand;
        const int64_t pitch = ((last.start + last.elements) / kCopyAlignment + 1) * kCopyAlignment;
        const int64_t length = pitch * std::ssize(copies_);
        const double bound = shape.tiny_alpha ? kBoundForTinyAlpha : bound_for(operand.dtype);
        Tensor own;
        if (!is_shared) {
            own = view == &Operands::c ? platform.output_vector(operand.dtype, length)
                                       : platform.random_vector(operand.dtype, length, bound, ++seed);
        } else if (!shared) {
            shared = platform.output_vector(operand.dtype, length);
            check(bmm_tensor_fill_uniform(stream_, shared.get(), -bound, bound, ++seed));
        }
        int64_t offset = operand.start + (shape.misaligned ? 1 : 0);
        for (Operands& copy : copies_) {
            copy.*view =
                make_view((is_shared ? shared : own).get(), offset, operand.extents, operand.strides);
            copy.*data = bmm_tensor_data((copy.*view).get());
            offset += pitch;
        }
    };
    allocate(layout_.a, &Operands::a, &Operands::a_data);
    allocate(layout_.b, &Operands::b, &Operands::b_data);
    allocate(layout_.c, &Operands::c, &Operands::c_data);
    if (shape.addend) allocate(layout_.c, &Operands::addend, &Operands::addend_data);
    if (shape.bias) bias_ = platform.random_vector(shape.c_type, shape.n, bound_for(shape.c_type), ++seed);
    const auto allocate_scales = [&](const std::optional<ScaleLayout>& scales) {
        if (!scales) return Tensor();
        return make_view(platform.random_vector(BMM_F32, scales->elements(), 1, ++seed).get(), 0,
                         {scales->rows, scales->columns}, {scales->row_stride, scales->column_stride});
    };
    scale_a_ = allocate_scales(layout_.scale_a);
    scale_b_ = allocate_scales(layout_.scale_b);
    if (shape.is_ragged()) offsets_ = upload_vector(stream_, BMM_I64, layout_.offsets);
    if (shape.grouped || shape.has_pointer_arrays()) prepare_pointer_arrays();
}

void Workload::reset_output() {
    if (layout_.shape.depends_on_c()) {
        const double bound = bound_for(layout_.c.dtype);
        return check(bmm_tensor_fill_uniform(stream_, first().c.get(), -bound, bound, 0));
    }
    const bool is_integer = element(layout_.c.dtype).epsilon == 0;
    const double value =
        is_integer ? std::numeric_limits<int32_t>::max() : std::numeric_limits<double>::quiet_NaN();
    check(bmm_tensor_fill(stream_, first().c.get(), value));
}

void Workload::prepare_pointer_arrays() {
    if (pointer_tables_) return;
    const int64_t count = products_;
    const std::vector<int64_t> order = order_of_items(layout_.shape);
    const auto address = [](void* base, const OperandLayout& operand, const MatrixLayout& matrix) {
        return static_cast<char*>(base) + matrix.offset * element(operand.dtype).bytes;
    };
    std::vector<void*> tables(3 * count * copies_.size());
    for (int64_t i = 0; i < count; ++i) {
        const Product product = layout_.product(order[i]);
        for (size_t copy = 0; copy < copies_.size(); ++copy) {
            void** const table = &tables[3 * count * copy];
            table[i] = address(copies_[copy].a_data, layout_.a, product.a);
            table[count + i] = address(copies_[copy].b_data, layout_.b, product.b);
            table[2 * count + i] = address(copies_[copy].c_data, layout_.c, product.c);
        }
    }
    pointer_tables_ = upload_vector(stream_, BMM_I64, tables);
    for (size_t copy = 0; copy < copies_.size(); ++copy)
        copies_[copy].pointers =
            static_cast<void* const*>(bmm_tensor_data(pointer_tables_.get())) + 3 * count * copy;
}

}  // namespace bench
