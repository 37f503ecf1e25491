// The file that --json names. It is written where it is and never replaced, so links, pipes and devices work,
// and a file keeps its owner and mode.
#pragma once

#include <string>

namespace bench {

class ResultFile {
public:
    // If the file is where standard output goes, that output moves to standard error.
    explicit ResultFile(std::string path);
    ResultFile(const ResultFile&) = delete;
    ResultFile& operator=(const ResultFile&) = delete;
    ~ResultFile();

    // Sets the whole text. What cannot be rewritten, such as a pipe, gets only the last.
    void write(const std::string& text, bool is_last);

private:
    [[noreturn]] void fail(int error) const;

    std::string path_;
    int descriptor_ = -1;
    bool is_rewritable_ = false;
};

}  // namespace bench
