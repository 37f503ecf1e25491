// Offers each probe, without data, to every kernel that has not yet accepted its types.
#include "discovery.hpp"

#include <algorithm>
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
bmm_dtype usual_output(const Types& types) {
    if (types.a != types.b || is_fp8(types.a)) return BMM_F32;
    return types.a == BMM_I8 ? BMM_I32 : types.a;
}

void offer(const Device& device, const Case& spec, const Feature* feature,
           std::vector<KernelProfile*>& waiting) {
    Case changed = spec;
    Random random(1);
    if (waiting.empty() || (feature != nullptr && !feature->apply(changed, random))) return;
    changed.placement = Placement::kScratch;
    Product product(device, changed);
    std::erase_if(waiting, [&](KernelProfile* kernel) {
        product.force(kernel->name);
        const bmm_status status = product.call();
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

void search(const Device& device, const std::vector<KernelProfile*>& kernels, const Feature* feature,
            bool usual_outputs) {
    for (const Types& types : legal_types()) {
        if ((types.c == usual_output(types)) != usual_outputs) continue;
        for (const bmm_precision precision : {BMM_PRECISION_FULL, BMM_PRECISION_TF32, BMM_PRECISION_TF32X3}) {
            if (precision != BMM_PRECISION_FULL && (types.a != BMM_F32 || types.b != BMM_F32)) continue;
            std::vector<KernelProfile*> waiting = kernels;
            for (const auto& [regime, size] : probes()) {
                Case spec{.types = types, .m = size.m, .n = size.n, .k = size.k, .precision = precision};
                if (regime == Regime::kTiny) spec.batch = {5};
                for (unsigned order = 0; order < 4; ++order) {
                    spec.order(order);
                    offer(device, spec, feature, waiting);
                }
            }
        }
    }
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

std::vector<KernelProfile> discover(const Device& device, const std::vector<std::string>& kernels) {
    std::vector<KernelProfile> profiles;
    profiles.reserve(kernels.size());
    for (const std::string& name : kernels) profiles.push_back({.name = name, .tile = tile_in(name)});
    const auto search_for_the_rest = [&](const Feature* feature, bool usual_outputs) {
        std::vector<KernelProfile*> rest;
        for (KernelProfile& profile : profiles) {
            if (profile.homes.empty() && profile.unavailable.empty()) rest.push_back(&profile);
        }
        if (!rest.empty()) search(device, rest, feature, usual_outputs);
    };
    search_for_the_rest(nullptr, true);
    search_for_the_rest(nullptr, false);
    for (const Feature& feature : features()) {
        if (feature.kind >= Feature::Kind::kScales) search_for_the_rest(&feature, true);
    }
    return profiles;
}

}  // namespace conformance
