// Counts the kernels whose results the reference has judged, so that scripts/fuzz can tell how far a run
// reached.
#pragma once

#include <set>

#include "fuzz.hpp"
#include "harness/device.hpp"

namespace fuzz {

class Reach {
public:
    // The CPU in each of its instruction sets.
    const std::vector<conformance::Device> devices = conformance::variants_of("cpu", {.threads = 1});

    static Reach& get() {
        static Reach reach;
        return reach;
    }

    void add(const char* kernel) { judged_.insert(kernel); }

    ~Reach() {
        for (const conformance::Device& device : devices) {
            std::vector<std::string> missed = device.kernels();
            const size_t all = missed.size(),
                         reached = std::erase_if(
                             missed, [this](const std::string& name) { return judged_.contains(name); });
            std::printf("%zu of %zu kernels on %s", reached, all, bmm_context_model(device.context()));
            for (const std::string& name : missed)
                std::printf("%s %s", &name == missed.data() ? "; not" : ",", name.c_str());
            std::printf("\n");
        }
    }

private:
    std::set<std::string> judged_;
};

}  // namespace fuzz
