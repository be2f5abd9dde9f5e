pkg_check_modules(fyaml REQUIRED IMPORTED_TARGET libfyaml)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(trace_formats REQUIRED IMPORTED_TARGET zlib yajl libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

add_custom_command(OUTPUT chakra.pb-c.c chakra.pb-c.h DEPENDS replay/chakra.proto
    COMMAND ${PROTOC_C} --c_out=. -I${CMAKE_CURRENT_SOURCE_DIR}/replay chakra.proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tutti_models STATIC ${sources} chakra.pb-c.c)
target_include_directories(tutti_models SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(tutti_models PUBLIC . PRIVATE ../algos/include)
target_link_libraries(tutti_models PUBLIC tutti_runtime
    PRIVATE PkgConfig::expat PkgConfig::fyaml PkgConfig::jansson PkgConfig::trace_formats m)

# Embeds the files that match a pattern, each under its name without the last extension.
function(embed_presets symbol pattern)
    file(GLOB files CONFIGURE_DEPENDS ${pattern})
    foreach(file IN LISTS files)
        cmake_path(GET file STEM LAST_ONLY name)
        list(APPEND presets ${name} ${file})
    endforeach()
    embed(tutti_models ${symbol} ${presets})
endfunction()

embed_presets(machine_presets machines/*.yaml)
embed_presets(model_presets transformers/*.json)
