/* Slurm's topology.conf, for its tree and block plugins. A block is read as a leaf switch. */
#include "hostlist.h"
#include "layout.h"
#include "text.h"
#include "topology.h"

#include <stdlib.h>
#include <string.h>

typedef enum key { SWITCH_NAME, BLOCK_NAME, NODES, SWITCHES, LINK_SPEED, BLOCK_SIZES, KEYS } key;

static const char *key_name(int key)
{
    static const char *const names[] = {"SwitchName", "BlockName",  "Nodes", "Switches",
                                        "LinkSpeed",  "BlockSizes", NULL};
    return names[key];
}

static const char blanks[] = " \t\r\f\v";

/* Cuts the next logical line off the text, without its comments, and counts the lines taken. */
static char *take_record(char **text, const char *line_ends, int *lines)
{
    char *record = *text, *end = record;
    for (bool continues = true; continues && *text;) {
        char *line = strsep(text, line_ends);
        line[strcspn(line, "#")] = '\0';
        size_t length = strlen(line);
        while (length && strchr(blanks, line[length - 1]))
            length--;
        continues = length && line[length - 1] == '\\';
        end = (char *)memmove(end, line, length - continues) + length - continues;
        ++*lines;
    }
    *end = '\0';
    return record;
}

/* Closes up the space around = and after commas, so that only words are apart. */
static void tighten(char *record)
{
    char *end = record;
    for (const char *at = record; *at;) {
        const size_t space = strspn(at, blanks);
        const bool is_inside = !space || at[space] == '=' || at[space] == ',' ||
                               (end > record && end[-1] == ',' &&
                                at[space + strcspn(at + space, " \t\r\f\v=")] != '=') ||
                               (end > record && end[-1] == '=');
        if (!is_inside)
            *end++ = ' ';
        at += space;
        if (*at && *at++ != '"')
            *end++ = at[-1];
    }
    *end = '\0';
}

static bool read_values(char *record, const char *values[KEYS], status *status)
{
    tighten(record);
    for (char *value; (value = strsep(&record, " "));) {
        const char *name = strsep(&value, "=");
        int key;
        if (!value)
            return reject(status, "'%.64s' is not Key=value", name);
        if (!name_find("key", name, key_name, &key, status))
            return false;
        if (values[key])
            return reject(status, "%s is given twice", key_name(key));
        if (!*value || strchr(value, '='))
            return reject(status, "%s has no value", key_name(key));
        values[key] = value;
    }
    return true;
}

typedef struct parent {
    struct topology *topology;
    struct cable cable;
} parent;

static bool add_child(void *context, const char *name, status *status)
{
    parent *parent = context;
    return (parent->cable.is_from_node ? topology_node : topology_switch)(
               parent->topology, name, &parent->cable.lower, status) &&
           topology_connect(parent->topology, parent->cable, status);
}

static bool read_record(topology *topology, char *record, int line, status *status)
{
    const char *values[KEYS] = {0};
    if (!read_values(record, values, status))
        return false;
    const char *name = values[SWITCH_NAME] ? values[SWITCH_NAME] : values[BLOCK_NAME];
    const char *children = values[NODES] ? values[NODES] : values[SWITCHES];
    if (!name)
        return !children || reject(status, "SwitchName or BlockName is missing");
    if (values[NODES] && values[SWITCHES])
        return reject(status, "%.64s has both Nodes and Switches", name);
    if (!children && !values[BLOCK_NAME])
        return reject(status, "%.64s has neither Nodes nor Switches", name);

    parent parent = {topology, {.is_from_node = values[NODES], .line = line}};
    if (!topology_switch(topology, name, &parent.cable.upper, status))
        return false;
    vertex *described = &topology->switches.items[parent.cable.upper];
    if (described->line)
        return reject(status, "%.64s is already on line %d", name, described->line);
    described->line = line;
    int count;
    return !children || (hostlist_count(children, MOST_NODES, &count, status) &&
                         topology_expect(topology, count, status) &&
                         hostlist_expand(children, MOST_NODES, add_child, &parent, status));
}

static bool check_switches(const topology *topology, int *line, status *status)
{
    for (int i = 0; i < topology->cables.count; i++) {
        const cable *cable = &topology->cables.items[i];
        *line = cable->line;
        if (cable->is_from_node)
            continue;
        const vertex *lower = &topology->switches.items[cable->lower];
        if (!lower->line)
            return reject(status, "the switch %.64s has no line of its own", lower->name);
        if (cable->lower == cable->upper)
            return reject(status, "the switch %.64s is under itself", lower->name);
    }
    *line = 0;
    return true;
}

static int island_of(int *links, int index)
{
    while (links[index] != index)
        index = links[index] = links[links[index]];
    return index;
}

/* Whether every node's switch leads to every other's. `links` has room for a number a switch. */
static bool are_joined(const topology *topology, int *links)
{
    const cable *first = topology->cables.items, *end = first + topology->cables.count;
    for (int i = 0; i < topology->switches.count; i++)
        links[i] = i;
    for (const cable *cable = first; cable < end; cable++)
        if (!cable->is_from_node)
            links[island_of(links, cable->lower)] = island_of(links, cable->upper);
    for (const cable *cable = first; cable < end; cable++)
        if (island_of(links, cable->upper) != island_of(links, first->upper))
            return false;
    return true;
}

/* Slurm needs no root, and blocks have none, but traffic has to get across. */
static bool add_root(topology *topology, status *status)
{
    const int switches = topology->switches.count;
    enum { HAS_CHILD = 1, HAS_PARENT = 2 };
    int *marks = calloc(2 * (size_t)switches + 1, sizeof *marks), tops = 0;
    if (!marks)
        return out_of_memory(status);
    for (const cable *cable = topology->cables.items;
         cable < topology->cables.items + topology->cables.count; cable++) {
        marks[cable->upper] |= HAS_CHILD;
        if (!cable->is_from_node)
            marks[cable->lower] |= HAS_PARENT;
    }
    for (int i = 0; i < switches; i++)
        tops += marks[i] == HAS_CHILD;
    cable up = {0};
    bool added = tops < 2 || are_joined(topology, marks + switches) ||
                 topology_switch(topology, "(root)", &up.upper, status);
    for (; added && up.upper && up.lower < switches; up.lower++)
        added = marks[up.lower] != HAS_CHILD || topology_connect(topology, up, status);
    if (up.upper)
        topology_assume(topology, "a root switch joins the %d that have none above them", tops);
    free(marks);
    return added;
}

bool slurm_read(topology *topology, char *text, int *line, status *status)
{
    const char *line_ends = strchr(text, '\n') ? "\n" : "\r";
    for (int lines = 0; text;) {
        *line = lines + 1;
        char *record = text_trim(take_record(&text, line_ends, &lines));
        if (*record && !read_record(topology, record, *line, status))
            return false;
    }
    topology_assume(topology, "%s",
                    "links have the NICs' rate, and only --oversubscription makes uplinks fewer");
    return check_switches(topology, line, status) &&
           (!topology->nodes.count || add_root(topology, status));
}
