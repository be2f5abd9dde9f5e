# A project that uses Tutti: an installed one, or with -DREPOSITORY and -DCOMMIT one that it fetches.
cmake_minimum_required(VERSION 3.25)
project(Outside C)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(Tutti GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
    FetchContent_MakeAvailable(Tutti)
else()
    find_package(Tutti 1.0 REQUIRED)
endif()

add_executable(app app.c)
target_link_libraries(app PRIVATE Tutti::tutti)

add_library(again MODULE again.c)
target_link_libraries(again PRIVATE Tutti::plugin)
