#include "result_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace bench {
namespace {

bool is_open_as(const std::string& path, int descriptor) {
    struct stat named{}, opened{};
    return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

}  // namespace

ResultFile::ResultFile(std::string path) : path_(std::move(path)) {
    if (path_ == "-" || (path_ != "/dev/null" && is_open_as(path_, STDOUT_FILENO))) {
        descriptor_ = dup(STDOUT_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    } else if (is_open_as(path_, STDERR_FILENO)) {
        descriptor_ = dup(STDERR_FILENO);
    } else {
        descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        struct stat status{};
        is_rewritable_ = descriptor_ >= 0 && fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
    }
    if (descriptor_ < 0) fail(errno);
}

ResultFile::~ResultFile() {
    close(descriptor_);
}

void ResultFile::write(const std::string& text, bool is_last) {
    if (!is_rewritable_ && !is_last) return;
    if (is_rewritable_) {
        // A full disk must not cost the results that the file already has.
        const int error = posix_fallocate(descriptor_, 0, std::ssize(text));
        if (error == ENOSPC || error == EDQUOT) fail(error);
        lseek(descriptor_, 0, SEEK_SET);
    }
    for (size_t done = 0; done < text.size();) {
        const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, &text[done], text.size() - done));
        if (written < 0) fail(errno);
        done += written;
    }
    if (is_rewritable_ && ftruncate(descriptor_, std::ssize(text)) != 0) fail(errno);
}

void ResultFile::fail(int error) const {
    throw std::system_error(error, std::generic_category(), "cannot write " + path_);
}

}  // namespace bench
