// The test process's own files, memory and threads.
#pragma once

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <sys/resource.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace conformance {

// Removed, with all that it holds, at the end of the scope.
class TemporaryFolder {
public:
    TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "bmm-test-XXXXXX") {
        REQUIRE_NE(mkdtemp(path_.data()), nullptr);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    std::string file(const char* name) const { return path_ + "/" + name; }

private:
    std::string path_;
};

inline std::string text_of(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

// Sanitizers hold on to freed memory, and cannot follow threads through a fork.
inline bool is_sanitized() {
    return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != nullptr;
}

inline int64_t peak_kilobytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

inline int64_t thread_count() {
    using Listing = std::filesystem::directory_iterator;
    return std::distance(Listing("/proc/self/task"), Listing());
}

}  // namespace conformance
