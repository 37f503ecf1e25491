#include "harness/pools.hpp"

#include <map>
#include <mutex>

namespace conformance {
namespace {

double sample(Random& random, bmm_dtype type, Spread spread) {
    const bool is_unsigned = type == BMM_U8 || type == BMM_F8E8M0;
    const double negative = is_unsigned ? 1 : -1;
    switch (spread) {
        case Spread::kSmallIntegers: return static_cast<double>(random.between(is_unsigned ? 0 : -3, 3));
        case Spread::kScales: return random.uniform(0.25, 2) * (random.one_in(4) ? negative : 1);
        case Spread::kExactScales: return random.among({0.5, 1.0, 1.5, 2.0, negative});
        default:
            if (!is_integer(type)) return random.uniform(-1, 1);
            return static_cast<double>(random.between(-128, 127) + (is_unsigned ? 128 : 0));
    }
}

}  // namespace

const Bytes& pool_of(bmm_dtype type, Spread spread) {
    static std::mutex mutex;
    static std::map<std::pair<bmm_dtype, Spread>, Bytes> pools;
    const std::lock_guard lock(mutex);
    Bytes& pool = pools[{type, spread}];
    if (!pool.empty()) return pool;
    pool.resize(4096 * size_of(type));
    Random random(type);
    for (size_t at = 0; at < pool.size(); at += size_of(type)) {
        const double real = sample(random, type, spread);
        encode(type, {real, sample(random, type, spread)}, &pool[at]);
    }
    return pool;
}

}  // namespace conformance
