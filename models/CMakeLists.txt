pkg_check_modules(fyaml REQUIRED IMPORTED_TARGET libfyaml)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tutti_models STATIC ${sources})
target_include_directories(tutti_models PUBLIC . PRIVATE ../algos/include)
target_link_libraries(tutti_models PUBLIC tutti_runtime
    PRIVATE PkgConfig::expat PkgConfig::fyaml PkgConfig::jansson m)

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
