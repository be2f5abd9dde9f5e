cmake_minimum_required(VERSION 3.25)
project(Tutti VERSION 0.1.0 LANGUAGES C CXX)

option(TUTTI_SIMGRID "Build the simulator, if SimGrid is installed" ON)
option(TUTTI_CUDA "Build the CUDA backend, if nvcc is installed" ON)
option(TUTTI_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 17)
# Machine code for Hopper, and PTX that the driver compiles for anything from Ampere on.
set(CMAKE_CUDA_ARCHITECTURES "80-virtual;90-real" CACHE STRING "")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TUTTI_WERROR})
add_compile_definitions(_GNU_SOURCE)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wconversion>")

find_package(PkgConfig REQUIRED)

# A layer can include only the headers of the layers that it links.
add_subdirectory(base)
add_subdirectory(algos)
add_subdirectory(runtime)
add_subdirectory(models)
add_subdirectory(sim)
add_subdirectory(analysis)
add_subdirectory(cli)

if(TUTTI_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
