# At run time the programs may need only glibc, libcurl, OpenSSL, SQLite and libudev, which
# every supported distribution has. Everything else is header-only or linked statically.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(CLI11 2.1 CONFIG REQUIRED)
find_package(CURL 7.81 REQUIRED)
find_package(fmt 9 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(SQLite3 3.37 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(udev REQUIRED IMPORTED_TARGET libudev)

# Debian's CMake package for toml++ links the shared library.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
add_library(toml_headers INTERFACE)
target_include_directories(toml_headers SYSTEM INTERFACE ${TOML_INCLUDE_DIR})

# Debian has no static fmt, and in header-only mode it adds 3 s to each translation unit.
add_library(fmt_static STATIC cmake/fmt_static.cpp)
target_include_directories(fmt_static SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
