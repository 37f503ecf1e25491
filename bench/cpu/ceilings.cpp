// What no product can beat on this CPU: bare multiply-adds, and merely reading A and B and writing C.
#include <algorithm>
#include <cstring>

#include "cpu/peer.hpp"
#include "cpu/processor.hpp"

namespace bench {
namespace {

// Enough independent sums to fill the pipelines (latency 4, on up to 4 pipes), within the registers.
template <int kBytes>
constexpr int kChains = kBytes == 32 ? 12 : 16;
constexpr int64_t kSteps = 100'000;

template <int kBytes>
struct Simd {
    using Floats [[gnu::vector_size(kBytes)]] = float;
    using Words [[gnu::vector_size(kBytes)]] = uint64_t;
};

// Returns the operations done.
template <int kBytes>
[[gnu::always_inline]] inline double multiply_add() {
    using Floats = typename Simd<kBytes>::Floats;
    volatile float opaque = 0.5F;
    const Floats factor = Floats{} + opaque;
    Floats sums[kChains<kBytes>];
    for (Floats& sum : sums) sum = Floats{} + opaque;
    for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 16
        for (Floats& sum : sums) sum = sum * factor + factor;
    }
    for (const Floats& sum : sums) opaque = sum[0] + sum[kBytes / sizeof(float) - 1];
    return 2.0 * kSteps * kChains<kBytes> * kBytes / sizeof(float);
}

constexpr int64_t kBlock = 128;

int64_t blocks_of(const Job& job) {
    return std::max({job.a_bytes, job.b_bytes, job.c_bytes}) / kBlock;
}

// Walks the three operands together, as a batch of products does. `begin` and `end` count blocks of the
// largest.
template <int kBytes>
[[gnu::always_inline]] inline void move(const Job& job, int64_t begin, int64_t end) {
    using Words = typename Simd<kBytes>::Words;
    constexpr int64_t kBlocksPerTurn = 8;
    const auto blocks = static_cast<double>(blocks_of(job));
    char* const bases[] = {job.a, job.b, job.c};
    const double rates[] = {job.a_bytes / blocks, job.b_bytes / blocks, job.c_bytes / blocks};
    int64_t done[3];
    for (int i = 0; i < 3; ++i) done[i] = static_cast<int64_t>(rates[i] * begin) / kBlock * kBlock;
    Words seen[kBlock / kBytes] = {};
    while (begin < end) {
        begin = std::min(begin + kBlocksPerTurn, end);
#pragma GCC unroll 3
        for (int i = 0; i < 3; ++i) {
            for (const auto stop = static_cast<int64_t>(rates[i] * begin); done[i] + kBlock <= stop;
                 done[i] += kBlock) {
#pragma GCC unroll 8
                for (int part = 0; part < kBlock / kBytes; ++part) {
                    char* place = bases[i] + done[i] + part * kBytes;
                    Words words = seen[part];
                    if (i == 2) {
                        std::memcpy(place, &words, kBytes);
                    } else {
                        std::memcpy(&words, place, kBytes);
                        seen[part] ^= words;
                    }
                }
            }
        }
    }
}

struct Loops {
    const char* name;
    double (*multiply_add)();
    void (*move)(const Job&, int64_t, int64_t);
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double multiply_add_avx512() {
    return multiply_add<64>();
}
[[gnu::target("avx512f")]] void move_avx512(const Job& job, int64_t begin, int64_t end) {
    move<64>(job, begin, end);
}
[[gnu::target("avx2,fma")]] double multiply_add_avx2() {
    return multiply_add<32>();
}
[[gnu::target("avx2,fma")]] void move_avx2(const Job& job, int64_t begin, int64_t end) {
    move<32>(job, begin, end);
}
#endif

Loops widest_loops() {
#if defined(__x86_64__)
    if (processor_has("avx512f")) return {"AVX-512", multiply_add_avx512, move_avx512};
    if (processor_has("avx2") && processor_has("fma")) return {"AVX2", multiply_add_avx2, move_avx2};
#endif
    return {"128-bit vectors", multiply_add<16>, move<16>};
}

class Ceilings : public Peer {
public:
    explicit Ceilings(Team& team) : team_(team) {}

    std::string version() override { return loops_.name; }

    std::vector<Method> methods(const Job& job) override {
        const int64_t blocks = blocks_of(job);
        if (blocks == 0) return {};
        return {{loops_.name, [this, job, blocks] {
                     team_.spread(blocks, [&](int64_t begin, int64_t end) { loops_.move(job, begin, end); });
                 }}};
    }

    double peak_flops() override {
        const double flops = loops_.multiply_add() * team_.threads();
        double best = 0;
        for (int round = 0; round < 200; ++round) {
            const double seconds = time_on_host({.round = round}, team_.threads(), [&] {
                team_.spread(team_.threads(), [&](int64_t, int64_t) { loops_.multiply_add(); });
            });
            best = std::max(best, flops / seconds);
        }
        return best;
    }

private:
    Team& team_;
    Loops loops_ = widest_loops();
};

}  // namespace

std::unique_ptr<Peer> load_ceilings(const PeerSetup& setup) {
    return std::make_unique<Ceilings>(setup.team);
}

}  // namespace bench
