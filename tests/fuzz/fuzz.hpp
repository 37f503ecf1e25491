// What every fuzz target uses: a check that ends the run, and the input as a file.
#pragma once

#include <bmm/bmm.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

namespace fuzz {

inline void require(bool holds, std::string_view rule) {
    if (holds) return;
    std::fprintf(stderr, "broken: %.*s\nlast error: %s\nlast kernel: %s\n", static_cast<int>(rule.size()),
                 rule.data(), bmm_last_error(), bmm_last_kernel());
    std::abort();
}

inline bool last_error_has(std::string_view part) {
    return std::string_view(bmm_last_error()).find(part) != std::string_view::npos;
}

// A file in memory, since saving a tuning file waits for the disk.
class InputFile {
public:
    InputFile(const uint8_t* data, size_t size) : path_("/dev/shm/bmm-fuzz-" + std::to_string(getpid())) {
        std::ofstream file(path_);
        file.write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
        require(file.flush().good(), "the input can be written to " + path_);
    }
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;
    ~InputFile() { unlink(path_.c_str()); }

    const char* path() const { return path_.c_str(); }
    std::string text() const {
        std::ifstream file(path_);
        return {std::istreambuf_iterator<char>(file), {}};
    }

private:
    std::string path_;
};

}  // namespace fuzz
