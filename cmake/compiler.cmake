# Clang serves only the sanitizers and lint, through cmake/clang.cmake.
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "slicewatch needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} "
                      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer g++, and run cmake again with --fresh.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no modules, and scanning for them turns unity builds off.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat-security -Wno-sign-conversion
                    -Wno-missing-field-initializers)
if(SLICEWATCH_WERROR)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_CURRENT_LIST_DIR}/fail-on-warning)
endif()

# A GCC that was built for a glibc before 2.30 times condition variables by the time of day, so a backward step of the
# clock would suspend heartbeats and the etcd lease. The setting affects only inline functions.
add_compile_definitions(_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1)

# Code that is linked but never called would still be paged in around code that is.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# -g1 is enough for a backtrace; -g would double the build time. Relative paths let clones share ccache's objects.
add_compile_options(-g1 -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

if(SLICEWATCH_SANITIZE)
  add_compile_options(-fsanitize=${SLICEWATCH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # That check opens a pipe, so it reports false errors at the file descriptor limit.
  add_compile_options(-fno-sanitize=vptr)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SLICEWATCH_SANITIZE})
else()
  # Debian's hardening flags, so that one build is tested, benchmarked and packaged.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")
  add_compile_options(-fstack-protector-strong)
  add_link_options(LINKER:-z,relro,-z,now LINKER:--build-id)
  # No supported distribution has GCC 16's run-time libraries.
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
