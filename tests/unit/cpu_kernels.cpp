// Every kernel of every instruction set, with caches so small that modest products reach each level of
// blocking and prefetching. The conformance suite covers the options; here the operands end at unreadable
// pages, and hold small integers, so that every order of summation gives exactly the same result.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "core/backend/elementwise.hpp"
#include "cpu/table.hpp"
#include "cpu_machines.hpp"
#include "cpu_sets.hpp"
#include "problems.hpp"
#include "runtime/environment.hpp"

namespace bmm::cpu {
namespace {

using Random = std::mt19937_64;

int64_t log_uniform(Random& random, int64_t most) {
    return static_cast<int64_t>(
        std::pow(static_cast<double>(most + 1), static_cast<double>(random() % 1000) / 1000));
}

// A batch of matrices that touches an unreadable page at one end.
class Matrices {
public:
    Matrices(Random& random, bmm_dtype type, int64_t batch, int64_t rows, int64_t columns, bool by_columns)
        : values(batch * rows * columns) {
        const size_t page = sysconf(_SC_PAGESIZE), bytes = values.size() * size_of(type);
        mapped_ = round_up(bytes, page) + 2 * page;
        pages_ = static_cast<char*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        REQUIRE(mprotect(pages_ + page, mapped_ - 2 * page, PROT_READ | PROT_WRITE) == 0);
        char* data = random() % 4 == 0 ? pages_ + page : pages_ + mapped_ - page - bytes;
        view = {data,
                type,
                3,
                {batch, rows, columns},
                {rows * columns, by_columns ? 1 : columns, by_columns ? rows : 1}};
        for (size_t i = 0; i < values.size(); ++i) {
            values[i] = {static_cast<int>(random() % 5) - 2,
                         is_complex(type) ? static_cast<int>(random() % 5) - 2 : 0};
            elementwise::store(data, type, static_cast<int64_t>(i), {1.0 * values[i].re, 1.0 * values[i].im});
        }
        original_.assign(data, data + bytes);
    }
    ~Matrices() { munmap(pages_, mapped_); }

    int64_t index(int64_t item, int64_t row, int64_t column) const {
        return item * view.strides[0] + row * view.strides[1] + column * view.strides[2];
    }
    void restore() const { memcpy(view.data, original_.data(), original_.size()); }
    std::vector<char> bytes() const {
        return {static_cast<char*>(view.data), static_cast<char*>(view.data) + original_.size()};
    }

    View view;
    std::vector<Complex<int32_t>> values;

private:
    char* pages_;
    size_t mapped_;
    std::vector<char> original_;
};

// Gives B scales in blocks of 16 or more terms, and folds them into its logical values.
struct BlockScales {
    BlockScales(Random& random, Matrices& b, int64_t terms, int64_t columns)
        : block{terms, columns},
          scales(random, BMM_F32, b.view.shape[0], b.view.shape[1] / terms,
                 ceil_div(b.view.shape[2], columns), random() % 2 == 0) {
        for (int64_t item = 0; item < b.view.shape[0]; ++item) {
            for (int64_t l = 0; l < b.view.shape[1]; ++l) {
                for (int64_t j = 0; j < b.view.shape[2]; ++j)
                    b.values[b.index(item, l, j)].re *=
                        scales.values[scales.index(item, l / terms, j / columns)].re;
            }
        }
    }

    int64_t block[2];
    Matrices scales;
};

std::vector<char> right_bytes(const Matrices& a, const Matrices& b, const Matrices& c, double alpha,
                              double beta) {
    std::vector<char> bytes = c.bytes();
    for (int64_t item = 0; item < c.view.shape[0]; ++item) {
        for (int64_t i = 0; i < c.view.shape[1]; ++i) {
            for (int64_t j = 0; j < c.view.shape[2]; ++j) {
                int32_t re = 0, im = 0;
                for (int64_t l = 0; l < a.view.shape[2]; ++l) {
                    const Complex<int32_t> x = a.values[a.index(item, i, l)],
                                           y = b.values[b.index(item, l, j)];
                    re += x.re * y.re - x.im * y.im;
                    im += x.re * y.im + x.im * y.re;
                }
                const int64_t at = c.index(item, i, j);
                elementwise::store(
                    bytes.data(), c.view.type, at,
                    {alpha * re + beta * c.values[at].re, alpha * im + beta * c.values[at].im});
            }
        }
    }
    return bytes;
}

// Zeros of either sign are equal.
bool same_values(const std::vector<char>& first, const std::vector<char>& second, bmm_dtype type) {
    for (int64_t i = 0; i < std::ssize(first) / size_of(type); ++i) {
        const Complex<double> x = elementwise::load(first.data(), type, i),
                              y = elementwise::load(second.data(), type, i);
        if (x.re != y.re || x.im != y.im) return false;
    }
    return true;
}

Problem problem_of(const Matrices& a, const Matrices& b, const Matrices& c, double alpha, double beta,
                   bool invariant, const std::optional<BlockScales>& scales) {
    ProductOptions options{};
    if (scales) {
        options.has_epilogue = true;
        options.tensor[kScaleB] = &scales->scales.view;
        std::copy_n(scales->block, 2, options.block_b);
    }
    options.batch_invariant = invariant;
    Problem problem{};
    describe_matmul({alpha, beta, a.view, b.view, c.view}, options, problem);
    normalise(problem);
    return problem;
}

void run_kernel(const CpuKernel& kernel, const Problem& problem, const DeviceProperties& host, Pool& pool) {
    Variant variant = kernel.variant;
    variant.host = &host;
    kernel.family->run(problem, variant, {pool, kernel.family->estimate(problem, variant).pieces, {}});
}

const DeviceProperties kCramped{"cramped", 2 << 10, 32 << 10, 64 << 10};

TEST_CASE("every CPU kernel is exact on integers at each level of blocking, and stays inside its operands") {
    constexpr bmm_dtype kTypes[][3] = {
        {BMM_F32, BMM_F32, BMM_F32},    {BMM_F64, BMM_F64, BMM_F64}, {BMM_C64, BMM_C64, BMM_C64},
        {BMM_C128, BMM_C128, BMM_C128}, {BMM_I8, BMM_I8, BMM_I32},   {BMM_F32, BMM_I8, BMM_F32},
        {BMM_BF16, BMM_BF16, BMM_F32},  {BMM_F16, BMM_F16, BMM_F16}, {BMM_F8E4M3, BMM_F8E5M2, BMM_BF16},
        {BMM_F32, BMM_F32, BMM_F32},    {BMM_F64, BMM_F64, BMM_F64}, {BMM_F16, BMM_F8E4M3, BMM_F32}};

    Random random(1), per_kernel(2);  // apart, so that the shapes do not depend on which sets were built
    Pool pools[] = {Pool(1), Pool(3)};
    std::map<std::string, int> runs;
    for (int turn = 0; turn < 720; ++turn) {
        const auto [a_type, b_type, c_type] = kTypes[turn % std::size(kTypes)];
        int64_t m = 0, n = 0, k = 0, batch = 0;
        do {
            const int64_t most = turn % 5 == 0 ? 12 : 3000;
            m = log_uniform(random, most), n = log_uniform(random, most), k = log_uniform(random, 3 * most);
            batch = log_uniform(random, turn % 5 == 0 ? 400 : 4);
        } while (batch * m * n * k > 1'500'000 || batch * (m * n + m * k + k * n) > 100'000);
        const uint64_t choices = random();
        const int64_t block =
            a_type != b_type && (choices & 64) != 0 ? 16 + static_cast<int64_t>(random() % 30) : 1;
        // Block scales have kernels for few rows against a wide B, which chance alone seldom gives.
        if (block > 1 && (choices & 256) != 0)
            m = 1 + m % 16, n = 48 + n % 100, k = 46 + k % 500, batch = 1 + batch % 3;
        k = round_up(k, block);
        const Matrices a(random, a_type, batch, m, k, (choices & 1) != 0);
        Matrices b(random, b_type, batch, k, n, (choices & 2) != 0);
        std::optional<BlockScales> scales;
        if (block > 1) scales.emplace(random, b, block, (choices & 128) != 0 ? 1 : 7);
        const Matrices c(random, c_type, batch, m, n, false);
        const double alpha = (choices & 4) != 0 ? 1 : -2, beta = (choices & 8) != 0 ? 0 : 3;
        const std::vector<char> right = right_bytes(a, b, c, alpha, beta);
        const Problem problem = problem_of(a, b, c, alpha, beta, (choices & 48) == 0, scales);
        for (const InstructionSet* isa : test::runnable_sets()) {
            for (const Kernel& listed : Table::of(*isa).kernels()) {
                const CpuKernel& kernel = CpuKernel::of(listed);
                if (kernel.variant.tiles == nullptr && kernel.variant.reading[BMM_I8] == nullptr)
                    continue;                                   // it has no tiles
                if (kernel.family == &kJoinedFamily) continue;  // it needs a shared or summed batch
                runs[kernel.name] += 0;
                if (!listed.accepts(problem, *kernel.variant.host)) continue;
                ++runs[kernel.name];
                c.restore();
                run_kernel(kernel, problem, per_kernel() % 4 == 0 ? *kernel.variant.host : kCramped,
                           pools[per_kernel() % 2]);
                CHECK_MESSAGE(same_values(c.bytes(), right, c_type), kernel.name, " on turn ", turn, ": ",
                              batch, "x", m, "x", n, "x", k);
            }
        }
    }
    for (const auto& run : runs) CHECK_MESSAGE(run.second > 0, run.first, " never ran");
}

// Thirds, so that sums are rounded and their order shows.
void divide_by_three(const Matrices& matrices) {
    for (int64_t i = 0; i < std::ssize(matrices.values); ++i) {
        const Complex<int32_t> value = matrices.values[i];
        elementwise::store(matrices.view.data, matrices.view.type, i, {value.re / 3.0, value.im / 3.0});
    }
}

struct SharedProduct {
    bmm_dtype input, output;
    int64_t batch, m, n, k;
    bool is_a_transposed = false, is_invariant = false;
};

// Every kernel that takes the products must give the bits of one thread, and some must share their packing.
void check_bits_on(Pool& pool, std::span<const SharedProduct> products) {
    Pool alone(1);
    Random random(6);
    for (const auto& [input, output, batch, m, n, k, is_a_transposed, is_invariant] : products) {
        const Matrices a(random, input, batch, m, k, is_a_transposed), b(random, input, batch, k, n, false),
            c(random, output, batch, m, n, false);
        divide_by_three(a);
        const Problem problem = problem_of(a, b, c, 1, 3, is_invariant, std::nullopt);
        int runs = 0;
        for (const Kernel& listed : Table::of(choose_instruction_set(variable("BMM_CPU_ISA"))).kernels()) {
            const CpuKernel& kernel = CpuKernel::of(listed);
            if (kernel.family == &kGenericFamily || !listed.accepts(problem, *kernel.variant.host)) continue;
            const auto bits_from = [&](Pool& threads) {
                c.restore();
                run_kernel(kernel, problem, kCramped, threads);
                return c.bytes();
            };
            INFO(kernel.name, " on ", pool.threads(), " threads: ", problem.m, "x", problem.n, "x",
                 problem.k);
            CHECK((bits_from(pool) == bits_from(alone)));
            ++runs;
        }
        CHECK(runs > 0);
    }
    const SharedScratch::Loan shared = pool.borrow_shared_scratch();
    CHECK_MESSAGE(std::any_of(shared.get(), shared.get() + 4096, std::identity{}),
                  "no product shared its packing");
}

constexpr SharedProduct kSharedProducts[] = {{BMM_F32, BMM_F32, 1, 301, 263, 310},
                                             {BMM_F32, BMM_F32, 3, 97, 200, 290, true},
                                             {BMM_F32, BMM_F32, 1, 150, 140, 700, true, true},
                                             {BMM_F64, BMM_F64, 1, 40, 70, 6500},
                                             {BMM_BF16, BMM_BF16, 1, 260, 270, 333},
                                             {BMM_F16, BMM_F32, 1, 2000, 30, 200},
                                             {BMM_F16, BMM_F16, 2, 500, 400, 40},
                                             {BMM_C64, BMM_C64, 1, 131, 150, 160, true},
                                             {BMM_I8, BMM_I32, 1, 200, 333, 401},
                                             {BMM_F32, BMM_F32, 1, 2, 2100, 1100}};

TEST_CASE("64 threads in eight cache groups give the bits of one") {
    Pool pool(ImaginedMachine{64, 8, 32}.pool_settings());
    check_bits_on(pool, kSharedProducts);
}

TEST_CASE("threads in unequal cache groups give the bits of one") {
    Pool pool(ImaginedMachine{13, 5, 10}.pool_settings());
    check_bits_on(pool, kSharedProducts);
}

TEST_CASE("a product whose shared packing takes several waves gives the bits of one thread") {
    constexpr SharedProduct kTall[] = {{BMM_F64, BMM_F64, 1, 13000, 70, 128, true},
                                       {BMM_BF16, BMM_BF16, 1, 9000, 200, 140}};
    Pool pool(PoolSettings{.threads = 4, .is_crowded = true});
    check_bits_on(pool, kTall);
}

TEST_CASE("the kernels for whole blocks are exact at every height and width") {
    Random random(3);
    Pool pool(1);
    int runs = 0;
    for (int64_t m = 1; m <= 11; ++m) {
        for (int64_t n = 1; n <= 280; n += n < 72 ? 1 : 3) {
            const bmm_dtype type = random() % 2 == 0 ? BMM_F32 : BMM_F64;
            const int64_t k = 1 + static_cast<int64_t>(random() % 12);
            const Matrices a(random, type, 2, m, k, random() % 2 == 0), b(random, type, 2, k, n, false),
                c(random, type, 2, m, n, false);
            const double beta = random() % 2 == 0 ? 0 : 3;
            const std::vector<char> right = right_bytes(a, b, c, 1, beta);
            const Problem problem = problem_of(a, b, c, 1, beta, false, std::nullopt);
            for (const InstructionSet* isa : test::runnable_sets()) {
                for (const Kernel& listed : Table::of(*isa).kernels()) {
                    const CpuKernel& kernel = CpuKernel::of(listed);
                    if (!kernel.name.starts_with("direct_") || !listed.accepts(problem, *kernel.variant.host))
                        continue;
                    ++runs;
                    c.restore();
                    run_kernel(kernel, problem, (m + n) % 2 == 0 ? *kernel.variant.host : kCramped, pool);
                    CHECK_MESSAGE(same_values(c.bytes(), right, type), kernel.name, ": ", m, "x", n, "x", k);
                }
            }
        }
    }
    CHECK(runs > 1000);
}

TEST_CASE("the folded kernels are exact at every width, depth and order, and stay inside their operands") {
    Random random(4);
    Pool pools[] = {Pool(1), Pool(3)};
    int runs = 0;
    bool is_built = false;
    for (int turn = 0; turn < 16 * kFoldedDepth * 8 * 3; ++turn) {
        const bmm_dtype type = (turn & 4) == 0 ? BMM_F32 : BMM_F64;
        const int64_t n = 1 + turn / 8 % 16, k = 1 + turn / 8 / 16 % kFoldedDepth;
        const int64_t m = turn % 61 == 0 ? 9000 : log_uniform(random, 40), batch = log_uniform(random, 3);
        const Matrices a(random, type, batch, m, k, (turn & 1) != 0),
            b(random, type, batch, k, n, (turn & 2) != 0), c(random, type, batch, m, n, false);
        const double alpha = random() % 2 == 0 ? 1 : -2, beta = random() % 2 == 0 ? 0 : 3;
        const Problem problem = problem_of(a, b, c, alpha, beta, false, std::nullopt);
        const std::vector<char> right = right_bytes(a, b, c, alpha, beta);
        for (const InstructionSet* isa : test::runnable_sets()) {
            for (const Kernel& listed : Table::of(*isa).kernels()) {
                const CpuKernel& kernel = CpuKernel::of(listed);
                if (kernel.family != &kFoldedFamily) continue;
                is_built = true;
                if (!listed.accepts(problem, *kernel.variant.host)) continue;
                ++runs;
                run_kernel(kernel, problem, *kernel.variant.host, pools[random() % 2]);
                CHECK_MESSAGE(same_values(c.bytes(), right, type), kernel.name, " on turn ", turn);
            }
        }
    }
    if (is_built) {
        CHECK(runs > 1000);
    } else {
        std::printf("SKIPPED: the folded kernels, which need AVX-512\n");
    }
}

// A model of a unit that needs all that the contract offers: tall tiles, long cells, whole runs of steps, one
// order of A, and to be left after use.
template <Grouping::Order kOrder, int kCellBytes>
struct ModelUnit {
    static constexpr int kRows = 20, kColumns = 16, kStepUnit = 4;
    static inline thread_local bool is_in_use = false;
    static inline std::atomic<int> breaches = 0, entries = 0, exits = 0;

    template <bool kAlongRows>
    static void group(const BlockMove& move) {
        const int64_t lines = kAlongRows ? move.rows : move.columns,
                      terms = kAlongRows ? move.columns : move.rows;
        for (int64_t line = 0; line < lines; ++line) {
            for (int64_t term = 0; term < round_up(terms, kCellBytes); ++term) {
                const int64_t from = kAlongRows ? line * move.from_row + term : term * move.from_row + line;
                const int64_t to =
                    kAlongRows ? line * move.to_row + term
                               : term / kCellBytes * move.to_row + line * kCellBytes + term % kCellBytes;
                move.to[to] = term < terms ? move.from[from] : 0;
            }
        }
    }

    static int32_t sum_of(const TileRun& run, const char* a, const char* b) {
        int32_t sum = 0;
        for (int64_t step = 0; step < run.depth; ++step) {
            for (int i = 0; i < kCellBytes; ++i)
                sum += static_cast<int8_t>(a[step * run.a_depth + i]) *
                       static_cast<int8_t>(b[step * run.b_depth + i]);
        }
        return sum;
    }

    template <int kHeight>
    static void tile(const TileRun& run) {
        const int64_t adjacent = kOrder == Grouping::Order::kByRows ? run.a_depth : run.a_row;
        if (!std::exchange(is_in_use, true)) ++entries;
        if (run.depth % kStepUnit != 0 || adjacent != kCellBytes) ++breaches;
        for (int64_t t = 0; t < run.steps.count; ++t) {
            for (int64_t i = 0; i < kHeight; ++i) {
                auto* const c = reinterpret_cast<int32_t*>(run.c + t * run.steps.c + i * run.c_row);
                for (int64_t j = 0; j < run.columns; ++j) {
                    const int32_t sum = sum_of(run, run.a + t * run.steps.a + i * run.a_row,
                                               run.b + t * run.steps.b + j * kCellBytes);
                    c[j] = (run.update.scales ? static_cast<int32_t>(run.update.alpha) : 1) * sum +
                           (run.update.adds ? static_cast<int32_t>(run.update.beta) * c[j] : 0);
                }
            }
        }
    }

    static TileSet tiles() {
        static constexpr auto kTiles = []<int... kRow>(std::integer_sequence<int, kRow...>) {
            return std::array<TileKernel, kRows>{tile<kRow + 1>...};
        }(std::make_integer_sequence<int, kRows>{});
        TileSet set{};
        set.suffix = "model";
        set.sum_type = BMM_I32;
        set.a_type = set.b_type = BMM_I8;
        set.lanes = kColumns;
        set.group = {kCellBytes, kCellBytes, kStepUnit, kOrder, group<false>, group<true>};
        set.leave = [] { exits += std::exchange(is_in_use, false) ? 1 : 0; };
        set.shapes[set.shape_count++] = {1, kColumns, kRows, 1, kTiles.data(), {}};
        return set;
    }
};

TEST_CASE_TEMPLATE("the drivers serve a matrix unit through the tile contract alone", Unit,
                   ModelUnit<Grouping::Order::kByRows, 4>, ModelUnit<Grouping::Order::kBySteps, 8>) {
    const TileSet model = Unit::tiles();
    InstructionSet isa = choose_instruction_set("");
    std::vector<const TileSet*> sets{&model};
    for (const TileSet* const* set = isa.tile_sets; sets.back() != nullptr; ++set) sets.push_back(*set);
    isa.tile_sets = sets.data();
    const Table table(isa, kCramped, kOtherCores);
    const auto listed = std::ranges::find_if(table.kernels(), [](const Kernel& kernel) {
        return std::string_view(kernel.name).ends_with("model");
    });
    REQUIRE(listed != table.kernels().end());

    Random random(5);
    Pool pools[] = {Pool(1), Pool(3)};
    for (int turn = 0; turn < 100; ++turn) {
        const int64_t m = log_uniform(random, 70), n = log_uniform(random, 200),
                      k = log_uniform(random, 1200);
        const Matrices a(random, BMM_I8, 2, m, k, random() % 2 == 0),
            b(random, BMM_I8, 2, k, n, random() % 2 == 0), c(random, BMM_I32, 2, m, n, false);
        const double alpha = turn % 3 == 0 ? -2 : 1, beta = turn % 4 == 0 ? 3 : 0;
        const std::vector<char> right = right_bytes(a, b, c, alpha, beta);
        const Problem problem = problem_of(a, b, c, alpha, beta, false, std::nullopt);
        REQUIRE(listed->accepts(problem, kCramped));
        run_kernel(CpuKernel::of(*listed), problem, kCramped, pools[turn % 2]);
        CHECK_MESSAGE(c.bytes() == right, m, "x", n, "x", k);
    }
    CHECK(Unit::breaches == 0);
    CHECK(Unit::entries >= 100);
    CHECK(Unit::exits == Unit::entries);
}

}  // namespace
}  // namespace bmm::cpu
