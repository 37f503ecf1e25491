// One batch over several processes: rank 0 scatters A and broadcasts the shared B, each rank multiplies its
// share on a GPU of its own (or on the CPU), and rank 0 gathers C and checks it.
// Usage: mpirun -n RANKS sharded
#include <mpi.h>

#include <bmm/bmm.hpp>
#include <iostream>
#include <random>

namespace {

constexpr int kBatch = 37, kM = 24, kN = 20, kK = 32;
using Floats = std::vector<float>;

// The ranks on one host take its GPUs in turn.
std::string choose_device() {
    MPI_Comm host = MPI_COMM_NULL;
    int local_rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    const std::vector<std::string> devices = bmm::devices();
    const size_t gpus = devices.size() - 1;
    return gpus == 0 ? "cpu" : devices[1 + local_rank % gpus];
}

// Each rank's elements of a batch of matrices. The batch need not divide evenly.
struct Shards {
    std::vector<int> counts, starts;

    Shards(int ranks, int matrix_size) {
        for (int rank = 0; rank < ranks; ++rank) {
            starts.push_back(rank * kBatch / ranks * matrix_size);
            counts.push_back((rank + 1) * kBatch / ranks * matrix_size - starts.back());
        }
    }
};

// Their products are exact on every device.
Floats small_integers(size_t count, unsigned seed) {
    std::minstd_rand random(seed);
    Floats values(count);
    for (float& value : values) value = static_cast<float>(random() % 17) - 8;
    return values;
}

Floats multiply(const Floats& a_values, const Floats& b_values, int rank) {
    const bmm::Stream stream = bmm::Context(choose_device()).default_stream();
    const int64_t share = std::ssize(a_values) / (kM * kK);
    const bmm::Tensor<float> a(stream, {share, kM, kK}, a_values), b(stream, {kK, kN}, b_values);
    const bmm::Tensor<float> c(stream, {share, kM, kN});
    bmm::matmul(stream, a, b, c);
    std::cout << "rank " << rank << ": " << share << " products on " << c.device() << '\n';
    return c.download(stream);
}

bool is_product(const Floats& a, const Floats& b, const Floats& c) {
    Floats expected(c.size());
    for (int row = 0; row < kBatch * kM; ++row) {
        for (int i = 0; i < kK; ++i) {
            for (int j = 0; j < kN; ++j) expected[row * kN + j] += a[row * kK + i] * b[i * kN + j];
        }
    }
    return c == expected;
}

bool run() {
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const bool is_root = rank == 0;
    const Floats a = is_root ? small_integers(kBatch * kM * kK, 1) : Floats();
    Floats b = is_root ? small_integers(kK * kN, 2) : Floats(kK * kN);
    Floats c(is_root ? kBatch * kM * kN : 0);

    const Shards inputs(ranks, kM * kK), outputs(ranks, kM * kN);
    Floats own_a(inputs.counts[rank]);
    MPI_Bcast(b.data(), kK * kN, MPI_FLOAT, 0, MPI_COMM_WORLD);
    MPI_Scatterv(a.data(), inputs.counts.data(), inputs.starts.data(), MPI_FLOAT, own_a.data(),
                 inputs.counts[rank], MPI_FLOAT, 0, MPI_COMM_WORLD);
    const Floats own_c = multiply(own_a, b, rank);
    MPI_Gatherv(own_c.data(), outputs.counts[rank], MPI_FLOAT, c.data(), outputs.counts.data(),
                outputs.starts.data(), MPI_FLOAT, 0, MPI_COMM_WORLD);

    if (!is_root) return true;
    const bool is_right = is_product(a, b, c);
    std::cout << kBatch << " products over " << ranks << " ranks: " << (is_right ? "right" : "WRONG") << '\n';
    return is_right;
}

}  // namespace

int main(int argc, char** argv) {
    // libbmm's threads never call MPI. A failed MPI call ends the job by default.
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    try {
        const bool is_right = run();
        MPI_Finalize();
        return is_right ? 0 : 1;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return MPI_Abort(MPI_COMM_WORLD, 1);  // or the other ranks would wait for this one
    }
}
