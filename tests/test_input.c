/* Flags and scenarios, good and bad. */
#include "check.h"
#include "results/row.h"
#include "shell.h"
#include "spec/aliases.h"

#include <string.h>

static void bad_flags_are_named(void)
{
    const char *const cases[][3] = {
        {"tutti simm", "'simm'", "did you mean 'sim'?"},
        {"tutti sim --nodse 4", "'--nodse'", "did you mean '--nodes'?"},
        {"tutti sim --over 4", "'--over'", "did you mean '--oversubscription'?"},
        {"tutti sim -n 4", "'-n'", "did you mean"},
        {"tutti sim --dp 4", "'--dp'", "give --gpus"},
        {"tutti sim --batch-size 4", "--global-batch", "--micro-batch"},
        {"tutti sim -o rows.csv", "--out", "--format csv >"},
        {"tutti sim --tp 2 --tensor 2", "--tensor", "twice"},
        {"tutti sim --fabric fat-tree", "leaf-spine", "three-tier"},
        {"tutti sim --model mixtral", "--model", "'mixtral-8x22b' or 'mixtral-8x7b'?"},
        {"tutti sim --model someone/gpt2", "downloads nothing", "config.json"},
        {"tutti sim --gpus 16k", "--gpus", "16000 or 16384"},
        {"tutti sim --nodes 2,4 --fault none,nod1:down", "--fault", "has no nod1"},
        {"tutti run --layout 2 --fault node1:slow=2", "--fault", "has no node1"},
        {"tutti tune --fault spin:down", "--fault", "has no spin"},
        {"tutti sim --algo ring,tre", "--algo", "did you mean 'tree'?"},
        {"tutti sim --machine dgx-h10", "--machine", "did you mean 'dgx-h100'?"},
        {"tutti sim --machine a100", "--machine", "did you mean 'dgx-a100'?"},
        {"tutti run --net quantum", "--net", "'quantum' (one of: auto"},
        {"tutti sim --size 1m-32m", "--size", "as in 1K..1G"},
        {"tutti sim --machine ./absent.yaml", "absent.yaml", "No such file"},
        {"tutti sim --nodes 0", "--nodes", "from 1 to"},
        {"tutti sim --nodes 1000000000", "--nodes", "from 1 to"},
        {"tutti sim --nodes 1,024", "--nodes", "thousands"},
        {"tutti sim --nodes 2 --nodes 4", "--nodes", "twice"},
        {"tutti sim --nodes", "--nodes", "missing"},
        {"tutti sim --tolerance -1", "--tolerance", "from 0 to 100"},
        {"tutti explain --tolerance 101", "--tolerance", "from 0 to 100"},
        {"tutti sim --tolerance nan", "--tolerance", "not a percentage"},
        {"tutti tune --tolerance 1,5", "--tolerance", "not a list"},
        {"tutti sim --size 4Q", "--size", "unknown unit"},
        {"tutti sim --size 99999999999999G", "--size", "out of range"},
        {"tutti sim --size 1G..1M", "--size", "go up"},
        {"tutti sim --size 0..1M", "--size", "above 0"},
        {"tutti sim --size 1K,", "--size", "missing"},
        {"tutti sim --size 1K 2K 4K", "'2K'", "commas"},
        {"tutti sim --chunk 8", "--chunk", "from 16"},
        {"tutti sim --set nic.rat=1GB/s", "--set", "did you mean 'nic.rate'?"},
        {"tutti sim --set nic.rate=400", "nic.rate", "with a unit"},
        {"tutti sim --set nic.rate=1GB/s --set nic.rate=2GB/s", "nic.rate", "twice"},
        {"tutti sim --set nic.latency=2uss", "nic.latency", "did you mean 'us'?"},
        {"tutti sim --layout 2+2 --nodes 2", "--nodes", "layout"},
        {"tutti sim --algo ring tree", "'tree'", "commas"},
        {"tutti sim --param radix=2", "--param", "have none"},
        {"tutti sim --counts absent.csv", "absent.csv", "No such file"},
        {"tutti sim --backend host", "--backend", "'tutti run' does"},
        {"tutti sim --seed 1..5", "--seed", "list them"},
        {"tutti sim --oversubscription 1:4", "--oversubscription",
         "write 4 for uplinks that are short"},
        {"tutti run --timeout 30", "--timeout", "with a unit"},
        {"tutti sim --size 1..1T --chunk 16..1T --nodes 1..1024 --gpus-per-node 1..1024 --channels "
         "1..128",
         "points", "limit"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_rejected(cases[i][0], cases[i][1], cases[i][2]);
}

static void bad_scenarios_name_the_line(void)
{
    const char *const cases[][3] = {
        {"size: 1K\nnodes_per_rak: 4\n", "bad.yaml:2", "did you mean 'nodes_per_rack'?"},
        {"algo:\n  - ring\n  - trea\n", "bad.yaml:3", "did you mean 'tree'?"},
        {"# none\nnodes: 0\n", "bad.yaml:2", "from 1 to"},
        {"nodes: 2\nsize:\nalgo: ring\n", "bad.yaml:2", "missing"},
        {"nodes: 2\nsize: []\n", "bad.yaml:2", "no value"},
        {"nodes: 2\nnodes: 4\n", "bad.yaml:2", "twice"},
        {"nodes: 2\nlayout: 2+2\n", "bad.yaml:2", "both"},
        {"set:\n  nic.rate: 4\n", "bad.yaml:2", "with a unit"},
        {"nic:\n  rate: 4GB/s\n", "bad.yaml:2", "under 'set:'"},
        {"nodes: 2\nsize: 1K: 2\n", "bad.yaml:2", "not valid YAML"},
        {"nodes: &n 2\nseed: *n\n", "bad.yaml:2", "aliases"},
        {"nodes: 2\n---\nnodes: 4\n", "bad.yaml:3", "second document"},
        {"nodes: [1,024]\n", "bad.yaml:1", "thousands"},
        {"db: null\n", "bad.yaml:1", "missing"},
        {"- nodes\n", "bad.yaml:1", "a list"},
        {"# nothing\n", "bad.yaml", "empty"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file("bad.yaml", cases[i][0]);
        check_rejected("tutti sim bad.yaml", cases[i][1], cases[i][2]);
    }
    check_rejected("tutti sim absent.yaml", "absent.yaml", "No such file");
    check_rejected("tutti sim /dev/zero", "/dev/zero", "limit");
    write_file("machine.yaml", "node: {gpus: 2}\nnic: {rte: 1GB/s}\n");
    check_rejected("tutti sim --machine machine.yaml", "machine.yaml:2",
                   "did you mean 'nic.rate'?");
}

static void aliases_give_the_same_point(void)
{
    static const char *const commands[] = {
        "tutti sim --model gpt2 --tensor 2 --pipeline 2 --sequence 512 --global-batch 2 --gpus 4",
        "tutti sim --model openai-community/gpt2 --tp 2 --pp=2 --seq 0.5k --global_batch 2 --np 4",
        "tutti sim in/aliases.yaml",
    };
    shell("mkdir in");
    write_file("in/aliases.yaml", "model: openai-community/gpt2\ntp: 2\npp: 2\nseq_len: "
                                  "0.5K\nglobal_batch_size: 2\nnum_gpus: 4\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        CHECK_EQUAL(shell("%s --name same --db aliases.db", commands[i])->exit_status, 0);
    CHECK_QUERY("aliases.db", "SELECT count(*) FROM results WHERE collective = 'step'", "1");

    /* A folder that has the name of a repository comes first. */
    shell("mkdir -p in/openai-community/gpt2");
    check_rejected("tutti sim in/aliases.yaml", "gpt2/config.json", "No such file");
}

static void every_alias_is_of_a_real_name(void)
{
    status status;
    for (const alias *alias = option_aliases; alias->spellings; alias++)
        CHECK(!alias->name || name_index(alias->name, option_name) >= 0);
    for (const option *option = options; option < options + OPTION_COUNT; option++) {
        CHECK(!alias_find(option->name, option_aliases));
        for (const alias *alias = option->aliases; alias && alias->spellings; alias++) {
            value value = {0};
            CHECK_OK(!alias->name || value_parse(option, alias->name, &value, &status), &status);
            value_free(&value);
        }
    }
}

static void defaults_and_refusals_fit_what_was_asked(void)
{
    CHECK_CONTAINS(shell("tutti sim --model gpt2 --global-batch 100")->err,
                   "try --global-batch 96 or 104");
    CHECK_CONTAINS(shell("tutti sim --model gpt2 --tensor 3")->err, "try --gpus 24");
    const json_t *rows = rows_of("tutti sim --algo bruck --layout 2 --size 1K");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "collective"), "alltoall");
    rows = rows_of("tutti sim --machine ideal --nodes 2,4 --size 1K --fault node3:slow=2");
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "status"), "unsupported");
    CHECK_CONTAINS(row_text(json_array_get(rows, 1), "status"), "ok");
    rows_of("tutti verify --algo bruck --layout 2 --cores 1");
    rows_of("tutti run --backend host --layout 1 --size 4 --cores 1");
}

static void lists_multiply(void)
{
    const json_t *rows =
        rows_of("tutti sim --machine ideal --nodes 2 --algo ring,tree --size 1K..5K,1M "
                "--set nic.rate=25GB/s,50GB/s --set nic.latency=2us");
    const double sizes[] = {1024, 2048, 4096, 1048576};
    CHECK_EQUAL(json_array_size(rows), 16);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        CHECK_EQUAL(row_number(row, "bytes"), sizes[i % 4]);
        CHECK_CONTAINS(row_text(row, "algo"), i / 4 % 2 ? "tree" : "ring");
        CHECK_CONTAINS(row_text(row, "overrides"),
                       i / 8 ? "nic.rate=50GB/s,nic.latency=2us" : "25GB/s");
    }
    CHECK_NEAR(row_number(json_array_get(rows, 0), "time_us"), 2 * (512 / 25000.0 + 2), 1e-9);
}

static void flags_override_the_scenario(void)
{
    write_file("base.yaml", "machine: ideal\nnodes: [2, 4]\nsize: 1K\nbackend: host\n");
    const json_t *rows = rows_of("tutti sim base.yaml --layout 1+1/1 --in-place");
    CHECK_EQUAL(json_array_size(rows), 1);
    CHECK_EQUAL(row_number(json_array_get(rows, 0), "racks"), 2);
    CHECK_EQUAL(row_number(json_array_get(rows, 0), "in_place"), 1);
    CHECK_CONTAINS(row_text(json_array_get(rows, 0), "experiment"), "base");

    rows = rows_of("tutti run base.yaml --in-place false,true");
    CHECK_EQUAL(json_array_size(rows), 4);
    CHECK_EQUAL(row_number(json_array_get(rows, 3), "ranks"), 4);
    CHECK_CONTAINS(row_text(json_array_get(rows, 3), "backend"), "host");
}

static void a_scenario_reads_as_people_type_it(void)
{
    const char *const variants[] = {
        "machine: dgx-h100\nnodes: 2\nalgo: [nvls_tree, ring]\nsize: 1M\nset:\n  nic.rate: "
        "200Gb/s\n",
        "\xef\xbb\xbfmachine: DGX_H100\r\nNodes: \"2\"\r\nalgo: NVLSTree, Ring\r\nsize: 1 MiB\r\n"
        "set: nic.rate=200Gb/s\r\n",
        "---\n# A comment\ncollective: AllReduce\nnodes: 2.0 # two\nalgo:\n- nvls-tree\n- "
        "ring\nsize: 1m\n"
        "set:\n  nic:\n    rate: 200Gb/s\n...\n",
        "{\"nodes\": 2, \"algo\": [\"nvls_tree\", \"ring\"], \"size\": 1048576, \"set\": "
        "[\"nic.rate=200Gb/s\"]}",
    };
    json_t *clean = NULL;
    for (int i = 0; i < COUNT_OF(variants); i++) {
        write_file("typed.yaml", variants[i]);
        const json_t *rows = rows_of("tutti sim typed.yaml");
        clean = clean ? clean : json_deep_copy(rows);
        in_case("variant %d", i);
        CHECK(json_array_size(rows) == 2 && json_equal(rows, clean));
    }
    json_decref(clean);
}

static void a_machine_file_is_found_beside_its_scenario(void)
{
    shell("mkdir site");
    write_file("site/slow", "node: {gpus: 1}\nnic: {rate: 1GB/s}\n");
    write_file("site/try.yaml", "machine: slow,ideal\nnodes: 2\nsize: 64000\nalgo: ring\n");
    CHECK_NEAR(row_number(json_array_get(rows_of("tutti sim site/try.yaml"), 0), "time_us"), 64.0,
               1e-9);
}

static void sim_and_run_read_the_same_cluster(void)
{
    write_file("small.yaml",
               "nodes: 2\nsize: 1K\nbackend: host\nset: {node.gpus: 1..2, rack.nodes: 1}\n");
    for (int i = 0; i < 2; i++) {
        const json_t *row =
            json_array_get(rows_of(i ? "tutti run small.yaml" : "tutti sim small.yaml"), 1);
        CHECK(row_number(row, "ranks") == 4 && row_number(row, "racks") == 2);
    }
}

static void a_value_that_changes_nothing_adds_no_point(void)
{
    const json_t *rows = rows_of(
        "tutti sim --collective barrier,broadcast,all_gather --size 1K,2K --root 0,1 --op sum,max");
    CHECK_EQUAL(json_array_size(rows), 1 + 4 + 2);
    CHECK_EQUAL(row_number(json_array_get(rows, 3), "root"), 1);
    CHECK_EQUAL(row_number(json_array_get(rows, 6), "count"), 2048.0 / 4 / 8);
}

static void counts_read_as_people_save_them(void)
{
    const char *const variants[] = {"0 50000\n25000 0\n", "\357\273\2770,50000\r\n25000,0\r\n\r\n",
                                    "# to 0, to 1\n0; 50000;\n\"25000\";0;",
                                    "  0\t 50000\n25000, 0 # back\n"};
    for (int i = 0; i < COUNT_OF(variants); i++) {
        write_file("counts.csv", variants[i]);
        const json_t *rows = rows_of(
            "tutti sim --machine ideal --collective alltoallv --counts counts.csv --channels 1");
        in_case("variant %d", i);
        CHECK_EQUAL(json_array_size(rows), 1);
        CHECK_NEAR(row_number(json_array_get(rows, 0), "time_us"), 4 * 50000 / 50000.0 + 1, 1e-9);
    }
    const char *const wrong[][3] = {{"1 2\n3\n", "counts.csv:2", "1 counts"},
                                    {"1 2\n3 -4\n", "counts.csv:2", "out of range"},
                                    {"1 2,000\n3 4\n", "counts.csv:1", "'2,000'"},
                                    {"1.000;2\n3;4\n", "counts.csv:1", "thousands"},
                                    {"1,#N/A\n3,4\n", "counts.csv:1", "#N/A"},
                                    {"\"1\"9 2\n3 4\n", "counts.csv:1", "column 1"},
                                    {"1,,2\n", "counts.csv:1", "column 2"},
                                    {"1 2 3\n4 5 6\n", "counts.csv", "2 lines of 3"}};
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        write_file("counts.csv", wrong[i][0]);
        check_rejected("tutti sim --collective alltoallv --counts counts.csv", wrong[i][1],
                       wrong[i][2]);
    }
}

static void unsupported_is_an_error_only_when_nothing_ran(void)
{
    const transcript *transcript = shell("tutti sim --layout 2+1 --size 1K --algo ring,nvls_tree");
    CHECK_EQUAL(transcript->exit_status, 0);
    CHECK_CONTAINS(transcript->out, "unsupported: nvls_tree: it needs the same number");
    transcript = shell("tutti sim --layout 2+1 --size 1K --algo nvls_tree");
    CHECK_EQUAL(transcript->exit_status, 2);
    CHECK_CONTAINS(transcript->err, "the same number");
    CHECK_CONTAINS(shell("tutti sim --size 1K --algo nvls --op prod")->err,
                   "none for this type and operator");
    CHECK_CONTAINS(shell("tutti run --nodes 1024 --size 1K")->err, "8192 ranks are past the limit");
}

static void the_shipped_scenarios_load(void)
{
    /* Those with steps, jobs or faults need their own clusters, and other suites run them. */
    const transcript *transcript = shell(
        "grep -LE '^(step|jobs|fault):' \"$SOURCE\"/scenarios/*.yaml | while read s; do tutti sim "
        "\"$s\" --layout 1+1 --size 1K || exit; done");
    CHECK_EQUAL(transcript->exit_status, 0);
    CHECK_CONTAINS(transcript->out, "busbw");
}

int main(void)
{
    return run_shell_suite("input", (CU_TestInfo[]){
                                        TEST(bad_flags_are_named),
                                        TEST(bad_scenarios_name_the_line),
                                        TEST(aliases_give_the_same_point),
                                        TEST(every_alias_is_of_a_real_name),
                                        TEST(defaults_and_refusals_fit_what_was_asked),
                                        TEST(lists_multiply),
                                        TEST(flags_override_the_scenario),
                                        TEST(a_scenario_reads_as_people_type_it),
                                        TEST(a_machine_file_is_found_beside_its_scenario),
                                        TEST(sim_and_run_read_the_same_cluster),
                                        TEST(a_value_that_changes_nothing_adds_no_point),
                                        TEST(counts_read_as_people_save_them),
                                        TEST(unsupported_is_an_error_only_when_nothing_ran),
                                        TEST(the_shipped_scenarios_load),
                                        CU_TEST_INFO_NULL,
                                    });
}
