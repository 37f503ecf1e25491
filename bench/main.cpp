// bmm-bench: chooses the shapes, and runs them at each thread count.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "arguments.hpp"
#include "calibrate/calibrate.hpp"
#include "device.hpp"
#include "layers/layers.hpp"
#include "libbmm_call.hpp"
#include "outcome.hpp"
#include "report.hpp"
#include "result_file.hpp"
#include "shapes/text.hpp"

namespace bench {
namespace {

std::vector<Regime> built_in_regimes(const Context& context, const Arguments& arguments) {
    return is_cpu(context.get()) ? cpu_regimes(arguments.measure.seed, arguments.random_shapes)
                                 : gpu_regimes();
}

void list(const Arguments& arguments) {
    for (int64_t index = 0; index < bmm_device_count(); ++index) {
        const Context context = open_context(bmm_device_name(index), 0, "");
        fmt::print("{}: {}\n  kernels:\n    {}\n  regimes (suite, shapes):\n",
                   bmm_context_device(context.get()), bmm_context_model(context.get()),
                   fmt::join(kernel_names(context.get()), "\n    "));
        for (const Regime& regime : built_in_regimes(context, arguments)) {
            fmt::print("    {} ({}, {})\n", regime.name, regime.suite, regime.cases.size());
        }
    }
}

Regime given_shapes(const Arguments& arguments) {
    Regime regime{"given", "", kBestPeer, 0, {}};
    if (!arguments.shapes_file.empty()) regime.cases = read_cases(arguments.shapes_file);
    for (const std::string& text : arguments.shapes) {
        try {
            regime.cases.push_back(parse_case(text));
        } catch (const std::invalid_argument& error) {
            throw std::invalid_argument(fmt::format("shape '{:.200}': {}", text, error.what()));
        }
    }
    return regime;
}

std::vector<Regime> choose_regimes(const Context& context, const Arguments& arguments) {
    const Regime given = given_shapes(arguments);
    std::vector<std::string> wanted = arguments.regimes;
    for (std::string& name : wanted) name = lower_case(name);
    if (wanted.empty() && given.cases.empty() && !arguments.sweeps() && arguments.cliffs.calls == 0)
        wanted = {"core"};

    std::vector<Regime> chosen;
    std::set<std::string> known{"all"};
    for (const Regime& regime : built_in_regimes(context, arguments)) {
        known.insert({regime.name, regime.suite});
        const auto names_it = [&](const std::string& name) {
            return name == "all" || name == regime.name || name == regime.suite;
        };
        if (std::ranges::any_of(wanted, names_it)) chosen.push_back(regime);
    }
    for (const std::string& name : wanted) {
        if (known.contains(name)) continue;
        throw std::invalid_argument(fmt::format("--regime is '{}', but {} has only: {}", name,
                                                bmm_context_device(context.get()), fmt::join(known, ", ")));
    }
    if (!given.cases.empty()) chosen.push_back(given);
    return chosen;
}

void check_kernel_exists(const Context& context, const std::string& kernel) {
    const std::vector<std::string> names = kernel_names(context.get());
    if (kernel.empty() || std::ranges::find(names, kernel) != names.end()) return;
    throw std::invalid_argument(fmt::format("--kernel is '{}', but {} has no such kernel (--list names them)",
                                            kernel, bmm_context_device(context.get())));
}

// The library logs its reasons when it first meets a shape, so each shape gets a fresh context.
void explain(const Shape& shape, int64_t threads, const Arguments& arguments) {
    const Context context = open_context(arguments.device, threads, arguments.tuning_file);
    const std::unique_ptr<Platform> platform = open_platform(context, arguments);
    Workload workload(*platform, shape, arguments.measure.seed);
    fmt::print("{} on {}\n", to_string(shape), bmm_context_device(context.get()));
    bmm_set_log_callback([](void*, bmm_log_level, const char* line) { std::printf("  %s\n", line); },
                         nullptr);
    check(bmm_set_log_level(BMM_LOG_DEBUG));
    const Build build(workload.stream());
    LibbmmCalls(build, workload).call({arguments.measure.kernel})();
    check(bmm_set_log_level(BMM_LOG_OFF));
    check(bmm_stream_synchronize(workload.stream()));
    fmt::print("  kernel: {}\n", bmm_last_kernel());
}

// Adds a run, saving what there is after each regime so that an interrupted run leaves its results.
void measure_regimes(const std::vector<Regime>& regimes, int64_t threads, const Arguments& arguments,
                     std::optional<ResultFile>& json, std::vector<Run>& runs) {
    const Context context = open_context(arguments.device, threads, arguments.tuning_file);
    MeasureOptions options = arguments.measure;
    options.every_kernel |= !is_cpu(context.get()) && options.kernel.empty() && !options.tune;
    const auto save = [&] {
        if (json) json->write(to_json(runs, options), false);
        if (options.tune) check(bmm_context_save_tuning(context.get(), nullptr));
    };
    const std::unique_ptr<Platform> platform = open_platform(context, arguments);
    Builds builds{Build(platform->stream()), std::nullopt};
    std::string beside;
    if (!arguments.beside.empty()) {
        beside = fmt::format("libbmm {} in {}",
                             builds.beside.emplace(arguments.beside, platform->stream()).version_text(),
                             arguments.beside);
    } else if (arguments.callers_loop) {
        builds.beside = Build::with_callers_loop(platform->stream());
        beside = "this libbmm, through the caller's parallel loop";
    }
    save();

    runs.push_back({bmm_context_device(context.get()),
                    bmm_context_model(context.get()),
                    bmm_context_threads(context.get()),
                    platform->peers(),
                    beside,
                    {},
                    {}});
    Run& run = runs.back();
    if (options.seconds > 0) run.figures = platform->figures();
    print_heading(run);
    size_t done = 0, total = 0;
    for (const Regime& regime : regimes) total += regime.cases.size();
    for (const Regime& regime : regimes) {
        print_regime_heading(run, regime, options.every_kernel);
        run.regimes.push_back({&regime, {}});
        std::vector<Result>& results = run.regimes.back().results;
        for (const Case& measured : regime.cases) {
            results.push_back(measure(*platform, builds, measured, regime.against, options));
            print_result(run, results.back(), options.every_kernel, ++done, total);
        }
        save();
    }
    print_summary(run);
}

std::vector<Shape> shapes_of(const std::vector<Regime>& regimes) {
    std::vector<Shape> shapes;
    for (const Regime& regime : regimes) {
        for (const Case& listed : regime.cases) shapes.push_back(listed.shape);
    }
    return shapes;
}

void run_cliffs(const std::vector<Regime>& regimes, int64_t threads, const Arguments& arguments) {
    const Context context = open_context(arguments.device, threads, arguments.tuning_file);
    find_cliffs(*open_platform(context, arguments), shapes_of(regimes), arguments.cliffs,
                arguments.measure.seed);
}

void run_sweep(const std::vector<Regime>& regimes, int64_t threads, const Arguments& arguments) {
    const Context context = open_context(arguments.device, threads, arguments.tuning_file);
    // Saving nothing shows at once whether the file can be written.
    if (arguments.calibrate) check(bmm_context_save_tuning(context.get(), nullptr));
    Samples samples;
    sweep(*open_platform(context, arguments), shapes_of(regimes), arguments.sweep, arguments.measure.seed,
          [&](const ShapeTrials& shape) {
              if (arguments.calibrate) add_sample(shape, samples);
          });
    if (arguments.calibrate) save_record(samples, context.get(), arguments.tuning_file);
}

void run(const Arguments& arguments) {
    if (arguments.list) return arguments.layers ? layers::list(arguments) : list(arguments);
    const Context context = open_context(arguments.device, 0, arguments.tuning_file);
    check_kernel_exists(context, arguments.measure.kernel);

    std::vector<int64_t> thread_counts = arguments.threads;
    if (thread_counts.empty()) thread_counts = {0};
    if (!arguments.threads.empty() && !is_cpu(context.get())) {
        throw std::invalid_argument("--threads is for the CPU, but the device is a GPU: add --device cpu");
    }
    if ((arguments.measure.graph || arguments.measure.profile) && is_cpu(context.get()))
        throw std::invalid_argument("--graph and --profile are for a GPU, but the device is the CPU");
    if (arguments.layers) return layers::run(context, thread_counts, arguments);
    const std::vector<Regime> regimes = choose_regimes(context, arguments);
    if (arguments.sweeps() || arguments.cliffs.calls > 0) {
        for (const int64_t threads : thread_counts)
            (arguments.sweeps() ? run_sweep : run_cliffs)(regimes, threads, arguments);
        return;
    }
    std::optional<ResultFile> json;
    if (!arguments.json_file.empty() && !arguments.explain) json.emplace(arguments.json_file);
    std::vector<Run> runs;
    for (const int64_t threads : thread_counts) {
        if (!arguments.explain) {
            measure_regimes(regimes, threads, arguments, json, runs);
            continue;
        }
        for (const Regime& regime : regimes) {
            for (const Case& explained : regime.cases) explain(explained.shape, threads, arguments);
        }
    }
    std::fflush(stdout);
    if (json) json->write(to_json(runs, arguments.measure), true);
    if (!arguments.explain) check_outcome(runs, &Result::timings, "shape");
}

int fail(const std::exception& error, int status) {
    std::fflush(stdout);
    std::fprintf(stderr, "bmm-bench: %s\n", error.what());
    return status;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    try {
        const auto parsed = bench::parse_arguments(argc, argv);
        if (const int* status = std::get_if<int>(&parsed)) return *status;
        bench::run(std::get<bench::Arguments>(parsed));
        return 0;
    } catch (const std::invalid_argument& error) {
        return bench::fail(error, bench::kExitUsage);
    } catch (const std::exception& error) {
        return bench::fail(error, bench::kExitFault);
    }
}
