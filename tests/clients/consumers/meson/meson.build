project('consumer', 'c', 'cpp', default_options: ['cpp_std=c++20'])

bmm = dependency('bmm', version: '>=1.0')
executable('from_c', 'quick_start.c', dependencies: bmm)
executable('from_cpp', 'quick_start.cpp', dependencies: bmm)
