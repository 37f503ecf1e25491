// Runs the chosen regimes at each thread count.
#include "layers/layers.hpp"

#include "device.hpp"
#include "layers/models.hpp"
#include "layers/names.hpp"
#include "layers/report.hpp"
#include "outcome.hpp"
#include "result_file.hpp"

namespace bench::layers {
namespace {

constexpr int64_t kCachesInCycle = 4;

void measure_regimes(const std::vector<Regime>& regimes, int64_t threads, const Arguments& arguments,
                     std::optional<ResultFile>& json, std::vector<Run>& runs) {
    const Context context = open_context(arguments.device, threads, arguments.tuning_file);
    const std::unique_ptr<Platform> platform = open_platform(context, arguments);
    const bool on_cpu = is_cpu(context.get());
    const int64_t cache_bytes = arguments.cache_bytes > 0 ? arguments.cache_bytes : last_level_cache_bytes();
    Venue venue{
        *platform, {}, !on_cpu && !arguments.no_peers, kCachesInCycle * cache_bytes, arguments.measure};
    if (on_cpu && !arguments.no_peers) venue.peers = find_peers(arguments.peer_prefix);

    runs.push_back({bmm_context_device(context.get()),
                    bmm_context_model(context.get()),
                    bmm_context_threads(context.get()),
                    {},
                    {},
                    {}});
    Run& run = runs.back();
    for (const FoundPeer& found : venue.peers) run.peers.push_back(found.status);
    if (on_cpu && arguments.measure.seconds > 0) {
        run.limits.byte_dot_rate = measure_byte_dot_rate(run.threads);
        if (cache_bytes >= last_level_cache_bytes())
            run.limits.read_rate = measure_read_rate(run.threads, venue.cycled_bytes);
    }
    print_heading(run);
    for (const Regime& regime : regimes) {
        print_regime_heading(regime);
        run.regimes.push_back({&regime, {}});
        for (const Field& field : regime.fields) {
            for (const Subject& subject : regime.subjects) {
                contest(venue, field, subject, regime.rows, [&](Result result) {
                    print_result(result, run.limits);
                    run.regimes.back().results.push_back(std::move(result));
                });
            }
        }
        if (json) json->write(to_json(runs, arguments.measure), false);
    }
    print_summary(run);
}

}  // namespace

void list(const Arguments& arguments) {
    const Context context = open_context(arguments.device, 0, "");
    fmt::print("regimes on {}: {}\nweights: {}\nmodels: {}\nkernels: {}\n", bmm_context_device(context.get()),
               names_of(built_in_regimes(is_cpu(context.get()))), names_of(all_kinds()), names_of(kModels),
               fmt::join(kernel_names(context.get()), ", "));
}

void run(const Context& context, const std::vector<int64_t>& thread_counts, const Arguments& arguments) {
    const std::vector<Regime> regimes = choose_regimes(arguments, is_cpu(context.get()));
    std::optional<ResultFile> json;
    if (!arguments.json_file.empty()) json.emplace(arguments.json_file);
    std::vector<Run> runs;
    for (const int64_t threads : thread_counts) measure_regimes(regimes, threads, arguments, json, runs);
    std::fflush(stdout);
    if (json) json->write(to_json(runs, arguments.measure), true);
    check_outcome(runs, &Result::ours, "layer");
}

}  // namespace bench::layers
