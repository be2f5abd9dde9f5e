add_library(fuzz_targets OBJECT inputs.c targets.c traces.c wire.c)
target_link_libraries(fuzz_targets PUBLIC tutti_analysis checks)
target_link_options(fuzz_targets PUBLIC LINKER:--wrap=file_read,--wrap=file_digest,--wrap=realpath)

add_executable(test_inputs test_inputs.c)
target_link_libraries(test_inputs PRIVATE fuzz_targets)
add_test(NAME fuzz_inputs COMMAND test_inputs)

string(REGEX MATCH -fsanitize sanitizers "${CMAKE_C_FLAGS}")
add_executable(test_limits test_limits.c)
target_link_libraries(test_limits PRIVATE test_support)
target_compile_definitions(test_limits PRIVATE IS_SANITIZED=$<BOOL:${sanitizers}>)
add_test(NAME limits COMMAND test_limits)

set_tests_properties(fuzz_inputs limits PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

# It needs clang, and ./run builds it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=fy_token_get_text0)
