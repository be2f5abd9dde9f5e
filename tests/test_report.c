/* tutti report. */
#include "check.h"
#include "shell.h"

#include <expat.h>
#include <stdio.h>
#include <string.h>

#define SIM "tutti sim --machine ideal "

/* The page's words, without its figures or markup. */
static const char *report(const char *flags)
{
    const transcript *run =
        shell("rm -rf report_figures; tutti report %s && sed '/<svg/,/<\\/svg>/d' "
              "report.html | sed 's/<t[dh][^>]*>/|/g; s/<[^>]*>//g'",
              flags);
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s", run->err);
    return run->out;
}

static void each_figure_comes_where_the_data_has_it(void)
{
    static const struct {
        const char *sweep, *figures;
    } cases[] = {
        {"--nodes 4 --size 1M", ""},
        {"--nodes 4 --size 1M,2M", "bandwidth latency "},
        {"--nodes 4 --size 1M --algo ring,tree", "bars "},
        {"--nodes 4 --size 1M --algo ring --chunk 16K,64K", "chunk "},
        {"--nodes 4 --size 1M,2M --algo ring --chunk 16K,64K", "bandwidth chunks latency "},
        {"--nodes 2,4 --size 16M --algo ring,tree", "scaling "},
        {"--nodes 2,4 --collective barrier", "scaling "},
        {"--nodes 4 --nodes-per-rack 2 --size 1M", "busiest fabric hops racks tiers "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("rm -f tutti.db; " SIM "%s", cases[i].sweep);
        report("");
        const char *found =
            shell("ls report_figures | sed -En "
                  "'s/default-(all-reduce|barrier)-([a-z]*).*svg/\\2/p' | tr '\\n' ' '")
                ->out;
        check_that(strcmp(found, cases[i].figures) == 0, __FILE__, __LINE__, "%s gave: %s",
                   cases[i].sweep, found);
    }
    /* Two of the ring's four hops leave a rack, and each carries one and a half buffers. */
    shell(SIM "--nodes 4 --nodes-per-rack 2 --size 4M --algo ring --name ring");
    report("--name ring");
    CHECK_CONTAINS(shell("cat report_figures/*.svg")->out, ">3.00<");
    CHECK_CONTAINS(shell("cat report_figures/*hops*.svg")->out, ">2 between racks<");
    CHECK_CONTAINS(shell("head -c 5 report_figures/*.pdf")->out, "%PDF-");
    CHECK_EQUAL(
        shell("grep -c '<svg' report.html && ! grep -E 'src=|href=.[^#]' report.html")->exit_status,
        0);
}

static void a_report_removes_only_the_figures_of_the_page_before(void)
{
    shell(SIM "--nodes 2 --size 1M --algo ring,tree --db two.db --name a;" SIM
              "--nodes 2 --size 1M --algo ring,tree --db two.db --name b");
    CHECK_CONTAINS(
        shell(
            "tutti report --db two.db --out two.html; cp two_figures/a-*.svg two_figures/kept.svg; "
            "tutti report --db two.db --out two.html --name b; echo : $(ls two_figures | cut "
            "-c1-2)")
            ->out,
        ": b- b- ke\n");
}

static void the_fabric_is_drawn_with_its_loads(void)
{
    shell(SIM "--nodes 3 --nodes-per-rack 1 --collective broadcast --algo ring --size 10000000 "
              "--chunk 16M "
              "--channels 1 --fault leaf0/spine:slow=2 --db l.db");
    CHECK_QUERY("l.db",
                "SELECT count(*) FROM loads, json_each(map, '$.sketch.fabric.links') WHERE "
                "abs(json_extract(value, '$[2]') - (SELECT max(utilisation) FROM link_loads WHERE "
                "source = 'leaf0')) < 1e-3",
                "1");
    report("--db l.db");
    const char *svg = shell("grep -E 'text|rgb' report_figures/*fabric*.svg | sort -u")->out;
    CHECK_CONTAINS(svg, ">spine<");
    CHECK_CONTAINS(svg, ">rack2<");
}

/* The ring's two hops between racks each carry 2 (n - 1) / n buffers, as every NIC does, but over
 * uplinks of half a NIC's rate. */
static void a_large_fabric_has_its_tiers_and_busiest_links(void)
{
    shell(SIM "--nodes 256 --nodes-per-rack 2 --oversubscription 4 --algo ring --size 1G "
              "--channels 1 --db b.db");
    CHECK_QUERY("b.db",
                "SELECT group_concat(printf('%s %d/%d %.1f', value ->> 'name', value ->> 'used', "
                "value ->> 'links', "
                "(value ->> 'most') / (SELECT max(utilisation) FROM link_loads)), '; ') "
                "FROM loads, json_each(map, '$.sketch.tiers')",
                "NICs 512/512 0.5; leaf – spine 256/256 1.0");
    report("--db b.db");
    CHECK(!strstr(shell("ls report_figures")->out, "-fabric-"));
    CHECK_CONTAINS(shell("cat report_figures/*busiest*.svg")->out, "spine, and 255 more like it<");

    shell(SIM
          "--nodes 12 --fabric torus:3x4 --algo ring --size 1M --fault node1/node2:down --db t.db");
    CHECK_QUERY("t.db",
                "SELECT group_concat(key) FROM loads, json_each(map, '$.sketch.torus.links') WHERE "
                "value IS NULL",
                "2");
    CHECK_CONTAINS(report("--db t.db"), "The torus&#39;s load");
    CHECK_CONTAINS(shell("cat report_figures/*tiers*.svg; rm t.db")->out,
                   " of 24 links in use, 2 down<");
}

static void a_parameter_chooses_rows_however_it_is_spelled(void)
{
    shell(SIM "--nodes 2 --size 1M --set nic.rate=10GB/s,25GB/s --set nic.latency=0.7us,1.1us "
              "--name rates --db s.db; " SIM "--nodes 3 --size 1M --db s.db");
    const char *page = report("--db s.db --set nic.rate=200Gb/s --set nic.latency=700ns,0.0011ms");
    CHECK_CONTAINS(page, "Rows: 2 simulated");
    CHECK_CONTAINS(page, "nic.rate=25GB/s");
    CHECK_CONTAINS(shell("tutti report --db s.db --name rates --set nic.rate=25Gb/s")->err,
                   "it could be '10GB/s', '25GB/s'\n");
    /* Another experiment has such rows, but the name is not at fault. */
    CHECK_CONTAINS(shell("tutti report --db s.db --name rates --nodes 3")->err,
                   "no row fits --nodes 3");
}

static void rows_are_in_order_of_their_values_however_they_were_stored(void)
{
    shell(SIM "--nodes 2 --algo ring --size 4M --channels 16,4 --chunk 1M,64K --cores 1 --db o.db");
    const char *page = report("--db o.db");
    const char *const rows[] = {"|4|64K|", "|4|1M|", "|16|64K|", "|16|1M|"};
    for (int i = 0; page && i < COUNT_OF(rows); i++)
        page = strstr(page, rows[i]);
    CHECK(page);
}

static void the_page_leads_with_what_varies(void)
{
    shell(SIM
          "--nodes 2 --algo ring --size 10000000 --channels 1 --chunk 64M --set nic.latency=0us "
          "--set nic.rate=10GB/s,25GB/s --db v.db");
    const char *page = report("--db v.db");
    CHECK_CONTAINS(page, "|nic.rate|time|vs best|vs optimum|algbw GB/s|busbw GB/s\n"
                         "||10GB/s|1 ms|2.50|1.00 [1]|10.00|10.00\n");
    CHECK_CONTAINS(page, "[2] the optimum is set by the cut");
    CHECK(strstr(page, "|vs best|") < strstr(page, "Figure 1."));
    CHECK_CONTAINS(shell("cat report_figures/*bars*.svg")->out, ">nic.rate=25GB/s<");

    write_file("long.yaml", "step: {forward: {f: 1ms}}");
    shell("mkdir -p $(seq -s / 40); for m in $(seq -s / 40)/one two; do echo 'like: ideal' "
          ">$m.yaml; "
          "tutti sim "
          "long.yaml --machine $m.yaml --nodes 2 --tensor 1,2 --db long.db; done");
    report("--db long.db");
    CHECK_CONTAINS(shell("sed -n 's/<[^>]*>//gp' report_figures/*steps*.svg | tr -d '\\t\\n'")->out,
                   "/22/23/24/25/26/27/28/29/30/31/32/33/34/35/36/37/38/39/40/one.yaml, tensor=2");
}

static void a_workload_has_figures_of_its_own(void)
{
    write_file(
        "w.yaml",
        "step: {forward: {f: 2ms, send: {collective: broadcast, group: all, size: 50000000}}}\n"
        "jobs: {a: {nodes: 2}, b: {nodes: 2, collective: broadcast, size: 1G}}");
    shell(SIM "w.yaml --nodes-per-rack 2 --oversubscription 2 --placement block,round-robin "
              "--channels 1 --chunk 64M --db j.db");
    CHECK_CONTAINS(report("--db j.db"), "The fabric&#39;s load: all the jobs, round-robin");
    CHECK_CONTAINS(shell("cat report_figures/*exposed*block*.svg")->out, ">1.00<");
    CHECK_CONTAINS(shell("cat report_figures/*steps*.svg")->out, ">4.00<");
    CHECK_CONTAINS(shell("cat report_figures/*slowdown-a.svg")->out, ">1.33<");
    CHECK_QUERY("j.db", "SELECT round(max(utilisation), 2) FROM link_loads", "1.0");
    shell("sed -i s/send:/gift:/ w.yaml; " SIM
          "w.yaml --nodes-per-rack 2 --oversubscription 2 --channels 1 --chunk 64M --db j.db");
    report("--db j.db");
    CHECK(!strstr(shell("cat report_figures/*exposed*block*.svg")->out, "send"));
}

/* The numbers that a figure plots are in the script that gnuplot is given. */
static const char *plotted(const char *flags, const char *figure)
{
    write_file("gnuplot", "#!/bin/sh\ncat >../../script; exit 1\n");
    return shell("chmod +x gnuplot; PATH=$PWD:$PATH tutti report %s; rm gnuplot; "
                 "sed -n '/%s.svg/,/^reset/p' script | grep -E '^[0-9e]' | tr '\\n' ';'",
                 flags, figure)
        ->out;
}

static void a_model_has_its_throughput_and_its_cost(void)
{
    /* On 16 GPUs only the smaller microbatch fits, and on 32 both do. */
    shell("tutti sim --model gpt2 --gpus 16,32 --global-batch 192 --micro-batch 1,6 --cores 1 "
          "--db model.db");
    query("model.db", "UPDATE points SET switches = 3, cables = 2 * gpus, "
                      "tokens_per_s = 1000 * gpus * iif(command LIKE '%micro-batch=6%', 2, 1), "
                      "fits_memory = gpus = 32 OR command NOT LIKE '%micro-batch=6%' "
                      "WHERE collective = 'step'");
    CHECK_CONTAINS(plotted("--db model.db", "default-throughput"), "16 16;32 64;e;");
    CHECK_CONTAINS(plotted("--db model.db", "default-cables"), "64 64;e;32 16;e;");
    const char *page = report("--db model.db");
    CHECK_CONTAINS(page, "Throughput against GPUs: gpt2, dgx-h100");
    CHECK_CONTAINS(page, "|does not fit in memory|2|16|6|");
    CHECK(!strstr(page, "against switches") && !strstr(page, "workload") && !strstr(page, "main"));
    CHECK_CONTAINS(shell("cat report_figures/default-steps.svg")->out,
                   ">gpus=16, micro-batch=6, does not fit in memory<");
    CHECK_CONTAINS(report("--db model.db --where gpus=32"), "Rows: 2 simulated");

    write_file("plain.yaml", "step: {forward: {f: 1ms}}");
    shell("tutti sim plain.yaml --gpus 16 --name default --db model.db");
    CHECK_CONTAINS(report("--db model.db --gpus 16"), "|-|plain.yaml|");
}

static void a_collective_has_its_speed_against_cost(void)
{
    shell(SIM "--fabric torus:3x3,torus:9 --algo ring,tree --size 9M --db cost.db");
    query("cost.db", "UPDATE points SET busbw_gbs = cables * iif(algo = 'tree', 3, 2)");
    CHECK_CONTAINS(plotted("--db cost.db", "cables-9-mib-9-ranks-on-9-nodes"), "18 54;e;9 27;e;");
}

static void no_swept_row_is_taken_for_a_repeat(void)
{
    static const char *const sweeps[] = {
        "--fabric torus:4 --size 1M --oversubscription 1,4",
        "--nodes 2 --size 1M --placement block,random", "--nodes 2 --size 1M --nodes-per-rack 2,4",
        "--nodes 1 --size 1M --fabric rails,dragonfly --set node.gpus=2 --set nvlink.rate=1GB/s",
        "--collective alltoallv --counts a.txt,b.txt"};
    write_file("a.txt", "0 4096\n1024 0\n");
    write_file("b.txt", "0 1024\n4096 0\n");
    for (int i = 0; i < COUNT_OF(sweeps); i++)
        CHECK_CONTAINS(shell("rm -f swept.db; " SIM
                             "%s --db swept.db >swept.txt; tutti report --db "
                             "swept.db; grep -c '^<tr class' report.html",
                             sweeps[i])
                           ->out,
                       "2\n");
}

static void a_run_is_set_against_its_own_simulation(void)
{
    shell("tutti run --backend host --machine ideal --layout 1+1 --algo ring --size 1K --iters 1 "
          "--set nic.latency=10us,20us --set nic.rate=1GB/s --db own.db");
    query("own.db", "UPDATE points SET time_us = iif(overrides LIKE '%10us%', 5, 7)");
    shell("tutti compare --db own.db");
    /* Two steps, each of the latency and 512 bytes. */
    CHECK(strcmp(plotted("--db own.db", "accuracy.*20us"), "7 41.024;e;") == 0);
}

static void a_figures_name_has_only_whole_words(void)
{
    shell("for name in $(seq -s - 60) $(seq -s - 61) données; do " SIM
          "--nodes 2 --size 1M --algo ring,tree --name $name --db names.db; done");
    report("--db names.db");
    CHECK_CONTAINS(shell("echo $(cd report_figures; ls *.svg)")->out,
                   "all-reduce-bars-1-mib-2-ranks-on-2-nodes-2.svg "
                   "all-reduce-bars-1-mib-2-ranks-on-2-nodes.svg "
                   "données-all-reduce-bars-1-mib-2-ranks-on-2-nodes.svg\n");
    CHECK(!strstr(shell("tutti report --db names.db --where id=1,2; ls report_figures")->out,
                  "donn"));
}

static void winners_are_of_current_rows_and_of_medians(void)
{
    write_file("mine.yaml", "like: ideal\n");
    const char *sweep = "tutti sim --machine mine.yaml --nodes 4 --algo ring --size 4M --channels "
                        "1 --chunk 1M,16K --db w.db";
    shell("%s", sweep);
    write_file("mine.yaml", "like: ideal\nnic.rate: 5GB/s\nnic.message_cost: 1us\n");
    shell("%s", sweep);
    /* Six hops of 1 MiB at 5 GB/s, and 2 µs. */
    CHECK_CONTAINS(report("--db w.db"), "|4 MiB|ring |simple|1 MiB|1|1.27 ms|");
    write_file("mine.yaml", "like: ideal\n");
    shell("%s", sweep);
    CHECK(!strstr(report("--db w.db"), "|1.27 ms|"));

    shell(SIM "--nodes 4 --nodes-per-rack 2,4 --algo tree --size 1M,2M --db r.db");
    report("--db r.db");
    CHECK_CONTAINS(shell("cat report_figures/*latency*.svg")->out, ">racks of 4<");

    shell("tutti run --backend host --layout 2 --algo ring,tree --size 1K --iters 1,1,1 --db m.db");
    query("m.db", "UPDATE points SET time_us = CASE algo WHEN 'tree' THEN 30 ELSE "
                  "CASE id % 3 WHEN 0 THEN 1 WHEN 1 THEN 60 ELSE 90 END END");
    shell("tutti compare --db m.db");
    const char *page = report("--db m.db");
    CHECK_CONTAINS(page, "|1 KiB|tree |");
    CHECK_CONTAINS(page, "|ring|2.00&times;");
    CHECK_CONTAINS(page, "Simulated against measured: all_reduce, host against dgx-h100");
}

static void keep_text(void *text, const char *more, int length)
{
    snprintf(strchr(text, '\0'), 4096 - strlen(text), "%.*s",
             *more == '\n' || *more == '\t' ? 0 : length, more);
}

static void users_text_stays_text(void)
{
    const char *name = "`touch x`'\"; @a \\ %s_{b}<script>&amp; é 4=1";
    write_file("name", name);
    write_file("plain.yaml", "like: ideal\n");
    shell("cp plain.yaml other.yaml; tutti sim --machine plain.yaml,other.yaml --nodes 2 --size "
          "1K,2K "
          "--name \"$(cat name)\" --db t.db");
    query("t.db", "UPDATE points SET machine = experiment || '&#x]]>' || char(10) || '!touch x' "
                  "WHERE machine = 'other.yaml'");
    CHECK_EQUAL(
        shell("tutti report --db t.db --out '|`touch x`.html' && test ! -e x -a ! -e ?*figures/x")
            ->exit_status,
        0);
    CHECK_CONTAINS(shell("grep -c '<script' '|'*.html")->out, "0\n");
    CHECK_CONTAINS(shell("grep h2 '|'*.html")->out, "&#60;script&#62;&#38;amp; é 4=1");

    char text[4096] = "";
    const char *svg = shell("cat '|'*figures/*latency*.svg")->out;
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetUserData(parser, text);
    XML_SetCharacterDataHandler(parser, keep_text);
    CHECK(XML_Parse(parser, svg, (int)strlen(svg), true) == XML_STATUS_OK);
    XML_ParserFree(parser);
    CHECK_CONTAINS(text, name);
}

static void a_failure_leaves_the_old_page(void)
{
    check_rejected("tutti report", "refused.db", "No such file");
    shell(SIM "--nodes 2 --size 1K,2K --db f.db; echo old >report.html");
    CHECK_CONTAINS(shell("PATH=$BUILD tutti report --db f.db --force")->err, "install gnuplot");
    CHECK_CONTAINS(shell("cat report.html")->out, "old");
}

static const char *report_with(const char *changes)
{
    char sql[512];
    snprintf(sql, sizeof sql, "UPDATE points SET %s", changes);
    query("e.db", sql);
    return report("--db e.db");
}

/* 100 and 110 µs meet at an error of 10/210, or 4.76%. */
static void no_gain_is_claimed_within_the_errors(void)
{
    shell(SIM "--nodes 4 --size 1M --algo ring,tree,halving_doubling --engine fast --db e.db");
    const char *page =
        report_with("error_percent = 4.7, "
                    "time_us = CASE algo WHEN 'tree' THEN 100 WHEN 'ring' THEN 110 ELSE 150 END");
    CHECK_CONTAINS(page, "|100 µs ±4.7%|");
    CHECK_CONTAINS(page, "|ring|1.10&times;");
    CHECK_CONTAINS(report_with("error_percent = 4.8"), "|ring|a tie");
    page = report_with("error_percent = iif(time_us = 150, 40, 1)");
    CHECK_CONTAINS(page, "|halving_doubling|a tie");
    CHECK_CONTAINS(page, "is ±40%.\nWith an error of more than 5%: 1.");

    page =
        report_with("error_percent = NULL, detail = iif(algo = 'ring', 'rough: too large', NULL)");
    CHECK_CONTAINS(page, "|ring|may be a tie");
    CHECK_CONTAINS(page, "simulated again: 3.\nThat engine marked 1 as rough.");

    /* Of two simulations of one point, the more precise counts. */
    shell(SIM "--nodes 4 --size 1M --algo ring,tree,halving_doubling --engine fast --tolerance 0 "
              "--db e.db");
    page = report_with("detail = NULL, error_percent = iif(id > 3, 0.5, 30), "
                       "time_us = iif(id > 3, iif(algo = 'ring', 200, 400), time_us)");
    CHECK_CONTAINS(page, "|1 MiB|ring |");
    CHECK_CONTAINS(page, "|2.00&times;");
}

int main(void)
{
    return run_shell_suite("report",
                           (CU_TestInfo[]){
                               TEST(each_figure_comes_where_the_data_has_it),
                               TEST(a_report_removes_only_the_figures_of_the_page_before),
                               TEST(the_fabric_is_drawn_with_its_loads),
                               TEST(a_large_fabric_has_its_tiers_and_busiest_links),
                               TEST(a_parameter_chooses_rows_however_it_is_spelled),
                               TEST(the_page_leads_with_what_varies),
                               TEST(rows_are_in_order_of_their_values_however_they_were_stored),
                               TEST(a_workload_has_figures_of_its_own),
                               TEST(a_model_has_its_throughput_and_its_cost),
                               TEST(a_collective_has_its_speed_against_cost),
                               TEST(no_swept_row_is_taken_for_a_repeat),
                               TEST(a_run_is_set_against_its_own_simulation),
                               TEST(a_figures_name_has_only_whole_words),
                               TEST(winners_are_of_current_rows_and_of_medians),
                               TEST(no_gain_is_claimed_within_the_errors),
                               TEST(users_text_stays_text),
                               TEST(a_failure_leaves_the_old_page),
                               CU_TEST_INFO_NULL,
                           });
}
