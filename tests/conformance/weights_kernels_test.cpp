// Every kernel by name, on the products with packed weights that it accepts.
#include <algorithm>

#include "discovery.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// The types and precisions that a kernel may be written for.
struct Activations {
    bmm_dtype type;
    bmm_precision precision;
};

std::vector<Activations> activations_for(const Storage& storage) {
    std::vector<Activations> list = {
        {BMM_F32, BMM_PRECISION_FULL}, {BMM_F16, BMM_PRECISION_FULL}, {BMM_BF16, BMM_PRECISION_FULL}};
    if (size_of(storage.type) > 1) return list;
    list.insert(list.end(), {{BMM_F32, BMM_PRECISION_INT16}, {BMM_F32, BMM_PRECISION_INT8}});
    if (storage.is_plain() && is_byte(storage.type))
        list.insert(list.end(), {{BMM_I8, BMM_PRECISION_FULL}, {BMM_U8, BMM_PRECISION_FULL}});
    return list;
}

class WeightsSweep {
public:
    explicit WeightsSweep(const Device& device) : device_(device) {
        for (const std::string& name : chosen_kernels(device)) kernels_.push_back({name});
    }

    // Round 0 is a shape that any kernel should like. Later ones have edges, and then random features.
    void run(int rounds) {
        for (int round = 0; round < rounds; ++round) {
            for (const Storage& storage : usual_storages()) {
                for (const Activations activations : activations_for(storage))
                    offer(case_of(round, storage, activations), round);
            }
            // The rest have shown whether they take packed weights at all.
            std::erase_if(kernels_, [](const Kernel& kernel) {
                return kernel.cases == 0 && !is_for_weights(kernel.name);
            });
        }
        for (const Kernel& kernel : kernels_) {
            if (kernel.cases == 0 && contains(kernel.refusal, "sm_")) {
                skip(kernel.refusal);
            } else {
                CHECK_MESSAGE(kernel.cases > 0, kernel.name,
                              " accepts nothing that the sweep offers: ", kernel.refusal);
            }
        }
    }

private:
    static constexpr int kMostFailures = 3, kOffersToOrdinaryKernels = 5;

    struct Kernel {
        std::string name;
        std::string refusal{};
        int offers = 0, cases = 0, failures = 0;
    };

    Case case_of(int round, const Storage& storage, Activations activations) {
        const bool small = device_.is_simulated();
        Case spec{.types = {activations.type, BMM_F32, BMM_F32},
                  .n = small ? 32 : 64,
                  .k = 256,
                  .precision = activations.precision};
        spec.m = round == 0 ? random_.between(1, 2)
                            : random_.between(1, random_.among({4, 8, 17, small ? 40 : 70}));
        if (round > 0) {
            spec.n = random_.between(1, small ? 70 : 140);
            spec.k = random_.one_in(2) ? 32 * random_.between(1, small ? 10 : 20) : random_.between(1, 300);
            spec.pad(Padding::kAligned);
            if (random_.one_in(3)) spec.types.c = is_byte(activations.type) ? BMM_I32 : activations.type;
        }
        spec.data = random_.among({Data::kUniform, Data::kExact});
        spec.placement = random_.among({Placement::kGuarded, Placement::kAtEnd, Placement::kAtStart});
        spec.seed = random_.between(1, 999999);
        spec = with_weights(spec, storage);
        return round < 2 || spec.types.c == BMM_I32 ? spec : with_random_features(spec, random_);
    }

    // A kernel that is not written for weights treats all formats alike, and is slow.
    bool is_worth_offering(const Kernel& kernel) {
        if (kernel.failures >= kMostFailures) return false;
        return is_for_weights(kernel.name) || kernel.offers < kOffersToOrdinaryKernels ||
               (kernel.cases > 0 && random_.one_in(device_.scaled(4, 16)));
    }

    void offer(const Case& spec, int round) {
        std::unique_ptr<Product> product;
        for (Kernel& kernel : kernels_) {
            if (!is_worth_offering(kernel)) continue;
            if (!product) product = std::make_unique<Product>(device_, spec);
            ++kernel.offers;
            product->force(kernel.name);
            const bmm_status status = product->call();
            if (status == BMM_ERROR_UNSUPPORTED) {
                if (!contains(kernel.refusal, "sm_")) kernel.refusal = bmm_last_error();
                if (round == 0) CHECK(product->is_untouched());
                continue;
            }
            // With nothing to multiply, any kernel may apply the epilogue.
            if (spec.k != 0 && spec.alpha != 0.0) {
                if (status == BMM_OK) CHECK_EQ(bmm_last_kernel(), kernel.name);
                ++kernel.cases;
            }
            kernel.failures += check_outcome(*product, status) ? 0 : 1;
            product->upload();
        }
    }

    const Device& device_;
    std::vector<Kernel> kernels_;
    Random random_{std::stoull("0" + setting("BMM_TEST_SEED"))};
};

}  // namespace

TEST_CASE("every kernel is right on all the packed weights that it accepts" *
          doctest::test_suite("kernels")) {
    for (const std::string& name : device_names()) {
        for (const Device& device : variants_of(name, {.threads = 3})) {
            INFO("device ", device.name(), ", ", std::string(bmm_context_model(device.context())));
            WeightsSweep(device).run(static_cast<int>(device.scaled(5, 3)));
        }
    }
}

}  // namespace conformance
