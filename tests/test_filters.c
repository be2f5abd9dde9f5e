/* The choice of interfaces and RDMA ports, from Tutti's variables and from NCCL's. */
#include "check.h"
#include "comm/config.h"
#include "net/ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sets only these variables, which are written as NAME=VALUE;NAME=VALUE. */
static void set_variables(const char *settings)
{
    char copy[256], *rest = copy;
    snprintf(copy, sizeof copy, "%s", settings);
    clearenv();
    for (char *value; (value = strsep(&rest, ";")) && *value;) {
        const char *name = strsep(&value, "=");
        setenv(name, value, true);
    }
    in_case("%s", settings);
}

static void check_same(const char *found, const char *expected)
{
    check_that(strcmp(found, expected) == 0, __FILE__, __LINE__, "'%s', not '%s'", found, expected);
}

static void interfaces_are_listed_as_for_nccl(void)
{
    const char *const names[] = {"lo", "eth1", "eth10", "ib0", "docker0"};
    const char *const cases[][2] = {
        {"", "lo eth1 eth10 ib0 docker0 "},
        {"NCCL_SOCKET_IFNAME=^", "lo eth1 eth10 ib0 docker0 "},
        {"NCCL_SOCKET_IFNAME=eth", "eth1 eth10 "},
        {"NCCL_SOCKET_IFNAME=eth1,ib", "eth1 eth10 ib0 "},
        {"NCCL_SOCKET_IFNAME==eth1,ib", "eth1 "},
        {"NCCL_SOCKET_IFNAME=^docker,lo", "eth1 eth10 ib0 "},
        {"NCCL_SOCKET_IFNAME=^eth1", "lo ib0 docker0 "},
        {"NCCL_SOCKET_IFNAME=^=eth1,docker", "lo eth10 ib0 docker0 "},
        {"NCCL_SOCKET_IFNAME= ^docker0, lo,\r", "eth1 eth10 ib0 "},
        {"NCCL_SOCKET_IFNAME=bond", ""},
        {"NCCL_SOCKET_IFNAME=^lo;TUTTI_INTERFACE=lo", "lo "},
        {"NCCL_SOCKET_IFNAME=ib;TUTTI_INTERFACE=", "ib0 "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i][0]);
        const device_filter filter = interface_filter();
        char allowed[64] = "";
        for (int j = 0; j < COUNT_OF(names); j++)
            if (device_filter_match(&filter, names[j], ANY_PORT))
                text_append(allowed, sizeof allowed, "%s ", names[j]);
        check_same(allowed, cases[i][1]);
    }
}

/* The names of those that are used, or else the error. */
static const char *choose(const rdma_port *host, int count, transport_state expected)
{
    static status said;
    rdma_port copies[8];
    port_list ports = {copies, count, count};
    verbs_settings settings;
    for (int i = 0; i < count; i++) {
        copies[i] = host[i];
        port_name(&copies[i]);
    }
    said = (status){0};
    CHECK_OK(verbs_settings_read(&settings, &said), &said);
    CHECK_EQUAL(ports_choose(&ports, "verbs", &settings.nics, &said), expected);
    for (int i = 0; !said.code && i < count; i++)
        if (!*copies[i].why_unused)
            text_append(said.message, sizeof said.message, "%s ", copies[i].name);
    return said.message;
}

static const rdma_port mixed[] = {
    {"mlx5_0", .number = 1, .gigabits = 100},
    {"mlx5_1", .number = 1, .gigabits = 400, .is_ethernet = true},
    {"mlx5_1", .number = 2, .gigabits = 400, .is_ethernet = true},
    {"mlx5_10", .number = 1, .gigabits = 400, .is_ethernet = true},
    {"mlx4_0", .number = 1, .gigabits = 800, .why_unused = "it is down"},
};

static void ports_are_listed_as_for_nccl(void)
{
    const char *const cases[][2] = {
        {"NCCL_IB_HCA=mlx5", "mlx5_1 mlx5_1:2 mlx5_10 "},
        {"NCCL_IB_HCA=mlx5_1", "mlx5_1 mlx5_1:2 mlx5_10 "},
        {"NCCL_IB_HCA==mlx5_1", "mlx5_1 mlx5_1:2 "},
        {"NCCL_IB_HCA=mlx5_1:1", "mlx5_1 mlx5_10 "},
        {"NCCL_IB_HCA==mlx5_0:1,mlx5_1:2:0:1", "mlx5_0 mlx5_1:2 "},
        {"NCCL_IB_HCA==mlx5_1::0", "mlx5_1 mlx5_1:2 "},
        {"NCCL_IB_HCA=^mlx5_1", "mlx5_0 "},
        {"NCCL_IB_HCA=^=mlx5_1:2,mlx5_10", "mlx5_1 "},
        {"TUTTI_NICS=mlx5_1", "mlx5_1 mlx5_1:2 "},
        {"TUTTI_NICS=mlx5_0;NCCL_IB_HCA=^mlx5_0", "mlx5_0 "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i][0]);
        check_same(choose(mixed, COUNT_OF(mixed), TRANSPORT_USABLE), cases[i][1]);
    }
}

static void the_fastest_ports_win_and_infiniband_breaks_a_tie(void)
{
    set_variables("");
    check_same(choose(mixed, COUNT_OF(mixed), TRANSPORT_USABLE), "mlx5_1 mlx5_1:2 mlx5_10 ");
    const rdma_port even[] = {mixed[1], {"ib", .number = 1, .gigabits = 400}};
    check_same(choose(even, COUNT_OF(even), TRANSPORT_USABLE), "ib ");
}

static void a_list_that_matches_no_port_is_told_from_ports_that_are_down(void)
{
    const char *const lists[] = {"NCCL_IB_HCA==mlx5", "NCCL_IB_HCA=^mlx", "TUTTI_NICS=mlx5_0:2"};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        set_variables(lists[i]);
        const char *error = choose(mixed, COUNT_OF(mixed), TRANSPORT_UNMATCHED);
        CHECK_CONTAINS(error, lists[i]);
        CHECK_CONTAINS(error, "has mlx5_0, mlx5_1, mlx5_1:2, mlx5_10, mlx4_0");
    }
    set_variables("NCCL_IB_HCA=mlx4");
    CHECK_CONTAINS(choose(mixed, COUNT_OF(mixed), TRANSPORT_UNUSABLE), "mlx4_0: it is down");
    CHECK_CONTAINS(choose(mixed, 0, TRANSPORT_UNMATCHED), "no RDMA device");
    set_variables("NCCL_IB_HCA=^mlx4");
    CHECK_CONTAINS(choose(mixed, 0, TRANSPORT_ABSENT), "this host has none");
}

static void nccls_numbers_are_defaults(void)
{
    const char *const cases[][2] = {
        {"NCCL_IB_GID_INDEX=3;NCCL_IB_TC=0x6a;NCCL_IB_SL=5 ", "3 106 5"},
        {"NCCL_IB_GID_INDEX=-1;NCCL_IB_TC=-1;NCCL_IB_SL=-1", "-1 0 0"},
        {"NCCL_IB_GID_INDEX=3;TUTTI_GID_INDEX=0;NCCL_IB_TC=x;TUTTI_TRAFFIC_CLASS=8", "0 8 0"},
        {"NCCL_IB_SL=16", "NCCL_IB_SL: '16' is not a number from 0 to 15, or -1"},
        {"NCCL_IB_TC=4x", "NCCL_IB_TC: '4x' is not a number from 0 to 255, or -1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i][0]);
        verbs_settings settings;
        status said;
        if (verbs_settings_read(&settings, &said))
            snprintf(said.message, sizeof said.message, "%d %d %d", settings.gid_index,
                     settings.traffic_class, settings.service_level);
        check_same(said.message, cases[i][1]);
    }
}

static void nccl_can_ask_for_tcp(void)
{
    const char *const cases[][2] = {
        {"NCCL_IB_DISABLE=1", "tcp"},  {"NCCL_IB_DISABLE=0", "auto"},
        {"NCCL_IB_DISABLE=on", "tcp"}, {"NCCL_NET=Socket", "tcp"},
        {"NCCL_NET=IB", "auto"},       {"NCCL_IB_DISABLE=1;TUTTI_NET=auto", "auto"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i][0]);
        config config;
        status status;
        if (CHECK_OK(config_read(&config, NULL, NULL, &status), &status))
            check_same(config.transport ? config.transport->name : "auto", cases[i][1]);
    }
}

int main(void)
{
    return run_suite("filters",
                     (CU_TestInfo[]){
                         TEST(interfaces_are_listed_as_for_nccl),
                         TEST(ports_are_listed_as_for_nccl),
                         TEST(the_fastest_ports_win_and_infiniband_breaks_a_tie),
                         TEST(a_list_that_matches_no_port_is_told_from_ports_that_are_down),
                         TEST(nccls_numbers_are_defaults),
                         TEST(nccl_can_ask_for_tcp),
                         CU_TEST_INFO_NULL,
                     });
}
