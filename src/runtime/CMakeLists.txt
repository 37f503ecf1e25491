bmm_add_part(bmm_runtime context.cpp dlpack.cpp environment.cpp options.cpp product.cpp scalars.cpp tensor.cpp)
