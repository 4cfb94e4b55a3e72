find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
pkg_check_modules(umockdev REQUIRED IMPORTED_TARGET umockdev-1.0)
include(GoogleTest)

# Optimising the tests themselves would triple their build time.
add_compile_options(-O0 -U_FORTIFY_SOURCE $<$<CONFIG:Release>:-g0>)

foreach(library fake_nvml fake_old_nvml)
  add_library(${library} MODULE nvml/fake_nvml.cpp)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
endforeach()
target_compile_definitions(fake_old_nvml PRIVATE OLD_DRIVER)
add_library(stepped_clock MODULE clock/stepped_clock.cpp)
add_library(fast_clock MODULE clock/fast_clock.cpp)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC cli registry_server GTest::gmock_main PRIVATE PkgConfig::umockdev)
target_compile_definitions(test_support PUBLIC
  PROGRAM_DIR="${PROJECT_BINARY_DIR}/bin" SOURCE_DIR="${PROJECT_SOURCE_DIR}" FAST_CLOCK="$<TARGET_FILE:fast_clock>"
  FAKE_NVML="$<TARGET_FILE:fake_nvml>" FAKE_OLD_NVML="$<TARGET_FILE:fake_old_nvml>")

# Tests of pure logic, on virtual time.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE test_support rapidcheck)
# RapidCheck uses std::aligned_storage, which clang reports even in a system header.
target_compile_options(unit_tests PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
gtest_discover_tests(unit_tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300 LABELS unit)

# Tests with the real programs, sockets, SQLite and libudev.
file(GLOB system_sources CONFIGURE_DEPENDS system/*.cpp)
add_executable(system_tests ${system_sources})
target_link_libraries(system_tests PRIVATE test_support SQLite3::SQLite3)
target_compile_definitions(system_tests PRIVATE STEPPED_CLOCK="$<TARGET_FILE:stepped_clock>")
add_dependencies(system_tests programs stepped_clock fast_clock fake_nvml fake_old_nvml)
gtest_discover_tests(system_tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300 LABELS system)

# Tests that record a history of operations and check it. scripts/test-robustness runs each at full length.
add_library(operation_history STATIC robustness/operation_history.cpp)
target_link_libraries(operation_history PUBLIC registry_server)
add_executable(simulation robustness/simulated_registry.cpp robustness/simulation_test.cpp support/reports.cpp)
target_link_libraries(simulation PRIVATE operation_history GTest::gmock_main)
foreach(target operation_history simulation)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()
gtest_discover_tests(simulation DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 240)

file(GLOB robustness_sources CONFIGURE_DEPENDS robustness/*.cpp)
list(FILTER robustness_sources EXCLUDE REGEX "/(operation_history|simulat[a-z_]*)\\.cpp$")
add_executable(robustness_tests ${robustness_sources})
target_link_libraries(robustness_tests PRIVATE test_support operation_history)
add_dependencies(robustness_tests programs)
gtest_discover_tests(robustness_tests TEST_FILTER "Kills.*" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 240)

add_executable(fuzz_parsers EXCLUDE_FROM_ALL fuzz/parsers.cpp fuzz/routes.cpp)
target_link_libraries(fuzz_parsers PRIVATE agent registry_server)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

configure_unity_build(test_support unit_tests system_tests operation_history simulation robustness_tests fuzz_parsers)
