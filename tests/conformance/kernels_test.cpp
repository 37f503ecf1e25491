// Every kernel by name, on every kind of case that it accepts. Each case is offered in several forms until
// the kernel takes one; a refusal must be BMM_ERROR_UNSUPPORTED, and must write nothing.
#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "discovery.hpp"
#include "harness/test.hpp"
#include "refusals.hpp"

namespace conformance {
namespace {

using Sizes = std::vector<Size>;

Sizes mirrored(Sizes sizes) {
    for (Size& size : sizes) std::swap(size.m, size.n);
    return sizes;
}

// Below, at and above a tile, then with enough steps of k to go twice round a pipeline of four stages.
Sizes sizes_around(Size tile) {
    const auto [m, n, k] = tile;
    return {{m - 1, n - 1, k - 1},     {m, n, k},
            {m + 1, n + 1, k + 1},     {m / 2 + 1, n / 2 + 3, 9 * k + 3},
            {2 * m + 8, n - 8, 2 * k}, {m, 2 * n, k / 2},
            {m - 8, n + 16, 3},        {m - 3, n, 5 * k}};
}

// `bound` is the number in the kernel's name, or 0.
Sizes sizes_in(Regime regime, int64_t bound) {
    const int64_t t = bound != 0 ? bound : 4;
    Sizes one_row = {{1, 2, 1},    {1, 7, 5},    {1, 64, 64},   {1, 33, 257}, {1, 129, 31},
                     {1, 520, 24}, {1, 5, 4133}, {1, 96, 1024}, {1, 1, 2049}};
    Sizes few_rows = {{t - 1, 63, 65}, {t, 64, 128}, {t + 1, 65, 33},      {t / 2 + 1, 136, 264},
                      {t, 9, 1043},    {2, 261, 7},  {t / 2 + 1, 40, 1024}};
    switch (regime) {
        case Regime::kOneRow: return one_row;
        case Regime::kOneColumn: return mirrored(one_row);
        case Regime::kFewRows: return few_rows;
        case Regime::kFewColumns: return mirrored(few_rows);
        case Regime::kTiled: return sizes_around({32, 32, 16});
        default:
            return {{1, 1, 1}, {t - 1, t - 1, t - 1}, {t, t, t}, {t + 1, t + 1, t + 1}, {t, t - 1, t / 2 + 1},
                    {1, t, t}, {t, 1, t - 1},         {t, t, 1}, {2, t / 2 + 1, t},     {1, 1, t + 3}};
    }
}

class Sweep {
public:
    Sweep(const Device& device, const KernelProfile& kernel)
        : device_(device), kernel_(kernel), random_(std::hash<std::string>{}(kernel.name)) {
        const Shape& numbers = kernel.tile;
        if (numbers.size() > 1) tile_ = {numbers[0], numbers[1], numbers.size() > 2 ? numbers[2] : 16};
        if (numbers.size() == 1) bound_ = numbers[0];
    }

    void run_all() {
        find_regimes();
        run_types();
        run_sizes();
        run_many_tiles();
        run_features();
        run_repeats();
    }

    void run_large() {
        find_regimes();
        run_large_sizes();
    }

    // Tails in every dimension, in memory that ends where the operands do.
    void run_briefly() {
        Case spec = kernel_.homes.front();
        attempt(with_what_it_needs(spec), Placement::kAtEnd);
        if (has_tile()) resize(spec, {tile_.m + 1, tile_.n + 1, 5 * tile_.k + 1});
        spec.beta = 1;
        for (const Padding padding : {Padding::kAligned, Padding::kOdd}) {
            spec.pad(padding);
            attempt(with_what_it_needs(spec), Placement::kAtEnd);
        }
    }

    int cases() const { return cases_; }

private:
    static constexpr int kMostFailures = 3, kRefusalsExamined = 3, kMostTries = 36;

    struct Base {
        Regime regime;
        Case spec;
    };

    bool has_tile() const { return tile_.m != 0; }

    static void resize(Case& spec, Size size) {
        spec.m = std::max<int64_t>(size.m, 1);
        spec.n = std::max<int64_t>(size.n, 1);
        spec.k = std::max<int64_t>(size.k, 1);
    }

    Case with_what_it_needs(Case spec) {
        if (kernel_.needs != nullptr) kernel_.needs->apply(spec, random_);
        return spec;
    }

    Case completed(Case spec, Placement placement) {
        spec.kernel = kernel_.name;
        spec.seed = random_.between(1, 999999);
        spec.placement = placement;
        if (spec.data == Data::kUniform && cases_ % 2 == 0) spec.data = Data::kExact;
        return spec;
    }

    // Returns whether the kernel took the case.
    bool attempt(const Case& wanted, Placement placement) {
        if (failures_ >= kMostFailures) return true;
        const Product product(device_, completed(wanted, placement));
        const bmm_status status = product.call();
        if (status == BMM_ERROR_UNSUPPORTED) {
            if (++refusals_ <= kRefusalsExamined) CHECK(product.is_untouched());
            return false;
        }
        // With nothing to multiply, any kernel may apply the epilogue.
        const bool multiplies = wanted.k != 0 && wanted.alpha != 0.0;
        if (status == BMM_OK && multiplies) CHECK_EQ(bmm_last_kernel(), kernel_.name);
        failures_ += check_outcome(product, status) ? 0 : 1;
        ++cases_;
        return true;
    }

    bool attempt(const Case& spec) { return attempt_as_it_is(with_what_it_needs(spec)); }

    bool attempt_as_it_is(const Case& spec) {
        using enum Placement;
        return attempt(spec, random_.among({kGuarded, kGuarded, kGuarded, kAtEnd, kAtEnd, kAtStart}));
    }

    // Tries the case in the types of a random home, then as it is.
    bool attempt_in_any_types(const Case& spec) {
        Case retyped = spec;
        const Case home = random_.among(kernel_.homes);
        retyped.types = home.types;
        retyped.precision = home.precision;
        return attempt(retyped) || attempt(spec);
    }

    std::vector<Case> bases_in(Regime regime) const {
        std::vector<Case> found;
        for (const Base& base : bases_) {
            if (base.regime == regime) found.push_back(base.spec);
        }
        return found;
    }

    // Which operand orders the kernel takes in which regimes. Outside its own regime, a tile kernel needs to
    // show only one order of some of the shapes.
    void find_regimes() {
        for (const auto& [regime, size] : probes()) {
            const bool known = !bases_in(regime).empty(), aside = has_tile() && regime != Regime::kTiled;
            if (known && (regime == Regime::kTiled || (aside && !random_.one_in(4)))) continue;
            Case spec = kernel_.homes.front();
            resize(spec, size);
            spec.batch = regime == Regime::kTiny ? Shape{has_tile() ? 2 : 5} : Shape{};
            const unsigned first_order = random_.between(0, 3);
            for (unsigned order = 0; order < 4; ++order) {
                spec.order(order ^ first_order);
                if (!attempt(spec)) continue;
                bases_.push_back({regime, spec});
                if (aside) break;
            }
        }
    }

    void run_types() {
        for (const Case& home : kernel_.homes) {
            for (const Types& types : legal_types()) {
                if (types.a != home.types.a || types.b != home.types.b) continue;
                // Inputs and outputs are converted apart, so a kernel of many types needs only a sample of
                // pairs.
                const bool is_first = &home == &kernel_.homes.front();
                if (!is_first && types.c != home.types.c && !random_.one_in(12)) continue;
                Case spec = home;
                spec.types = types;
                spec.beta = random_.among({0.0, -0.5});
                Case ragged_edges = spec;
                resize(ragged_edges,
                       {spec.m - (spec.m > 16 ? 3 : 0), spec.n - (spec.n > 16 ? 1 : 0), spec.k - 1});
                ragged_edges.pad(Padding::kAligned);
                if (!attempt(ragged_edges)) attempt(spec);
            }
        }
    }

    // Returns whether the kernel took it in some operand order.
    bool run_size(Regime regime, Size size, Padding padding, const Shape& batch) {
        const std::vector<Case> bases = bases_in(regime);
        for (size_t tried = 0; tried < std::min<size_t>(bases.size(), 4); ++tried) {
            Case spec = bases[next_base_++ % bases.size()];
            resize(spec, size);
            spec.pad(padding);
            spec.batch = batch;
            if (random_.one_in(2)) spec.alpha = -1.5, spec.beta = 2;
            if (random_.one_in(4)) spec = as_column_major(spec);
            if (attempt_in_any_types(spec)) return true;
        }
        return false;
    }

    // The same product with the roles of A and B exchanged, which the library exchanges back.
    static Case as_column_major(Case spec) {
        std::swap(spec.m, spec.n);
        std::swap(spec.a, spec.b);
        std::swap(spec.types.a, spec.types.b);
        for (Layout* layout : {&spec.a, &spec.b, &spec.c}) layout->transposed = !layout->transposed;
        return spec;
    }

    void run_sizes() {
        using enum Padding;
        for (const Regime regime : own_regimes()) {
            size_t turn = 0;
            for (const Size size : has_tile() ? sizes_around(tile_) : sizes_in(regime, bound_)) {
                const auto batch = [&] {
                    if (regime == Regime::kTiny)
                        return Shape{random_.among({1, 3, 37, size.m > 8 ? 9 : 261})};
                    return Shape{has_tile() || size.k > 1000 ? 1 : random_.between(1, 3)};
                };
                run_size(regime, size, kAligned, batch());
                run_size(regime, size, kNone, batch());
                run_size(regime, size, std::array{kOdd, kShifted, kOdd, kOddBatch}[turn++ % 4], batch());
            }
        }
    }

    // More tiles than there are blocks or threads, so that each takes several.
    void run_many_tiles() {
        for (const Regime regime : own_regimes()) {
            const Case base = bases_in(regime).back();
            const Size own{base.m, base.n, base.k},
                size = has_tile() ? Size{tile_.m - 8, tile_.n + 16, 2 * tile_.k} : own;
            const int64_t count = regime == Regime::kTiny && !has_tile()
                                      ? device_.scaled(4099, 4099 / (size.m * size.m)) + 9
                                      : (device_.is_gpu() ? device_.scaled(301, 7) : 7);
            bool taken = run_size(regime, size, Padding::kNone, {count});
            for (int tried = 0; tried < kMostTries && !taken; ++tried)
                taken = run_size(regime, own, Padding::kNone, {count});
            CHECK_MESSAGE(taken, "it refuses many items");
        }
    }

    // Across cache blocks and the bands of a tile schedule, with enough work for every thread.
    void run_large_sizes() {
        const Sizes row = {{1, 2100, 301}, {1, 70, 20011}, {1, 9001, 40}}, rows = {{4, 1100, 531}};
        const std::pair<Regime, Sizes> lists[] = {
            {Regime::kTiled, {{211, 157, 1100}, {35, 4400, 40}, {4400, 35, 40}, {1300, 700, 16}}},
            {Regime::kOneRow, row},
            {Regime::kOneColumn, mirrored(row)},
            {Regime::kFewRows, rows},
            {Regime::kFewColumns, mirrored(rows)}};
        const std::vector<Regime> own = own_regimes();
        // A CPU kernel that takes every shape without a tile has no blocks to cross, and is slow.
        if (!device_.is_gpu() && !has_tile() && own.back() == Regime::kTiled) return;
        // More items than a grid's second dimension can count.
        const Case base = bases_in(own.front()).front();
        const Size small = {std::min<int64_t>(base.m, 2), std::min<int64_t>(base.n, 8),
                            std::min<int64_t>(base.k, 16)};
        if (device_.is_gpu()) run_size(own.front(), small, Padding::kNone, {65537});
        for (const auto& [regime, sizes] : lists) {
            if (std::find(own.begin(), own.end(), regime) == own.end()) continue;
            for (const Size size : sizes) run_size(regime, size, Padding::kAligned, {});
        }
    }

    std::vector<Regime> own_regimes() const {
        std::set<Regime> regimes;
        for (const Base& base : bases_) regimes.insert(base.regime);
        if (has_tile() && regimes.contains(Regime::kTiled)) return {Regime::kTiled};
        return {regimes.begin(), regimes.end()};
    }

    // For a tile kernel, one whole tile beside a partial one.
    Case feature_base(int tried) {
        const Regime regime = random_.among(own_regimes());
        Case spec = random_.among(bases_in(regime));
        if (has_tile() && tried < 5) {
            const int64_t k = tile_.k + 16;
            resize(spec, random_.one_in(2) ? Size{tile_.m + 5, tile_.n, k} : Size{tile_.m, tile_.n + 16, k});
        }
        if (!has_tile() && regime != Regime::kTiny) spec.batch = {2};
        spec.pad(tried == 0 && random_.one_in(3) ? Padding::kOdd
                                                 : random_.among({Padding::kAligned, Padding::kNone}));
        if (tried % 2 == 0) {
            const Case home = random_.among(kernel_.homes);
            spec.types = home.types;
            spec.precision = home.precision;
        }
        return spec;
    }

    // A feature that changes the addressing or the summing also has to place the epilogue rightly.
    void add_companion(Case& spec, const Feature& feature) {
        if (feature.kind < Feature::Kind::kScales || random_.one_in(2)) return;
        Feature other = random_.among(features());
        while (other.kind > Feature::Kind::kScales || other.kind == feature.kind)
            other = random_.among(features());
        if (Case changed = spec; other.apply(changed, random_)) spec = changed;
    }

    void run_features() {
        for (const Feature& feature : features()) {
            // Each feature draws its own forms, so that its verdict does not depend on the others.
            random_ = Random(std::hash<std::string>{}(kernel_.name + feature.name));
            refusals_ = kRefusalsExamined - 1;
            const bool should_refuse = is_meant_to_refuse(device_, kernel_.name, feature);
            bool taken = false, refused = false;
            for (int tried = 0; tried < (refused && should_refuse ? 6 : kMostTries); ++tried) {
                if (taken && (refused || !should_refuse)) break;
                Case spec = feature_base(tried % 6);
                // Smaller, since splitting lengthens k.
                if (has_tile() && feature.kind == Feature::Kind::kSumming)
                    resize(spec, {tile_.m - 3, tile_.n, spec.k});
                // Features apply from the last kind to the first, the needed one among them.
                const Feature::Kind needed = kernel_.needs != nullptr ? kernel_.needs->kind : feature.kind;
                if (needed > feature.kind) spec = with_what_it_needs(spec);
                if (!feature.apply(spec, random_)) continue;
                if (needed < feature.kind) spec = with_what_it_needs(spec);
                if (tried < 2) add_companion(spec, feature);
                const bool is_accepted = attempt_as_it_is(spec);
                // Any kernel takes a call whose companion leaves nothing to multiply.
                if (spec.alpha != 0.0 || feature.kind == Feature::Kind::kScalars)
                    (is_accepted ? taken : refused) = true;
            }
            if ((!taken && !refused) || may_go_either_way(kernel_.name, feature) ||
                failures_ >= kMostFailures)
                continue;
            CHECK_MESSAGE((should_refuse ? refused : taken), "against refusals.cpp, ", kernel_.name,
                          std::string(taken ? " always takes \"" : " refuses \""), std::string(feature.name),
                          "\"");
        }
    }

    // The same call gives the same bits; and in batch-invariant mode, so does the library's own choice.
    void run_repeats() {
        for (const bmm_switch invariant : {BMM_OFF, BMM_ON}) {
            bool taken = false;
            for (int tried = 0; tried < (invariant == BMM_ON ? 2 : kMostTries) && !taken; ++tried)
                taken = repeats(invariant, has_tile() && tried == 0);
            // run_features has checked which kernels may refuse that mode.
            CHECK_MESSAGE((taken || invariant == BMM_ON), "it refuses a case that it took before");
        }
    }

    // Returns whether the kernel took the case.
    bool repeats(bmm_switch invariant, bool has_longer_k) {
        Case spec = completed(with_what_it_needs(bases_.front().spec), Placement::kGuarded);
        spec.data = Data::kUniform;
        spec.invariant = invariant;
        if (has_longer_k) spec.k = 3 * tile_.k + 48;
        Product product(device_, spec);
        const bmm_status status = product.call();
        if (status == BMM_ERROR_UNSUPPORTED) return false;
        if (!check_outcome(product, status)) return true;
        const Bytes first = product.bits();
        product.upload();
        if (invariant == BMM_ON) product.force("");
        CHECK_MESSAGE((check(product) == first), "the bits changed: ", describe(spec));
        return true;
    }

    const Device& device_;
    const KernelProfile& kernel_;
    Random random_;
    Size tile_{};
    int64_t bound_ = 0;
    std::vector<Base> bases_;
    size_t next_base_ = 0;
    int cases_ = 0, refusals_ = 0, failures_ = 0;
};

// Discovery is slow, so the test cases share it.
const std::vector<KernelProfile>& profiles_of(const Device& device) {
    static std::map<std::pair<std::string, std::vector<std::string>>, std::vector<KernelProfile>> known;
    std::vector<std::string> names = chosen_kernels(device);
    std::erase_if(names, is_for_weights);
    const auto [entry, is_new] = known.try_emplace({device.name(), names});
    if (is_new) entry->second = discover(device, names);
    return entry->second;
}

void sweep_device(const Device& device, void (Sweep::*run)(), std::set<std::string>& seen) {
    int cases = 0, kernels = 0;
    std::map<std::string, int> unavailable;  // by reason
    for (const std::string& name : chosen_kernels(device)) seen.insert(name);
    for (const KernelProfile& kernel : profiles_of(device)) {
        INFO("device ", device.name(), ", kernel ", kernel.name);
        if (kernel.homes.empty()) {
            CHECK_MESSAGE(!kernel.unavailable.empty(), "it accepts nothing that the sweep offers");
            ++unavailable[kernel.unavailable.substr(kernel.unavailable.rfind(':') + 1)];
            continue;
        }
        Sweep sweep(device, kernel);
        (sweep.*run)();
        CHECK_GT(sweep.cases(), 0);
        cases += sweep.cases();
        ++kernels;
    }
    for (const auto& [reason, count] : unavailable) skip(std::to_string(count) + " kernels, since" + reason);
    std::printf("%s (%s): %d kernels ran %d cases\n", device.name().c_str(),
                bmm_context_model(device.context()), kernels, cases);
}

void sweep_devices(void (Sweep::*run)()) {
    std::set<std::string> seen;
    for (const Device& under_test : devices()) {
        if (run == &Sweep::run_large && under_test.is_simulated()) {
            skip("the simulator would take too long");
            return;
        }
        // Three threads divide no tile count evenly, and run on any number of cores.
        for (const Device& device : variants_of(under_test.name(), {.threads = 3}))
            sweep_device(device, run, seen);
    }
    if (setting("BMM_TEST_SHARD").empty())
        CHECK_MESSAGE(!seen.empty(), "no kernel starts with BMM_TEST_KERNEL");
}

}  // namespace

TEST_CASE("every kernel is right on all that it accepts" * doctest::test_suite("kernels")) {
    sweep_devices(&Sweep::run_all);
}

TEST_CASE("every kernel is right at large sizes" * doctest::test_suite("kernels")) {
    sweep_devices(&Sweep::run_large);
}

TEST_CASE("every kernel stays inside its operands" * doctest::test_suite("smoke")) {
    sweep_devices(&Sweep::run_briefly);
}

}  // namespace conformance
