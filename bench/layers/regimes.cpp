#include "layers/regimes.hpp"

#include <charconv>
#include <set>

#include "layers/models.hpp"
#include "layers/names.hpp"

namespace bench::layers {
namespace {

constexpr Precision kInt8{"int8", BMM_PRECISION_INT8}, kInt16{"int16", BMM_PRECISION_INT16},
    kFull{"full", BMM_PRECISION_FULL}, kInvariant{"invariant", BMM_PRECISION_FULL, true};
constexpr int64_t kPrefillRows = 128;

Subject one_layer(int64_t n, int64_t k) {
    return {fmt::format("{}x{}", n, k), {{n, k}}};
}

Subject parse_layer(const std::string& text) {
    // Integer sums of this many terms fit i32.
    constexpr int64_t kMostTerms = 1 << 16, kMostColumns = 1 << 20;
    int64_t n = 0, k = 0;
    const char* const end = text.data() + text.size();
    const char* const cross = std::from_chars(text.data(), end, n).ptr;
    if (cross == end || (*cross != 'x' && *cross != 'X') || std::from_chars(cross + 1, end, k).ptr != end)
        refuse("layer '{:.200}' must be NxK, its outputs and inputs, such as 11008x4096", text);
    if (n < 1 || n > kMostColumns || k < 1 || k > kMostTerms)
        refuse("layer '{:.200}' must have 1 to {} outputs and 1 to {} inputs", text, kMostColumns,
               kMostTerms);
    return one_layer(n, k);
}

std::vector<Subject> usual_layers(bool on_cpu) {
    if (on_cpu) return {one_layer(576, 1536), one_layer(4096, 4096)};
    return {one_layer(4096, 4096), one_layer(14336, 4096), one_layer(4096, 14336)};
}

std::vector<int64_t> usual_rows() {
    return {1, 4, 8, 32, 128, 512};
}

// Models on a GPU keep their activations in bf16.
Kind with_bf16_activations(Kind kind) {
    if (kind.output != BMM_I32) kind.input = kind.output = BMM_BF16;
    return kind;
}

Field field_for(const Kind& kind, bool on_cpu) {
    if (!on_cpu)
        return {with_bf16_activations(kind), {with_bf16_activations(kind_named("plain-bf16"))}, {kFull}};
    Field field{kind, {kind}, {kFull, kInvariant}};
    if (!kind.twin.empty()) field.rivals.push_back(kind_named(kind.twin));
    if (kind.may_round_input()) field.precisions.insert(field.precisions.begin(), {kInt8, kInt16});
    return field;
}

Regime cpu_regime(const char* name, double target, const char* kind,
                  std::initializer_list<const char*> more_rivals = {}) {
    Field field = field_for(kind_named(kind), true);
    for (const char* rival : more_rivals) field.rivals.push_back(kind_named(rival));
    return {name, {field}, usual_layers(true), usual_rows(), target, true};
}

Regime gpu_regime(const char* name, double target, const char* kind, std::vector<int64_t> rows) {
    return {name, {field_for(kind_named(kind), false)}, usual_layers(false), std::move(rows), target};
}

Regime every_format(bool on_cpu) {
    Regime regime{"formats", {}, {usual_layers(on_cpu).front()}, {1, 4, 64}};
    for (const Kind& kind : all_kinds()) {
        Field& field = regime.fields.emplace_back(field_for(kind, on_cpu));
        std::erase_if(field.precisions, [](const Precision& precision) { return precision.is_invariant; });
        // Packing a twin for more peers would double the time.
        field.rivals.resize(1);
    }
    return regime;
}

std::vector<Regime> named_regimes(const Arguments& arguments, bool on_cpu) {
    std::vector<Regime> built_in = built_in_regimes(on_cpu), chosen;
    std::vector<std::string> weights = arguments.layer.weights;
    if (arguments.regimes.empty() && weights.empty()) {
        if (arguments.layer.models.empty()) return built_in;
        weights = {"q4_0"};
    }
    for (const std::string& name : arguments.regimes) {
        if (lower_case(name) == "all") {
            chosen.insert(chosen.end(), built_in.begin(), built_in.end());
        } else {
            chosen.push_back(find_named(built_in, "--regime", name));
        }
    }
    for (const std::string& name : weights) {
        const Kind& kind = kind_named(name);
        chosen.push_back(
            {std::string(kind.name), {field_for(kind, on_cpu)}, usual_layers(on_cpu), usual_rows()});
    }
    return chosen;
}

void choose_precisions(Field& field, const std::vector<std::string>& names) {
    if (!names.empty()) field.precisions.clear();
    static constexpr Precision kAll[] = {kInt8, kInt16, kFull, kInvariant};
    for (const std::string& name : names) {
        Precision precision = find_named(kAll, "--precision", name);
        if (!field.kind.may_round_input() && !precision.is_invariant) precision = kFull;
        if (std::ranges::count(field.precisions, precision.name, &Precision::name) == 0)
            field.precisions.push_back(precision);
    }
    for (Precision& precision : field.precisions) {
        if (precision.is_invariant) precision.precision = field.precisions.front().precision;
    }
}

// A regime of one kind cannot go on without it. Others lose only the kinds whose blocks do not fit.
void check_blocks_fit(const Regime& regime) {
    if (regime.fields.size() > 1) return;
    const Kind& kind = regime.fields.front().kind;
    for (const Subject& subject : regime.subjects) {
        for (const Layer& layer : subject.layers) {
            if (layer.k % kind.k_multiple() == 0) continue;
            refuse("{} needs k to be a multiple of {}, but {} has a k of {}", kind.name, kind.k_multiple(),
                   subject.name, layer.k);
        }
    }
}

}  // namespace

std::vector<Regime> built_in_regimes(bool on_cpu) {
    if (!on_cpu) {
        return {gpu_regime("4-bit", 3.0, "u4-128", {1, 4, 16}),
                gpu_regime("8-bit", 1.8, "i8-column", {1, 4, 16}),
                gpu_regime("4-bit-prefill", 0.9, "u4-128", {512, 2048}),
                gpu_regime("8-bit-prefill", 0.9, "i8-column", {512, 2048}), every_format(false)};
    }
    return {cpu_regime("4-bit", 2.2, "q4_0", {"q4_k", "gguf-mxfp4"}),
            cpu_regime("8-bit", 1.7, "q8_0"),
            cpu_regime("8-bit-column", 1.15, "i8-column"),
            cpu_regime("i8xi8", 1.15, "i8xi8", {"u8xi8"}),
            cpu_regime("f32", 1.15, "f32"),
            cpu_regime("f16", 1.2, "f16"),
            cpu_regime("bf16", 1.3, "bf16"),
            every_format(true)};
}

std::vector<Regime> choose_regimes(const Arguments& arguments, bool on_cpu) {
    const LayerOptions& options = arguments.layer;
    std::vector<Subject> subjects;
    subjects.reserve(arguments.shapes.size() + options.models.size());
    for (const std::string& text : arguments.shapes) subjects.push_back(parse_layer(text));
    for (const std::string& name : options.models) {
        const Model& model = find_named(kModels, "--model", name);
        subjects.push_back({std::string(model.name), model.layers()});
    }
    const std::set<int64_t> rows(options.rows.begin(), options.rows.end());

    std::vector<Regime> regimes = named_regimes(arguments, on_cpu);
    for (Regime& regime : regimes) {
        if (!subjects.empty()) regime.subjects = subjects;
        if (!options.models.empty()) regime.rows = {1, kPrefillRows};
        if (!rows.empty()) regime.rows.assign(rows.begin(), rows.end());
        for (Field& field : regime.fields) choose_precisions(field, options.precisions);
        check_blocks_fit(regime);
    }
    return regimes;
}

}  // namespace bench::layers
