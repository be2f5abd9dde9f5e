# Every file here is an algorithm, and is built in with no other edit.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tutti_algorithms OBJECT ${sources})
target_include_directories(tutti_algorithms PRIVATE include ../runtime/include)
target_compile_definitions(tutti_algorithms PRIVATE TUTTI_BUILT_IN)
