// Which of a shape's words go together.
#include "shapes/element.hpp"
#include "shapes/shape.hpp"
#include "shapes/text.hpp"

namespace bench {
namespace {

constexpr int64_t kMaxGroups = 1 << 20;

void check_one_buffer(const Shape& shape) {
    if (shape.b_type != shape.a_type || shape.c_type != shape.a_type)
        refuse("one-buffer needs one type for A, B and C");
    const double side = std::max({shape.m, shape.n, shape.k});
    if (side * side * shape.products() > kMaxElements)
        refuse("one-buffer would need more than 2^40 elements");
}

void check_plain_forms(const Shape& shape) {
    if (!shape.overlap && !shape.tiny_alpha) return;
    if (shape.has_groups() || shape.has_pointer_arrays() || shape.has_epilogue() || shape.one_buffer)
        refuse("overlap and tiny-alpha take no groups, pointer arrays, epilogue or one-buffer");
    if (shape.b_type != shape.a_type || shape.c_type != shape.a_type)
        refuse("overlap and tiny-alpha need one type for A, B and C");
    if (shape.tiny_alpha && shape.a_type != BMM_F32) refuse("tiny-alpha needs f32");
    // Otherwise C's first element would depend on itself, and grow or shrink from call to call.
    if (shape.overlap && shape.m == 1) refuse("overlap needs an M of at least 2");
}

void check_epilogue(const Shape& shape) {
    if (shape.bias_c && shape.bias) refuse("'bias-c' contradicts 'bias'");
    if (shape.addend_c && shape.addend) refuse("'addend-c' contradicts 'addend'");
    if (shape.addend && (shape.has_pointer_arrays() || shape.one_buffer))
        refuse("addend takes no pointers, shuffled or one-buffer");
    if (shape.scale_32 &&
        (!is_8_bit(shape.b_type) || shape.scale_b || shape.scale_tensor || shape.scale_block))
        refuse("scale-32 needs an 8-bit B with no other scale");
    if (!shape.scale_tensor && !shape.scale_block) return;
    if (shape.scale_a || shape.scale_b || shape.scale_tensor == shape.scale_block)
        refuse("scale-tensor and scale-block take no other scales");
    if (!is_8_bit(shape.a_type) && !is_8_bit(shape.b_type))
        refuse("scale-tensor and scale-block need an 8-bit input");
}

void check_strides(const Shape& shape) {
    const bool has_inner = shape.inner_a || shape.inner_b || shape.inner_c;
    if ((has_inner || shape.reduce) && shape.batch.empty())
        refuse("inner-a, inner-b, inner-c and reduce need a batch");
    if ((shape.inner_a && shape.share_a) || (shape.inner_b && shape.share_b) ||
        (shape.inner_c && shape.reduce))
        refuse("an operand that is shared or summed into has no last batch dimension to put innermost");
    if (shape.reduce && shape.share_a && shape.share_b)
        refuse("reduce has nothing to sum with both share-a and share-b");
    if (shape.interleave_c &&
        (shape.inner_c || shape.spaced_c || shape.trans_c || shape.padded || shape.reduce))
        refuse("interleave-c takes no inner-c, spaced-c, trans-c, padded or reduce");
    if ((has_inner || shape.reduce) && shape.has_groups())
        refuse("groups take no inner-a, inner-b, inner-c or reduce");
    if (shape.padded && shape.grouped) refuse("'padded' contradicts 'grouped'");
    if ((shape.needs_tensors() || shape.padded) && (shape.shares_storage() || shape.tiny_alpha))
        refuse("one-buffer, overlap and tiny-alpha take only the usual strides and a plain product");
    if (shape.needs_tensors() && (shape.has_pointer_arrays() || shape.grouped)) {
        refuse(
            "pointers, shuffled and grouped take no trans-c, inner or spaced operand, reduce, zero-alpha, "
            "ragged-k, packed or copy");
    }
}

void check_other_calls(const Shape& shape) {
    if (shape.packed && (shape.scale_block || shape.ragged_k || element(shape.b_type).bytes > 4))
        refuse("packed takes no scale-block or ragged-k, and no B that is wider than f32");
    if (shape.ragged_k && (shape.ragged || shape.skewed)) refuse("ragged-k takes no ragged or skewed");
    if (shape.even && (!shape.has_groups() || shape.skewed)) refuse("even needs ragged, ragged-k or grouped");
    if (!shape.copy) return;
    if (shape.k != shape.n) refuse("copy needs a K that equals N, but they are {} and {}", shape.k, shape.n);
    if (shape.has_epilogue() || shape.has_groups() || shape.reduce || shape.zero_alpha || shape.packed ||
        shape.plan)
        refuse("copy takes no epilogue, groups, reduce, zero-alpha, packed or plan");
}

}  // namespace

void check_combination(const Shape& shape) {
    const bool rearranged = shape.share_a || shape.share_b || shape.interleave_c;
    if (rearranged && shape.batch.empty()) refuse("share-a, share-b and interleave-c need a batch");
    check_epilogue(shape);
    check_plain_forms(shape);
    check_strides(shape);
    check_other_calls(shape);
    if (shape.plan && !shape.can_be_planned()) refuse("plan takes no groups, pointer arrays or tensors");
    if (shape.has_pointer_arrays() && (shape.has_groups() || shape.reads_c() || shape.tensors))
        refuse("pointers and shuffled take no ragged, skewed, grouped, bias-c, addend-c or tensors");
    if (shape.one_buffer && (rearranged || shape.has_groups()))
        refuse("one-buffer takes no share-a, share-b, interleave-c, ragged, skewed or grouped");
    if (shape.one_buffer) check_one_buffer(shape);
    if (!shape.has_groups()) return;
    if (shape.batch.size() != 1 || shape.batch[0] > kMaxGroups) {
        refuse("ragged, skewed and grouped need one batch size, of at most {}", kMaxGroups);
    }
    if (rearranged || (shape.grouped && (shape.is_ragged() || shape.has_epilogue() || shape.tensors))) {
        refuse(
            "groups cannot be shared or interleaved, and grouped takes no ragged, skewed, tensors, bias, "
            "addend, activation or scale");
    }
}

}  // namespace bench
