/* Choosing a transport, and saying why it is not the fastest. */
#include "transport_choice.h"

#include "health/diagnosis.h"
#include "system/log.h"

#include <assert.h>
#include <stdlib.h>

enum { STATE_BITS = 2 };
static_assert(TRANSPORT_STATES == 1 << STATE_BITS, "a state fills its bits");

transport_states transports_survey(status *bad_setting)
{
    transport_states states = 0;
    for (int index = 0; transports[index]; index++) {
        status why = {0};
        const transport_state state = env->is_virtual && transports[index]->net != TUTTI_TCP
                                          ? TRANSPORT_ABSENT
                                          : transport_state_for_auto(transports[index], &why);
        states |= (transport_states)(state << (STATE_BITS * index));
        if (state != TRANSPORT_USABLE && why.code)
            log_line(LOG_INFO, TUTTI_NOBODY, "%s", why.message);
        if (state != TRANSPORT_USABLE && why.code == STATUS_BAD_INPUT)
            *bad_setting = why;
    }
    return states;
}

static transport_state state_of(transport_states states, int index)
{
    return (transport_state)((states >> (STATE_BITS * index)) % TRANSPORT_STATES);
}

rank_nic transport_find_nic(const transport *named, transport_states states, const char *bus_id)
{
    const transport *transport = named;
    for (int index = 0; !transport && transports[index]; index++)
        if (state_of(states, index) == TRANSPORT_USABLE)
            transport = transports[index];
    return transport && transport->find_nic ? transport->find_nic(transport, bus_id)
                                            : (rank_nic){0};
}

/* One rank reports it, and only for the first of its process's communicators. */
static void report_fallback(const control_plane *control, const transport *transport,
                            const rank_list *without, bool is_own_fault)
{
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    status why = {.message = "it has no such NIC"};
    if (atomic_flag_test_and_set(&is_reported))
        return;
    if (is_own_fault)
        transport_state_for_auto(transport, &why);
    log_line(LOG_NONE, control->rank,
             "using TCP between nodes, which is slower than RDMA, because %s cannot use %s (rank "
             "%d: %s). TUTTI_NET=tcp silences this",
             ranks_describe(without).text, transport->name,
             is_own_fault ? control->rank : without->items[0], why.message);
}

/* The rank whose list is wrong says how. The others wait for that, and do not become ready. */
static void refuse_list(control_plane *control, const transport *transport, int rank)
{
    status why = {.message = "its list of NICs matches none"};
    if (rank == control->rank)
        transport_state_for_auto(transport, &why);
    control_suspect(control, rank == control->rank ? 0 : DIAGNOSIS_S, TUTTI_SYSTEM_ERROR, rank,
                    "rank %d: %s", rank, why.message);
}

/* What all the ranks have said of one transport. */
typedef struct survey {
    int first[TRANSPORT_STATES]; /* the lowest rank in each state, or TUTTI_NOBODY */
    rank_list without;
} survey;

static survey survey_of(control_plane *control, const transport_states *states, size_t stride,
                        int index)
{
    survey survey = {.first = {TUTTI_NOBODY, TUTTI_NOBODY, TUTTI_NOBODY, TUTTI_NOBODY}};
    for (int rank = 0; rank < control->ranks; rank++) {
        const transport_state state = state_of(states[(size_t)rank * stride], index);
        if (survey.first[state] == TUTTI_NOBODY)
            survey.first[state] = rank;
        if (state != TRANSPORT_USABLE && !array_append(&survey.without, rank))
            control_out_of_memory(control);
    }
    return survey;
}

/* Says why a transport that some rank has NICs for is not used. False if that ends the job. */
static bool allow_fallback(control_plane *control, const transport *transport, const survey *survey)
{
    const int *first = survey->first;
    if (first[TRANSPORT_UNMATCHED] != TUTTI_NOBODY) {
        refuse_list(control, transport, first[TRANSPORT_UNMATCHED]);
        return false;
    }
    const bool has_unusable = first[TRANSPORT_UNUSABLE] != TUTTI_NOBODY;
    if (survey->without.count &&
        control->rank == first[has_unusable ? TRANSPORT_UNUSABLE : TRANSPORT_USABLE])
        report_fallback(control, transport, &survey->without, has_unusable);
    return true;
}

const transport *transport_choose(control_plane *control, const transport_states *states,
                                  size_t stride, bool has_several_nodes)
{
    int chosen = 0;
    /* The last transport, TCP, is one that every rank can use. */
    for (; transports[chosen + 1]; chosen++) {
        const survey survey = survey_of(control, states, stride, chosen);
        free(survey.without.items);
        if (!survey.without.count)
            return transports[chosen];
    }
    /* On one node the choice does not matter. */
    bool is_allowed = true;
    for (int index = 0; has_several_nodes && is_allowed && index < chosen; index++) {
        const survey survey = survey_of(control, states, stride, index);
        is_allowed = allow_fallback(control, transports[index], &survey);
        free(survey.without.items);
    }
    return is_allowed ? transports[chosen] : NULL;
}
