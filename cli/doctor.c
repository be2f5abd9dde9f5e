/* tutti doctor: what this host has, what would be used, and how to mend what is missing. */
#include "doctor.h"
#include "bench/inventory.h"
#include "bootstrap/launcher_variables.h"
#include "comm/config.h"
#include "commands.h"
#include "doctor/child_tasks.h"
#include "net/ports.h"
#include "numbers.h"
#include "sim.h"
#include "system/pmix_link.h"
#include "units.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

/* About what a rank pins for an all-reduce on a GPU, with room to spare. */
static const rlim_t enough_locked_bytes = (rlim_t)GIB;

/* A healthy link answers within microseconds, and opens its connections within a second. */
static const double default_timeout_s = 5;

static const char usage[] =
    "Usage: tutti doctor [--test] [flags]\n\n"
    "Says what this host has, what would be used, and how to mend what is missing.\n\n"
    "  --test               try every path with known data, and time each link. Under a launcher,\n"
    "                       also between the hosts. Exits with 0 if all that is present works\n"
    "  --links              with --test, list every link\n"
    "  --timeout            with --test, how long a link may be silent (default: 5s)\n";

void say(const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%-10s ", topic);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static const char *yes_or_no(bool holds)
{
    return holds ? "yes" : "no";
}

static bool examine_host(const config *config, status *status)
{
    address own;
    char interface[32] = "";
    const launcher *launcher = launcher_find();
    say("Host", "%s, in %s%s", own_host_name().text, *config->rack ? "rack " : "no known rack",
        *config->rack ? config->rack : "; TUTTI_RACK_ID names one");
    say("Launcher", "%s", launcher ? launcher->name : "none, so 'tutti run' starts its own ranks");
    if (!address_of_host(NULL, &own, status))
        return false;
    address_interface(&own, interface, sizeof interface);
    const char *chooser = interface_filter().variable;
    say("Interface", "%s, at %s; %s chooses %s", interface, address_format(&own).host,
        chooser ? chooser : "TUTTI_INTERFACE", chooser ? "it" : "another");
    return true;
}

static void examine_build(void)
{
    status status;
    say("Simulator", "%s", sim_is_present(&status) ? "yes" : status.message);
    say("PMIx", "%s", pmix_is_present(&status) ? "yes, for mpirun and srun" : status.message);
}

static void examine_locked_memory(void)
{
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < enough_locked_bytes)
        say("", "only %s of memory may be locked; set 'ulimit -l unlimited', in slurmd too",
            format_size((int64_t)locked.rlim_cur).text);
}

static transport_state examine_ports(const transport *transport, const char *topic)
{
    port_list ports;
    status status;
    const transport_state state = transport->list_ports(&ports, &status);
    if (state == TRANSPORT_ABSENT) /* A build without the transport has more to say. */
        transport->availability(&status);
    if (!ports.count || state == TRANSPORT_UNMATCHED)
        say(topic, "%s", status.message);
    for (int i = 0; state != TRANSPORT_UNMATCHED && i < ports.count; i++) {
        const rdma_port *port = &ports.items[i];
        if (*port->why_unused)
            say(i ? "" : topic, "%s is not used: %s", port->name, port->why_unused);
        else if (port->gigabits > 0)
            say(i ? "" : topic, "%s, %g Gb/s, %s", port->name, port->gigabits, port->details);
        else
            say(i ? "" : topic, "%s, %s", port->name, port->details);
    }
    free(ports.items);
    if (state == TRANSPORT_USABLE)
        examine_locked_memory();
    return state;
}

/* Returns whether the list of NICs matches any. libfabric is slow to start, and lists every
 * interface, so it is left out unless the host has hardware for it or the user names it. */
static bool examine_nics(const config *config)
{
    const bool has_ofi = config->transport == &ofi_transport ||
                         transport_state_for_auto(&ofi_transport, &(status){0}) != TRANSPORT_ABSENT;
    const transport_state verbs = examine_ports(&verbs_transport, "RDMA");
    const transport_state ofi =
        has_ofi ? examine_ports(&ofi_transport, "libfabric") : TRANSPORT_ABSENT;
    return ofi == TRANSPORT_USABLE || (verbs != TRANSPORT_UNMATCHED && ofi != TRANSPORT_UNMATCHED);
}

/* Opens the network as a rank would, to see what comes of it. */
static void try_transport(const transport *transport, device *device)
{
    status status;
    network *network = transport->open(&(network_config){.device = device}, &status);
    if (!network) {
        say("", "%s fails: %s", transport->name, status.message);
        return;
    }
    say("", "%s would use %s, with %s", transport->name, network->nics, network->path);
    transport->close(network);
}

/* Returns how many there are. */
static int examine_devices(const backend *backend, const char *topic, const transport *transport)
{
    int count = 0;
    status status;
    if (!backend->find(&count, &(int){0}, &status)) {
        say(topic, "%s", status.message);
        return 0;
    }
    for (int index = 0; index < count; index++) {
        device *device = backend->open(index, &status);
        say(topic, "%s", device ? device->hardware : status.message);
        if (device && *device->bus_id) {
            say("", "at %s, driver %s; multicast: %s; GPUDirect RDMA: %s", device->bus_id,
                device->driver, yes_or_no(device->can_multicast), yes_or_no(device->can_expose));
            if (!device->is_shared_fairly)
                say("", "to put several ranks on it, start MPS: nvidia-cuda-mps-control -d");
        }
        if (device && transport->net != TUTTI_TCP)
            try_transport(transport, device);
        if (device)
            backend->close(device);
    }
    return count;
}

static int examine(void)
{
    config config;
    status status;
    if (!config_read(&config, NULL, NULL, &status) || !examine_host(&config, &status))
        return report_error(&status);
    examine_build();
    const bool nics_match = examine_nics(&config);
    const transport *transport = config.transport ? config.transport : transport_default();
    examine_devices(&host_backend, "Processor", transport);
    const int gpus = examine_devices(&cuda_backend, "GPU", transport);
    if (!nics_match && !config.transport) {
        printf("\n'tutti run' will fail between nodes, since the list of NICs matches none\n");
        return EXIT_BAD_INPUT;
    }
    printf("\n'tutti run' will use --backend %s --net %s\n", gpus ? "cuda" : "host",
           transport->name);
    puts("'tutti doctor --test' tries every path, and times each link");
    return 0;
}

typedef struct doctor_flags {
    bool wants_help, tests, lists_links;
    double timeout_us; /* or 0 */
} doctor_flags;

static bool read_flags(doctor_flags *flags, int argc, char **argv, status *status)
{
    static const struct option known[] = {{"test", optional_argument, NULL, 't'},
                                          {"links", optional_argument, NULL, 'l'},
                                          {"timeout", required_argument, NULL, 'T'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        flags->wants_help |= flag == 'h';
        if ((flag == 't' || flag == 'l') &&
            !parse_switch(optarg ? optarg : "true",
                          flag == 't' ? &flags->tests : &flags->lists_links, status))
            return false;
        if (flag == ':')
            return reject(status, "--timeout needs a time, such as 5s");
        if (flag == '?')
            return reject(status, "doctor takes only --test, --links and --timeout, and not '%s'",
                          argv[optind - 1]);
        if (flag == 'T' && !(parse_time(optarg, &flags->timeout_us, status) &&
                             (flags->timeout_us > 0 || reject(status, "it must be more than 0"))))
            return add_context(status, "--timeout");
    }
    if (optind < argc)
        return reject(status, "doctor takes only flags, such as --test, and not '%s'",
                      argv[optind]);
    return flags->tests || flags->wants_help || !(flags->lists_links || flags->timeout_us > 0) ||
           reject(status, "--links and --timeout go with --test");
}

int doctor_main(int argc, char **argv)
{
    doctor_flags flags = {0};
    status status;
    if (argc == 4 && strcmp(argv[1], CHILD_TASK_FLAG) == 0)
        return child_task_main(argv[2], argv[3], &status) ? 0 : report_error(&status);
    if (!read_flags(&flags, argc, argv, &status))
        return report_error(&status);
    if (flags.wants_help)
        return fputs(usage, stdout) < 0;
    if (!flags.tests)
        return examine();
    return doctor_test(flags.timeout_us > 0 ? flags.timeout_us / 1e6 : default_timeout_s,
                       flags.lists_links);
}
