// Offers each probe, without data, to every kernel that has not yet accepted its types.
#include "discovery.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>
#include <sstream>

#include "harness/test.hpp"

namespace conformance {
namespace {

Shape tile_in(const std::string& name) {
    std::istringstream words(name);
    for (std::string word; std::getline(words, word, '_');) {
        if (word.empty() || word.find_first_not_of("0123456789x") != std::string::npos) continue;
        Shape tile;
        std::istringstream numbers(word);
        for (std::string number; std::getline(numbers, number, 'x');) tile.push_back(std::stoll(number));
        return tile;
    }
    return {};
}

// The output type that a kernel for these inputs is surest to take.
bmm_dtype usual_output(const Types& types, const Feature* feature) {
    if (types.a != types.b || is_fp8(types.a)) return BMM_F32;
    if (!is_byte(types.a)) return types.a;
    return feature != nullptr && feature->kind == Feature::Kind::kScales ? BMM_F32 : BMM_I32;
}

// A refusal throws inside the library, and there are millions of possible probes. So a kernel is asked about
// further types only at the size that it took first.
bool is_worth_asking(const KernelProfile& kernel, const Case& spec) {
    if (kernel.homes.empty()) return true;
    const Case& home = kernel.homes.front();
    return home.m == spec.m && home.n == spec.n && home.k == spec.k;
}

// Removes from `waiting` the kernels that accept the case.
void offer(const Device& device, const Case& spec, const Feature* feature,
           std::vector<KernelProfile*>& waiting) {
    Case changed = spec;
    Random random(1);
    if (feature != nullptr && !feature->apply(changed, random)) return;
    // In scratch memory, the groups' outputs would all have one address.
    if (changed.form != Form::kGrouped) changed.placement = Placement::kScratch;
    std::unique_ptr<Product> product;
    std::erase_if(waiting, [&](KernelProfile* kernel) {
        if (!is_worth_asking(*kernel, spec)) return false;
        if (!product) product = std::make_unique<Product>(device, changed);
        product->force(kernel->name);
        const bmm_status status = product->call();
        if (status == BMM_ERROR_UNSUPPORTED) {
            const std::string reason = bmm_last_error();
            if (contains(reason, "sm_") || contains(reason, "cuBLAS")) kernel->unavailable = reason;
            return false;
        }
        // A kernel that fails here fails again in the sweep, which says how.
        if (status != BMM_OK || bmm_stream_synchronize(device.stream()) != BMM_OK) recover_simulator();
        kernel->homes.push_back(spec);
        kernel->needs = feature;
        return true;
    });
}

struct Search {
    const Feature* feature = nullptr;
    bool usual_outputs = true;
    size_t probe_count = probes().size();
};

void run(const Device& device, const Search& search, const std::vector<KernelProfile*>& kernels) {
    for (const Types& types : legal_types()) {
        if ((types.c == usual_output(types, search.feature)) != search.usual_outputs) continue;
        for (const bmm_precision precision : {BMM_PRECISION_FULL, BMM_PRECISION_TF32, BMM_PRECISION_TF32X3}) {
            if (precision != BMM_PRECISION_FULL && (types.a != BMM_F32 || types.b != BMM_F32)) continue;
            std::vector<KernelProfile*> waiting = kernels;
            for (const auto& [regime, size] : std::span(probes()).first(search.probe_count)) {
                Case spec{.types = types, .m = size.m, .n = size.n, .k = size.k, .precision = precision};
                if (regime == Regime::kTiny) spec.batch = {5};
                for (unsigned order = 0; order < 4; ++order) {
                    spec.order(order);
                    offer(device, spec, search.feature, waiting);
                }
            }
        }
    }
}

// The likeliest to find a kernel first.
std::vector<Search> searches() {
    // The tiled probe alone comes first: a one-column probe swaps A and B, so it can find a tiled kernel by
    // accident.
    std::vector<Search> list = {Search{.probe_count = 1}, Search{}};
    for (const size_t probe_count : {size_t{1}, probes().size()}) {
        for (const Feature& feature : features()) {
            const bool may_be_needed =
                feature.kind == Feature::Kind::kScales || feature.kind == Feature::Kind::kBatching;
            if (may_be_needed) list.push_back({.feature = &feature, .probe_count = probe_count});
        }
        list.push_back({.usual_outputs = false, .probe_count = probe_count});
    }
    return list;
}

}  // namespace

const std::vector<Probe>& probes() {
    using enum Regime;
    static const std::vector<Probe> list = {
        {kTiled, {48, 48, 48}},     {kTiled, {144, 144, 48}},   {kOneRow, {1, 48, 48}},
        {kOneColumn, {48, 1, 48}},  {kFewRows, {2, 48, 48}},    {kFewRows, {4, 48, 48}},
        {kFewRows, {8, 48, 48}},    {kFewRows, {16, 48, 48}},   {kFewColumns, {48, 2, 48}},
        {kFewColumns, {48, 4, 48}}, {kFewColumns, {48, 8, 48}}, {kFewColumns, {48, 16, 48}},
        {kTiny, {2, 2, 2}},         {kTiny, {3, 3, 3}},         {kTiny, {4, 4, 4}},
        {kTiny, {8, 8, 8}},         {kTiny, {16, 16, 16}},      {kTiny, {32, 32, 32}},
        {kTiny, {1, 1, 48}},        {kTiny, {16, 16, 1}}};
    return list;
}

bool is_chosen(const std::string& kernel) {
    return fnmatch((setting("BMM_TEST_KERNEL") + "*").c_str(), kernel.c_str(), 0) == 0;
}

std::vector<std::string> chosen_kernels(const Device& device) {
    const std::string shard = setting("BMM_TEST_SHARD");
    const int shards = shard.empty() ? 1 : std::stoi(shard.substr(shard.find('/') + 1));
    int position = shard.empty() ? 0 : shards + 1 - std::stoi(shard);
    std::vector<std::string> names = device.kernels();
    std::erase_if(names,
                  [&](const std::string& name) { return !is_chosen(name) || position++ % shards != 0; });
    return names;
}

std::vector<KernelProfile> discover(const Device& device, const std::vector<std::string>& kernels) {
    std::vector<KernelProfile> profiles;
    profiles.reserve(kernels.size());
    for (const std::string& name : kernels) profiles.push_back({.name = name, .tile = tile_in(name)});
    for (const Search& search : searches()) {
        std::vector<KernelProfile*> rest;
        for (KernelProfile& profile : profiles) {
            if (profile.homes.empty() && profile.unavailable.empty()) rest.push_back(&profile);
        }
        if (!rest.empty()) run(device, search, rest);
    }
    return profiles;
}

}  // namespace conformance
