// Declares the options to CLI11.
#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "variable.hpp"

namespace bench {
namespace {

bool is_same_file(const std::string& first, const std::string& second) {
    std::error_code absent;
    const auto resolved = [&](const std::string& path) {
        return std::filesystem::weakly_canonical(std::filesystem::absolute(path, absent), absent);
    };
    if (!std::filesystem::exists(first, absent)) return resolved(first) == resolved(second);
    return std::filesystem::is_regular_file(first, absent) &&
           std::filesystem::equivalent(first, second, absent);
}

void check_together(const Arguments& arguments) {
    if (std::isnan(arguments.measure.seconds)) throw CLI::ValidationError("--seconds", "nan is not a time");
    if (std::isnan(arguments.sweep.seconds))
        throw CLI::ValidationError("--sweep-seconds", "nan is not a time");
    if (std::isnan(arguments.sweep.scale)) throw CLI::ValidationError("--sweep-scale", "nan is not a scale");
    if (arguments.measure.tune && arguments.tuning_file.empty())
        throw CLI::RequiresError("--tune", "--tuning-file or BMM_TUNING_FILE");
    if (arguments.calibrate && arguments.tuning_file.empty())
        throw CLI::RequiresError("--calibrate", "--tuning-file or BMM_TUNING_FILE");
    if (arguments.calibrate && arguments.threads.size() > 1)
        throw CLI::ValidationError("--threads", "a machine has one record, so --calibrate takes one count");
    if (is_same_file(arguments.tuning_file, arguments.sweep.file) && !arguments.tuning_file.empty())
        throw CLI::ValidationError("--sweep", "it names the tuning file, " + arguments.tuning_file);
    if (std::string prefix = arguments.peer_prefix; !prefix.empty()) {
        if (const std::string fault = CLI::ExistingDirectory(prefix); !fault.empty())
            throw CLI::ValidationError("BMM_PEERS", fault);
    }
    for (const std::string& input : {arguments.shapes_file, arguments.tuning_file, arguments.beside}) {
        if (!input.empty() && is_same_file(input, arguments.json_file))
            throw CLI::ValidationError("--json", "it would overwrite " + input + ", which this run reads");
    }
}

void add_sweep_options(CLI::App& app, SweepOptions& sweep) {
    app.add_option("--sweep", sweep.file,
                   "Add every candidate's time to this file, for random shapes if none is given");
    const auto add = [&](const char* name, auto& value, const char* help, const CLI::Validator& range) {
        app.add_option(name, value, help)->capture_default_str()->check(range);
    };
    add("--sweep-shapes", sweep.end, "How many random shapes the sweep has", CLI::Range(1, 1000000));
    add("--sweep-from", sweep.first, "How many shapes to skip, to go on with a sweep",
        CLI::Range(0, 1000000));
    add("--sweep-scale", sweep.scale, "Multiplies the work that a random shape may be",
        CLI::Range(1e-9, 100.0));
    add("--sweep-seconds", sweep.seconds, "The sweep's time limit", CLI::Range(0.0, 1e6));
}

void add_cliff_options(CLI::App& app, CliffOptions& cliffs) {
    CLI::Option* const search =
        app.add_option(
               "--cliffs", cliffs.calls,
               "Search this many random calls for those far slower than a plain product; with shapes, "
               "compare those instead")
            ->check(CLI::Range(1, 1000000));
    app.add_option("--cliffs-shown", cliffs.shown,
                   "How many of the worst calls to print; up to 20 are shrunk too")
        ->capture_default_str()
        ->check(CLI::Range(0, 1000000))
        ->needs(search);
    for (const char* other :
         {"--kernel", "--every-kernel", "--beside", "--seconds", "--json", "--tune", "--calibrate", "--graph",
          "--profile", "--sweep", "--explain", "--layers", "--weights", "--rows", "--precision", "--model"})
        search->excludes(other);
}

void add_layer_options(CLI::App& app, Arguments& arguments) {
    app.add_flag(
        "--layers", arguments.layers,
        "Measure layers with packed weights, beside ggml, oneDNN, ONNX Runtime and MKL; shapes are then "
        "NxK. The next four options imply it");
    const auto add = [&](const char* names, auto& values, const char* help) {
        return app.add_option(names, values, help)->delimiter(',')->allow_extra_args(false);
    };
    LayerOptions& layer = arguments.layer;
    add("-w,--weights", layer.weights, "Kinds of weights (see --layers --list)");
    add("--rows", layer.rows, "Rows of activations")->check(CLI::Range(1, 65536));
    add("--precision", layer.precisions,
        "Which of int8, int16, full and invariant to time; the first has the target");
    add("--model", layer.models, "Replay these models' decode step and prefill");
}

void settle_layers(const CLI::App& app, Arguments& arguments) {
    for (const char* name : {"--layers", "--weights", "--rows", "--precision", "--model"}) {
        if (app.count(name) == 0) continue;
        arguments.layers = true;
        for (const char* other : {"--file", "--every-kernel", "--beside", "--random", "--tune", "--calibrate",
                                  "--graph", "--profile", "--sweep", "--explain", "--callers-loop"}) {
            if (app.count(other) > 0) throw CLI::ExcludesError(name, other);
        }
    }
}

// A calibration takes as many shapes as it has time for, and needs the peers only to keep their times.
void settle_sweep(const CLI::App& app, Arguments& arguments) {
    constexpr int64_t kCalibrationShapes = 12000;
    for (const char* name : {"--sweep-shapes", "--sweep-from", "--sweep-scale", "--sweep-seconds"}) {
        if (app.count(name) > 0 && !arguments.sweeps())
            throw CLI::RequiresError(name, "--sweep or --calibrate");
    }
    if (!arguments.calibrate) return;
    if (app.count("--sweep-shapes") == 0) arguments.sweep.end = kCalibrationShapes;
    arguments.no_peers |= arguments.sweep.file.empty();
}

}  // namespace

std::variant<Arguments, int> parse_arguments(int argc, char** argv) {
    Arguments arguments;
    MeasureOptions& measure = arguments.measure;
    CLI::App app("Checks and times libbmm beside OpenBLAS, MKL and LIBXSMM on the CPU, and cuBLAS on a GPU.",
                 "bmm-bench");
    app.footer(std::string(kShapeGrammar) +
               "\n\nExample: bmm-bench --device cpu --threads 1,2 4x128x256x64 '12x512x512x64 f16 NT'");
    const auto add_list = [&](const char* names, auto& values, const char* help) {
        return app.add_option(names, values, help)->delimiter(',')->allow_extra_args(false);
    };

    app.add_option("shapes", arguments.shapes, "Shapes to measure, each as one argument");
    app.add_option("-f,--file", arguments.shapes_file,
                   "A file with a shape on each line; # starts a comment");
    add_list("-r,--regime", arguments.regimes,
             "Regimes or suites (see --list), or all; default: core, if no shape is given");
    app.add_option("-d,--device", arguments.device, "cpu, cuda, cuda:N or auto")->capture_default_str();
    add_list("-t,--threads", arguments.threads, "CPU thread counts; default: all that may run")
        ->check(CLI::Range(1, 4096));
    app.add_option("-k,--kernel", measure.kernel, "Force this kernel");
    app.add_flag("--every-kernel", measure.every_kernel,
                 "Also find libbmm's best kernel by trial (the default on a GPU)");
    app.add_option("--peers", arguments.peer_prefix,
                   "A prefix whose lib/ has the CPU peers; default: BMM_PEERS, else the system's")
        ->check(CLI::ExistingDirectory);
    app.add_option("--beside", arguments.beside, "Also time this libbmm.so, such as an earlier release's")
        ->check(CLI::ExistingFile);
    app.add_flag("--no-peers", arguments.no_peers, "Time libbmm alone");
    app.add_option("--seed", measure.seed, "Seed for random shapes and data")->capture_default_str();
    app.add_option("--random", arguments.random_shapes, "Random shapes in each CPU regime")
        ->capture_default_str()
        ->check(CLI::Range(0, 10000));
    app.add_option("--seconds", measure.seconds,
                   "Time for each contestant on each shape; 0 only runs the checked call")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 3600.0));
    app.add_option("--cache-bytes", arguments.cache_bytes,
                   "The cache that GPU operands and layers' weights rotate past; default: the last level")
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 30));
    app.add_option("-j,--json", arguments.json_file,
                   "Also write the results to this file; - is standard output");
    app.add_option("--tuning-file", arguments.tuning_file,
                   "Choose kernels by this file; default: BMM_TUNING_FILE");
    app.add_flag("--tune", measure.tune, "Tune each shape first, and add the choices to the tuning file");
    app.add_flag("--calibrate", arguments.calibrate,
                 "Time every kernel on varied shapes, and add this machine's record to the tuning file");
    app.add_flag("--graph", measure.graph, "On a GPU, capture each contestant's calls and time their replay");
    app.add_flag("--profile", measure.profile,
                 "On a GPU, run each shape's winners once more for ncu --profile-from-start off")
        ->excludes("--graph");
    add_sweep_options(app, arguments.sweep);
    add_layer_options(app, arguments);
    app.add_flag("-l,--list", arguments.list, "List devices, kernels and regimes instead of measuring");
    app.add_flag("-e,--explain", arguments.explain,
                 "Say why libbmm chooses each shape's kernel instead of measuring");
    add_cliff_options(app, arguments.cliffs);
    CLI::Option* const loop =
        app.add_flag("--callers-loop", arguments.callers_loop,
                     "Also time libbmm on the benchmark's own threads, through parallel_for");
    for (const char* other : {"--beside", "--cliffs", "--sweep", "--calibrate", "--explain"})
        loop->excludes(other);

    for (const char* other :
         {"--kernel", "--beside", "--seconds", "--json", "--tune", "--graph", "--profile", "--explain"}) {
        app.get_option("--sweep")->excludes(other);
        app.get_option("--calibrate")->excludes(other);
    }

    try {
        app.parse(argc, argv);
        if (arguments.tuning_file.empty()) arguments.tuning_file = variable("BMM_TUNING_FILE");
        if (arguments.peer_prefix.empty()) arguments.peer_prefix = variable("BMM_PEERS");
        settle_sweep(app, arguments);
        settle_layers(app, arguments);
        check_together(arguments);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kExitUsage;
    }
    return arguments;
}

}  // namespace bench
