// Restates a described problem as one that any kernel gets right, and holds the copies that this takes.
#pragma once

#include "runtime/scalars.hpp"
#include "runtime/scale_types.hpp"

namespace bmm {

struct Safeguards {
    Safeguards(bmm_stream& stream, Problem& problem, OperandNames& names)
        : scaled(fit_scalars(stream, problem)),
          converted(convert_scales(stream, problem)),
          separation(problem, *stream.queue, stream.context->ordinal == Device::kCpu, names) {}

    std::vector<TemporaryView> scaled, converted;
    Separation separation;
};

}  // namespace bmm
