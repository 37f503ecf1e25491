#include "runtime/scale_types.hpp"

namespace bmm {

std::vector<TemporaryView> convert_scales(bmm_stream& stream, Problem& problem) {
    std::vector<TemporaryView> copies;
    if (stream.context->ordinal == Device::kCpu || problem.is_empty()) return copies;
    const bool keeps_f64 = problem.a().type == BMM_F64 || problem.a().type == BMM_C128;
    for (const Role role : {kScaleA, kScaleB, kScaleC}) {
        const bmm_dtype type = problem.operand[role].type;
        if (!problem.has(role) || type == BMM_F32 || (type == BMM_F64 && keeps_f64)) continue;
        if (!is_read(problem, role)) {
            problem.operand[role].type = BMM_F32;
            continue;
        }
        const View source = view_of(problem, role);
        View like = source;
        like.type = BMM_F32;
        const View& copy = copies.emplace_back(*stream.queue, like).view();
        stream.queue->run(copy_operation(copy, source));
        replace_operand(problem, role, copy);
    }
    return copies;
}

}  // namespace bmm
