// A forked process that answers requests. If it has several threads it is stopped between them. So a peer's
// spinning threads cannot slow another contestant, its symbols cannot clash with another's, and its crash
// does not end the benchmark.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>

namespace bench {

struct Answer {
    double number = 0;
    std::string text;
};

class ChildProcess {
public:
    // `serve` runs in the child, which sees the parent's memory as it is now.
    template <typename Request>
    ChildProcess(int64_t threads, std::function<Answer(const Request&)> serve) : threads_(threads) {
        static_assert(std::is_trivially_copyable_v<Request>);
        Request request{};
        start(&request, sizeof request, [&] { return serve(request); });
    }
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;
    ~ChildProcess() { finish(); }

    // If `serve` throws or dies, this throws, and the child is gone. A Refusal stays one.
    Answer ask(const auto& request) { return exchange(&request, sizeof request); }
    bool is_alive() const { return child_ > 0; }

private:
    void start(void* request, size_t bytes, const std::function<Answer()>& serve);
    void finish();
    Answer exchange(const void* request, size_t bytes);

    int64_t threads_;
    pid_t child_ = -1;
    int socket_ = -1;
};

}  // namespace bench
