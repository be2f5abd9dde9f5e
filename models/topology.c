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

bool topology_expect(topology *topology, int64_t cables, status *status)
{
    return (topology->expected_cables += cables) <= MOST_CABLES ||
           reject(status, "more than %d cables", MOST_CABLES);
}

bool topology_connect(topology *topology, cable cable, status *status)
{
    if (cable.is_from_node) {
        int *of_node = &topology->nodes.items[cable.lower].rack;
        int *of_leaf = &topology->switches.items[cable.upper].rack;
        if (*of_leaf == NO_RACK && (*of_node == NO_RACK || topology->has_rails))
            *of_leaf = *of_node == NO_RACK ? topology->racks++ : *of_node;
        *of_node = *of_node == NO_RACK ? *of_leaf : *of_node;
    }
    return array_append(&topology->cables, cable) || out_of_memory(status);
}

/* The first line that says anything tells the formats apart. */
static bool read_text(topology *topology, const char *path, char *text, status *status)
{
    const char *first = text + strspn(text, " \t\r\n");
    while (*first == '#') {
        first += strcspn(first, "\r\n");
        first += strspn(first, " \t\r\n");
    }
    const bool is_dump = strstr(first, "\"S-") || strstr(first, "\"H-");
    if (!is_dump &&
        (first[strcspn(first, ":=\n")] == ':' || strncmp(first, "---", 3) == 0 || *first == '{'))
        return fabric_file_read(topology, path, text, status) &&
               (topology->nodes.count || reject(status, "%s: it has no nodes", path));
    int line = 0;
    return ((is_dump ? ibnetdiscover_read : slurm_read)(topology, text, &line, status) &&
            (topology->nodes.count || reject(status, "it has no nodes"))) ||
           blame(status, line ? "%s:%d" : "%s", path, line);
}

topology *topology_read(const char *path, status *status)
{
    char *text = file_read(path, 64 * MIB, &(size_t){0}, status);
    topology *topology = text ? calloc(1, sizeof *topology) : NULL;
    const bool read = text && (topology || out_of_memory(status)) &&
                      read_text(topology, path, text_after_mark(text), status);
    free(text);
    if (read)
        return topology;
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
