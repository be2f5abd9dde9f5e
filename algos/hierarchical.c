/* All-reduce in three levels of rings: reduce-scatter within the node, then within the rack, then
 * between the racks, and all-gather back down. For g ranks a node, m nodes a rack and r racks that
 * is 2(g + m + r - 3) steps. A NIC carries about 2/g of the buffer, and an uplink about twice it.
 *
 * Each level has as many slices as its smallest ring has members, so on uneven nodes or racks some
 * ranks own no slice and sit out the levels above. */
#include <tutti/parts/ring.h>

enum { NODE, RACK, CLUSTER, LEVELS };

/* A rank's place in its node, its node's shelf in its rack, and its rack. */
typedef struct coordinates {
    int at[LEVELS];
} coordinates;

static int neighbour(const tutti_view *view, coordinates coordinates, int level, int offset)
{
    coordinates.at[level] += offset;
    const tutti_group nodes = view->nodes_of[tutti_wrap(coordinates.at[CLUSTER], view->racks)];
    return tutti_member(view->ranks_of[tutti_member(nodes, coordinates.at[RACK])],
                        coordinates.at[NODE]);
}

/* Fills in the rings that the rank is on, from the node's up, and returns how many there are. */
static int find_rings(const tutti_view *view, int rank, ring rings[LEVELS])
{
    const int node = view->node_of[rank], rack = view->rack_of[node];
    const coordinates here = {{view->place_of[rank], view->shelf_of[node], rack}};
    const int sizes[LEVELS] = {view->ranks_of[node].size, view->nodes_of[rack].size, view->racks};
    const int owners[LEVELS] = {view->smallest_node, view->smallest_rack, view->racks};
    int count = 0, first_block = 0, blocks = owners[NODE] * owners[RACK] * owners[CLUSTER];

    for (int level = NODE; level < LEVELS; level++) {
        blocks /= owners[level];
        if (sizes[level] > 1)
            rings[count++] = (ring){.size = sizes[level],
                                    .at = here.at[level],
                                    .prev = tutti_peer(neighbour(view, here, level, -1)),
                                    .next = tutti_peer(neighbour(view, here, level, 1)),
                                    .owners = owners[level],
                                    .first_block = first_block,
                                    .slice_blocks = blocks};
        if (here.at[level] >= owners[level])
            break;
        first_block += here.at[level] * blocks;
    }
    return count;
}

static void all_reduce(tutti_plan *plan, const tutti_job *job, const tutti_view *view)
{
    const tutti_place output = tutti_output();
    ring rings[LEVELS];
    const int count = find_rings(view, job->rank, rings);

    tutti_cut(plan, view->smallest_node * view->smallest_rack * view->racks);
    /* A slice passes through the nodes that sit out, on its way in and on its way out. */
    tutti_relay(plan, 2 * (view->largest_rack - view->smallest_rack));
    for (int channel = 0; channel < job->channels; channel++) {
        tutti_lane(plan, channel);
        for (int i = 0; i < count; i++) {
            tutti_sweep(plan, rings[i].slice_blocks, 1);
            ring_reduce(plan, rings[i], i == 0 ? tutti_input() : output, TUTTI_TO(output));
        }
        for (int i = count - 1; i >= 0; i--) {
            tutti_sweep(plan, rings[i].slice_blocks, 1);
            ring_steps(plan, rings[i], 0, 1, TUTTI_FROM(output), TUTTI_TO(rings[i].next));
            ring_share(plan, rings[i]);
        }
    }
}

TUTTI_ALGORITHM(hierarchical, .summary = "rings within nodes, then racks, then the cluster",
                .all_reduce = all_reduce);
