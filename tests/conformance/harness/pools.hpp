// Encoded elements to draw operands from, which is several times quicker than encoding each.
#pragma once

#include "harness/device.hpp"

namespace conformance {

enum class Spread { kSmallIntegers, kWhole, kScales, kExactScales };

// The same 4096 elements on every call.
const Bytes& pool_of(bmm_dtype type, Spread spread);

}  // namespace conformance
