#include "harness/everywhere.hpp"

#include <set>

#include "harness/test.hpp"

namespace conformance {

void for_each_variant(const std::function<void(const Device&)>& action) {
    for (const Device& under_test : devices()) {
        for (const Device& device : variants_of(under_test.name(), {.threads = 3})) {
            INFO("device ", std::string(bmm_context_model(device.context())));
            action(device);
        }
    }
}

void for_each_variant(const std::function<void(const Device&, Random&)>& action) {
    Random random(std::stoull("0" + setting("BMM_TEST_SEED")));
    for_each_variant([&](const Device& device) { action(device, random); });
}

void for_each_kernel(const Device& device, const std::function<bool(const std::string&)>& action) {
    const bool is_served = action("");
    CHECK_MESSAGE(is_served, std::string(bmm_last_error()));
    const std::vector<std::string> kernels = device.kernels();
    std::set<std::string> families;
    for (auto kernel = kernels.rbegin(); kernel != kernels.rend(); ++kernel) {
        INFO("kernel ", *kernel);
        const std::string family = kernel->substr(0, kernel->find('_'));
        if (device.is_simulated() && families.contains(family)) continue;
        if (action(*kernel)) families.insert(family);
    }
}

void check_on_each_kernel(const Device& device, Product& product, const std::function<void()>& visit) {
    for_each_kernel(device, [&](const std::string& kernel) {
        product.force(kernel);
        const bmm_status status = product.call();
        if (status == BMM_ERROR_UNSUPPORTED) return false;
        check_outcome(product, status);
        if (visit) visit();
        product.upload();
        return true;
    });
}

}  // namespace conformance
