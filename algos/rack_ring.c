/* A ring over the nodes sorted by rack. It costs what `ring` does, but wherever the job's nodes
 * were placed, each ring leaves each rack once, so an uplink carries what one link of it does. */
#include <tutti/parts/ring_collectives.h>

RING_ALGORITHM(rack_ring, by_rack, "a ring that leaves each rack once");
