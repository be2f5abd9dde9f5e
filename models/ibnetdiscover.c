/* What ibnetdiscover prints. Each switch lists its ports, and that is all that is needed:
 *
 *   Switch  65 "S-2c5eab0300b87b40"   # "MF0;leaf001:MQM9701/U1" enhanced port 0 lid 73 lmc 0
 *   [1]  "H-e09d7303007a4bd8"[1](e09d7303007a4bd8)   # "node001 mlx5_5" lid 647 4xNDR
 */
#include "numbers.h"
#include "text.h"
#include "topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An InfiniBand subnet has addresses for 49,151 ports. */
enum { MOST_ADAPTERS = 1 << 20 };

typedef struct adapter {
    char host[65], device[65];
    struct cable cable;
} adapter;

typedef struct dump {
    struct topology *topology;
    int at; /* the switch whose ports these are, or -1 */
    ARRAY(adapter) adapters;
    numbering ids; /* in step with the topology's switches */
    int nameless, rateless;
} dump;

/* Of data. 0 if it is not one such as 4xNDR. */
static double rate_of(const char *comment)
{
    static const struct {
        const char *name;
        double gigabits;
    } lanes[] = {{"SDR", 2},  {"DDR", 4},  {"QDR", 8},   {"FDR10", 10}, {"FDR", 13.64},
                 {"EDR", 25}, {"HDR", 50}, {"NDR", 100}, {"XDR", 200}};
    for (const char *word = strrchr(comment, '"'); word; word = strpbrk(word + 1, " \t")) {
        char *speed;
        word += strspn(word + 1, " \t\r\f\v");
        const long width = strtol(word + 1, &speed, 10);
        for (int i = 0; *speed == 'x' && width > 0 && width <= 12 && i < COUNT_OF(lanes); i++)
            if (strncmp(speed + 1, lanes[i].name, strlen(lanes[i].name)) == 0)
                return (double)width * lanes[i].gigabits * 1e3 / 8;
    }
    return 0;
}

/* A switch goes by the name in its description, such as MF0;leaf001:MQM9701/U1, if that is its own.
 */
static bool find_switch(dump *dump, const char *id, const char *description, int *index,
                        status *status)
{
    topology *topology = dump->topology;
    *index = numbering_get(&dump->ids, hash_bytes(id, strlen(id)));
    if (*index < topology->switches.count)
        return *index >= 0 || out_of_memory(status);
    char name[65] = "";
    sscanf(strchr(description, ';') ? strchr(description, ';') + 1 : description, "%64[^:]", name);
    const bool is_own = *name && !strchr(name, ' ') &&
                        numbering_find(&topology->switch_names, hash_bytes(name, strlen(name))) < 0;
    return topology_switch(topology, is_own ? name : id, &(int){0}, status) &&
           (*index < topology->switches.count || reject(status, "two switches are called %s", id));
}

/* Adapters that have not been told their host say what they are, in more than two words. */
static bool add_adapter(dump *dump, const char *description, cable cable, status *status)
{
    if (dump->adapters.count == MOST_ADAPTERS)
        return reject(status, "more than %d adapters", MOST_ADAPTERS);
    adapter adapter = {.cable = cable};
    const int words = sscanf(description, "%64s %64s %c", adapter.host, adapter.device, &(char){0});
    if (words == 1 || (words == 2 && strcmp(adapter.host, "localhost") != 0))
        return array_append(&dump->adapters, adapter) || out_of_memory(status);
    dump->nameless += !strstr(description, "Aggregation Node");
    return true;
}

static bool read_line(dump *dump, const char *line, int number, status *status)
{
    char id[65] = "", description[129] = "";
    const char *quote = strchr(line, '"'), *comment = strchr(line, '#');
    const bool is_switch = strncmp(line, "Switch", strlen("Switch")) == 0;
    if (!is_switch && *line != '[') {
        dump->at = quote && *line != '#' ? -1 : dump->at;
        return !*line || *line == '#' || quote || strchr(line, '=') || !strchr(line, '[') ||
               reject(status, "'%.64s' is not a line of ibnetdiscover's", line);
    }
    if (!quote || sscanf(quote, "\"%64[^\"]", id) != 1 || !strchr(quote + 1, '"'))
        return reject(status, "'%.64s' lacks an id in quotes; is the file cut short?", line);
    if (comment && strchr(comment, '"'))
        sscanf(strchr(comment, '"'), "\"%128[^\"]", description);
    if (is_switch)
        return find_switch(dump, id, description, &dump->at, status);
    if (dump->at < 0 || *id == 'R')
        return true;

    cable cable = {.upper = dump->at,
                   .is_from_node = *id == 'H',
                   .line = number,
                   .count = 1,
                   .bytes_per_us = rate_of(comment ? comment : "")};
    dump->rateless += cable.bytes_per_us == 0;
    if (cable.is_from_node)
        return topology_expect(dump->topology, 1, status) &&
               add_adapter(dump, description, cable, status);
    /* Both ends list a cable. A switch that has had its turn has added this one. */
    return find_switch(dump, id, description, &cable.lower, status) &&
           (dump->topology->switches.items[cable.lower].line ||
            (topology_expect(dump->topology, 1, status) &&
             topology_connect(dump->topology, cable, status)));
}

static int compare_adapters(const void *a, const void *b)
{
    const adapter *first = a, *second = b;
    const int by_host = strverscmp(first->host, second->host);
    const int by_device = by_host ? by_host : strverscmp(first->device, second->device);
    return by_device ? by_device : first->cable.line - second->cable.line;
}

static int count_of_host(const adapter *first, const adapter *end)
{
    int count = 1;
    while (first + count < end && strcmp(first[count].host, first->host) == 0)
        count++;
    return count;
}

/* Hosts with half the usual ports or fewer are taken to be for management or storage. */
static bool add_hosts(dump *dump, status *status)
{
    enum { MOST_PORTS = 64 };
    adapter *first = dump->adapters.items, *end = first + dump->adapters.count;
    int ports_in[MOST_PORTS + 1] = {0}, usual = 0, lesser = 0;
    qsort(first, (size_t)dump->adapters.count, sizeof *first, compare_adapters);
    for (const adapter *host = first; host < end; host += count_of_host(host, end)) {
        const int ports = MIN(count_of_host(host, end), MOST_PORTS);
        ports_in[ports] += ports;
        usual = ports_in[ports] > ports_in[usual] ? ports : usual;
    }
    for (int ports; first < end; first += ports) {
        ports = count_of_host(first, end);
        lesser += 2 * ports <= usual;
        for (int i = 0; 2 * ports > usual && i < ports; i++)
            if (!topology_node(dump->topology, first->host, &first[i].cable.lower, status) ||
                !topology_connect(dump->topology, first[i].cable, status))
                return false;
    }
    topology_assume(dump->topology, "a node's NICs share its %d cables or so", usual);
    if (lesser)
        topology_assume(dump->topology, "the %d hosts with half as many or fewer are no nodes",
                        lesser);
    return true;
}

bool ibnetdiscover_read(topology *topology, char *text, int *line, status *status)
{
    dump dump = {.topology = topology, .at = -1};
    const char *line_ends = strchr(text, '\n') ? "\n" : "\r";
    topology->has_rails = true;
    bool read = true;
    for (*line = 0; read && text;) {
        read = read_line(&dump, text_trim(strsep(&text, line_ends)), ++*line, status);
        if (read && dump.at >= 0)
            topology->switches.items[dump.at].line = *line;
    }
    *line = read ? 0 : *line;
    read = read &&
           (dump.adapters.count || reject(status, "no adapter on a switch names its host")) &&
           add_hosts(&dump, status);
    if (dump.nameless)
        topology_assume(topology, "the %d adapters that name no host are unused", dump.nameless);
    if (dump.rateless)
        topology_assume(topology, "the %d ports without a rate have the NICs'", dump.rateless);
    free(dump.adapters.items);
    numbering_free(&dump.ids);
    return read;
}
