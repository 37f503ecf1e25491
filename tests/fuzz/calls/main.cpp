// Fuzzes sequences of C calls. Valid ones must succeed, accepted products must match the reference, and
// refused calls must write nothing.
#include "options.hpp"
#include "reach.hpp"
#include "steps.hpp"

namespace fuzz {
namespace {

using conformance::Device;

constexpr int kMostSteps = 12;

// Tries hostile options, and goes on with sound ones. Tensors of the earlier context stay in use.
Device draw_device(Session& session) {
    Input& input = session.input;
    const bmm_context_options options{
        .threads = input.usually(input.between(1, 3)),
        .precision = input.enumerated(BMM_PRECISION_DEFAULT, BMM_PRECISION_INT8),
        .batch_invariant = input.enumerated(BMM_INHERIT, BMM_OFF),
        .pointer_checks = input.enumerated(BMM_INHERIT, BMM_OFF),
        .autotune = input.enumerated(input.one_in(8), BMM_INHERIT, BMM_OFF)};
    const conformance::Bytes bytes = resized_struct(
        input, &options, sizeof options, sizeof options - offsetof(bmm_context_options, parallel_for));
    bmm_context* context = nullptr;
    const bool accepted = input.accepts(
        bmm_context_create("cpu", reinterpret_cast<const bmm_context_options*>(bytes.data()), &context));
    require(accepted == (context != nullptr), "only success gives a context");
    bmm_context_release(context);
    session.precision = accepted ? options.precision : BMM_PRECISION_DEFAULT;
    return Device("cpu", accepted ? options : bmm_context_options{.threads = 1});
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace fuzz;
    const std::vector<Device>& devices = Reach::get().devices;
    Input input(data, size);
    Session session{input, &devices[input.between(0, std::ssize(devices) - 1)]};
    std::optional<Device> drawn;
    for (int step = 0; step < kMostSteps && !input.is_spent(); ++step) {
        input.begin_step();
        if (input.one_in(32)) {
            session.device = &drawn.emplace(draw_device(session));
        } else if (!session.tensors.empty() && !input.one_in(4)) {
            input.among({step_new_tensor, step_view, step_write, step_hand_over, step_product_of_held})(
                session);
        } else {
            input.among({step_matmul, step_ragged, step_typed_blas, step_gemm_ex, step_grouped, step_weights,
                         step_weights, step_new_tensor, step_import})(session);
        }
    }
    session.tensors.clear();
    require(session.loan.use_count() == 1, "every import is deleted after its last view");
    return 0;
}
