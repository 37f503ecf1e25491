// libbmm for C++20: owning handles, typed tensors and exceptions, inline over the C ABI of <bmm/bmm.h>.
// That header states each call's rules; these say only what differs.
#pragma once

#include <bmm/cpp/blas.hpp>
#include <bmm/cpp/context.hpp>
#include <bmm/cpp/library.hpp>
#include <bmm/cpp/matmul.hpp>
#include <bmm/cpp/plans.hpp>
#include <bmm/cpp/tensor.hpp>
#include <bmm/cpp/types.hpp>
#include <bmm/cpp/weights.hpp>
