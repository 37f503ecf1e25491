// The requests that a peer's process serves.
#include "cpu/peer_process.hpp"

#include <cstdlib>
#include <sstream>
#include <utility>

namespace bench {

struct PeerProcess::Request {
    enum Kind { kVersion, kPeak, kPrepare, kTime } kind;
    Job job{};
    size_t method = 0;
    Sample sample{};
};

// The child's side.
class PeerProcess::Server {
public:
    explicit Server(Recipe recipe) : recipe_(std::move(recipe)) {}

    Answer serve(const Request& request) {
        if (!peer_) load();
        Answer answer;
        switch (request.kind) {
            case Request::kVersion: answer.text = peer_->version(); break;
            case Request::kPeak: answer.number = peer_->peak_flops(); break;
            case Request::kPrepare:
                methods_ = peer_->methods(request.job);
                for (const Method& method : methods_) answer.text += method.name + '\n';
                break;
            case Request::kTime:
                answer.number =
                    time_on_host(request.sample, recipe_.threads, methods_.at(request.method).call);
                break;
        }
        return answer;
    }

private:
    void load() {
        const int64_t own_threads = recipe_.own_threads ? recipe_.threads : 1;
        for (const char* name : {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
            setenv(name, std::to_string(own_threads).c_str(), 1);
        }
        peer_ = recipe_.load({recipe_.folder, own_threads, team_.emplace(recipe_.threads / own_threads)});
    }

    Recipe recipe_;
    std::optional<Team> team_;
    std::unique_ptr<Peer> peer_;
    std::vector<Method> methods_;
};

PeerProcess::PeerProcess(Recipe recipe) : recipe_(std::move(recipe)) {
    start();
}

void PeerProcess::start() {
    Server server(recipe_);
    child_ = std::make_unique<ChildProcess>(
        recipe_.threads, std::function([&](const Request& request) { return server.serve(request); }));
    version_ = child_->ask(Request{Request::kVersion}).text;
}

double PeerProcess::peak_flops() {
    return child_->ask(Request{Request::kPeak}).number;
}

std::vector<std::string> PeerProcess::prepare(const Job& job) {
    job_ = job;
    if (!is_alive()) start();
    std::istringstream lines(child_->ask(Request{Request::kPrepare, job}).text);
    std::vector<std::string> names;
    for (std::string name; std::getline(lines, name);) names.push_back(name);
    return names;
}

double PeerProcess::time(size_t method, Sample sample) {
    if (!is_alive()) prepare(job_);
    return child_->ask(Request{Request::kTime, {}, method, sample}).number;
}

}  // namespace bench
