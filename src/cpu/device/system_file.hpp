// Opens the files of /proc and /sys.
#pragma once

#include <cerrno>
#include <filesystem>
#include <fstream>

namespace bmm::cpu {

// A plain stream would pass off a lack of memory as a missing or shorter file.
inline std::ifstream open_file(const std::filesystem::path& path) {
    std::ifstream file(path);
    if (!file && errno == ENOMEM) throw std::bad_alloc();
    if (file.peek() == std::char_traits<char>::eof()) file.clear(std::ios::failbit);
    file.exceptions(std::ios::badbit);
    return file;
}

}  // namespace bmm::cpu
