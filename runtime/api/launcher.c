#include "launcher.h"

#include "numbers.h"
#include "plan/view.h"
#include "system/pmix_link.h"

#include <stdio.h>
#include <stdlib.h>

static bool read_place(const char *rank, const char *ranks, admission *admission, status *status)
{
    if (!variable(rank) || !variable(ranks))
        return reject(status, "%s is not set", variable(rank) ? ranks : rank);
    return variable_count(ranks, 1, MOST_RANKS, &admission->ranks, status) &&
           variable_count(rank, 0, admission->ranks - 1, &admission->rank, status);
}

bool comm_invite(tutti_comm *comm, invitation *invitation, status *status)
{
    const address host = {comm->station->address.host, 0};
    *invitation = (struct invitation){.listener = NO_DESCRIPTOR};
    if (comm->rank == 0 && !invitation_create(invitation, &host, status)) {
        tutti_comm_abort(comm);
        return false;
    }
    struct invitation *all = calloc((size_t)comm->ranks, sizeof *all);
    const bool invited = (all || out_of_memory(status)) &&
                         succeeded(comm_exchange(comm, invitation, all, sizeof *all), status);
    if (invited)
        *invitation = all[0];
    else
        descriptor_close(&invitation->listener);
    free(all);
    return invited;
}

/* ---- tutti launch, or a script that passes an id round ---- */

static bool has_id(void)
{
    return variable("TUTTI_ID");
}

static bool admit_by_id(admission *admission, const config *config, status *status)
{
    (void)config;
    tutti_id id;
    snprintf(id.text, sizeof id.text, "%s", variable("TUTTI_ID"));
    return read_place("TUTTI_RANK", "TUTTI_RANKS", admission, status) &&
           (invitation_read(&admission->invitation, &id, status) || blame(status, "TUTTI_ID"));
}

/* ---- torchrun ---- */

static bool has_torchrun(void)
{
    return variable("RANK") && variable("WORLD_SIZE");
}

/* Debian gives a host's own name a loopback address, which other hosts cannot reach. */
static bool find_master(const admission *admission, address *master, status *status)
{
    int port = 0, on_host = admission->ranks;
    if (!variable("MASTER_ADDR") || !variable("MASTER_PORT"))
        return reject(status, "RANK and WORLD_SIZE are set, but not MASTER_ADDR and MASTER_PORT");
    if (!variable_count("MASTER_PORT", 1, UINT16_MAX - 1, &port, status) ||
        !variable_count("LOCAL_WORLD_SIZE", 1, MOST_RANKS, &on_host, status))
        return false;
    port++; /* PyTorch listens on the port itself */
    if (!variable_count("TUTTI_PORT", 1, UINT16_MAX, &port, status))
        return false;
    if (!address_resolve(variable("MASTER_ADDR"), 0, master, status))
        return blame(status, "MASTER_ADDR");
    const bool is_own_name = strcmp(address_format(master).host, "127.0.1.1") == 0;
    if (is_own_name && on_host < admission->ranks && !env->own_address(NULL, master, status))
        return false;
    master->port = (uint32_t)port;
    return true;
}

static uint64_t hash_variable(uint64_t so_far, const char *name)
{
    const char *text = variable(name) ? variable(name) : "";
    return hash_in(so_far, hash_bytes(text, strlen(text)));
}

/* torchrun shares nothing but its variables, so those are the password to a first meeting. All that
 * happens there is that rank 0 hands out a random token. */
static bool admit_by_torchrun(admission *admission, const config *given, status *status)
{
    invitation first = {.listener = NO_DESCRIPTOR};
    if (!read_place("RANK", "WORLD_SIZE", admission, status) ||
        !find_master(admission, &first.address, status))
        return false;
    first.token.words[0] = hash_variable(hash_variable(0, "TORCHELASTIC_RUN_ID"), "MASTER_PORT");
    first.token.words[1] = hash_variable(0, "TUTTI_SECRET");

    config config = *given;
    config.backend = &host_backend;
    config.transport = &tcp_transport;
    config.blocking = true;
    tutti_comm *comm = NULL;
    const bool admitted =
        succeeded(comm_create(&comm, &first, admission->rank, admission->ranks, &config), status) &&
        comm_invite(comm, &admission->invitation, status);
    tutti_comm_destroy(comm);
    return admitted;
}

/* ---- mpirun and srun ---- */

static bool has_pmix(void)
{
    return variable("PMIX_NAMESPACE");
}

static bool admit_by_pmix(admission *admission, const config *config, status *status)
{
    invitation *invitation = &admission->invitation;
    if (!pmix_enter(&admission->rank, &admission->ranks, status))
        return false;
    tutti_id id = {""};
    const bool admitted = (admission->rank != 0 || succeeded(tutti_id_create(&id), status)) &&
                          pmix_broadcast(id.text, sizeof id.text, config->timeout_s, status) &&
                          invitation_read(invitation, &id, status);
    pmix_leave();
    return admitted;
}

/* Each rank would otherwise take itself for the whole job. */
static bool has_other(void)
{
    const char *ranks =
        variable("PMI_SIZE") ? variable("PMI_SIZE") : variable("SLURM_STEP_NUM_TASKS");
    return ranks && strcmp(ranks, "1") != 0;
}

static bool refuse_other(admission *admission, const config *config, status *status)
{
    (void)admission, (void)config;
    return reject(status,
                  "the launcher offers no PMIx; use 'srun --mpi=pmix', or Open MPI's mpirun");
}

const launcher *launcher_find(void)
{
    static const launcher launchers[] = {
        {"TUTTI_ID", has_id, admit_by_id},
        {"torchrun", has_torchrun, admit_by_torchrun},
        {"PMIx", has_pmix, admit_by_pmix},
        {"one without PMIx, which cannot be used", has_other, refuse_other},
    };
    for (int i = 0; i < COUNT_OF(launchers); i++)
        if (launchers[i].is_present())
            return &launchers[i];
    return NULL;
}
