/* Growing a communicator. The child is created as any other, by an id that every rank of the parent
 * can work out for itself: rank 0 listens where it would as a shrink's root. */
#include "internal.h"
#include "numbers.h"
#include "plan/view.h"

#include <errno.h>

static unique_id next_grow_id(const tutti_comm *parent)
{
    const token *own = &parent->worker->recv_streams.token;
    const uint64_t salt = hash_in(parent->control.id, parent->grows);
    return (unique_id){parent->control.members[0].shrink_address,
                       {{hash_in(own->words[0], salt), hash_in(own->words[1], salt)}},
                       LISTENER_ELSEWHERE};
}

tutti_result tutti_comm_grow_id(tutti_comm *parent, tutti_id *id)
{
    if (!parent || !id)
        return refuse(TUTTI_INVALID, "the %s is NULL", parent ? "id" : "parent");
    worker_lock(parent->worker);
    const tutti_result result = comm_admit(parent, "asking for an id");
    if (!result) {
        const unique_id unique_id = next_grow_id(parent);
        *id = unique_id_write(&unique_id);
    }
    worker_unlock(parent->worker);
    return result;
}

/* The new ranks have a say in the transport, so the parent's is not kept. */
static bool read_config(config *config, const tutti_options *options, const tutti_comm *parent,
                        status *status)
{
    struct config of_new_rank;
    if (!config_read(config, options, &parent->config, status) ||
        !config_read(&of_new_rank, options, NULL, status))
        return false;
    config->transport = of_new_rank.transport;
    return !config->share || reject(status, "options: only the child of a split can share");
}

static tutti_result prepare(tutti_comm *parent, int ranks, const tutti_options *options,
                            unique_id *unique_id, config *config)
{
    status status;
    const tutti_result admission = comm_admit(parent, "grow");
    if (admission)
        return admission;
    if (ranks <= parent->ranks)
        return refuse(TUTTI_INVALID, "%d ranks cannot grow to %d", parent->ranks, ranks);
    if (ranks > MAX_RANKS)
        return refuse(TUTTI_UNSUPPORTED, "%d ranks are past the limit of %d", ranks, MAX_RANKS);
    if (!read_config(config, options, parent, &status))
        return refuse_for(&status);
    *unique_id = next_grow_id(parent);
    if (parent->rank == 0 &&
        (unique_id->listener = env->duplicate(parent->shrink_listener)) == NO_DESCRIPTOR)
        return refuse(TUTTI_SYSTEM_ERROR, "cannot open a descriptor: %s", strerror(errno));
    parent->grows++;
    return TUTTI_OK;
}

tutti_result tutti_comm_grow(tutti_comm **child, tutti_comm *parent, int ranks,
                             const tutti_options *options)
{
    if (child)
        *child = NULL;
    if (!child || !parent)
        return refuse(TUTTI_INVALID, "the %s is NULL", parent ? "place for the child" : "parent");
    unique_id unique_id;
    config config;
    worker_lock(parent->worker);
    tutti_result result = prepare(parent, ranks, options, &unique_id, &config);
    worker_unlock(parent->worker);
    result = result ? result : comm_begin(child, &unique_id, parent->rank, ranks, &config);
    return *child ? comm_wait_if_blocking(*child, &config) : result;
}
