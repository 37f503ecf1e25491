// Marks a thread that is doing part of a job, so that a job inside that part stays on it.
#pragma once

namespace bmm::cpu {

class TaskScope {
public:
    TaskScope();
    ~TaskScope();
    TaskScope(const TaskScope&) = delete;
    TaskScope& operator=(const TaskScope&) = delete;

    // False if memory was short. The thread must then take no part.
    bool is_marked() const { return is_marked_; }

    static bool is_inside();

private:
    bool is_marked_;
};

}  // namespace bmm::cpu
