# libnccl.so.2 has a folder to itself, so that it stands in for NCCL only where someone asks it to.
add_library(tutti_nccl_layer OBJECT
    buffers.c comm.c create.c errors.c group.c operations.c queries.c unsupported.c)
target_include_directories(tutti_nccl_layer PUBLIC . ..)
target_link_libraries(tutti_nccl_layer PUBLIC libtutti tutti_base Threads::Threads)

add_library(tutti_nccl SHARED)
target_link_libraries(tutti_nccl PRIVATE tutti_nccl_layer)
target_link_options(tutti_nccl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A profiler defines ncclX itself, and calls pncclX. It must not see the layer's calls to itself.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS abi.h unsupported.c)
file(READ abi.h declared)
file(READ unsupported.c refused)
string(REGEX MATCHALL "(NCCL_API [^(]*|REFUSE\\()nccl[A-Za-z0-9]+[(,]" aliases "${declared}${refused}")
list(TRANSFORM aliases REPLACE "^.*(nccl[A-Za-z0-9]+).$" "LINKER:--defsym=p\\1=\\1")
target_link_options(tutti_nccl PRIVATE ${aliases} LINKER:-Bsymbolic-functions)

if(TARGET tutti_kernel)
    target_sources(tutti_nccl PRIVATE gpu.cu)
else()
    target_sources(tutti_nccl PRIVATE gpu_absent.c)
endif()
set_target_properties(tutti_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/nccl
    BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN/../..)
install(TARGETS tutti_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tutti/nccl)

# For the real NCCL, so it has only the table's reader, and stays out of the stand-in's folder.
add_library(nccl-tuner-tutti MODULE tuner.c ../load/tuning.c ../plan/call.c ../plan/collective.c)
target_include_directories(nccl-tuner-tutti PRIVATE .. ../include)
target_link_libraries(nccl-tuner-tutti PRIVATE tutti_base)
target_link_options(nccl-tuner-tutti PRIVATE LINKER:--no-undefined)
set_target_properties(nccl-tuner-tutti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS nccl-tuner-tutti DESTINATION ${CMAKE_INSTALL_LIBDIR})
