# The suites of the RDMA transports, but for test_verbs.c, which has the QEMU guest.
add_library(mock_gpu STATIC mock_gpu.c)
target_link_libraries(mock_gpu PUBLIC test_support)
target_include_directories(mock_gpu PUBLIC . ..)
target_link_libraries(test_verbs PRIVATE mock_gpu)

add_executable(test_rails test_rails.c)
target_link_libraries(test_rails PRIVATE mock_gpu)
add_test(NAME rails COMMAND test_rails)

if(TARGET PkgConfig::ofi)
    add_executable(test_ofi test_ofi.c)
    target_link_libraries(test_ofi PRIVATE mock_gpu)

    # It has libfabric's name, so that a program that links it never loads the real one.
    add_library(mock_fabric SHARED mock_fabric.c)
    target_link_libraries(mock_fabric PRIVATE tutti_base)
    target_compile_options(mock_fabric PRIVATE -Wno-missing-field-initializers)
    target_include_directories(mock_fabric SYSTEM PUBLIC ${ofi_INCLUDE_DIRS})
    set_target_properties(mock_fabric PROPERTIES
        OUTPUT_NAME fabric SOVERSION 1 C_VISIBILITY_PRESET default)
    add_executable(test_providers test_providers.c)
    target_link_libraries(test_providers PRIVATE mock_gpu mock_fabric)
endif()
foreach(suite ofi providers)
    add_test_with(ofi ${suite} ${with_two_hosts} ${CMAKE_CURRENT_BINARY_DIR}/test_${suite})
endforeach()
set_tests_properties(rails ofi providers PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
