/* Creating, splitting and shrinking communicators. */
#include "bootstrap/bootstrap_relay.h"
#include "internal.h"
#include "numbers.h"
#include "plan/view.h"

/* Keeps a shrunken communicator's id apart from those of splits, which have sequence numbers. */
static const uint64_t shrink_salt = UINT64_MAX;

tutti_result tutti_id_create(tutti_id *id)
{
    unique_id unique_id;
    status status;
    if (!id)
        return refuse(TUTTI_INVALID, "the id is NULL");
    if (!unique_id_create_public(&unique_id, &status) || !relay_start(&unique_id, &status))
        return refuse_for(&status);
    *id = unique_id_write(&unique_id);
    return TUTTI_OK;
}

/* A communicator on a worker of its own, whose thread has yet to start. NULL on failure. */
static tutti_comm *open_with_worker(const config *config, const address *near, token token,
                                    uint64_t id, int rank, int ranks, status *status)
{
    worker *worker = worker_open(config, near, token, status);
    tutti_comm *comm = worker ? comm_open(worker, config, id, rank, ranks, status) : NULL;
    if (worker && !comm)
        worker_free(worker);
    return comm;
}

static tutti_comm *open_child(const tutti_comm *parent, const config *config, uint64_t salt,
                              status *status)
{
    const uint64_t id = hash_in(parent->control.id, salt);
    worker *worker = parent->worker;
    tutti_comm *child = config->share
                            ? comm_open(worker, config, id, parent->rank, parent->ranks, status)
                            : open_with_worker(config, &worker->address, worker->recv_streams.token,
                                               id, parent->rank, parent->ranks, status);
    if (child) {
        child->control.is_child = true;
        child->calls_name_algorithms = parent->calls_name_algorithms;
    }
    return child;
}

/* Starts the communicator if its bootstrap is prepared, and otherwise frees it. */
static tutti_comm *start(tutti_comm *comm, bool is_prepared, status *status)
{
    if (!comm)
        return NULL;
    worker *worker = comm->worker;
    const bool shares = comm->config.share;
    if (is_prepared && (shares || worker_start(worker, status)))
        return comm;
    comm_close(comm);
    if (!shares)
        worker_free(worker);
    return NULL;
}

tutti_result comm_wait_if_blocking(tutti_comm *comm, const config *config)
{
    return config->blocking ? tutti_comm_wait(comm, TUTTI_DEFAULT_TIMEOUT) : TUTTI_IN_PROGRESS;
}

static tutti_result begin(tutti_comm **created, const unique_id *unique_id, int rank, int ranks,
                          const config *config, bool calls_name_algorithms)
{
    status status;
    tutti_comm *comm =
        open_with_worker(config, &unique_id->address, unique_id->token,
                         hash_bytes(&unique_id->token, sizeof(token)), rank, ranks, &status);
    if (comm)
        comm->calls_name_algorithms = calls_name_algorithms;
    *created = start(comm,
                     comm && comm_join_voter(comm, NULL, false, &status) &&
                         bootstrap_by_unique_id(&comm->bootstrap, unique_id, &status),
                     &status);
    return *created ? TUTTI_IN_PROGRESS : refuse_for(&status);
}

tutti_result comm_begin(tutti_comm **created, const unique_id *unique_id, int rank, int ranks,
                        const config *config)
{
    return begin(created, unique_id, rank, ranks, config, false);
}

tutti_result comm_create(tutti_comm **created, const unique_id *unique_id, int rank, int ranks,
                         const config *config)
{
    const tutti_result result = begin(created, unique_id, rank, ranks, config, true);
    return *created ? comm_wait_if_blocking(*created, config) : result;
}

tutti_result tutti_comm_create(tutti_comm **comm, const tutti_id *id, int rank, int ranks,
                               const tutti_options *options)
{
    if (comm)
        *comm = NULL;
    if (!comm || !id)
        return refuse(TUTTI_INVALID, "the %s is NULL", id ? "place for the communicator" : "id");
    if (rank < 0 || rank >= ranks)
        return refuse(TUTTI_INVALID, "there is no rank %d among %d", rank, ranks);
    if (ranks > MAX_RANKS)
        return refuse(TUTTI_UNSUPPORTED, "%d ranks are past the limit of %d", ranks, MAX_RANKS);

    unique_id unique_id;
    config config;
    status status;
    if (!unique_id_read(&unique_id, id, &status) || !config_read(&config, options, NULL, &status))
        return refuse_for(&status);
    const tutti_result result = comm_begin(comm, &unique_id, rank, ranks, &config);
    return *comm ? comm_wait_if_blocking(*comm, &config) : result;
}

static tutti_result split(tutti_comm **created, tutti_comm *parent, int color, int key,
                          const tutti_options *options, config *config)
{
    status status;
    const tutti_result admission = comm_admit(parent, "split");
    if (admission)
        return admission;
    if (color < TUTTI_NO_COLOR)
        return refuse(TUTTI_INVALID, "the colour is %d; it must not be negative", color);
    if (parent->group.depth)
        return refuse(TUTTI_INVALID, "a split cannot be in a group");
    if (!config_read(config, options, &parent->config, &status))
        return refuse_for(&status);
    if (color != TUTTI_NO_COLOR) {
        tutti_comm *child = open_child(parent, config, parent->control.history.latest + 1, &status);
        if (child)
            bootstrap_after_split(&child->bootstrap, &parent->control);
        *created = start(child, child && comm_join_voter(child, parent, false, &status), &status);
        if (!*created) {
            sync_fail_locally(&parent->worker->sync, &status, 0);
            return refuse_for(&status);
        }
    }
    split_begin(parent, *created, color, key);
    return TUTTI_OK;
}

tutti_result tutti_comm_split(tutti_comm **child, tutti_comm *parent, int color, int key,
                              const tutti_options *options)
{
    if (child)
        *child = NULL;
    if (!child || !parent)
        return refuse(TUTTI_INVALID, "the %s is NULL", parent ? "place for the child" : "parent");
    config config = {0};
    worker_lock(parent->worker);
    const tutti_result result = split(child, parent, color, key, options, &config);
    worker_unlock(parent->worker);
    return result ? result : comm_wait_if_blocking(*child ? *child : parent, &config);
}

static tutti_result check_shrink(const tutti_comm *parent, tutti_group excluded)
{
    if (parent->control.phase < READY && parent->control.failure.result)
        return refuse(TUTTI_INVALID, "a communicator that failed in set-up cannot be shrunk");
    if (parent->control.phase < READY)
        return comm_admit(parent, "shrink");
    if (excluded.size < 0 || (excluded.size && !excluded.members))
        return refuse(TUTTI_INVALID, "the excluded ranks are not a list");
    for (int i = 0; i < excluded.size; i++) {
        const int rank = excluded.members[i];
        if (rank < 0 || rank >= parent->ranks)
            return refuse(TUTTI_INVALID, "there is no rank %d among %d", rank, parent->ranks);
        if (rank == parent->rank)
            return refuse(TUTTI_INVALID, "rank %d is excluded, so it must not call shrink", rank);
    }
    return TUTTI_OK;
}

static bool begin_shrink(tutti_comm *child, const tutti_comm *parent, tutti_group excluded,
                         status *status)
{
    if (!comm_join_voter(child, parent, true, status))
        return false;
    child->bootstrap.record = child->voter_record;
    child->bootstrap.quorum = child->quorum = quorum_open(
        &child->control, &parent->control, child->voter_record, child->config.skip_quorum, status);
    return child->quorum && bootstrap_of_survivors(&child->bootstrap, &parent->control,
                                                   parent->shrink_listener, excluded, status);
}

static bool shrink(tutti_comm **created, tutti_comm *parent, tutti_group excluded,
                   const tutti_options *options, config *config, status *status)
{
    if (!config_read(config, options, &parent->config, status))
        return false;
    if (config->share)
        return reject(status, "options: only the child of a split can share");
    tutti_comm *child = open_child(parent, config, shrink_salt, status);
    *created = start(child, child && begin_shrink(child, parent, excluded, status), status);
    return *created;
}

tutti_result tutti_comm_shrink(tutti_comm **child, tutti_comm *parent, tutti_group excluded,
                               const tutti_options *options)
{
    if (child)
        *child = NULL;
    if (!child || !parent)
        return refuse(TUTTI_INVALID, "the %s is NULL", parent ? "place for the child" : "parent");
    config config;
    status status;
    worker_lock(parent->worker);
    tutti_result result = check_shrink(parent, excluded);
    if (!result && !shrink(child, parent, excluded, options, &config, &status))
        result = refuse_for(&status);
    worker_unlock(parent->worker);
    return *child ? comm_wait_if_blocking(*child, &config) : result;
}
