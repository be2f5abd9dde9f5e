/* Host lists, and the files that describe real clusters. */
#include "check.h"
#include "hostlist.h"
#include "machine.h"
#include "shell.h"
#include "text.h"
#include "topology.h"

#include <string.h>

enum { TEXT_BYTES = 256 };

static bool note_name(void *text, const char *name, status *status)
{
    (void)status;
    text_append(text, TEXT_BYTES, "%s ", name);
    return true;
}

static void host_lists_expand_as_in_slurm(void)
{
    const char *const cases[][2] = {
        {"a", "a "},
        {"a,b,", "a b "},
        {"n[8-11]", "n8 n9 n10 n11 "},
        {"gpu[08-10,3],x", "gpu08 gpu09 gpu10 gpu3 x "},
        {"r[1-2]n[0,5].ib", "r1n0.ib r1n5.ib r2n0.ib r2n5.ib "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char names[TEXT_BYTES] = "";
        status status;
        in_case("%s", cases[i][0]);
        CHECK_OK(hostlist_expand(cases[i][0], 100, note_name, names, &status), &status);
        CHECK(strcmp(names, cases[i][1]) == 0);
    }
}

static void names_fold_into_a_list(void)
{
    const char *const names[] = {"n08", "n09", "n10", "n12", "login", "g9", "g10", "7", "8"};
    char list[300];
    hostlist_fold(names, COUNT_OF(names), list, sizeof list);
    CHECK(strcmp(list, "n[08-10],n12,login,g[9-10],[7-8]") == 0);
    hostlist_fold(names, COUNT_OF(names), list, 260);
    CHECK(strcmp(list, "n[08-10],6 more") == 0);
}

/* Each node with its rack, or the error. */
static const char *summarize(const char *file)
{
    static status said;
    write_file("t.conf", file);
    topology *topology = topology_read("t.conf", &said);
    if (topology)
        said.message[0] = '\0';
    for (int i = 0; topology && i < topology->nodes.count; i++)
        text_append(said.message, sizeof said.message, "%s:%d ", topology->nodes.items[i].name,
                    topology->nodes.items[i].rack);
    topology_free(topology);
    return said.message;
}

static void a_file_may_be_typed_in_many_ways(void)
{
    const char *const files[] = {
        "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n",
        "SwitchName=top Switches=a,b\nSwitchName=a Nodes=n1,n2 LinkSpeed=100\nSwitchName=b "
        "Nodes=n3",
        "\xef\xbb\xbf# ours\r\nswitchname=a\tNODES = n1, n2 # two\r\n\r\n  SwitchName=b \\\r\n "
        "Nodes=\"n3\"\r\n",
        "SwitchName=a Nodes=n[1-2]\rSwitchName=b Nodes=n3\r",
        "# ours\r\nnodes:\r\n  - n[1-2] rail[0-1] 2 200Gb/s\r\n  - n3 b\r\nLinks: [b rail0]\r\n",
        "vendid=0x2c9\r\nSwitch\t9 \"S-2\"\t# \"MF0;b:Q/U1\" lid 1\r\n"
        "[1]\t\"H-3\"[1](3) \t# \"n3 HCA-1\" lid 4 4xHDR\r\n"
        "[2]\t\"H-9\"[1](9) \t# \"MT4129 ConnectX7 Mellanox Technologies\" lid 4 4xHDR\r\n\r\n"
        "Switch\t9 \"S-1\"\t# \"Quantum Mellanox Technologies\" lid 1\r\n"
        "[1]\t\"H-2\"[1](2) \t# \"n2 HCA-1\" lid 4 4xHDR\r\n[2]\t\"H-1\"[1](1) \t# \"n1 "
        "HCA-1\"\r\n\r\n"
        "Ca\t1 \"H-1\"\t# \"n1 HCA-1\"\r\n[1](1) \t\"S-1\"[2]\t# lid 5 lmc 0 \"Quantum\" lid 1 "
        "4xHDR\r\n",
        "BlockName=a Nodes=n[1-2]\nBlockName=spare\nBlockName=b Nodes=n3\nBlockSizes=2,4\n",
        "SwitchName=a Nodes=n[1-2]\nSwitchName=again Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\n",
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        CHECK_CONTAINS(summarize(files[i]), "n1:0 n2:0 n3:1 ");
}

static void a_bad_file_gets_its_line_and_the_cause(void)
{
    const char *const cases[][2] = {
        {"# nothing\n", "t.conf: it has no nodes"},
        {"\nSwitchName=a Node=n1", "t.conf:2: unknown key 'Node'"},
        {"SwitchName=a Nodes=n[2-1]", "t.conf:1: in 'n[2-1]', brackets must close"},
        {"SwitchName=a Nodes=n[1-2", "brackets must close"},
        {"SwitchName=a Nodes=n[1-99999999999]", "past the limit"},
        {"SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "t.conf:2: a is already on line 1"},
        {"SwitchName=a Nodes=n1\nSwitchName=t Switches=a,b", "t.conf:2: the switch b has no line"},
        {"SwitchName=a Nodes=n1 Switches=b", "both Nodes and Switches"},
        {"nodes:\n  - n1 a\nlinks:\n  - a\n", "t.conf:4: 'a' is not two lists"},
        {"nodes: [n1 a]\nlinks: [a b 2 100]", "t.conf:2: '100' is not a rate"},
        {"nodes: [n1 a]\nlinks: [n1 b]", "t.conf:2: n1 is a node"},
        {"nodes: [n1 a 400Gb]", "t.conf:1: "},
        {"node: [n1 a]", "unknown key 'node'"},
        {"Switch 9 \"S-1\" # \"a\"\n[1] \"H-1", "t.conf:2: '[1] \"H-1' lacks an id"},
        {"Switch 9 \"S-1\" # \"a\"\n", "no adapter on a switch names its host"},
        {"Nodes=n1", "SwitchName or BlockName is missing"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(summarize(cases[i][0]), cases[i][1]);
}

static bool load_machine(machine *machine, const char *text, status *status)
{
    write_file("node", text);
    return machine_load(machine, "./node", status);
}

#define GPU(attributes, inside) "<pci class='0x030200' " attributes ">" inside "</pci>"
#define GEN5 "link_speed='32.0 GT/s PCIe' link_width='16'"

static void nccl_describes_a_node(void)
{
    machine machine;
    status status;
    CHECK_OK(
        load_machine(
            &machine,
            "<system><cpu rack_id='7' vendor='AuthenticAMD'><pci class='0x060400'>" GPU(
                GEN5, "<gpu sm='90'><nvlink count='6' tclass='0x030200'/></gpu>")
                GPU(GEN5,
                    "<gpu sm='90'><nvlink count='6' tclass='0x030200'/></gpu>") "<pci "
                                                                                "class='0x020700'"
                                                                                " " GEN5
                                                                                "><nic><net "
                                                                                "speed='100000'/"
                                                                                "><net "
                                                                                "speed='50000'/>"
                                                                                "</nic></pci></"
                                                                                "pci></cpu></"
                                                                                "system>",
            &status),
        &status);
    CHECK(machine.gpus == 2 && machine.gpus_per_nic == 2 && machine.is_mesh &&
          machine.nccl.has_amd_host);
    CHECK_EQUAL(machine.nic_bytes_per_us, 150e3 / 8);
    CHECK_EQUAL(machine.nccl.nvlink_bytes_per_us, 120e3);
    CHECK_CONTAINS(machine.assumed, "rack_id '7'");

    CHECK_OK(load_machine(&machine,
                          "\xef\xbb\xbf<!-- ours -->\r\n<system><cpu>" GPU(
                              "link_speed='Unknown'", "") "<pci class='0x020000'/></cpu></system>",
                          &status),
             &status);
    CHECK(machine.gpus == 1 && machine.nic_bytes_per_us == 25e3 &&
          machine.nccl.generation == AMPERE);
    CHECK_CONTAINS(machine.assumed, "the 2 PCI links without a speed or width have 16 GT/s");

    const char *const cases[][2] = {
        {"<system>\n<cpu>\n</system>", "node:3: mismatched tag"},
        {"<algo/>", "node:1: NCCL's topology starts with <system>"},
        {"<system/>", "it has no GPU"},
        {"<system>\n<pci link_width='-4'/></system>", "node:2: link_width"},
        {"nic.rate: 1GB/s\nlike: alps", "node:2: like: it must come first"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK(!load_machine(&machine, cases[i][0], &status) &&
              CHECK_CONTAINS(status.message, cases[i][1]));
}

int main(void)
{
    return run_shell_suite("topology", (CU_TestInfo[]){
                                           TEST(host_lists_expand_as_in_slurm),
                                           TEST(names_fold_into_a_list),
                                           TEST(a_file_may_be_typed_in_many_ways),
                                           TEST(a_bad_file_gets_its_line_and_the_cause),
                                           TEST(nccl_describes_a_node),
                                           CU_TEST_INFO_NULL,
                                       });
}
