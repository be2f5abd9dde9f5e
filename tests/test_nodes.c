/* Nodes that NCCL's topology XML describes, and the machine parameters that express them. The rates
 * are checked against arithmetic on the files' links. */
#include "formats/machine_file.h"
#include "shell.h"
#include "simulation.h"
#include "specimens.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Writing files ---- */

static char xml[1 << 15];
#define put(...) text_append(xml, sizeof xml, __VA_ARGS__)

typedef struct node_file {
    int gpus;
    const char *gpu;                /* the attributes of each <gpu> */
    int (*links)(int from, int to); /* `to` is -1 for the switch */
    const char *link;               /* the element's name, if it is not nvlink */
    const char *inside;             /* more in each <gpu> */
    int narrow_gpu;                 /* counted from 1: this one has 4 lanes of Gen4, and not 16 */
    int nic_gigabits[9];
} node_file;

static void put_gpu(const node_file *file, int gpu)
{
    put("<pci busid='0000:%02X:00.0' class='0x030200' link_speed='16.0 GT/s PCIe' link_width='%d'>"
        "<gpu dev='%d' %s>%s\n",
        0xa0 + gpu, gpu + 1 == file->narrow_gpu ? 4 : 16, gpu, file->gpu,
        file->inside ? file->inside : "");
    for (int to = -1; file->links && to < file->gpus; to++)
        if (to != gpu && file->links(gpu, to))
            put("<%s target='0000:%02x:00.0' count='%d' tclass='%s'/>\n",
                file->link ? file->link : "nvlink", 0xa0 + to, file->links(gpu, to),
                to < 0 ? "0x068000" : "0x030200");
    put("</gpu></pci>\n");
}

static void put_nic(int nic, int gigabits)
{
    put("<pci busid='0000:%02x:00.0' class='0x020700' link_speed='32.0 GT/s PCIe' link_width='16'>"
        "<nic><net name='mlx5_%d' dev='%d' speed='%d000'/></nic></pci>\n",
        0x10 + nic, nic, nic, gigabits);
}

/* The GPUs are listed backwards, since their numbers and not their order must count. */
static void put_host(const node_file *file, int host)
{
    put("<cpu host_hash='0x%x'>\n", host);
    for (int gpu = file->gpus - 1; gpu >= 0; gpu--)
        put_gpu(file, gpu);
    for (int nic = 0; nic < COUNT_OF(file->nic_gigabits) && file->nic_gigabits[nic]; nic++)
        put_nic(nic, file->nic_gigabits[nic]);
    put("</cpu>\n");
}

static void finish_file(void)
{
    static char whole[sizeof xml + 32];
    snprintf(whole, sizeof whole, "<system version='1'>\n%s</system>\n", xml);
    write_file("node.xml", whole);
    *xml = '\0';
}

static void write_node(node_file file)
{
    put_host(&file, 1);
    finish_file();
}

static machine load_node(void)
{
    machine machine;
    status status;
    if (!CHECK_OK(machine_load(&machine, "node.xml", &status), &status))
        machine_load(&machine, "ideal", &status);
    return machine;
}

static void check_refused(const char *why)
{
    status status;
    CHECK(!machine_load(&(machine){0}, "node.xml", &status) && CHECK_CONTAINS(status.message, why));
}

static int in_pairs(int from, int to)
{
    return to >= 0 && from / 2 == to / 2 ? 12 : 0;
}

static int in_interleaved_quads(int from, int to)
{
    return to >= 0 && from % 2 == to % 2 ? 6 : 0;
}

static int each_to_each(int from, int to)
{
    return to >= 0 && from != to;
}

static int on_switch(int from, int to)
{
    return from >= 0 && to < 0 ? 18 : 0;
}

static int on_switch_but_gpu_1(int from, int to)
{
    return from == 1 ? 0 : on_switch(from, to);
}

static int on_switch_with_half_for_gpu_2(int from, int to)
{
    return on_switch(from, to) / (from == 2 ? 2 : 1);
}

static int on_switch_and_mesh(int from, int to)
{
    return on_switch(from, to) + each_to_each(from, to);
}

/* A DGX-1's cube mesh: six links on each V100. */
static int in_cube_mesh(int from, int to)
{
    static const char *const rows[] = {"01122000", "10210200", "12020010", "21200001",
                                       "20000112", "02001021", "00101202", "00012120"};
    return to < 0 ? 0 : rows[from][to] - '0';
}

/* ---- Rates ---- */

static setup ring_on(int nodes, int gpus, int channels)
{
    return (setup){"node.xml",
                   .shape = {.nodes = nodes, .gpus_per_node = gpus, .nodes_per_rack = nodes},
                   .algorithm = algorithm_named("ring"),
                   .protocol = PROTOCOL_SIMPLE,
                   .bytes = (int64_t)nodes * gpus * channels * 4 * MIB,
                   .channels = channels,
                   .set = {"nic.message_cost=0us"}};
}

/* Only NCCL searches a node for its rings. */
static setup searched_ring_on(int nodes, int gpus, int channels)
{
    setup ring = ring_on(nodes, gpus, channels);
    ring.follows_nccl = true;
    return ring;
}

/* The bus bandwidth that the busiest link allows an all-reduce. */
static double bound_gbs(setup ring)
{
    const double ranks = ring.shape.nodes * ring.shape.gpus_per_node;
    return 2 * (ranks - 1) / ranks * (double)ring.bytes / predict(&ring, ENGINE_FAST).bound_us /
           1e3;
}

static double nvlink_gbs(const char *preset)
{
    machine machine;
    status status;
    CHECK_OK(machine_load(&machine, preset, &status), &status);
    return machine.nvlink_bytes_per_us / 1e3;
}

static void a_ring_has_the_rate_of_the_links_that_it_must_cross(void)
{
    const struct {
        const char *name;
        node_file file;
        int channels;
        double gbs;
    } cases[] = {
        {"PCI alone", {4, .gpu = "sm='89'"}, 4, 25},
        {"a narrow slot", {4, "sm='89'", .narrow_gpu = 3}, 4, 6.25},
        {"a bridged pair", {2, "sm='80'", .links = in_pairs}, 4, nvlink_gbs("dgx-a100")},
        {"bridged pairs", {4, "sm='80'", .links = in_pairs}, 6, 25},
        {"bridged quads", {8, "sm='90'", .links = in_interleaved_quads}, 8, 25},
        {"a GPU off the switch", {4, "sm='90'", .links = on_switch_but_gpu_1}, 4, 25},
        {"half a GPU's links",
         {4, "sm='90'", .links = on_switch_with_half_for_gpu_2},
         4,
         nvlink_gbs("dgx-h100") / 2},
        {"a cube mesh", {8, "sm='70'", .links = in_cube_mesh}, 12, 6 * 20},
        {"a cube mesh, with more channels", {8, "sm='70'", .links = in_cube_mesh}, 24, 6 * 20},
        {"xGMI", {8, "sm='304' gcn='gfx942'", each_to_each, .link = "xgmi"}, 28, 7 * 48},
        {"older xGMI", {4, "sm='110' gcn='910'", each_to_each, .link = "xgmi"}, 6, 3 * 36},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].name);
        write_node(cases[i].file);
        const setup ring = searched_ring_on(1, cases[i].file.gpus, cases[i].channels);
        CHECK_NEAR(bound_gbs(ring), cases[i].gbs, 1e-3);
        CHECK_NEAR(predict(&ring, ENGINE_FAST).time_us, predict(&ring, ENGINE_EXACT).time_us, 0.05);
    }
}

static void a_gpus_pci_link_is_shared_by_all_its_traffic(void)
{
    write_node((node_file){4, "sm='89'", .nic_gigabits = {200, 200, 200, 200}});
    setup exchange = ring_on(1, 4, 1);
    exchange.collective = ALLTOALL;
    exchange.algorithm = algorithm_named("pairwise");
    CHECK_NEAR(predict(&exchange, ENGINE_FAST).bound_us, 0.75 * (double)exchange.bytes / 25e3,
               1e-6);

    /* Four NICs could carry four times this, but each ring also leaves every GPU by its link. */
    CHECK_NEAR(bound_gbs(ring_on(2, 4, 4)), 25.0, 1e-6);
}

static void gpus_under_a_pci_switch_share_its_link(void)
{
    const node_file file = {4, .gpu = "sm='89'"};
    put("<cpu>");
    for (int half = 0; half < 2; half++) {
        put("<pci class='0x060400' link_speed='16 GT/s' link_width='8'>");
        put_gpu(&file, half);
        put_gpu(&file, half + 2);
        put("</pci>");
    }
    put("</cpu>");
    finish_file();
    CHECK(strcmp(load_node().pci_shared, "0+2:0.5 1+3:0.5") == 0);
    /* In the order of their numbers, as libtutti takes them, a ring crosses each link twice. */
    CHECK_NEAR(bound_gbs(searched_ring_on(1, 4, 2)), 12.5, 1e-6);
    CHECK_NEAR(bound_gbs(ring_on(1, 4, 2)), 6.25, 1e-6);
}

static void rings_of_a_cube_mesh_use_every_nic(void)
{
    write_node((node_file){8, "sm='70'", in_cube_mesh, .nic_gigabits = {100, 100, 100, 100}});
    CHECK_NEAR(bound_gbs(searched_ring_on(2, 8, 8)), 4 * 12.5, 1e-6);
}

/* GPUs 3 and 4 have no NVLink between them, and libtutti has no third GPU relay their messages. */
static void libtuttis_ring_crosses_pci_on_a_cube_mesh(void)
{
    write_node((node_file){8, "sm='70'", .links = in_cube_mesh});
    setup narrow = ring_on(1, 8, 1);
    narrow.set[1] = "pci.rate=2GB/s";
    CHECK_NEAR(bound_gbs(narrow), 2.0, 1e-6);
}

static void only_a_whole_nvswitch_reduces(void)
{
    const node_file files[] = {{4, "sm='90'", .links = on_switch},
                               {4, "sm='90'", .links = on_switch_but_gpu_1},
                               {4, .gpu = "sm='90'"},
                               {4, "sm='304' gcn='gfx942'", each_to_each, .link = "xgmi"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        sim_result prediction;
        status status;
        write_node(files[i]);
        setup call = ring_on(1, 4, 8);
        call.algorithm = algorithm_named("nvls");
        CHECK_EQUAL(try_predict(&call, ENGINE_FAST, &prediction, &status), i == 0);
        CHECK(i == 0 || status.code == STATUS_UNSUPPORTED);
        call.algorithm = NULL;
        CHECK(i == 0 || strcmp(predict(&call, ENGINE_FAST).call.algorithm->name, "nvls") != 0);
    }
}

/* ---- NICs ---- */

static void c2c_replaces_a_gpus_pci_link(void)
{
    node_file file = {1, "sm='121'", .narrow_gpu = 1, .nic_gigabits = {200}};
    write_node(file);
    CHECK_NEAR(bound_gbs(ring_on(2, 1, 2)), 6.25, 1e-6);
    file.inside = "<c2c bw='40000' count='8'/>";
    write_node(file);
    CHECK_NEAR(bound_gbs(ring_on(2, 1, 2)), 25.0, 1e-6);
}

static void unlike_nics_are_not_averaged(void)
{
    /* A management NIC is left out. */
    write_node((node_file){4, "sm='90'", on_switch, .nic_gigabits = {25, 200, 200, 200}});
    machine machine = load_node();
    CHECK(machine_nics(&machine) == 3 && machine.nic_bytes_per_us == 25e3 && !machine.nic_scales);
    CHECK_CONTAINS(machine.assumed, "1 of the NICs (mlx5_0) unused");

    /* Each GPU has a NIC on its own PCI switch, whose link is too narrow to borrow another's. */
    const node_file file = {2, "sm='90'", .links = on_switch};
    put("<cpu>");
    for (int gpu = 0; gpu < 2; gpu++) {
        put("<pci class='0x060400' link_speed='8 GT/s' link_width='8'>");
        put_gpu(&file, gpu);
        put_nic(gpu, gpu ? 100 : 200);
        put("</pci>");
    }
    put("</cpu>");
    finish_file();
    CHECK(strcmp(load_node().nic_scales, "1:0.5") == 0);
    CHECK_NEAR(bound_gbs(ring_on(2, 1, 2)), 25.0, 1e-6);
    CHECK_NEAR(bound_gbs(ring_on(2, 2, 2)), 2 * 12.5, 1e-6);
}

static void nics_share_the_pci_links_on_the_way_to_their_gpus(void)
{
    const node_file file = {2, "sm='90'", .links = on_switch};
    const char *const bridge = "<pci class='0x060400' link_speed='16 GT/s' link_width='16'>";
    const struct {
        const char *name, *before_gpus, *between, *after_nics;
        double gbs;
    } cases[] = {{"nothing shared", "", "", "", 50},
                 {"one switch for all", bridge, "", "</pci>", 50},
                 {"a switch for the NICs", "", bridge, "</pci>", 25},
                 {"a switch for the GPUs", bridge, "</pci>", "", 25},
                 {"two processors", "", "</cpu><cpu vendor='AuthenticAMD'>", "", 16}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].name);
        put("<cpu vendor='AuthenticAMD'>%s", cases[i].before_gpus);
        put_gpu(&file, 0);
        put_gpu(&file, 1);
        put("%s", cases[i].between);
        put_nic(0, 200);
        put_nic(1, 200);
        put("%s</cpu>", cases[i].after_nics);
        finish_file();
        CHECK_NEAR(bound_gbs(ring_on(2, 2, 2)), cases[i].gbs, 1e-6);
    }

    /* Without NVLink, a switch's link carries traffic for the other GPUs and for the NIC alike. */
    put("<cpu>");
    for (int gpu = 0; gpu < 2; gpu++) {
        put("<pci class='0x060400' link_speed='16 GT/s' link_width='8'>");
        put_gpu(&(node_file){.gpu = "sm='89'"}, gpu);
        put("</pci>");
        put_nic(gpu, 200);
    }
    put("</cpu>");
    finish_file();
    CHECK(strcmp(load_node().pci_shared, "0+nic0:0.5 1+nic1:0.5") == 0);
    CHECK_NEAR(bound_gbs(ring_on(2, 2, 2)), 12.5, 1e-6);
    CHECK_NEAR(bound_gbs(ring_on(2, 1, 2)), 12.5, 1e-6);
}

/* ---- What is refused ---- */

static void other_hardware_is_never_put_in_its_place(void)
{
    write_node((node_file){2, "sm='140'", .links = on_switch});
    check_refused("the rate of the links between its GPUs (sm 140) is not known");
    write_node((node_file){2, "sm='256' gcn='gfx1250'", each_to_each, .link = "xgmi"});
    check_refused("(AMD gfx1250) is not known");
    write_node((node_file){2, "sm='90'", .links = on_switch_and_mesh});
    check_refused("both to a switch and to each other");

    put("<cpu>");
    put_gpu(&(node_file){.gpu = "sm='80'"}, 0);
    put_gpu(&(node_file){.gpu = "sm='90'"}, 1);
    put("</cpu>");
    finish_file();
    check_refused("GPU 0 is sm 80 and GPU 1 is sm 90");

    put("<cpu><pci class='0x030200' vendor='0x10de' device='0x1db5'/>"
        "<pci class='0x030200' vendor='0x10de' device='0x1db5'/></cpu>");
    finish_file();
    check_refused("does not say how its GPUs (sm 70) are linked");

    const char *const unidentified[][2] = {
        {"<pci class='0x030200' vendor='0x10de' device='0x7777'/>",
         "(PCI id 10de:7777) are linked"},
        {"<pci class='0x030200'/>", "no vendor and device ids"},
        {"<pci busid='0000:00:01.0'/>", "does not tell GPUs from NICs"}};
    for (int i = 0; i < COUNT_OF(unidentified); i++) {
        put("<cpu>%s%s</cpu>", unidentified[i][0], unidentified[i][0]);
        finish_file();
        check_refused(unidentified[i][1]);
    }

    put_host(&(node_file){4, "sm='100'", .links = on_switch}, 1);
    put_host(&(node_file){4, "sm='100'", .links = on_switch_but_gpu_1}, 2);
    finish_file();
    check_refused("its hosts differ");
}

static void hosts_of_one_file_share_their_nvlink_switch(void)
{
    for (int host = 0; host < 3; host++)
        put_host(&(node_file){4, "sm='100'", .links = on_switch}, host);
    finish_file();
    const machine machine = load_node();
    CHECK(machine.gpus == 4 && machine.domain_nodes == 3);
}

static void a_file_without_gpu_elements_has_the_presets_links(void)
{
    const char *const products[] = {"0x20b0", "0x26b9", "0x2204"}; /* A100 SXM, L40S, RTX 3090 */
    for (int i = 0; i < COUNT_OF(products); i++) {
        put("<cpu>");
        for (int gpu = 0; gpu < 4; gpu++)
            put("<pci class='0x030200' vendor='0x10de' device='%s'/>", products[i]);
        put("</cpu>");
        finish_file();
        CHECK_NEAR(bound_gbs(ring_on(1, 4, 4)), i ? 25.0 : nvlink_gbs("dgx-a100"), 1e-6);
    }

    /* Without ids, only the layout of an HGX board stands for a switch. */
    put("<cpu>");
    for (int gpu = 0; gpu < 8; gpu++)
        put("<pci class='0x060400'><pci class='0x030200'/><pci class='0x020700'/></pci>");
    put("</cpu>");
    finish_file();
    CHECK_NEAR(bound_gbs(ring_on(1, 8, 8)), nvlink_gbs("dgx-a100"), 1e-6);

    write_node((node_file){
        1, "sm='80'", .inside = "<nvlink target='0000:a0:00.0' count='12' tclass='0x030200'/>"});
    CHECK_CONTAINS(load_node().assumed, "the 12 links that target their own GPU");
}

/* ---- Parameters ---- */

static double number_of(const char *command, const char *column)
{
    return json_number_value(json_object_get(json_array_get(rows_of(command), 0), column));
}

static void a_rows_parameters_repeat_the_node(void)
{
    write_node((node_file){8, "sm='70'", in_cube_mesh, .narrow_gpu = 2,
                           .nic_gigabits = {100, 100, 100, 100, 100}});
    const json_t *row =
        json_array_get(rows_of("tutti sim --machine node.xml --nodes 2 --size 8M"), 0);
    const double time_us = json_number_value(json_object_get(row, "time_us"));
    write_file("again.json", json_string_value(json_object_get(row, "machine_parameters")));
    CHECK_EQUAL(number_of("tutti sim --machine again.json --nodes 2 --size 8M", "time_us"),
                time_us);
}

#define RING "tutti sim --machine node.xml --algo ring --size 96M "

static void settings_and_faults_reach_pci(void)
{
    write_node((node_file){4, "sm='80'", .links = in_pairs});
    const double bound_us = number_of(RING, "bound_us");
    CHECK_NEAR(number_of(RING "--set pci.rate=5GB/s", "bound_us"), 5 * bound_us, 1e-6);
    CHECK_NEAR(number_of(RING "--set pci.scales=1-2:0.5", "bound_us"), 2 * bound_us, 1e-6);
    CHECK_NEAR(number_of(RING "--set 'nvlink.pairs=0-3:4'", "bound_us"),
               bound_us * 25 / nvlink_gbs("dgx-a100"), 1e-6);
    CHECK_NEAR(number_of(RING "--fault node0.pci2:slow=3", "bound_us"), 3 * bound_us, 1e-6);

    /* Without its NVLink a pair has PCI, as the ring's other hops do. */
    CHECK_NEAR(number_of(RING "--fault node0.nvlink0:down", "bound_us"), bound_us, 1e-6);
    CHECK_QUERY("tutti.db",
                "SELECT count(*) > 0 FROM link_loads WHERE source = 'gpu1' AND target = 'pci'",
                "1");

    const char *const cases[][2] = {{"pci.rate=unlimited", "no NVLink joins GPUs 0 and 2"},
                                    {"nvswitch.reduces=true", "a mesh has no switch"},
                                    {"pci.scales=4:2", "names number 4, but a node has 4 GPUs"},
                                    {"nic.scales=0:0", "cannot have a 0"},
                                    {"pci.shared=nic60:1", "names a NIC past"},
                                    {"pci.scales=nic0:1", "only pci.shared"},
                                    {"nvlink.pairs=0-1", "is not a list such as"},
                                    {"nvlink.pairs=0+64:1", "is not a list such as"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(shell(RING "--set %s", cases[i][0])->err, cases[i][1]);
}

static void every_command_knows_pci(void)
{
    write_node((node_file){4, "sm='80'", .links = in_pairs});
    CHECK_CONTAINS(shell("tutti explain --machine node.xml --algo ring --size 64M")->out,
                   "PCI's rate");
    shell("rm tutti.db; tutti sim --machine node.xml --algo nccl --size 64K..64M --engine fast");
    CHECK_QUERY("tutti.db", "SELECT DISTINCT kind FROM link_loads WHERE target = 'pci'", "pci");
    CHECK_QUERY("tutti.db", "SELECT count(*) || ' ' || sum(proto = 'll128') FROM results", "11 0");
}

static void a_changed_include_is_simulated_again(void)
{
    write_file("t.conf", "Include racks.conf\n");
    write_file("racks.conf", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\n");
    const char *command =
        "tutti sim --topology t.conf --gpus-per-node 1 --algo ring --size 1M --name t";
    const double before = number_of(command, "cross_rack_bytes");
    write_file("racks.conf", "SwitchName=a Nodes=n[1-4]\n");
    CHECK(before > 0 && number_of(command, "cross_rack_bytes") == 0);
}

/* ---- Lanes ---- */

static void a_gpu_runs_only_so_many_lanes(void)
{
    /* Pairwise has a lane for each of 16 turns on each channel, and a multiprocessor holds four. */
    setup exchange = {"dgx-h100",
                      .shape = {.nodes = 2, .gpus_per_node = 8, .nodes_per_rack = 2},
                      .algorithm = algorithm_named("pairwise"),
                      .collective = ALLTOALL,
                      .bytes = 4 * MIB,
                      .channels = 4 * 132 / 16};
    sim_result prediction;
    status status;
    predict(&exchange, ENGINE_FAST);
    exchange.channels++;
    CHECK(!try_predict(&exchange, ENGINE_FAST, &prediction, &status) &&
          status.code == STATUS_UNSUPPORTED);
    CHECK_CONTAINS(status.message, "544 lanes, but a GPU of 132 multiprocessors can run only 528");

    /* NCCL has one block for a channel, however many lanes stand for it here. */
    setup as_nccl = exchange;
    as_nccl.algorithm = NULL;
    CHECK_EQUAL(predict(&as_nccl, ENGINE_FAST).call.channels, exchange.channels);

    exchange.channels = 0;
    exchange.set[0] = "gpu.channels=128";
    exchange.set[1] = "nic.channels=16";
    /* 16 blocks of 4 lanes each, and 16 lanes a channel. */
    CHECK_EQUAL(predict(&exchange, ENGINE_FAST).call.channels, 4);
    exchange.set[2] = "gpu.multiprocessors=148";
    CHECK_EQUAL(predict(&exchange, ENGINE_FAST).call.channels, 8);
    exchange.set[2] = "gpu.multiprocessors=12";
    CHECK_EQUAL(predict(&exchange, ENGINE_FAST).call.channels, 3);
    exchange.set[2] = "gpu.multiprocessors=3";
    CHECK(!try_predict(&exchange, ENGINE_FAST, &prediction, &status) &&
          status.code == STATUS_UNSUPPORTED);
}

int main(void)
{
    return run_shell_suite("nodes", (CU_TestInfo[]){
                                        TEST(a_ring_has_the_rate_of_the_links_that_it_must_cross),
                                        TEST(a_gpus_pci_link_is_shared_by_all_its_traffic),
                                        TEST(gpus_under_a_pci_switch_share_its_link),
                                        TEST(rings_of_a_cube_mesh_use_every_nic),
                                        TEST(libtuttis_ring_crosses_pci_on_a_cube_mesh),
                                        TEST(only_a_whole_nvswitch_reduces),
                                        TEST(c2c_replaces_a_gpus_pci_link),
                                        TEST(unlike_nics_are_not_averaged),
                                        TEST(nics_share_the_pci_links_on_the_way_to_their_gpus),
                                        TEST(other_hardware_is_never_put_in_its_place),
                                        TEST(hosts_of_one_file_share_their_nvlink_switch),
                                        TEST(a_file_without_gpu_elements_has_the_presets_links),
                                        TEST(a_rows_parameters_repeat_the_node),
                                        TEST(settings_and_faults_reach_pci),
                                        TEST(every_command_knows_pci),
                                        TEST(a_changed_include_is_simulated_again),
                                        TEST(a_gpu_runs_only_so_many_lanes),
                                        CU_TEST_INFO_NULL,
                                    });
}
