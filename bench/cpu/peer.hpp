// A CPU peer: a library, and each way that it has of doing a strided batch.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cpu/team.hpp"
#include "workload.hpp"

namespace bench {

// Plain data, sent to the peer's process. The operands are in memory that both processes map at one address.
struct Job {
    BlasCall call;
    bool is_plain_blas;  // otherwise only the extents below mean anything
    char *a, *b, *c;
    int64_t a_bytes, b_bytes, c_bytes;
};

class Peer {
public:
    virtual ~Peer() = default;
    virtual std::string version() = 0;
    virtual std::vector<Method> methods(const Job& job) = 0;
    // Only the ceilings' peer has these: the rate of multiply-adds in f32, in FLOP/s.
    virtual double peak_flops() { return 0; }
};

// Either the library runs on `own_threads`, or it runs on one and `team` spreads the batch.
struct PeerSetup {
    std::string folder;  // empty, or ending in a slash
    int64_t own_threads;
    Team& team;
};

// These throw a Refusal if the library is absent.
std::unique_ptr<Peer> load_openblas(const PeerSetup& setup);
std::unique_ptr<Peer> load_mkl(const PeerSetup& setup);
std::unique_ptr<Peer> load_libxsmm(const PeerSetup& setup);
std::unique_ptr<Peer> load_ceilings(const PeerSetup& setup);

// Calls body(a, b, c) on each product of the job, spread over the team.
template <typename T>
void for_each_product(Team& team, const Job& job, const auto& body) {
    team.spread(job.call.batch, [&](int64_t begin, int64_t end) {
        const BlasCall& call = job.call;
        const T* a = reinterpret_cast<const T*>(job.a) + begin * call.stride_a;
        const T* b = reinterpret_cast<const T*>(job.b) + begin * call.stride_b;
        T* c = reinterpret_cast<T*>(job.c) + begin * call.stride_c;
        for (int64_t i = begin; i < end; ++i, a += call.stride_a, b += call.stride_b, c += call.stride_c) {
            body(a, b, c);
        }
    });
}

}  // namespace bench
