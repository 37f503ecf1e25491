// Steps that call bmm_matmul, bmm_matmul_tune and bmm_matmul_ragged.
#include <algorithm>

#include "claim.hpp"
#include "steps.hpp"

namespace fuzz {
namespace {

using namespace conformance;

Shape draw_batch(Input& input) {
    Shape batch(input.one_in(16) ? input.between(0, BMM_MAX_RANK - 1) : input.between(0, 3));
    for (int64_t& extent : batch)
        extent = input.extent(batch.size() > 3 ? input.among({1, 1, 1, 2})
                                               : input.among({1, 2, 2, 3, 3, 4, 5, 0}));
    return batch;
}

// The three tensors of a call. One that the library would not wrap is null.
struct Wrapped {
    Wrapped(const Session& session, const Operand& of_a, const Operand& of_b, const Operand& of_c)
        : a(of_a.wrap(session.input, session.device->context())),
          b(of_b.wrap(session.input, session.device->context())),
          c(of_c.wrap(session.input, session.device->context())) {
        if (!a || !b || !c) session.input.demand_failure();
    }

    Tensor a, b, c;
};

}  // namespace

void step_matmul(Session& session) {
    Input& input = session.input;
    input.perhaps_go_dry();
    const Types types = draw_types(input);
    const int64_t m = input.size(), n = input.size(), k = input.size();
    const bool has_rows = !input.one_in(8), has_columns = !input.one_in(8), reduces = input.one_in(4);
    const Shape batch = draw_batch(input);
    Shape output = reduces ? thinned(input, batch) : batch;
    if (has_rows) output.push_back(m);
    if (has_columns) output.push_back(n);
    const Shape of_a = has_rows ? joined(thinned(input, batch), {m, k}) : Shape{k};
    const Shape of_b = has_columns ? joined(thinned(input, batch), {k, n}) : Shape{k};

    const Operand a = draw_operand(input, types.a, of_a, true), b = draw_operand(input, types.b, of_b, true),
                  c = draw_operand(input, types.c, output, false);
    const Frame frame{types, output, has_rows ? of_a : Shape{1, k}, has_columns ? of_b : Shape{k, 1}};
    const Options options(input, *session.device, frame, reduces ? BMM_REDUCE_BATCH : 0);
    const Wrapped tensors(session, a, b, c);
    const double alpha = input.scalar(), beta = input.scalar();
    const Claim claim{a, b, c, options, {alpha, options.fields.alpha_imag}, {beta, options.fields.beta_imag}};
    bmm_stream* const stream = session.stream();
    if (!input.is_dry() && input.strays()) {
        input.accepts(bmm_matmul_tune(stream, alpha, tensors.a.get(), tensors.b.get(), beta, tensors.c.get(),
                                      options.pointer()));
        require(c.is_unchanged(), "tuning leaves c untouched");
    }
    const bmm_status status =
        bmm_matmul(stream, alpha, tensors.a.get(), tensors.b.get(), beta, tensors.c.get(), options.pointer());
    check_claim(*session.device, claim, input.accepts(status));
}

void step_ragged(Session& session) {
    Input& input = session.input;
    input.perhaps_go_dry();
    const Types types = draw_types(input);
    const int64_t m = input.size(), n = input.size(), k = input.size(),
                  groups = input.usually(input.between(0, 5));
    const int64_t cut = input.between(0, 2);
    const auto shape = [&](int64_t grouped_if, const Shape& matrix) {
        return cut == grouped_if ? joined({groups}, matrix) : matrix;
    };
    const Operand a = draw_operand(input, types.a, shape(1, {m, k}), true),
                  b = draw_operand(input, types.b, shape(0, {k, n}), true),
                  c = draw_operand(input, types.c, shape(2, {m, n}), false);
    Operand offsets = draw_operand(input, input.type(input.among<bmm_dtype>({BMM_I32, BMM_I64})),
                                   {wrapping_sum(groups, 1)}, true);
    Numbers ends(offsets.initial_values().size());
    int64_t end = -1;
    for (Number& value : ends) value = static_cast<double>(input.usually(end += input.between(0, 6)));
    offsets.assign(ends);

    const Options options(input, *session.device, {types, {groups, m, n}, {groups, m, k}, {groups, k, n}}, 0);
    const Wrapped tensors(session, a, b, c);
    const double alpha = input.scalar(), beta = input.scalar();
    Claim claim{a, b, c, options, {alpha, options.fields.alpha_imag}, {beta, options.fields.beta_imag}};
    claim.form = std::array{Form::kRaggedM, Form::kRaggedN, Form::kRaggedK}[cut];
    for (const Number value : offsets.initial_values())
        claim.offsets.push_back(static_cast<int64_t>(std::clamp(value.real(), -1e9, 1e9)));
    const Tensor offsets_tensor = offsets.wrap(input, session.device->context());
    const bmm_status status =
        bmm_matmul_ragged(session.stream(), alpha, tensors.a.get(), tensors.b.get(), beta, tensors.c.get(),
                          offsets_tensor.get(), options.pointer());
    check_claim(*session.device, claim, input.accepts(status));
}

}  // namespace fuzz
