# `cpack` in the build folder makes libbmm_VERSION_ARCH.deb and libbmm-VERSION-Linux-CPU.tar.gz from the install rules.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME libbmm)
set(CPACK_PACKAGE_VENDOR "The libbmm developers")
set(CPACK_PACKAGE_CONTACT "The libbmm developers" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_FILE_NAME libbmm-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION
    "A shared library with a stable C ABI, its C and C++ headers, its pkg-config\nand CMake files, and its benchmark.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Whatever the builder's umask is.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# git archive makes the source release.
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Lets other packages depend on this one, and runs ldconfig on installation.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

include(CPack)
