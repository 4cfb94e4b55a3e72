cmake_minimum_required(VERSION 4.4)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release is what the packages hold")
project(slicewatch VERSION 0.1.0 LANGUAGES CXX)

option(SLICEWATCH_TESTS "Build the tests" OFF)
option(SLICEWATCH_WERROR "Treat warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile many source files as one: their headers cost more than their code" ON)
set(SLICEWATCH_SANITIZE "" CACHE STRING "A list for -fsanitize")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/build_speed.cmake)

# One library per folder, each linking only what it may use, so the linker enforces the layering.
function(slicewatch_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|flags/[^/]*)\\.cpp$")
  add_library(${folder} STATIC ${sources})
  target_include_directories(${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${folder} ${ARGN})
  share_header_costs(${folder})
endfunction()

function(slicewatch_program name folder)
  file(GLOB flags CONFIGURE_DEPENDS ${folder}/flags/*.cpp)
  add_executable(${name} ${folder}/main.cpp ${flags})
  target_link_libraries(${name} PRIVATE ${folder})
  share_header_costs(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

slicewatch_library(core PUBLIC fmt_static)
slicewatch_library(protocol PUBLIC core nlohmann_json::nlohmann_json)
slicewatch_library(os PUBLIC core CLI11::CLI11 PRIVATE OpenSSL::Crypto toml_headers)
slicewatch_library(transport PUBLIC core Threads::Threads PRIVATE Boost::headers Boost::url CURL::libcurl OpenSSL::SSL)
slicewatch_library(access PUBLIC core protocol os transport)
slicewatch_library(probes PUBLIC core os transport PRIVATE PkgConfig::udev ${CMAKE_DL_LIBS})
slicewatch_library(agent PUBLIC access probes)
slicewatch_library(registry PUBLIC access Boost::headers PRIVATE SQLite3::SQLite3)
slicewatch_library(cli PUBLIC agent)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Within its usual limits, GCC leaves several calls for each byte of JSON, which is a third of the time to parse it.
  set_source_files_properties(protocol/json.cpp PROPERTIES COMPILE_OPTIONS
    "--param=max-inline-insns-single=500;--param=max-inline-insns-auto=100;--param=inline-unit-growth=300")
endif()
target_compile_definitions(os PRIVATE SLICEWATCH_VERSION="${PROJECT_VERSION}")

slicewatch_program(slicewatch cli)
slicewatch_program(slicewatch-agent agent)
slicewatch_program(slicewatch-registry registry)
add_custom_target(programs DEPENDS slicewatch slicewatch-agent slicewatch-registry)

add_executable(slicewatch-load EXCLUDE_FROM_ALL bench/load/main.cpp bench/load/crowd.cpp bench/load/wire.cpp)
target_link_libraries(slicewatch-load PRIVATE cli OpenSSL::SSL)
share_header_costs(slicewatch-load)

include(cmake/web.cmake)
include(cmake/install.cmake)

if(SLICEWATCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
