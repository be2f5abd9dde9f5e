pkg_check_modules(cunit REQUIRED IMPORTED_TARGET cunit)

add_library(checks STATIC check.c)
target_link_libraries(checks PUBLIC tutti_base PkgConfig::cunit m)
target_compile_options(checks PUBLIC -Wno-missing-field-initializers)

add_library(test_support STATIC cluster.c mutants.c shell.c specimens.c)
target_link_libraries(test_support PUBLIC checks tutti_analysis)
target_compile_definitions(test_support PRIVATE
    BINARY_FOLDER="${PROJECT_BINARY_DIR}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

foreach(suite models plan reduce verify run sim input store plugins faults launch topology)
    add_executable(test_${suite} test_${suite}.c)
    target_link_libraries(test_${suite} PRIVATE test_support)
endforeach()

# These two are applications of libtutti.
add_executable(faults lifecycle/faults.c)
target_link_libraries(faults PRIVATE libtutti)
add_executable(lifecycle lifecycle/job.c lifecycle/setting_up.c lifecycle/splitting.c
    lifecycle/operating.c lifecycle/failing.c lifecycle/holding.c)
target_link_libraries(lifecycle PRIVATE libtutti checks Threads::Threads)

if(TARGET tutti_kernel)
    target_compile_definitions(lifecycle PRIVATE WITH_CUDA)
    target_link_libraries(lifecycle PRIVATE CUDA::cudart_static)
    add_executable(device_copy bench/device_copy.c)
    target_link_libraries(device_copy PRIVATE CUDA::cudart_static)
endif()

function(add_simulated_test name)
    if(TARGET PkgConfig::simgrid)
        add_test(NAME ${name} COMMAND ${ARGN})
    else()
        add_test(NAME ${name} COMMAND sh -c "echo 'skipped: built without SimGrid'; exit 77")
    endif()
endfunction()

foreach(suite models plan reduce verify launch topology)
    add_test(NAME ${suite} COMMAND test_${suite})
endforeach()
foreach(suite sim input store plugins)
    add_simulated_test(${suite} test_${suite})
endforeach()

set(with_mps ${CMAKE_CURRENT_SOURCE_DIR}/with-mps)
set(launch $<TARGET_FILE:tutti> launch --layout 2+1/2+1)
add_test(NAME host COMMAND test_run host)
add_test(NAME cuda COMMAND ${with_mps} $<TARGET_FILE:test_run> cuda)
add_test(NAME lifecycle COMMAND ${launch} $<TARGET_FILE:lifecycle> host)
add_test(NAME lifecycle_cuda COMMAND ${with_mps} ${launch} $<TARGET_FILE:lifecycle> cuda)
add_simulated_test(lifecycle_virtual ${launch} --virtual $<TARGET_FILE:lifecycle> host)
add_test(NAME faults COMMAND test_faults real 9)
add_simulated_test(faults_virtual test_faults virtual 90)

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
set_tests_properties(lifecycle_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: ")
