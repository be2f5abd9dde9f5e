add_library(tutti_base STATIC array.c files.c isolate.c numbering.c status.c text.c troupe.c units.c watch.c)
target_link_libraries(tutti_base PUBLIC m)
target_include_directories(tutti_base PUBLIC .)
include(embed.cmake)
