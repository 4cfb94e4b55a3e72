# The toolchain file for the sanitizers and lint: clang 22 with GCC 16's standard library, not the system's older one.
set(CMAKE_CXX_COMPILER clang++-22)

function(find_gcc_directory result file)
  execute_process(COMMAND ${SLICEWATCH_GCC} -print-file-name=${file} OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH ${path} path)
  cmake_path(GET path PARENT_PATH ${result})
  return(PROPAGATE ${result})
endfunction()

# Cached, and passed to CMake's test projects, because CMake overwrites CXX once it has found its compiler.
find_program(SLICEWATCH_GCC NAMES $ENV{CXX} g++ REQUIRED)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SLICEWATCH_GCC)
find_gcc_directory(gcc_install_directory libgcc.a)
find_gcc_directory(CMAKE_BUILD_RPATH libstdc++.so)
set(CMAKE_CXX_FLAGS_INIT --gcc-install-dir=${gcc_install_directory})
