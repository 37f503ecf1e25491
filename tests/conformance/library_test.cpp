// The calls without a handle, device names, the environment, and the log.
#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "harness/files.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// Checks that `out` is null after a failure.
bmm_status open_and_release(const char* name, std::string* opened = nullptr) {
    int not_a_context = 0;
    auto* context = reinterpret_cast<bmm_context*>(&not_a_context);
    const bmm_status status = bmm_context_create(name, nullptr, &context);
    REQUIRE_EQ(context == nullptr, status != BMM_OK);
    if (opened != nullptr && context != nullptr) *opened = bmm_context_device(context);
    bmm_context_release(context);
    return status;
}

std::string device_for(const char* name) {
    std::string opened;
    CHECK_OK(open_and_release(name, &opened));
    return opened;
}

// Collects the log until the end of the scope.
class Log {
public:
    Log() {
        bmm_set_log_callback(
            [](void* user, bmm_log_level level, const char* message) {
                static_cast<Log*>(user)->text_ += std::to_string(level) + ": " + message + "\n";
            },
            this);
    }
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;
    ~Log() { bmm_set_log_callback(nullptr, nullptr); }

    std::string take() { return std::exchange(text_, ""); }

private:
    std::string text_;
};

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("the version, and the names of statuses and types") {
    CHECK_EQ(bmm_version(), BMM_VERSION_MAJOR * 10000 + BMM_VERSION_MINOR * 100 + BMM_VERSION_PATCH);
    bmm_status status = 0;
    for (const std::string name : {"OK", "ERROR_INVALID_ARGUMENT", "ERROR_UNSUPPORTED", "ERROR_OUT_OF_MEMORY",
                                   "ERROR_NO_DEVICE", "ERROR_DEVICE", "ERROR_IO", "ERROR_INTERNAL"}) {
        CHECK_EQ(bmm_status_name(status++), "BMM_" + name);
    }
    for (const bmm_status unknown : {-1, 8, INT32_MAX}) CHECK_NE(bmm_status_name(unknown), nullptr);
    for (bmm_dtype type = BMM_F32; type <= BMM_F8E8M0; ++type) {
        CHECK_EQ(bmm_dtype_name(type), std::string(format_of(type).name));
        CHECK_EQ(bmm_dtype_size(type), size_of(type));
    }
    for (const bmm_dtype unknown : {-1, 0, 15}) {
        CHECK_EQ(bmm_dtype_name(unknown), nullptr);
        CHECK_EQ(bmm_dtype_size(unknown), 0);
    }
}

TEST_CASE("the last error and the last kernel belong to a thread, and outlast other calls") {
    FOR_EACH_DEVICE(device) {
        CHECK_INVALID(bmm_stream_synchronize(nullptr));
        const char* const error = bmm_last_error();
        const std::string text = error;
        check(device, {.m = 2});
        const std::string kernel = bmm_last_kernel();
        const std::vector<std::string> kernels = device.kernels();
        CHECK_EQ(std::count(kernels.begin(), kernels.end(), kernel), 1);
        std::thread([&] {
            CHECK_EQ(bmm_last_error(), std::string());
            CHECK_EQ(bmm_last_kernel(), std::string());
            CHECK_INVALID(bmm_event_synchronize(nullptr), "bmm_event_synchronize: ");
            check(device, {.types = all(BMM_C128)});
        }).join();
        CHECK_EQ(error, text);
        CHECK_EQ(bmm_last_kernel(), kernel);
    }
}

TEST_CASE("each listed device opens, and has a model and kernels with distinct names") {
    CHECK_EQ(bmm_device_name(0), std::string("cpu"));
    CHECK_EQ(bmm_device_name(-1), nullptr);
    CHECK_EQ(bmm_device_name(bmm_device_count()), nullptr);
    for (int64_t index = 0; index < bmm_device_count(); ++index) {
        const Device device(bmm_device_name(index));
        CHECK_EQ(device.name(), bmm_device_name(index));
        CHECK_NE(bmm_context_model(device.context()), std::string());
        if (device.is_gpu()) CHECK_EQ(bmm_context_threads(device.context()), 1);
        const std::vector<std::string> kernels = device.kernels();
        CHECK_GT(kernels.size(), 0);
        CHECK_EQ(std::set(kernels.begin(), kernels.end()).size(), kernels.size());
        CHECK_EQ(bmm_context_kernel(device.context(), -1), nullptr);
    }
}

TEST_CASE("device names take any letter case, and a GPU that was named is never a silent CPU") {
    const Environment no_preset("BMM_DEVICE", nullptr);
    const bool has_gpu = bmm_device_count() > 1;
    const std::string best = bmm_device_name(has_gpu ? 1 : 0);
    CHECK_EQ(device_for("CpU"), "cpu");
    CHECK_EQ(device_for("AUTO"), best);
    CHECK_EQ(device_for(nullptr), best);
    if (has_gpu) {
        CHECK_EQ(device_for("Cuda"), best);
        CHECK_EQ(device_for(("CUDA" + best.substr(4)).c_str()), best);
    } else {
        CHECK_FAILS(open_and_release("cuda"), BMM_ERROR_NO_DEVICE, "bmm_context_create: ", "CUDA");
    }
    CHECK_FAILS(open_and_release("cuda:9999"), BMM_ERROR_NO_DEVICE);
    for (const char* name :
         {"", "gpu", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda: 0", "cuda:99999999999", "%s%n{}"}) {
        CHECK_INVALID(open_and_release(name), name, "cuda:N");
    }
    CHECK_INVALID(open_and_release(std::string(100000, 'x').c_str()), "cuda:N");
}

TEST_CASE("BMM_DEVICE decides what auto means, and nothing else") {
    {
        const Environment preset("BMM_DEVICE", "CPU");
        CHECK_EQ(device_for("auto"), "cpu");
        CHECK_EQ(device_for(nullptr), "cpu");
    }
    {
        const Environment preset("BMM_DEVICE", "cuda:9999");
        CHECK_FAILS(open_and_release("auto"), BMM_ERROR_NO_DEVICE);
        CHECK_EQ(device_for("cpu"), "cpu");
    }
    const Environment preset("BMM_DEVICE", "tpu");
    CHECK_INVALID(open_and_release(nullptr), "BMM_DEVICE", "tpu");
}

TEST_CASE("BMM_NUM_THREADS is read when a context is created, and an option beats it") {
    const Environment five("BMM_NUM_THREADS", "5");
    const Device inherits("cpu"), overrides("cpu", {.threads = 3});
    const Environment six("BMM_NUM_THREADS", "6");
    CHECK_EQ(bmm_context_threads(inherits.context()), 5);
    CHECK_EQ(bmm_context_threads(overrides.context()), 3);
}

TEST_CASE("a variable with a bad value is refused by name") {
    for (const auto& [name, value] : {std::pair{"BMM_NUM_THREADS", "many"},
                                      {"BMM_NUM_THREADS", "-2"},
                                      {"BMM_NUM_THREADS", "4097"},
                                      {"BMM_SPIN_US", "-1"},
                                      {"BMM_SPIN_US", "10000001"},
                                      {"BMM_SPIN_US", "1ms"},
                                      {"BMM_PIN", "sockets"},
                                      {"BMM_AUTOTUNE", "perhaps"},
                                      {"BMM_LOG", "loud"},
                                      {"BMM_CPU_ISA", "mmx"}}) {
        const Environment bad(name, value);
        CHECK_INVALID(open_and_release("cpu"), name, value);
    }
}

TEST_CASE("BMM_KERNEL prefers a prefix where it can serve, and a forced kernel beats it") {
    for (const std::string& name : device_names()) {
        Case spec{.m = 64, .n = 64, .k = 64};
        const Environment none("BMM_KERNEL", nullptr);
        check(Device(name), spec);
        const std::string usual = bmm_last_kernel();
        CHECK_FALSE(usual.starts_with("generic"));

        const Environment absent("BMM_KERNEL", "no_such_kernel");
        check(Device(name), spec);
        CHECK_EQ(bmm_last_kernel(), usual);

        const Environment generic("BMM_KERNEL", "generic");
        const Device device(name);
        for (const Case& any_size : {spec, Case{}}) {
            check(device, any_size);
            CHECK(std::string(bmm_last_kernel()).starts_with("generic"));
        }
        spec.kernel = usual;
        check(device, spec);
        CHECK_EQ(bmm_last_kernel(), usual);
    }
}

TEST_CASE("the log is off by default, follows BMM_LOG, and bmm_set_log_level overrides that") {
    const Environment unset("BMM_LOG", nullptr);
    if (!in_fresh_process()) return;
    for (const std::string& name : device_names()) {
        // This process must print nothing.
        check(Device(name), {.m = 20, .n = 20, .k = 20});
        CHECK_INVALID(bmm_stream_synchronize(nullptr));
    }
    Log log;
    const std::string& name = device_names().front();
    const Environment debug("BMM_LOG", "debug");
    const Device device(name);
    for (const int64_t size : {2, 20, 20}) {
        check(device, {.m = size, .n = size, .k = size});
        const std::string lines = log.take();
        CHECK(contains(lines, "4: "));
        CHECK(contains(lines, bmm_last_kernel()));
        CHECK(contains(lines, "because"));
    }

    CHECK_OK(bmm_set_log_level(BMM_LOG_ERROR));
    check(Device(name), {.m = 20, .n = 20, .k = 20});
    CHECK_EQ(log.take(), "");
    CHECK_INVALID(open_and_release("%s%n{}"));
    CHECK_EQ(log.take(), "1: " + std::string(bmm_last_error()) + "\n");

    CHECK_OK(bmm_set_log_level(BMM_LOG_OFF));
    CHECK_INVALID(bmm_set_log_level(5), "level is 5");
    CHECK_INVALID(bmm_set_log_level(-1), "level is -1");
    CHECK_EQ(log.take(), "");
}

TEST_CASE("the log callback runs one call at a time, and may call the library") {
    if (!in_fresh_process()) return;
    struct Counts {
        int inside = 0, calls = 0, overlaps = 0;
    } counts;
    bmm_set_log_callback(
        [](void* user, bmm_log_level, const char*) {
            auto& seen = *static_cast<Counts*>(user);
            seen.overlaps += seen.inside++;
            std::this_thread::yield();
            bmm_context_release(nullptr);
            ++seen.calls;
            --seen.inside;
        },
        &counts);
    must(bmm_set_log_level(BMM_LOG_ERROR));
    on_threads(4, [](int) {
        for (int i = 0; i < 100; ++i) bmm_stream_synchronize(nullptr);
    });
    must(bmm_set_log_level(BMM_LOG_OFF));
    bmm_set_log_callback(nullptr, nullptr);
    CHECK_EQ(counts.calls, 400);
    CHECK_EQ(counts.overlaps, 0);
}

TEST_CASE("a call that fails inside the log callback does not replace the caller's message") {
    if (!in_fresh_process()) return;
    bmm_set_log_callback([](void*, bmm_log_level, const char*) { bmm_tensor_rank(nullptr); }, nullptr);
    must(bmm_set_log_level(BMM_LOG_ERROR));
    CHECK_INVALID(bmm_stream_synchronize(nullptr), "bmm_stream_synchronize");
}

TEST_CASE("an exception from a callback does not cross the boundary") {
    if (!in_fresh_process()) return;
    bmm_set_log_callback([](void*, bmm_log_level, const char*) { throw 1; }, nullptr);
    must(bmm_set_log_level(BMM_LOG_ERROR));
    CHECK_INVALID(bmm_stream_synchronize(nullptr), "stream is null");
    const auto done = [](void*, bmm_status, const char*) { throw std::runtime_error("the program's own"); };
    CHECK_FAILS(bmm_stream_notify(Device("cpu").stream(), done, nullptr), BMM_ERROR_INTERNAL,
                "program's own");
}

TEST_CASE("split_k is the most pieces: 1 never splits, and batch-invariant mode ignores it") {
    if (!in_fresh_process()) return;
    Log log;
    must(bmm_set_log_level(BMM_LOG_DEBUG));
    const Environment own_kernels("BMM_CUBLAS", "off");  // cuBLAS does not tell its pieces
    FOR_EACH_DEVICE(device) {
        const auto pieces = [&](int64_t wish, bmm_switch invariant) {
            check(
                device,
                {.m = 8, .n = 8, .k = device.scaled(300000, 16384), .invariant = invariant, .split_k = wish});
            const std::string lines = log.take();
            const size_t end = lines.find(" pieces of k");
            return end == std::string::npos ? 1 : std::stoi(lines.substr(lines.rfind(' ', end - 1)));
        };
        CHECK_GT(pieces(0, BMM_OFF), 1);
        CHECK_EQ(pieces(1, BMM_OFF), 1);
        CHECK_LE(pieces(3, BMM_OFF), 3);
        CHECK_EQ(pieces(3, BMM_ON), 1);
    }
}

TEST_CASE("autotuning times cuBLAS too") {
    if (!devices().back().is_gpu()) return skip("there is no GPU");
    if (!in_fresh_process()) return;
    Log log;
    must(bmm_set_log_level(BMM_LOG_DEBUG));
    check(Device(devices().back().name(), {.autotune = BMM_ON}), {.types = all(BMM_C128)});
    CHECK(contains(log.take(), "tuning: cublas"));
}

TEST_CASE("without a callback, the log goes to stderr") {
    const Environment info("BMM_LOG", "info");
    const Finished finished = run_program({beside_suite("bmm-lifetime"), library_path(), "atexit", "cpu"});
    CHECK_EQ(finished.status, 0);
    CHECK(contains(finished.output, "opened cpu"));
}

TEST_SUITE_END();

}  // namespace conformance
