pkg_check_modules(cunit REQUIRED IMPORTED_TARGET cunit)

add_library(checks STATIC check.c)
target_link_libraries(checks PUBLIC tutti_base PkgConfig::cunit m)
target_compile_options(checks PUBLIC -Wno-missing-field-initializers)

add_library(test_support STATIC cluster.c mutants.c predicting.c runs.c shell.c specimens.c)
target_link_libraries(test_support PUBLIC checks tutti_analysis)
target_compile_definitions(test_support PUBLIC
    BINARY_FOLDER="${PROJECT_BINARY_DIR}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

foreach(suite models plan reduce verify run sim fabrics input store plugins faults launch topology
        verbs hosts hardware)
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
    enable_language(CUDA)
    target_sources(lifecycle PRIVATE lifecycle/streaming.c)
    target_compile_definitions(lifecycle PRIVATE WITH_CUDA)
    add_executable(soak soak.cu)
    target_link_libraries(soak PRIVATE libtutti)
    add_executable(empty_kernel bench/empty_kernel.cu)
    target_link_libraries(lifecycle PRIVATE CUDA::cudart_static)
    foreach(benchmark device_copy nccl_all_reduce)
        add_executable(${benchmark} bench/${benchmark}.c)
        target_link_libraries(${benchmark} PRIVATE CUDA::cudart_static)
    endforeach()
endif()

pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
    add_executable(mpi_all_reduce bench/mpi_all_reduce.c)
    target_link_libraries(mpi_all_reduce PRIVATE PkgConfig::mpi)
endif()

if(TARGET PkgConfig::verbs)
    add_executable(test_nearness test_nearness.c)
    target_link_libraries(test_nearness PRIVATE test_support)
endif()

# A test that needs a library which a build may lack.
function(add_test_with library name)
    if(TARGET PkgConfig::${library})
        add_test(NAME ${name} COMMAND ${ARGN})
    else()
        add_test(NAME ${name} COMMAND sh -c "echo 'skipped: built without ${library}'; exit 77")
    endif()
endfunction()

foreach(suite models plan reduce verify launch topology)
    add_test(NAME ${suite} COMMAND test_${suite})
endforeach()
foreach(suite sim fabrics input store plugins)
    add_test_with(simgrid ${suite} test_${suite})
endforeach()

set(with_mps ${CMAKE_CURRENT_SOURCE_DIR}/with-mps)
set(launch $<TARGET_FILE:tutti> launch --layout 2+1/2+1)
add_test(NAME host COMMAND test_run host)
add_test(NAME cuda COMMAND ${with_mps} $<TARGET_FILE:test_run> cuda)
add_test(NAME lifecycle COMMAND ${launch} $<TARGET_FILE:lifecycle> host)
add_test(NAME lifecycle_cuda COMMAND ${with_mps} ${launch} $<TARGET_FILE:lifecycle> cuda)
add_test_with(simgrid lifecycle_virtual ${launch} --virtual $<TARGET_FILE:lifecycle> host)
if(TARGET soak)
    add_test(NAME soak COMMAND ${with_mps} $<TARGET_FILE:tutti> launch --gpus-per-node 4 $<TARGET_FILE:soak>)
    set_tests_properties(soak PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: " RESOURCE_LOCK gpus)
else()
    add_test(NAME soak COMMAND sh -c "echo 'skipped: built without CUDA'; exit 77")
endif()
add_test(NAME faults COMMAND test_faults real 9)
add_test_with(simgrid faults_virtual test_faults virtual 90)

set(with_two_hosts ${CMAKE_CURRENT_SOURCE_DIR}/with-two-hosts)
add_test(NAME wire COMMAND ${with_two_hosts} $<TARGET_FILE:test_hosts> wire)
add_test_with(pmix mpirun ${with_two_hosts} $<TARGET_FILE:test_hosts> mpirun)
add_test_with(verbs nearness test_nearness)
add_test_with(verbs verbs ${CMAKE_CURRENT_SOURCE_DIR}/with-soft-roce $<TARGET_FILE:test_verbs>
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(path gpu_tcp several_gpus multicast gpudirect infiniband)
    add_test(NAME ${path} COMMAND ${with_mps} $<TARGET_FILE:test_hardware> ${path})
endforeach()

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
set_tests_properties(verbs PROPERTIES PROCESSORS 2)
set_tests_properties(cuda lifecycle_cuda gpu_tcp several_gpus multicast gpudirect
    PROPERTIES RESOURCE_LOCK gpus)
set_tests_properties(lifecycle_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: ")
