bmm_add_part(bmm_cuda without_toolkit.cpp)
