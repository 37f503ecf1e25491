// What this processor can do.
#pragma once

#include <fstream>
#include <string>

namespace bench {

// g++ 12's __builtin_cpu_supports knows only Intel's and AMD's processors; the kernel knows them all.
inline bool processor_has(const std::string& flag) {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        if (line.starts_with("flags")) return (line + ' ').find(' ' + flag + ' ') != std::string::npos;
    }
    return false;
}

}  // namespace bench
