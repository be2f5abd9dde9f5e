/* Allocating and registering buffers. */
#include "layer.h"

#include <stdlib.h>

ncclResult_t ncclMemAlloc(void **buffer, size_t bytes)
{
    return translate(tutti_buffer_allocate(buffer, bytes, gpu_backend));
}

ncclResult_t ncclMemFree(void *buffer)
{
    return translate(tutti_buffer_free(buffer, gpu_backend));
}

/* It is only a hint, and one rank's own. Tutti can use only what all ranks register together. */
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle)
{
    (void)bytes;
    if (!handle)
        return refuse_null("ncclCommRegister");
    *handle = buffer;
    return comm_admit(comm, "ncclCommRegister");
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    (void)handle;
    return comm ? ncclSuccess : refuse_null("ncclCommDeregister");
}

/* ---- Windows ---- */

static ncclResult_t add_window(ncclComm_t comm, struct ncclWindow window, ncclWindow_t *added)
{
    if (!(*added = malloc(sizeof window)))
        return report_error(ncclSystemError, "out of memory");
    pthread_mutex_lock(&comm->lock);
    window.next = comm->windows;
    **added = window;
    comm->windows = *added;
    pthread_mutex_unlock(&comm->lock);
    return ncclSuccess;
}

/* Copies the window, and perhaps frees it. */
static ncclResult_t take_window(ncclComm_t comm, ncclWindow_t window, struct ncclWindow *copy,
                                bool keeps)
{
    pthread_mutex_lock(&comm->lock);
    ncclWindow_t *link = &comm->windows;
    while (*link && *link != window)
        link = &(*link)->next;
    const bool is_found = *link;
    if (is_found)
        *copy = **link;
    if (is_found && !keeps) {
        *link = copy->next;
        free(window);
    }
    pthread_mutex_unlock(&comm->lock);
    return is_found ? ncclSuccess
                    : report_error(ncclInvalidArgument, "the communicator has no such window");
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                    ncclWindow_t *window, int flags)
{
    if (!window)
        return group_add((api_call){0}, refuse_null("ncclCommWindowRegister"));
    const struct ncclWindow wanted = {buffer, .is_symmetric = flags & NCCL_WIN_COLL_SYMMETRIC};
    ncclResult_t result = comm_admit(comm, "ncclCommWindowRegister");
    *window = NULL;
    if (!result && wanted.is_symmetric) {
        comm->reports_children = false;
        result = translate(tutti_comm_register(comm->comm, buffer, bytes));
    }
    if (!is_error(result))
        result = add_window(comm, wanted, window);
    return group_add((api_call){.comm = comm, AWAIT_COMM}, result);
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window)
{
    if (!comm || !window)
        return comm ? ncclSuccess : refuse_null("ncclCommWindowDeregister");
    struct ncclWindow found = {0};
    comm->users++;
    ncclResult_t result = take_window(comm, window, &found, true);
    if (found.is_symmetric)
        result = translate(tutti_comm_deregister(comm->comm, found.buffer));
    result = result ? result : take_window(comm, window, &found, false);
    comm->users--;
    return result;
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **buffer)
{
    if (!comm || !buffer)
        return refuse_null("ncclWinGetUserPtr");
    struct ncclWindow found = {0};
    const ncclResult_t result = take_window(comm, window, &found, true);
    *buffer = found.buffer;
    return result;
}
