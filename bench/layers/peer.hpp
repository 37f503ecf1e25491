// A library that multiplies layers on the CPU, and each way that it has of doing so.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layers/stack.hpp"

namespace bench::layers {

// It lives until its process is killed, so it need free nothing. Its functions throw a Refusal for what the
// library does not serve.
class Runner {
public:
    virtual ~Runner() = default;
    // Does all that need not be timed.
    virtual void prepare(int64_t rows, const Outputs& outputs) = 0;
    // Multiplies every layer of the stack, with one copy of the weights.
    virtual void run(int64_t copy) = 0;
};

struct Task {
    const Stack& stack;
    int64_t copies, threads;
    std::string library;  // its path
};

struct Way {
    std::string name;
    bool rounds_input;
    std::function<std::unique_ptr<Runner>(const Task&)> start;
};

struct Peer {
    const char* name;
    const char* file;
    std::string (*version)(const std::string& library);
    std::vector<Way> (*ways)(const Kind& kind);
};

extern const Peer kGgml, kOneDnn, kOnnxRuntime, kMkl;

// For a way that starts a T from the task and these arguments.
template <typename T>
auto starter(auto... arguments) {
    return
        [=](const Task& task) -> std::unique_ptr<Runner> { return std::make_unique<T>(task, arguments...); };
}

}  // namespace bench::layers
