# Embeds the web UI's files in a C++ table, so that the registry is one executable and the UI needs no build step.
file(GLOB web_files CONFIGURE_DEPENDS registry/web/*.html registry/web/*.css registry/web/*.js registry/web/*.json
     registry/web/*.svg)
list(FILTER web_files EXCLUDE REGEX "/(package|package-lock|tsconfig|eslint.config)\\.[a-z]+$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_files})
set(web_table "")
foreach(path IN LISTS web_files)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" content)
  string(APPEND web_table "{\"${name}\", R\"web_file(${content})web_file\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/web_files.inc CONTENT "@web_table@" @ONLY)
target_include_directories(registry_web SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
