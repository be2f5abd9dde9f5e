/* A plugin made of the parts that the built-in algorithms share. */
#include <tutti/parts/ring_collectives.h>

RING_ALGORITHM(again, by_rack, "the rack-aware ring again");
