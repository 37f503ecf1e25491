// Declares the options to CLI11.
#include "arguments.hpp"

#include <CLI/CLI.hpp>

namespace bench {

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
                   "A prefix whose lib/ has the CPU peers; default: the system's")
        ->envname("BMM_PEERS")
        ->check(CLI::ExistingDirectory);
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
                   "The cache that GPU operands rotate past; default: L2")
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 30));
    app.add_option("-j,--json", arguments.json_file, "Also write the results to this file");
    auto* tuning_file = app.add_option("--tuning-file", arguments.tuning_file, "Choose kernels by this file")
                            ->envname("BMM_TUNING_FILE");
    app.add_flag("--tune", measure.tune, "Tune each shape first, and add the choices to the tuning file")
        ->needs(tuning_file);
    app.add_flag("-l,--list", arguments.list, "List devices, kernels and regimes instead of measuring");
    app.add_flag("-e,--explain", arguments.explain,
                 "Say why libbmm chooses each shape's kernel instead of measuring");

    try {
        app.parse(argc, argv);
        if (std::isnan(measure.seconds)) throw CLI::ValidationError("--seconds", "nan is not a time");
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kExitUsage;
    }
    return arguments;
}

}  // namespace bench
