#include "topology.h"

#include "files.h"
#include "layout.h"
#include "numbers.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

static bool find_or_add(vertex_list *list, numbering *names, const char *name, int *index,
                        status *status)
{
    *index = numbering_get(names, hash_bytes(name, strlen(name)));
    if (*index >= MOST_NODES)
        return reject(status, "more than %d nodes or switches", MOST_NODES);
    if (*index >= 0 && *index < list->count)
        return true;
    const vertex added = {*index < 0 ? NULL : strdup(name), .rack = NO_RACK};
    if (added.name && array_append(list, added))
        return true;
    free(added.name);
    return out_of_memory(status);
}

bool topology_node(topology *topology, const char *name, int *node, status *status)
{
    return find_or_add(&topology->nodes, &topology->node_names, name, node, status);
}

bool topology_switch(topology *topology, const char *name, int *index, status *status)
{
    return find_or_add(&topology->switches, &topology->switch_names, name, index, status);
}

bool topology_connect(topology *topology, cable cable, status *status)
{
    if (topology->cables.count == MOST_CABLES)
        return reject(status, "more than %d cables", MOST_CABLES);
    if (cable.is_from_node && topology->nodes.items[cable.lower].rack == NO_RACK) {
        vertex *leaf = &topology->switches.items[cable.upper];
        leaf->rack = leaf->rack == NO_RACK ? topology->racks++ : leaf->rack;
        topology->nodes.items[cable.lower].rack = leaf->rack;
    }
    return array_append(&topology->cables, cable) || out_of_memory(status);
}

topology *topology_read(const char *path, status *status)
{
    char *text = file_read(path, 64 * MIB, &(size_t){0}, status);
    if (!text)
        return NULL;
    topology *topology = calloc(1, sizeof *topology);
    int line = 0;
    const bool read = (topology || out_of_memory(status)) &&
                      slurm_read(topology, text_after_mark(text), &line, status) &&
                      (topology->nodes.count || reject(status, "it has no nodes"));
    free(text);
    if (read)
        return topology;
    status_prefix(status, line ? "%s:%d" : "%s", path, line);
    topology_free(topology);
    return NULL;
}

static void free_vertices(vertex_list *list, numbering *names)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    numbering_free(names);
}

void topology_free(topology *topology)
{
    if (!topology)
        return;
    free_vertices(&topology->nodes, &topology->node_names);
    free_vertices(&topology->switches, &topology->switch_names);
    free(topology->cables.items);
    free(topology);
}
