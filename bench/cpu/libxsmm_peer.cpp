// LIBXSMM 1.x: a generated kernel, looked up once for each batch. It is column-major, so A and B change
// places; and it cannot transpose its first operand, so its own transposing copy does that.
#include <cstdint>
#include <type_traits>

#include "cpu/peer.hpp"
#include "shared_library.hpp"

namespace bench {
namespace {

constexpr int kTransposeSecond = 2;  // LIBXSMM_GEMM_FLAG_TRANS_B
constexpr int kNoPrefetch = 0;
constexpr int kAutomaticPrefetch = -1;
// Its kernels have no cache blocking, so past this they only make the benchmark slow.
constexpr double kMaxTerms = 512.0 * 512 * 512;

class LibxsmmPeer : public Peer {
public:
    explicit LibxsmmPeer(const PeerSetup& setup)
        : library_(setup.folder + "libxsmm.so.1"), team_(setup.team) {
        library_.get<void()>("libxsmm_init")();
    }

    std::string version() override {
        return std::string("1.x, for ") + library_.get<const char*()>("libxsmm_get_target_arch")();
    }

    std::vector<Method> methods(const Job& job) override {
        const BlasCall& call = job.call;
        std::vector<Method> methods;
        if (!job.is_plain_blas || static_cast<double>(call.m * call.n) * call.k > kMaxTerms) return methods;
        for (const int prefetch : {kNoPrefetch, kAutomaticPrefetch}) {
            if (prefetch != kNoPrefetch && call.batch == 1) break;
            if (call.dtype == BMM_F32) add<float>(job, "libxsmm_smmdispatch", prefetch, methods);
            if (call.dtype == BMM_F64) add<double>(job, "libxsmm_dmmdispatch", prefetch, methods);
        }
        return methods;
    }

private:
    template <typename T>
    void add(const Job& job, const std::string& name, int prefetch, std::vector<Method>& methods) {
        // The last three arguments are the next product's operands, which are only prefetched.
        using Kernel = void(const T*, const T*, T*, const T*, const T*, const T*);
        using Dispatch = Kernel*(int, int, int, const int*, const int*, const int*, const T*, const T*,
                                 const int*, const int*);
        using Transpose = void(void*, const void*, unsigned, int, int, int, int);

        const bool copy_b = job.call.trans_b == BMM_TRANS;
        const auto look_up = [call = job.call, copy_b, prefetch, dispatch = library_.get<Dispatch>(name)] {
            const int lda = call.lda, ldb = copy_b ? call.n : call.ldb, ldc = call.ldc;
            const int flags = call.trans_a == BMM_TRANS ? kTransposeSecond : 0;
            const T one = 1, zero = 0;
            return dispatch(call.n, call.m, call.k, &ldb, &lda, &ldc, &one, &zero, &flags, &prefetch);
        };
        if (look_up() == nullptr) return;

        const std::string label = name + (prefetch == kNoPrefetch ? "" : ", prefetching");
        if (!copy_b) {
            methods.push_back(
                {label, [this, job, look_up] {
                     for_each_product<T>(
                         team_, job, [&call = job.call, kernel = look_up()](const T* a, const T* b, T* c) {
                             kernel(b, a, c, b + call.stride_b, a + call.stride_a, c + call.stride_c);
                         });
                 }});
            return;
        }
        auto* transpose = library_.get<Transpose>("libxsmm_otrans");
        methods.push_back(
            {label + ", after libxsmm_otrans", [this, job, look_up, transpose] {
                 for_each_product<T>(
                     team_, job, [&, &call = job.call, kernel = look_up()](const T* a, const T* b, T* c) {
                         T* copy = scratch<T>(call.k * call.n);
                         transpose(copy, b, sizeof(T), call.k, call.n, call.ldb, call.n);
                         kernel(copy, a, c, b + call.stride_b, a + call.stride_a, c + call.stride_c);
                     });
             }});
    }

    template <typename T>
    static T* scratch(int64_t elements) {
        struct alignas(64) CacheLine {
            T values[64 / sizeof(T)];
        };
        thread_local std::vector<CacheLine> lines;
        const size_t needed = elements * sizeof(T) / sizeof(CacheLine) + 1;
        if (lines.size() < needed) lines.resize(needed);
        return lines.front().values;
    }

    SharedLibrary library_;
    Team& team_;
};

}  // namespace

std::unique_ptr<Peer> load_libxsmm(const PeerSetup& setup) {
    return std::make_unique<LibxsmmPeer>(setup);
}

}  // namespace bench
