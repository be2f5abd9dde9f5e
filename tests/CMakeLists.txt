pkg_check_modules(cunit REQUIRED IMPORTED_TARGET cunit)

add_library(checks STATIC check.c)
target_link_libraries(checks PUBLIC tutti_base PkgConfig::cunit m)
target_compile_options(checks PUBLIC -Wno-missing-field-initializers)

add_library(test_support STATIC cluster.c generated.c interpreter.c mutants.c simulation.c runs.c
    shell.c specimens.c)
target_link_libraries(test_support PUBLIC checks tutti_analysis)
target_compile_definitions(test_support PUBLIC
    BINARY_FOLDER="${PROJECT_BINARY_DIR}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
list(TRANSFORM suites REPLACE "^test_(.*)\\.c$" "\\1")
if(NOT TARGET PkgConfig::verbs)
    list(REMOVE_ITEM suites affinity)
endif()
if(NOT TARGET PkgConfig::simgrid)
    foreach(suite folding optimum)
        list(REMOVE_ITEM suites ${suite})
        add_test(NAME ${suite} COMMAND sh -c "echo 'skipped: built without simgrid'; exit 77")
    endforeach()
endif()
foreach(suite IN LISTS suites)
    add_executable(test_${suite} test_${suite}.c)
    target_link_libraries(test_${suite} PRIVATE test_support)
endforeach()

target_link_libraries(test_report PRIVATE PkgConfig::expat)

# These two are applications of libtutti.
add_executable(faults lifecycle/faults.c)
target_link_libraries(faults PRIVATE libtutti)
add_executable(lifecycle lifecycle/job.c lifecycle/setting_up.c lifecycle/splitting.c
    lifecycle/operating.c lifecycle/averaging.c lifecycle/failing.c lifecycle/shrinking.c
    lifecycle/destroying.c lifecycle/holding.c)
target_link_libraries(lifecycle PRIVATE libtutti checks Threads::Threads)

# Compiled only so that they are checked like any other source.
add_library(outside OBJECT outside/again.c outside/app.c bench/generated_all_reduce.c)
target_link_libraries(outside PRIVATE Tutti::plugin)

if(TARGET tutti_kernel)
    enable_language(CUDA)
    target_sources(lifecycle PRIVATE lifecycle/streaming.c)
    target_compile_definitions(lifecycle PRIVATE WITH_CUDA)
    add_executable(soak soak.cu)
    target_link_libraries(soak PRIVATE libtutti)
    target_link_libraries(lifecycle PRIVATE CUDA::cudart_static)
    add_executable(nccl_all_reduce bench/nccl_all_reduce.c)
    target_link_libraries(nccl_all_reduce PRIVATE CUDA::cudart_static)
endif()

pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
    add_executable(mpi_all_reduce bench/mpi_all_reduce.c)
    target_link_libraries(mpi_all_reduce PRIVATE PkgConfig::mpi)
endif()

# A test that needs a library which a build may lack.
function(add_test_with library name)
    if(TARGET PkgConfig::${library})
        add_test(NAME ${name} COMMAND ${ARGN})
    else()
        add_test(NAME ${name} COMMAND sh -c "echo 'skipped: built without ${library}'; exit 77")
    endif()
endfunction()

# A suite needs the simulator and takes no arguments, unless it is in one of these lists.
set(without_simulator models plan work_list choices reduce verify soundness msccl plugin_proof launch
    topology import filters blocks proxy doctor peer_access training destroy)
set(added_below run workload_runs faults hosts affinity verbs hardware)
foreach(suite IN LISTS suites)
    if(suite IN_LIST without_simulator)
        add_test(NAME ${suite} COMMAND test_${suite})
    elseif(NOT suite IN_LIST added_below)
        add_test_with(simgrid ${suite} test_${suite})
    endif()
endforeach()

# Debian's Python packages are for its own interpreter, which another on the PATH may hide.
find_program(TUTTI_PYTHON python3 HINTS /usr/bin)
if(TUTTI_PYTHON)
    add_test_with(simgrid accuracy ${TUTTI_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/bench/accuracy.py
        --check --tutti $<TARGET_FILE:tutti>)
    add_test_with(simgrid python ${TUTTI_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_python.py
        $<TARGET_FILE:tutti>)
else()
    add_test(NAME accuracy COMMAND sh -c "echo 'skipped: it needs Python 3'; exit 77")
    add_test(NAME python COMMAND sh -c "echo 'skipped: it needs Python 3'; exit 77")
endif()

set(with_mps ${CMAKE_CURRENT_SOURCE_DIR}/with-mps)
set(launch $<TARGET_FILE:tutti> launch --layout 2+1/2+1)
add_test(NAME host COMMAND test_run host)
add_test(NAME cuda COMMAND ${with_mps} $<TARGET_FILE:test_run> cuda)
add_test(NAME workload_runs COMMAND test_workload_runs host)
add_test(NAME workload_runs_cuda COMMAND ${with_mps} $<TARGET_FILE:test_workload_runs> cuda)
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
add_test_with(verbs affinity test_affinity)
add_test_with(verbs verbs ${CMAKE_CURRENT_SOURCE_DIR}/with-soft-roce $<TARGET_FILE:test_verbs>
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(path gpu_tcp several_gpus multicast gpudirect infiniband)
    add_test(NAME ${path} COMMAND ${with_mps} $<TARGET_FILE:test_hardware> ${path})
endforeach()

add_executable(test_nccl nccl/test_nccl.c nccl/on_host.c)
target_link_libraries(test_nccl PRIVATE tutti_nccl_layer checks)
add_test(NAME nccl COMMAND test_nccl)
add_executable(test_torch nccl/test_torch.c)
target_link_libraries(test_torch PRIVATE test_support)
add_test(NAME nccl_symbols COMMAND test_torch)
add_test(NAME pytorch COMMAND ${with_mps} $<TARGET_FILE:test_torch> pytorch)
add_executable(test_tuner nccl/test_tuner.c)
target_link_libraries(test_tuner PRIVATE test_support ${CMAKE_DL_LIBS})
add_test(NAME tuner COMMAND test_tuner)
add_test(NAME tuner_in_nccl COMMAND ${with_mps} $<TARGET_FILE:test_tuner> real)
find_path(NCCL_INCLUDE_DIR nccl_device.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
if(TARGET tutti_kernel AND NCCL_INCLUDE_DIR)
    add_executable(test_nccl_cuda nccl/test_nccl.c)
    target_compile_definitions(test_nccl_cuda PRIVATE WITH_CUDA)
    target_include_directories(test_nccl_cuda SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(test_nccl_cuda PRIVATE tutti_nccl checks CUDA::cudart_static)
    add_test(NAME nccl_cuda COMMAND test_nccl_cuda)
else()
    add_test(NAME nccl_cuda COMMAND sh -c "echo 'skipped: built without the headers of CUDA and NCCL 2.28'; exit 77")
endif()

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
set_tests_properties(verbs PROPERTIES PROCESSORS 2 COST 200 TIMEOUT 900)
set_tests_properties(host manual sim soundness PROPERTIES COST 100) # the long ones start first
set_tests_properties(cuda lifecycle_cuda gpu_tcp several_gpus multicast gpudirect pytorch nccl_cuda
    workload_runs_cuda tuner_in_nccl PROPERTIES RESOURCE_LOCK gpus)
set_tests_properties(lifecycle_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: ")

add_subdirectory(net)
add_subdirectory(fuzz)
