add_executable(recover recover.c)
target_link_libraries(recover PRIVATE libtutti)
