pkg_check_modules(cunit REQUIRED IMPORTED_TARGET cunit)

add_library(test_support STATIC check.c cluster.c mutants.c shell.c specimens.c)
target_link_libraries(test_support PUBLIC tutti_analysis PkgConfig::cunit m)
target_compile_options(test_support PUBLIC -Wno-missing-field-initializers)
target_compile_definitions(test_support PRIVATE
    BINARY_FOLDER="${PROJECT_BINARY_DIR}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

foreach(suite models plan reduce verify run sim input store plugins)
    add_executable(test_${suite} test_${suite}.c)
    target_link_libraries(test_${suite} PRIVATE test_support)
endforeach()

foreach(suite models plan reduce verify)
    add_test(NAME ${suite} COMMAND test_${suite})
endforeach()
add_test(NAME host COMMAND test_run host)
add_test(NAME cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-mps $<TARGET_FILE:test_run> cuda)
foreach(suite sim input store plugins)
    if(TARGET PkgConfig::simgrid)
        add_test(NAME ${suite} COMMAND test_${suite})
    else()
        add_test(NAME ${suite} COMMAND sh -c "echo 'skipped: built without SimGrid'; exit 77")
    endif()
endforeach()

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

if(TARGET tutti_kernel)
    add_executable(device_copy bench/device_copy.c)
    target_link_libraries(device_copy PRIVATE CUDA::cudart_static)
endif()
