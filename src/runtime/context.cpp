#include "runtime/context.hpp"

#include <charconv>
#include <optional>

#include "core/support/fail.hpp"
#include "cpu/device/cpu_device.hpp"
#include "cuda/device/cuda_device.hpp"
#include "runtime/environment.hpp"
#include "runtime/options.hpp"

namespace bmm {
namespace {

std::string name_of_device(int ordinal) {
    return ordinal == Device::kCpu ? "cpu" : fmt::format("cuda:{}", ordinal);
}

struct DeviceRequest {
    enum class Kind { kAuto, kCpu, kCuda } kind;
    std::optional<int> ordinal;
};

DeviceRequest parse_device(std::string_view text, const char* source) {
    const std::string name = lower_case(text);
    if (name == "auto") return {DeviceRequest::Kind::kAuto, {}};
    if (name == "cpu") return {DeviceRequest::Kind::kCpu, {}};
    if (name == "cuda") return {DeviceRequest::Kind::kCuda, {}};
    if (name.starts_with("cuda:")) {
        int ordinal = -1;
        const char* const end = name.data() + name.size();
        const auto [stop, error] = std::from_chars(name.data() + 5, end, ordinal);
        if (error == std::errc{} && stop == end && name[5] != '-')
            return {DeviceRequest::Kind::kCuda, ordinal};
    }
    reject(R"({} is "{:.200}", but must be "cpu", "cuda", "cuda:N" or "auto")", source, text);
}

std::unique_ptr<Device> open_device(const char* name, const bmm_context_options& options) {
    DeviceRequest request = parse_device(name == nullptr ? "auto" : name, "device");
    if (const std::string preset = variable("BMM_DEVICE");
        request.kind == DeviceRequest::Kind::kAuto && !preset.empty()) {
        request = parse_device(preset, "BMM_DEVICE");
    }
    if (request.kind != DeviceRequest::Kind::kCpu) {
        try {
            return cuda::open_device(request.ordinal, cublas_variable(),
                                     switch_variable("BMM_DEPENDENT_LAUNCH", true));
        } catch (const Error& error) {
            if (request.kind == DeviceRequest::Kind::kCuda || error.status() != BMM_ERROR_NO_DEVICE) throw;
            log(BMM_LOG_INFO, fmt::format("using the CPU: {}", error.what()));
        }
    }
    const cpu::ThreadOptions threads{.threads = options.threads != 0 ? options.threads : threads_variable(),
                                     .spin_time = spin_variable(),
                                     .pinning = pinning_variable(),
                                     .loop = {options.parallel_for, options.parallel_user}};
    return cpu::open_device(threads, lower_case(variable("BMM_CPU_ISA")));
}

}  // namespace

void ReleaseContext::operator()(bmm_context* context) const noexcept {
    if (context->holds.fetch_sub(1, std::memory_order_acq_rel) == 1) delete context;
}

ContextHold hold(bmm_context& context) {
    context.holds.fetch_add(1, std::memory_order_relaxed);
    return ContextHold(&context);
}

std::span<const std::string> device_names() {
    using Names = std::vector<std::string>;
    static const auto* const cpu_alone = new Names{name_of_device(Device::kCpu)};
    // Kept only once it has a GPU, since whatever hid them may pass.
    static std::atomic<const Names*> with_gpus{nullptr};
    const Names* known = with_gpus.load();
    if (known != nullptr) return *known;
    auto listed = std::make_unique<Names>(*cpu_alone);
    for (const int ordinal : cuda::usable_ordinals()) listed->push_back(name_of_device(ordinal));
    if (listed->size() == 1) return *cpu_alone;
    return with_gpus.compare_exchange_strong(known, listed.get()) ? *listed.release() : *known;
}

ContextHold create_context(const char* device, const bmm_context_options* given) {
    const bmm_context_options options = read_context_options(given);
    apply_log_variable();
    DispatchSettings settings{
        lower_case(variable("BMM_KERNEL")),
        options.tuning_file != nullptr ? options.tuning_file : variable("BMM_TUNING_FILE"),
        options.autotune == BMM_INHERIT ? switch_variable("BMM_AUTOTUNE", false)
                                        : options.autotune == BMM_ON};
    ContextHold context(new bmm_context(open_device(device, options), std::move(settings)));
    context->checks_pointers = context->ordinal != Device::kCpu && options.pointer_checks != BMM_OFF;
    context->has_callers_loop = options.parallel_for != nullptr;
    if (options.precision != BMM_PRECISION_DEFAULT) context->defaults.precision = options.precision;
    context->defaults.batch_invariant = options.batch_invariant == BMM_ON;
    if (log_enabled(BMM_LOG_INFO))
        log(BMM_LOG_INFO, fmt::format("opened {} ({})", context->name, context->device->properties().model));
    return context;
}

void check_same_device(const bmm_stream& stream, const bmm_context& context, const char* name) {
    if (context.ordinal != stream.context->ordinal) {
        reject("{} is on {}, but must be on the stream's device, {}", name, context.name,
               stream.context->name);
    }
}

void check_not_capturing(bmm_stream& stream) {
    if (stream.queue->is_capturing())
        fail(BMM_ERROR_UNSUPPORTED, "stream is being captured, but this call cannot be part of a CUDA graph");
}

}  // namespace bmm

bmm_context::bmm_context(std::unique_ptr<bmm::Device> opened, bmm::DispatchSettings settings)
    : device(std::move(opened)),
      ordinal(device->ordinal()),
      name(bmm::name_of_device(ordinal)),
      dispatcher(*device, std::move(settings)),
      default_stream{nullptr, this, device->default_queue()} {}
