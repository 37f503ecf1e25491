#include "runtime/call_cache.hpp"

#include <algorithm>

#include "runtime/scalars.hpp"

namespace bmm {

void CallCache::add(bmm_stream& stream, const CallKey& key, const CallOperands& operands,
                    const Problem& described) {
    // A gemv's backward vector does not start at the address that was given.
    if (described.is_empty() || !described.reads_inputs() || described.b().data != operands.b ||
        described.c().data != operands.c)
        return;
    CallCache* const cache = PerThread<CallCache>::get();
    if (cache == nullptr) return;
    bmm_context& context = *stream.context;
    Slot& slot = cache->slot_for(key);
    slot.epoch = 0;
    slot.product.set_problem(described);
    // Of all that chooses a CPU's kernel, only tuning looks at addresses.
    slot.product.set_launcher(*context.device,
                              context.dispatcher.choose(slot.product.problem(), *stream.queue),
                              !context.dispatcher.tuning().is_empty());
    std::ranges::copy(key.words, slot.words);
    // The caller's loop may run another product on this thread, which would change the slot while it is in
    // use. A routine never reaches the loop.
    if (!context.has_callers_loop || slot.product.has_routine()) slot.epoch = key.epoch;
    slot.patience = kPatience;
}

bool CallCache::Slot::change_scalars(const bmm_context& context, Complex<double> alpha,
                                     Complex<double> beta) {
    const Problem& problem = product.problem();
    const auto is_zero = [](Complex<double> scalar) { return scalar.re == 0 && scalar.im == 0; };
    if (is_extreme(alpha.re) || is_extreme(alpha.im) || is_extreme(beta.re) || is_extreme(beta.im) ||
        is_zero(alpha) || is_zero(beta) != is_zero(problem.beta) || problem.c().type == BMM_I32)
        return false;
    product.set_scalars(*context.device, alpha, beta);
    return true;
}

}  // namespace bmm
