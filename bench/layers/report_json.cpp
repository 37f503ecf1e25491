// The same results as the table, for programs.
#include <nlohmann/json.hpp>

#include "layers/report.hpp"

namespace bench::layers {
namespace {

using Json = nlohmann::json;

Json or_null(std::optional<double> value) {
    return value && *value > 0 ? Json(*value) : Json();
}

Json to_json(const Result& result, const Timing& timing, const Limits& limits) {
    return {{"contestant", timing.contestant},
            {"method", timing.method},
            {"rounds_activations", timing.rounds_input},
            {"weight_bytes", timing.bytes},
            {"seconds", timing.seconds},
            {"error", timing.error},
            {"ratio", or_null(result.ratio(timing))},
            {"share", or_null(share_of_limit(result, timing, limits))}};
}

Json to_json(const Result& result, const Limits& limits) {
    Json ours = Json::array(), theirs = Json::array();
    for (const Timing& timing : result.ours) ours.push_back(to_json(result, timing, limits));
    for (const Timing& timing : result.theirs) theirs.push_back(to_json(result, timing, limits));
    return {{"weights", result.kind.name},
            {"layer", result.subject},
            {"products", result.products},
            {"rows", result.rows},
            {"operations", result.operations},
            {"reads_memory", result.reads_memory},
            {"packed_bytes_per_second", or_null(result.pack_rate)},
            {"libbmm", ours},
            {"rivals", theirs},
            {"notes", result.notes},
            {"faults", result.faults}};
}

Json to_json(const RegimeResults& measured, const Limits& limits) {
    Json means = Json::array(), cases = Json::array();
    for (const Mean& mean : means_of(measured, limits)) {
        Json entry{{"weights", mean.weights},
                   {"name", mean.name},
                   {"all", mean.all},
                   {"target", or_null(mean.target)}};
        for (size_t band = 0; band < kRowBands.size(); ++band)
            entry[kRowBands[band].name] = or_null(mean.by_rows[band]);
        means.push_back(entry);
    }
    for (const Result& result : measured.results) cases.push_back(to_json(result, limits));
    return {{"name", measured.regime->name}, {"means", means}, {"cases", cases}};
}

Json to_json(const Run& run) {
    Json peers = Json::array(), regimes = Json::array();
    for (const PeerStatus& peer : run.peers)
        peers.push_back({{"name", peer.name}, {"present", peer.present}, {"detail", peer.detail}});
    for (const RegimeResults& measured : run.regimes) regimes.push_back(to_json(measured, run.limits));
    return {{"device", run.device},
            {"model", run.model},
            {"threads", run.threads},
            {"peers", peers},
            {"read_bytes_per_second", or_null(run.limits.read_rate)},
            {"byte_dot_operations_per_second", or_null(run.limits.byte_dot_rate)},
            {"regimes", regimes}};
}

}  // namespace

std::string to_json(const std::vector<Run>& runs, const MeasureOptions& options) {
    Json all = Json::array();
    for (const Run& run : runs) all.push_back(to_json(run));
    const Json document{{"seed", options.seed}, {"runs", all}};
    return document.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace bench::layers
