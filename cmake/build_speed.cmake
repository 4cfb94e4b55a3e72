# The libraries' headers cost each translation unit several seconds, which is more than most source files do.

set(SLICEWATCH_MAX_BATCH_SIZE 36 CACHE STRING "The most source files in one unity batch")

# With clang, a precompiled header saves 3 s a translation unit. With GCC it saves half as much, defeats ccache, and
# would leave no build that finds a missing include.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_link_libraries(fmt_static PRIVATE nlohmann_json::nlohmann_json)
  target_precompile_headers(fmt_static PRIVATE <algorithm> <chrono> <deque> <filesystem> <functional> <future> <list>
                            <map> <set> <span> <thread> <variant> <fmt/format.h> <nlohmann/json.hpp>)
endif()

# Splits the sources of each target into equal unity batches, and gives it the precompiled header if there is one.
function(configure_unity_build)
  foreach(target IN LISTS ARGN)
    get_target_property(sources ${target} SOURCES)
    list(LENGTH sources source_count)
    math(EXPR batch_count "(${source_count} - 1) / ${SLICEWATCH_MAX_BATCH_SIZE} + 1")
    math(EXPR batch_size "(${source_count} - 1) / ${batch_count} + 1")
    set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE ${batch_size})
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
      target_precompile_headers(${target} REUSE_FROM fmt_static)
    endif()
  endforeach()
endfunction()
