bmm_add_part(bmm_cpu cpu_device.cpp cpu_queue.cpp generic.cpp host.cpp pool.cpp scratch.cpp)
