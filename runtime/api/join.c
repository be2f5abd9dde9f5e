/* Joining the ranks that a launcher started. */
#include "inner.h"
#include "plan/view.h"
#include "units.h"

#include <stdio.h>

static bool read_number(const char *name, int least, int *number, status *status)
{
    int64_t value = 0;
    if (!variable(name))
        return reject(status, "%s is not set", name);
    const bool parsed =
        parse_count(variable(name), least, MOST_RANKS, &value, status) || blame(status, "%s", name);
    *number = (int)value;
    return parsed;
}

tutti_result tutti_comm_join(tutti_comm **comm, const tutti_options *options)
{
    tutti_id id = {""};
    int rank = 0, ranks = 1;
    status status;
    if (comm)
        *comm = NULL;
    if (!variable("TUTTI_ID")) {
        const tutti_result result = tutti_id_create(&id);
        return result ? result : tutti_comm_create(comm, &id, 0, 1, options);
    }
    snprintf(id.text, sizeof id.text, "%s", variable("TUTTI_ID"));
    if (!read_number("TUTTI_RANK", 0, &rank, &status) ||
        !read_number("TUTTI_RANKS", 1, &ranks, &status))
        return refuse_for(&status);
    return tutti_comm_create(comm, &id, rank, ranks, options);
}
