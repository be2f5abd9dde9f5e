#include "comm.h"

#include <math.h>
#include <stdlib.h>

/* A broken stream may overtake a rank's last words, and a node's ranks do not die at one instant.
 */
static const double last_words_s = 0.05;

static neighbour *find(const overlay *overlay, int rank)
{
    for (int i = 0; i < overlay->neighbours.count; i++)
        if (overlay->neighbours.items[i].rank == rank)
            return &overlay->neighbours.items[i];
    return NULL;
}

void overlay_add(tutti_comm *comm, int rank, const address *address)
{
    if (rank == comm->rank || comm->station->failed || find(&comm->overlay, rank))
        return;
    neighbour added = {rank, *address, outlet_hold(&comm->station->outlets, address), false};
    if (array_append(&comm->overlay.neighbours, added))
        return;
    outlet_drop(&added.outlet);
    comm_out_of_memory(comm);
}

void overlay_bridge(tutti_comm *comm, int rank)
{
    const int before = comm->overlay.neighbours.count;
    overlay_add(comm, rank, &comm->members[rank].address);
    if (comm->overlay.neighbours.count > before)
        comm->overlay.neighbours.items[before].is_unwatched = true;
}

void overlay_clear(tutti_comm *comm)
{
    overlay *overlay = &comm->overlay;
    while (overlay->neighbours.count)
        outlet_drop(&overlay->neighbours.items[--overlay->neighbours.count].outlet);
    overlay->verdict_s = 0;
}

void overlay_build(tutti_comm *comm)
{
    const int rank = comm->rank;
    const int ranks[] = {tree_parent(rank), tree_child(rank, 0), tree_child(rank, 1),
                         tutti_wrap(rank - 1, comm->ranks), tutti_wrap(rank + 1, comm->ranks)};
    overlay_clear(comm);
    for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++)
        if (ranks[i] < comm->ranks)
            overlay_add(comm, ranks[i], &comm->members[ranks[i]].address);
}

void overlay_flood(tutti_comm *comm, frame_kind kind, uint64_t detail, const void *payload,
                   size_t bytes)
{
    for (int i = 0; i < comm->overlay.neighbours.count; i++)
        outlet_post(comm->overlay.neighbours.items[i].outlet,
                    (frame){kind, comm->rank, comm->id, detail, bytes}, payload);
}

void overlay_leave(tutti_comm *comm)
{
    overlay_flood(comm, FRAME_LEFT, comm->history.latest, &comm->rank, sizeof comm->rank);
    vigil_end(&comm->vigil);
    overlay_clear(comm);
}

void overlay_hear_left(tutti_comm *comm, const frame *frame, const void *payload)
{
    overlay *overlay = &comm->overlay;
    const int leaver = frame->bytes == sizeof(int) ? *(const int *)payload : TUTTI_NOBODY;
    if (leaver < 0 || leaver >= comm->ranks)
        return;
    neighbour *neighbour = find(overlay, leaver);
    if (neighbour)
        neighbour->is_unwatched = true;
    if (overlay->has_leaver && overlay->left_after <= frame->detail)
        return;
    overlay->has_leaver = true;
    overlay->leaver = leaver;
    overlay->left_after = frame->detail;
    overlay_flood(comm, FRAME_LEFT, frame->detail, &leaver, sizeof leaver);
}

static void blame_leaver(tutti_comm *comm)
{
    overlay *overlay = &comm->overlay;
    const deed *missed = history_deed(&comm->history, overlay->left_after + 1);
    comm_fail(comm, TUTTI_RANK_LOST, &(rank_list){&overlay->leaver, 1, 1},
              "rank %d destroyed the communicator before %s #%llu", overlay->leaver,
              missed ? deed_name(missed) : "call", (unsigned long long)overlay->left_after + 1);
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

double overlay_tend(tutti_comm *comm, double now_s)
{
    overlay *overlay = &comm->overlay;
    if (overlay->has_leaver && comm->history.latest > overlay->left_after)
        blame_leaver(comm);

    int room[8];
    rank_list dead = {room, 0, 8};
    for (int i = 0; i < overlay->neighbours.count && dead.count < dead.capacity; i++) {
        const neighbour *neighbour = &overlay->neighbours.items[i];
        const int error = neighbour->is_unwatched ? 0 : outlet_error(neighbour->outlet);
        if (error_means_gone(error))
            room[dead.count++] = neighbour->rank;
        else if (error)
            comm_suspect_loss(comm, neighbour->rank, error);
    }
    overlay->verdict_s = !dead.count              ? 0
                         : overlay->verdict_s > 0 ? overlay->verdict_s
                                                  : now_s + last_words_s;
    if (!dead.count || now_s < overlay->verdict_s)
        return dead.count ? overlay->verdict_s : INFINITY;

    qsort(room, (size_t)dead.count, sizeof *room, compare_ranks);
    comm_fail(comm, TUTTI_RANK_LOST, &dead, "%s died, or %s the communicator",
              ranks_describe(&dead).text,
              comm->phase < READY && comm->is_child ? "gave up on" : "exited without destroying");
    return INFINITY;
}
