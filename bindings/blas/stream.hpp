// BLAS has no handles, so one CPU context serves the whole process.
#pragma once

#include <bmm/bmm.h>

namespace bmm::blas {

bmm_stream* open_stream() noexcept;

inline bmm_stream* stream() noexcept {
    static bmm_stream* const only = open_stream();
    return only;
}

}  // namespace bmm::blas
