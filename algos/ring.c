/* A ring over the nodes in the job's order. For n ranks an all-reduce takes 2(n-1) steps, and every
 * link carries 2(n-1)/n of the buffer: the least data possible, and the most steps. An all-gather
 * or reduce-scatter is half of that. A broadcast or reduce is a pipeline of n-1 hops. */
#include <tutti/parts/ring_collectives.h>

RING_ALGORITHM(ring, by_number, "one ring through all ranks, node by node");
