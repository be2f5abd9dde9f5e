#include "comm.h"

#include <math.h>
#include <stdlib.h>

/* Testimonies are passed on in batches. A million ranks are 40 hops across. */
static const double batch_s = 0.004;

typedef struct dossier {
    struct charge charge;
    testimony testimonies[];
} dossier;

typedef struct inquiry {
    double opened_s, told_s;
    int heard, untold;
    testimony *by_rank;
    dossier *news; /* with room for everyone */
} inquiry;

static int awaited_rank(const tutti_comm *comm)
{
    const station *station = comm->station;
    const operation *oldest = station->queue.first;
    if (!oldest || oldest->comm != comm)
        return comm->gathers.count ? gather_awaited(comm, &comm->gathers.items[0]) : TUTTI_NOBODY;
    const prepared *prepared = oldest->prepared;
    return comm_rank_of(comm, prepared_is_connected(prepared)
                                  ? hold_up_peer(&station->device->control->awaited, oldest->ticket)
                                  : prepared->connections[prepared->open]->peer);
}

static void take(tutti_comm *comm, const testimony *testimony)
{
    inquiry *inquiry = comm->inquiry;
    if (testimony->rank < 0 || testimony->rank >= comm->ranks ||
        testimony->awaited >= comm->ranks || inquiry->by_rank[testimony->rank].rank != TUTTI_NOBODY)
        return;
    inquiry->by_rank[testimony->rank] = inquiry->news->testimonies[inquiry->untold++] = *testimony;
    inquiry->heard++;
}

/* Returns whether one is open. */
static bool open_inquiry(tutti_comm *comm, const charge *charge)
{
    if (comm->inquiry || comm->station->failed)
        return !comm->station->failed;
    const size_t bytes = (size_t)comm->ranks * sizeof(testimony);
    inquiry *inquiry = comm->inquiry = malloc(sizeof *inquiry);
    if (inquiry)
        *inquiry = (struct inquiry){.opened_s = env->now_s(),
                                    .by_rank = malloc(bytes),
                                    .news = malloc(sizeof(dossier) + bytes)};
    if (!inquiry || !inquiry->by_rank || !inquiry->news) {
        comm_out_of_memory(comm);
        return false;
    }
    inquiry->news->charge = *charge;
    for (int rank = 0; rank < comm->ranks; rank++)
        inquiry->by_rank[rank] = (testimony){.rank = TUTTI_NOBODY};

    const deed *own = history_deed(&comm->history, charge->sequence);
    take(comm, &(testimony){comm->rank, awaited_rank(comm), comm->history.latest,
                            own ? charge->sequence : 0, own ? *own : (deed){0}});
    station_buzz(comm->station);
    return true;
}

void inquiry_into_timeout(tutti_comm *comm, uint64_t sequence, const deed *deed, double timeout_s)
{
    open_inquiry(comm, &(charge){sequence, *deed, timeout_s, comm->rank});
}

void inquiry_into_mismatch(tutti_comm *comm, uint64_t sequence)
{
    open_inquiry(comm, &(charge){sequence, *history_deed(&comm->history, sequence), 0, comm->rank});
}

void inquiry_hear(tutti_comm *comm, const frame *frame, const void *payload)
{
    const dossier *dossier = payload;
    if (frame->bytes < sizeof *dossier || dossier->charge.accuser < 0 ||
        dossier->charge.accuser >= comm->ranks || !open_inquiry(comm, &dossier->charge))
        return;
    for (size_t i = 0; i < (frame->bytes - sizeof *dossier) / sizeof(testimony); i++)
        take(comm, &dossier->testimonies[i]);
}

double inquiry_tend(tutti_comm *comm, double now_s)
{
    inquiry *inquiry = comm->inquiry;
    if (!inquiry)
        return INFINITY;
    if (inquiry->untold && now_s >= inquiry->told_s + batch_s) {
        overlay_flood(comm, FRAME_TESTIMONY, 0, inquiry->news,
                      sizeof(dossier) + (size_t)inquiry->untold * sizeof(testimony));
        inquiry->untold = 0;
        inquiry->told_s = now_s;
    }
    const double closes_s = inquiry->opened_s + INQUIRY_S;
    const bool judges = comm->phase != FINALIZED;
    if (judges && (inquiry->heard == comm->ranks || now_s >= closes_s)) {
        verdict_give(comm, &inquiry->news->charge, inquiry->by_rank);
        return INFINITY;
    }
    return inquiry->untold ? inquiry->told_s + batch_s : judges ? closes_s : INFINITY;
}

void inquiry_free(tutti_comm *comm)
{
    if (comm->inquiry) {
        free(comm->inquiry->by_rank);
        free(comm->inquiry->news);
    }
    free(comm->inquiry);
}
