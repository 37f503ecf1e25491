#include "layers/limits.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string>

#include "cpu/child_process.hpp"
#include "cpu/processor.hpp"
#include "cpu/team.hpp"
#include "layers/bytes.hpp"
#include "race.hpp"

namespace bench::layers {
namespace {

constexpr int64_t kDotSteps = 200'000;

// One word of each line is enough to fetch it, and several streams keep more fetches in flight than one.
template <int64_t kStreams>
void read_lines(const uint8_t* data, int64_t bytes) {
    constexpr int64_t kAhead = 1024;
    const int64_t length = bytes / kStreams / Bytes::kLine * Bytes::kLine;
    for (int64_t at = 0; at < length; at += Bytes::kLine) {
#pragma GCC unroll 8
        for (int64_t stream = 0; stream < kStreams; ++stream) {
            __builtin_prefetch(data + stream * length + std::min(at + kAhead, length));
            static_cast<void>(*static_cast<const volatile uint8_t*>(data + stream * length + at));
        }
    }
}

// These give the operations done.
using DotLoop = double (*)();

#if defined(__x86_64__)
constexpr int kChains = 12;

[[gnu::target("avx512f,avx512vnni")]] double dot_avx512() {
    using Vector [[gnu::vector_size(64)]] = int32_t;
    Vector sums[kChains] = {};
    const Vector factor = Vector{} + 0x01020304;
    for (int64_t step = 0; step < kDotSteps; ++step) {
#pragma GCC unroll 12
        for (Vector& sum : sums) asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(factor));
    }
    return 2.0 * kDotSteps * sizeof sums;
}

[[gnu::target("avx2")]] double dot_avx() {
    using Vector [[gnu::vector_size(32)]] = int32_t;
    Vector sums[kChains] = {};
    const Vector factor = Vector{} + 0x01020304;
    for (int64_t step = 0; step < kDotSteps; ++step) {
#pragma GCC unroll 12
        for (Vector& sum : sums) asm volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(factor));
    }
    return 2.0 * kDotSteps * sizeof sums;
}
#endif

DotLoop widest_dot() {
#if defined(__x86_64__)
    if (processor_has("avx512_vnni")) return dot_avx512;
    if (processor_has("avx_vnni")) return dot_avx;
#endif
    return nullptr;
}

double best_seconds(int64_t rounds, const Team& team, const auto& call) {
    double best = std::numeric_limits<double>::infinity();
    for (int64_t round = 0; round < rounds; ++round)
        best = std::min(best, time_on_host({.round = round}, team.threads(), call));
    return best;
}

double read_rate(Team& team, int64_t bytes) {
    const Bytes memory(bytes);
    constexpr uintptr_t kPage = 1 << 16;
    madvise(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(memory.data()) / kPage * kPage + kPage),
            std::max<int64_t>(bytes - kPage, 0), MADV_HUGEPAGE);
    team.spread(bytes,
                [&](int64_t begin, int64_t end) { std::memset(memory.data() + begin, 1, end - begin); });
    double rate = 0;
    for (auto* read : {read_lines<1>, read_lines<4>, read_lines<8>}) {
        const auto part = [&](int64_t begin, int64_t end) { read(memory.data() + begin, end - begin); };
        rate = std::max(rate, bytes / best_seconds(6, team, [&] { team.spread(bytes, part); }));
    }
    return rate;
}

double byte_dot_rate(Team& team) {
    const DotLoop dot = widest_dot();
    if (dot == nullptr) return 0;
    const auto on_all = [&] { team.spread(team.threads(), [&](int64_t, int64_t) { dot(); }); };
    return dot() * team.threads() / best_seconds(60, team, on_all);
}

// A team's threads never stop, so it lives only in a child.
double measure_with_team(int64_t threads, const std::function<double(Team&)>& measure) {
    std::optional<Team> team;
    ChildProcess child(
        threads, std::function([&](const char&) { return Answer{measure(team.emplace(threads)), ""}; }));
    return child.ask('?').number;
}

}  // namespace

int64_t last_level_cache_bytes() {
    constexpr int64_t kIfUnknown = 32 << 20;
    int64_t largest = 0;
    for (int index = 0;; ++index) {
        std::ifstream size("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size");
        int64_t kibibytes = 0;
        if (!(size >> kibibytes)) return largest > 0 ? largest : kIfUnknown;
        largest = std::max(largest, kibibytes << 10);
    }
}

double measure_read_rate(int64_t threads, int64_t bytes) {
    return measure_with_team(threads, [&](Team& team) { return read_rate(team, bytes); });
}

double measure_byte_dot_rate(int64_t threads) {
    return measure_with_team(threads, byte_dot_rate);
}

}  // namespace bench::layers
