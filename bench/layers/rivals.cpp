#include "layers/rivals.hpp"

#include <cstdlib>

namespace bench::layers {

// The child's side.
class Rival::Server {
public:
    Server(Way way, Task task) : way_(std::move(way)), task_(std::move(task)) {}

    double serve(const Request& request) {
        if (request.job == Request::kError) return task_.stack.error(rows_, outputs_);
        if (request.job == Request::kFirstCall) prepare(request.rows);
        return time_on_host(request.sample, task_.threads, [this] { runner_->run(calls_++ % task_.copies); });
    }

private:
    void prepare(int64_t rows) {
        if (!runner_) {
            for (const char* name : {"MKL_NUM_THREADS", "OMP_NUM_THREADS"})
                setenv(name, std::to_string(task_.threads).c_str(), 1);
            runner_ = way_.start(task_);
        }
        rows_ = rows;
        outputs_ = task_.stack.fresh_outputs(rows);
        runner_->prepare(rows, outputs_);
    }

    Way way_;
    Task task_;
    std::unique_ptr<Runner> runner_;
    Outputs outputs_;
    int64_t rows_ = 0, calls_ = 0;
};

Rival::Rival(const Way& way, const Task& task)
    : process_(task.threads,
               std::function([server = std::make_shared<Server>(way, task)](const Request& request) {
                   return Answer{server->serve(request), ""};
               })) {}

std::vector<FoundPeer> find_peers(const std::string& prefix) {
    std::vector<FoundPeer> found;
    for (const Peer* peer : {&kGgml, &kOneDnn, &kOnnxRuntime, &kMkl}) {
        const std::string library = (prefix.empty() ? "" : prefix + "/lib/") + peer->file;
        ChildProcess probe(1, std::function([&](const char&) { return Answer{0, peer->version(library)}; }));
        try {
            found.push_back({peer, library, {peer->name, true, probe.ask('?').text}});
        } catch (const std::runtime_error& error) {
            found.push_back({peer, library, {peer->name, false, error.what()}});
        }
    }
    return found;
}

}  // namespace bench::layers
