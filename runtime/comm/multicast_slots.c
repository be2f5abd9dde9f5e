/* Multicasting without a multicast buffer: the head stores a message once, in slots of its own, and
 * every rank of the node loads it from there. */
#include "connections.h"

const multicast_slots *multicast_slots_of(const connections *connections, uint32_t name)
{
    for (int i = 0; i < connections->multicast_slots.count; i++)
        if (connections->multicast_slots.items[i].name == name)
            return &connections->multicast_slots.items[i];
    return NULL;
}

/* The new slots share an arena. It is never sealed, since each peer attaches it in its own time. */
bool multicast_slots_reserve(connections *connections, connection *const *unmade, int count,
                             status *status)
{
    device *device = connections->device;
    const int first = connections->multicast_slots.count;
    int64_t bytes = 0;
    for (int i = 0; i < count && !device->multicast_buffer.all; i++) {
        const uint32_t name = unmade[i]->name;
        const connection_traits traits = connection_traits_of(name);
        if (!traits.shares_slots || !traits.sends || multicast_slots_of(connections, name))
            continue;
        if (!array_append(&connections->multicast_slots,
                          (multicast_slots){.name = name, .offset = bytes}))
            return out_of_memory(status);
        bytes += connection_slots(traits) * traits.slot_bytes;
    }
    void *arena = NULL;
    memory_handle handle = {0};
    if (bytes &&
        !device->backend->reserve(device, MEMORY_SHARED, (size_t)bytes, &arena, &handle, status))
        return false;
    connections->bytes += bytes;
    for (int i = first; i < connections->multicast_slots.count; i++) {
        connections->multicast_slots.items[i].arena = arena;
        connections->multicast_slots.items[i].arena_handle = handle;
    }
    return true;
}
