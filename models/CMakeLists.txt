pkg_check_modules(fyaml REQUIRED IMPORTED_TARGET libfyaml)

file(GLOB files CONFIGURE_DEPENDS machines/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ ${file} text HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" text ${text})
    string(APPEND presets "\n{\"${name}\", \"${text}\"},")
endforeach()
configure_file(presets.c.in presets.c)

add_library(tutti_models STATIC
    fabric.c keys.c layout.c machine.c units.c ${CMAKE_CURRENT_BINARY_DIR}/presets.c)
target_include_directories(tutti_models PUBLIC .)
target_link_libraries(tutti_models PUBLIC tutti_base PRIVATE PkgConfig::fyaml m)
