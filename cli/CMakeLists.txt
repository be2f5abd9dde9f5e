add_executable(tutti experiment.c flags.c list.c main.c)
target_link_libraries(tutti PRIVATE tutti_analysis)
set_target_properties(tutti PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
