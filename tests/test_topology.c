/* Host lists, and the files that describe real clusters. */
#include "check.h"
#include "hostlist.h"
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
        {"Nodes=n1", "SwitchName or BlockName is missing"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(summarize(cases[i][0]), cases[i][1]);
}

int main(void)
{
    return run_shell_suite("topology", (CU_TestInfo[]){
                                           TEST(host_lists_expand_as_in_slurm),
                                           TEST(names_fold_into_a_list),
                                           TEST(a_file_may_be_typed_in_many_ways),
                                           TEST(a_bad_file_gets_its_line_and_the_cause),
                                           CU_TEST_INFO_NULL,
                                       });
}
