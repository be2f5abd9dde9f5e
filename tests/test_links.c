/* What <tutti/links.h> tells an algorithm in a simulation, a proof, a run and an application. */
#include "check.h"
#include "shell.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>

/* Prints one line about the route from the first rank to the last, and declines. */
static const char probe[] =
    "#include <tutti/links.h>\n"
    "#include <stdio.h>\n"
    "static void write(tutti_plan *plan, const tutti_job *job, const tutti_view *view) {\n"
    "  const tutti_links *links = tutti_links_of(plan);\n"
    "  if (!links) return;\n"
    "  const int last = view->ranks - 1, node = view->node_of[last];\n"
    "  const tutti_route route = tutti_route_between(plan, 0, last);\n"
    "  double trunks = 0;\n"
    "  for (int i = 0; i < route.share_count; i++)\n"
    "    if (links->links[route.shares[i].link].kind == TUTTI_LINK_TRUNK)\n"
    "      trunks += route.shares[i].share;\n"
    "  char line[200];\n"
    "  int at = sprintf(line, \"<%d ranks, %g GB/s, %g us, distance %d, %g trunks, rail %d, at\",\n"
    "    view->ranks, route.bytes_per_us / 1e3, route.latency_us, route.distance, trunks,\n"
    "    links->rail_of[last]);\n"
    "  for (int d = 0; d < links->dimensions; d++)\n"
    "    at += sprintf(line + at, \" %d/%d\", links->coordinates_of[d][node], links->sides[d]);\n"
    "  fprintf(stderr, \"%s>\\n\", line);\n"
    "  tutti_decline(plan, \"it only looks\");\n"
    "}\n"
    "TUTTI_ALGORITHM(probe, .summary = \"looks\", .all_reduce = write);\n";

/* Calls an all-reduce among all ranks or, with an argument, among ranks 3 and 7. */
static const char application[] =
    "#include <tutti/tutti.h>\n"
    "#include <stdio.h>\n"
    "int main(int count, char **arguments) {\n"
    "  tutti_comm *world, *comm;\n"
    "  int sum = 0;\n"
    "  if (tutti_comm_join(&world, TUTTI_OPTIONS(.blocking = true, .algorithm = \"./probe.so\")))\n"
    "    return fprintf(stderr, \"%s\\n\", tutti_error()), 1;\n"
    "  const int rank = tutti_comm_rank(comm = world);\n"
    "  if (count > 1) tutti_comm_split(&comm, world, rank % 4 == 3 ? 0 : -1, 0, NULL);\n"
    "  if (comm) tutti_all_reduce(comm, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM, NULL, NULL);\n"
    "  if (comm != world) tutti_comm_destroy(comm);\n"
    "  tutti_comm_destroy(world);\n"
    "}\n";

static const char machine[] = "node: {gpus: 2}\n"
                              "nvlink: {rate: 100GB/s, latency: 1us}\n"
                              "nic: {rate: 10GB/s, latency: 5us}\n"
                              "fabric: {kind: leaf-spine, hop: 2us}\n"
                              "rack: {nodes: 2}\n";

static void set_up(void)
{
    write_file("probe.c", probe);
    write_file("app.c", application);
    write_file("m.yaml", machine);
    CHECK_EQUAL(shell("test -e app || { cc -shared -fPIC -I $SOURCE/runtime/include probe.c -o "
                      "probe.so && cc -I $SOURCE/runtime/include app.c -o app -L $BUILD -ltutti "
                      "-Wl,-rpath,$BUILD; }")
                    ->exit_status,
                0);
}

/* Every rank that looked must have seen just this. */
static void check_seen(const char *command, const char *expected)
{
    in_case("%s", command);
    const transcript *seen = shell("%s 2>&1 | grep -o '<[0-9]* ranks.*>' | sort -u", command);
    CHECK_CONTAINS(seen->out, expected);
    CHECK_EQUAL(strlen(seen->out), strlen(expected) + 1);
}

static void every_command_shows_the_same_links(void)
{
    static const char *const cases[][2] = {
        {"--nodes 1", "<2 ranks, 100 GB/s, 1 us, distance 0, 0 trunks, rail 1, at 0/1>"},
        {"--nodes 2 --fault node1.nic1:slow=4",
         "<4 ranks, 2.5 GB/s, 5 us, distance 1, 0 trunks, rail 1, at 1/2>"},
        /* A rack's four NICs share 5 GB/s, and each of two trunks adds 2 us. */
        {"--nodes 4 --oversubscription 8",
         "<8 ranks, 5 GB/s, 9 us, distance 3, 2 trunks, rail 1, at 3/4>"},
    };
    set_up();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        static const char *const commands[] = {"sim", "run --backend host",
                                               "verify --placement block"};
        for (int c = 0; c < COUNT_OF(commands); c++) {
            char command[256];
            snprintf(command, sizeof command,
                     "tutti %s --algo ./probe.so --collective all_reduce --size 1K --machine "
                     "m.yaml %s",
                     commands[c], cases[i][0]);
            check_seen(command, cases[i][1]);
        }
    }
}

static void a_torus_gives_coordinates(void)
{
    set_up();
    const transcript *seen = shell("tutti sim --algo ./probe.so --size 1K --machine m.yaml "
                                   "--gpus-per-node 1 --nodes 12 --fabric torus:4x3");
    CHECK_CONTAINS(seen->err, "distance 3, 2 trunks, rail 0, at 3/4 2/3>");
}

static void an_application_reads_variables(void)
{
    set_up();
    check_seen("tutti launch --layout 2+2 ./app",
               "<4 ranks, 50 GB/s, 3.97 us, distance 1, 0 trunks, rail 1, at 1/2>");
    check_seen("TUTTI_MACHINE=m.yaml TUTTI_SET='nic.rate = 20GB/s; nic.latency=7us' "
               "TUTTI_FAULT=node0.nic0:slow=2 tutti launch --layout 2+2 ./app",
               "<4 ranks, 10 GB/s, 7 us, distance 1, 0 trunks, rail 1, at 1/2>");
    check_seen("tutti launch --machine m.yaml --nodes 4 --oversubscription 8 --set fabric.hop=3us "
               "./app",
               "<8 ranks, 5 GB/s, 11 us, distance 3, 2 trunks, rail 1, at 3/4>");
}

static void a_child_keeps_its_place_in_the_job(void)
{
    set_up();
    check_seen("TUTTI_FAULT=node3.nic1:slow=5 tutti launch --machine m.yaml --nodes 4 ./app split",
               "<2 ranks, 2 GB/s, 9 us, distance 3, 2 trunks, rail 1, at 1/2>");
    /* Ranks 3 and 7 are the first of their nodes, and the faults are on GPUs that they lack. */
    check_seen("TUTTI_FAULT=node0.gpu2:slow=2+node1.nvlink3:down+rank8:slow=2 tutti launch "
               "--machine m.yaml --set node.gpus=4 --layout 3+4/2 ./app split",
               "<2 ranks, 10 GB/s, 9 us, distance 3, 2 trunks, rail 0, at 1/2>");
    /* They are in the second and third racks. */
    check_seen("TUTTI_FAULT=rack0.nic0:down+rack2.nic0:slow=4 tutti launch --machine m.yaml --set "
               "node.gpus=4 --layout 3/4/1 ./app split",
               "<2 ranks, 2.5 GB/s, 9 us, distance 3, 2 trunks, rail 0, at 1/2>");
}

static void launched_ranks_see_what_a_simulation_shows(void)
{
    static const char *const clusters[] = {
        "--fabric torus:3x2 --placement random", "--topology numbered.yaml --placement round-robin",
        "--nodes 3 --oversubscription 8", "--nodes 4 --nodes-per-rack 4"};
    set_up();
    write_file("numbered.yaml", "nodes: ['1,2 a', 3 b]\nlinks: [a b 1GB/s]");
    for (int i = 0; i < COUNT_OF(clusters); i++) {
        char command[256], expected[128];
        text_format(expected, sizeof expected, "%s",
                    shell("tutti sim --algo ./probe.so --size 1K --machine m.yaml %s 2>&1 | "
                          "grep -o -m 1 '<[0-9]* ranks.*>' | tr -d '\\n'",
                          clusters[i])
                        ->out);
        snprintf(command, sizeof command, "tutti launch --machine m.yaml %s ./app", clusters[i]);
        check_seen(command, expected);
    }
}

static void hosts_are_found_in_a_topology(void)
{
    set_up();
    write_file("topology.conf", "SwitchName=a Nodes=n[0-1]\nSwitchName=b Nodes=n[2-3]\n"
                                "SwitchName=top Switches=a,b\n");
    write_file("named", "export TUTTI_NODE=$1$((TUTTI_NODE * 3)).example.org\nexec ./app\n");
    check_seen("TUTTI_MACHINE=m.yaml TUTTI_TOPOLOGY=topology.conf TUTTI_FAULT=n3.nic0:slow=10 "
               "tutti launch --layout 1+1 sh named n",
               "<2 ranks, 1 GB/s, 9 us, distance 3, 2 trunks, rail 0, at 1/2>");
    CHECK_CONTAINS(shell("TUTTI_TOPOLOGY=topology.conf tutti launch --layout 1 sh named x")->err,
                   "the topology has no node 'x0.example.org'");
}

static void a_bad_description_is_refused(void)
{
    static const char *const cases[][2] = {
        {"TUTTI_MACHINE=absent.yaml", "TUTTI_MACHINE: "},
        {"TUTTI_SET=nic.rate", "not of the form name=value"},
        {"TUTTI_SET=nic.rat=1GB/s", "did you mean 'nic.rate'"},
        {"TUTTI_OVERSUBSCRIPTION=none", "TUTTI_OVERSUBSCRIPTION: "},
        {"TUTTI_ROUTING=random", "TUTTI_ROUTING"},
        {"TUTTI_FAULT=node7:down", "has no node7"},
        {"TUTTI_FAULT=rank3:down", "has no rank3"},
        {"TUTTI_OVERSUBSCRIPTION=$((TUTTI_RANK + 1))", "description of the cluster"},
    };
    set_up();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i][0]);
        const transcript *seen = shell("tutti launch --layout 2+1 sh -c '%s ./app'", cases[i][0]);
        CHECK(seen->exit_status != 0);
        CHECK_CONTAINS(seen->err, cases[i][1]);
    }
}

/* The memo counts its own calls, and holds more results at once than the process keeps. */
static void a_memo_is_made_once_for_each_key(void)
{
    write_file("memo.c",
               "#include <tutti/links.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
               "static void *make(tutti_plan *plan, const tutti_view *view, const void *key) {\n"
               "  int *made = malloc(sizeof *made);\n"
               "  return fprintf(stderr, \"made %d\\n\", *made = *(const int *)key), made;\n}\n"
               "static void write(tutti_plan *plan, const tutti_job *job, const tutti_view *v) {\n"
               "  const int *held[100];\n"
               "  for (int key = 0; key < 100; key++)\n"
               "    held[key] = tutti_memoize(plan, &(tutti_memo){make, free, sizeof key}, &key);\n"
               "  for (int key = 0; key < 100; key++)\n"
               "    if (held[key] != tutti_memoize(plan, &(tutti_memo){make, free, 4}, &key) ||\n"
               "        *held[key] != key) abort();\n"
               "  tutti_route_between(plan, 0, v->ranks);\n}\n"
               "TUTTI_ALGORITHM(memo, .summary = \"counts\", .all_reduce = write);\n");
    const transcript *seen =
        shell("tutti verify --algo ./memo.c --layout 8 --collective all_reduce >log 2>&1; "
              "grep -c made log; grep -v made log");
    CHECK_EQUAL(strtol(seen->out, NULL, 10), 100);
    CHECK_CONTAINS(seen->out, "asks for a route of rank 8, among 8");
}

/* Only channel 6 is wrong, and a proof takes just 4 channels of an algorithm that reads no links.
 */
static void a_proof_reaches_the_channel_of_every_nic(void)
{
    write_file("late.c",
               "#include <tutti/links.h>\n#include <tutti/parts/ring_collectives.h>\n"
               "static void write(tutti_plan *p, const tutti_job *j, const tutti_view *v) {\n"
               "  if (tutti_links_of(p)->rails > 6 && j->channels > 6) tutti_lane(p, -1);\n"
               "  ring_all_gather(p, j, v, v->by_rack);\n}\n"
               "TUTTI_ALGORITHM(late, .summary = \"slips\", .all_gather = write);\n");
    const transcript *seen = shell("tutti verify --algo ./late.c --nodes 2 2>&1");
    CHECK_EQUAL(seen->exit_status, 1);
    CHECK_CONTAINS(seen->out, "with 16 channels");
    CHECK_CONTAINS(shell("tutti verify late.c")->err, "did you mean --algo late.c?");
}

/* Under ECMP a route between racks varies, which a proof and a run must be told too. */
static void every_command_shows_the_routing(void)
{
    set_up();
    shell("sed 's/links->rail_of.last.);/route.varies);/; s/rail %%d/varies %%d/' probe.c >ecmp.c");
    static const char *const commands[] = {"sim", "run --backend host", "verify --placement block"};
    for (int i = 0; i < 2 * COUNT_OF(commands); i++) {
        in_case("%s", commands[i / 2]);
        CHECK_CONTAINS(shell("tutti %s --algo ./ecmp.c --collective all_reduce --size 1K --machine "
                             "m.yaml --nodes 4 --routing %s 2>&1",
                             commands[i / 2], i % 2 ? "ecmp" : "adaptive")
                           ->out,
                       i % 2 ? "varies 1" : "varies 0");
    }
}

/* A switch's second ring is the first, begun at the next rank. That of a full mesh takes other
 * links. libtutti searches for no rings on a partial mesh, so neither may the simulator. */
static void a_simulation_has_the_rings_of_a_run(void)
{
    write_file("rings.c",
               "#include <tutti/plan.h>\n#include <stdio.h>\n"
               "static void write(tutti_plan *p, const tutti_job *j, const tutti_view *v) {\n"
               "  const int *r = v->by_number->tours[1].members;\n"
               "  fprintf(stderr, \"<4 ranks, %d %d %d %d>\\n\", r[0], r[1], r[2], r[3]);\n"
               "  tutti_decline(p, \"it only looks\");\n}\n"
               "TUTTI_ALGORITHM(rings, .summary = \"looks\", .all_reduce = write);\n");
    static const char *const cases[][2] = {{"nvlink.mesh=true", "<4 ranks, 0 2 3 1>"},
                                           {"nvlink.pairs=0-3:4", "<4 ranks, 0 2 3 1>"},
                                           {"'nvlink.pairs=0+2:1 1+3:1'", "<4 ranks, 1 2 3 0>"}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        char command[256];
        snprintf(
            command, sizeof command,
            "tutti %s --algo ./rings.c --size 1K --channels 2 --machine dgx-a100 --set node.gpus=4 "
            "--set pci.rate=25GB/s --set %s --layout 4",
            i % 2 ? "run --backend host" : "sim", cases[i / 2][0]);
        check_seen(command, cases[i / 2][1]);
    }
}

int main(void)
{
    CU_TestInfo tests[] = {TEST(every_command_shows_the_same_links),
                           TEST(every_command_shows_the_routing),
                           TEST(a_torus_gives_coordinates),
                           TEST(a_simulation_has_the_rings_of_a_run),
                           TEST(a_proof_reaches_the_channel_of_every_nic),
                           TEST(an_application_reads_variables),
                           TEST(a_child_keeps_its_place_in_the_job),
                           TEST(hosts_are_found_in_a_topology),
                           TEST(a_bad_description_is_refused),
                           TEST(a_memo_is_made_once_for_each_key),
                           TEST(launched_ranks_see_what_a_simulation_shows),
                           CU_TEST_INFO_NULL};
    return run_shell_suite("links", tests);
}
