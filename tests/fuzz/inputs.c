/* For each target, its seeds, and then the inputs that go to the edge of what it can take. */
#include "net/frame.h"
#include "net/transport.h"
#include "targets.h"

#include <tutti/tutti.h>

/* clang-format off */
#define TEXT(text) {text, sizeof(text) - 1}

#define PORT(host) "[1] \"H-" host "\"[1](e0) # \"" host " mlx5_0\" lid 4 4xNDR\n"

#define DEVICES \
    "# nThread 1 nGpus 1 minBytes 8 warmup iters: 5 iters: 20\n" \
    "#  Rank 0 Group 0 Pid 7 on n1 device 0 [0x10] NVIDIA H100\n" \
    "#  Rank 1 Group 0 Pid 8 on n2 device 0 [0x10] NVIDIA H100\n"
#define HEADING "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
#define RUN(config, count, wrong) \
    "{\"args\": [\"./all_reduce_perf\"], \"config\": {" config "\"devices\": [{\"pid\": 7, " \
    "\"hostname\": \"n1\", \"device_info\": \"H100\"}]}, \"results\": [{\"size\": 1000, " \
    "\"count\": " count ", \"type\": \"float\", \"redop\": \"sum\", \"root\": \"-1\", " \
    "\"in_place\": {\"time\": 1.0, \"bus_bw\": 1.0, \"nwrong\": " wrong "}}]}"

#define ALGO(attributes) "<algo coll='allreduce' inplace='1' " attributes ">"
#define STEP(s, type, depid, deps) \
    "<step s='" #s "' type='" #type "' srcbuf='i' srcoff='0' dstbuf='o' dstoff='0' cnt='1' " \
    "depid='" #depid "' deps='" #deps "'/>"
#define GPU(id, peer) \
    "<gpu id='" #id "' s_chunks='1'><tb id='0' send='" #peer "' recv='-1' chan='0'>" \
    STEP(0, s, -1, -1) "</tb><tb id='1' send='-1' recv='" #peer "' chan='0'>" \
    STEP(0, rrc, 0, 0) "</tb></gpu>"

/* A stream, in words of 32 bits. A payload is its frame's `bytes`, whatever follows. */
#define WORDS(...) {(const char *)(const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})}
#define ZEROS 0, 0, 0, 0
#define GREETING (uint32_t)WIRE_VERSION, WIRE_VERSION >> 32, ZEROS
#define HEADER(kind, from, detail, bytes) FRAME_##kind, from, 0, 0, detail, 0, bytes, 0
#define FRAME(kind, from, detail, ...) \
    HEADER(kind, from, detail, sizeof((uint32_t[]){__VA_ARGS__})), __VA_ARGS__
#define ADDRESS(port) ZEROS, port
#define SIXTEEN(word) word, word, word, word, word, word, word, word, \
                      word, word, word, word, word, word, word, word
#define LOCATION 0, 0, 0, 0, 0, 0, 0, 0
#define NO_NIC ZEROS, ZEROS
#define PEER_INFO(rank, filler) \
    filler, filler, 0, 0, rank, 0, 0, 0, 1, 0, ZEROS, 0, 0, ADDRESS(9), LOCATION, rank, 0, 0, \
    NO_NIC, filler, filler, filler, filler, SIXTEEN(filler), filler, filler
_Static_assert(sizeof(rank_nic) == sizeof((uint32_t[]){NO_NIC}), "PEER_INFO() has one");
#define USUAL(rank) PEER_INFO(rank, 0)
#define LETTERS 0x61616161
#define CHECKED_IN GREETING, FRAME(CHECK_IN, 1, 0, ADDRESS(2), 3), FRAME(CHECK_IN, 2, 0, ADDRESS(3), 3)
#define IN_ROSTER GREETING, FRAME(WATCH, 0, 0, ADDRESS(2), 0), \
               FRAME(ROSTER, 0, 0, ADDRESS(2), 0, ADDRESS(1), 1)
#define READY_RANK IN_ROSTER, FRAME(GATHER_DOWN, 0, 0, USUAL(0), USUAL(1))
#define FORTY_EIGHT_ZEROS SIXTEEN(0), SIXTEEN(0), SIXTEEN(0)
#define MEMORY_HANDLE SIXTEEN(0), ZEROS, ZEROS
#define END_INFO(name) name, 0, ZEROS, MEMORY_HANDLE, FORTY_EIGHT_ZEROS, FORTY_EIGHT_ZEROS, FORTY_EIGHT_ZEROS
_Static_assert(sizeof(net_endpoint_address) == sizeof(uint32_t[3 * 48]), "END_INFO() ends with one");
#define OFFER(...) FORTY_EIGHT_ZEROS, __VA_ARGS__
#define SENDS_1K (10 << 1 | 1)
#define ON_MULTICAST 0x80000000
#define FAILURE_OF(word) TUTTI_ABORTED, 0, SIXTEEN(SIXTEEN(word)), 0
#define CALL_SIGNATURE ZEROS, ZEROS

#define EVENT(category, name, thread, start, length, args) \
    "{\"ph\":\"X\",\"cat\":\"" category "\",\"name\":\"" name "\",\"tid\":" #thread ",\"ts\":" #start \
    ",\"dur\":" #length ",\"args\":{" args "}},"
#define CUDA(name, at, id) EVENT("cuda_runtime", name, 1, at, 2, "\"correlation\":" #id)
#define KERNEL(name, stream, at, length, id) \
    EVENT("kernel", name, stream, at, length, "\"stream\":" #stream ",\"correlation\":" #id)
#define COMMS(name, at, more) \
    EVENT("cpu_op", "record_param_comms", 1, at, 5, "\"Collective name\":\"" name "\",\"dtype\":" \
          "\"Float\",\"In msg nelems\":64,\"Out msg nelems\":64,\"Process Group Name\":\"0\"," more)
#define PROFILE(rank, events) \
    "{\"distributedInfo\":{\"rank\":" #rank ",\"world_size\":4,\"pg_config\":[{\"pg_name\":\"0\"," \
    "\"ranks\":[0,1,2,3]}]},\"traceEvents\":[" EVENT("cpu_op", "ProfilerStep#1", 1, 0, 99, "") \
    CUDA("cudaLaunchKernel", 1, 1) KERNEL("gemm", 7, 4, 9, 1) events CUDA("cudaLaunchKernel", 21, 2) \
    KERNEL("ncclKernel", 9, 24, 9, 2) CUDA("cudaStreamWaitEvent", 40, 3) \
    CUDA("cudaStreamSynchronize", 50, 4) "{}]}"

/* A message after its length: the node's id, its type, and then more fields. */
#define NODE(bytes, id, type, fields) bytes "\x08" id "\x18" type fields
#define NUMBER(bytes, name_bytes, name, value) "\x52" bytes "\x0a" name_bytes name "\x48" value
#define COMM_SIZE NUMBER("\x0d", "\x09", "comm_size", "\x40")
#define COMPUTING "\x00" NODE("\x0f", "\x01", "\x04", "\x38\x09" NUMBER("\x07", "\x03", "tid", "\x07"))
#define COLLECTIVE(type) \
    NODE("\x39", "\x02", "\x07", "\x28\x01" COMM_SIZE NUMBER("\x0d", "\x09", "comm_type", type) \
         "\x42\x13\x0a\x11[1,2,0,4,4,'gpu']")

const kept_input kept_inputs[] = {
    {"hostlist", TEXT("gpu[01-04,09],login,r[1-2]n[8-11]x")},
    {"hostlist", TEXT("n[1-99999999999]"), "99999999999 names, past the limit"},
    {"hostlist", TEXT("n[2-1]"), "rising"},
    {"hostlist", TEXT(",,a,,b,")},
    {"hostlist", TEXT("\033[2J\xff\xc2\x9b\xed\xa0\x80\tµ"), "in '?[2J?????? µ'"},

    {"units", TEXT("c1e3")},
    {"units", TEXT("s1.5 MiB")},
    {"units", TEXT("r400Gbit/s")},
    {"units", TEXT("runlimited")},
    {"units", TEXT("t2.5µs")},
    {"units", TEXT(":3:2")},
    {"units", TEXT("?yes")},
    {"units", TEXT(":0:0"), "out of range"},
    {"units", TEXT("s1e999"), "out of range"},

    {"layout", TEXT("8+7/8/4 + 4")},
    {"layout", TEXT("8+99999999999999999999"), "from 1 to 1024"},

    {"faults", TEXT("node1.nic0:slow=2+leaf0.0/spine/1:down@5ms+r?nk[0,2-3]:late=20us")},
    {"faults", TEXT("leaf1.*/spine:down"), "timed out"},
    {"faults", TEXT("node0.nvlink1/"), "not target:effect"},
    {"faults", TEXT("node0.nic[0,1,2,3,4,5,6,7,8,9,10]:slow=2")},
    {"faults", TEXT("r[a-z]nk*:down"), "brackets hold numbers"},

    {"slurm", TEXT("# A tree\nSwitchName=a Nodes=n[1-2], \\\n m LinkSpeed=1\nswitchname = b "
                   "nodes=\"n[3-4]\"\nSwitchName=top Switches=a,b\n")},
    {"slurm", TEXT("BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n3\nBlockSizes=2\n")},
    {"slurm", TEXT("SwitchName=a Switches=a"), "under itself"},
    {"slurm", TEXT(""), "it has no nodes"},
    {"slurm", TEXT("SwitchName=a Nodes=a,\fb,\fc=1"), "unknown key 'c'"},

    {"slurm", TEXT("SwitchName=a Level=0 Nodes=n1\nSwitchName=t Level=1 Nodes=n1 Switches=a\n")},
    {"slurm", TEXT("Include input\n"), "goes in a circle"},
    {"slurm", TEXT("- topology: t\n  cluster_default: true\n  tree:\n    switches:\n"
                   "    - {switch: t, children: a}\n    - {switch: a, nodes: 'n[1-2]'}\n"
                   "- {topology: b, block: {block_sizes: [1], blocks: [{block: b, nodes: n1}]}}\n")},

    {"ibnetdiscover", TEXT("CA: a mlx5_0:\n 0xa 2 1[ ] ==( 4X 53.125 Gbps Active/ LinkUp)==> 1 1[ ] \"s\" ( )\n"
                           "Switch: 0xb s:\n 1 1[ ] ==( 4X 53.125 Gbps Active/ LinkUp)==> 2 1[ ] \"a mlx5_0\" ( )\n"
                           "0xb \"s\" 1 2[ ] ==( Down/ Polling)==> [ ] \"\" ( )\n")},
    {"ibnetdiscover", TEXT("vendid=0x2c9\nSwitch 8 \"S-1\" # \"MF0;leaf1:MQM/U1\" lid 1\n" PORT("a")
                           "[2] \"S-2\"[2] # \"leaf2\" lid 2 4xHDR\n\n"
                           "Switch 8 \"S-2\" # \"leaf2\" lid 2\n" PORT("b")
                           "Ca 1 \"H-a\" # \"a mlx5_0\"\n[1](e0) \"S-1\"[1]\n")},
    {"ibnetdiscover", TEXT("Switch 8 \"S-1"), "cut short"},
    {"ibnetdiscover", TEXT("Switch 8 \"S-1\"\n[1] \"H-1\" # \"a\" \t \t ")},

    {"fabric", TEXT("nodes:\n  - n[1-2] leaf1\n  - n3 leaf2 2\nlinks:\n"
                    "  - leaf[1-2] spine[1-2] 8 400Gb/s\n")},
    {"fabric", TEXT("links:\n  - a b 2 400 Gb/s 5 ms\n  - b,c c,x 1us unlimited\n  - y d\n  - d x\nnodes: [a, b, c, d, e y 3us]\n")},
    {"fabric", TEXT("nodes: n[0-3]\nlinks: n[0-3] n[0-3] 100ns")},
    {"fabric", TEXT("nodes: [a, b, c]\nlinks: a b"), "the node c has no cable"},
    {"fabric", TEXT("{\"nodes\": [\"a x\", 'b y'], links: x y 50 GB/s}")},
    {"fabric", TEXT("nodes:\n- a x\n- 'b ,'\n"), "input:3: a list has no names"},
    {"fabric", TEXT("nodes: n[1-1000000] s[1-1000000]"), "more than 4194304 cables"},
    {"fabric", TEXT("links: s[1,1,1,1,1,1,1,1,1] s[1,1,1,1,1,1,1,1] 65536"), "more than 4194304"},
    {"fabric", TEXT("%a:\xff"), "input:1: not UTF-8"},

    {"machine", TEXT("like: dgx-h100\nnode: {gpus: 4}\nnic:\n  rate: 200Gb/s\n  gpus: 2\n"
                     "fabric.kind: dragonfly\nrack.nodes: 1\nnvswitch.efficiency: 0.8\n")},
    {"machine", TEXT("like: dgx-a100\nnvlink.pairs: 0-3:2 0+4:1\nnic.scales: 1:0.5\n"
                     "pci: {rate: 25GB/s, scales: '2:0.5', shared: '0-3:1 4-7:1'}\n")},
    {"machine", TEXT("a: {b: {c: {d: {e: {f: {g: {h: {i: 1}}}}}}}}"), "nested more than 8 deep"},

    {"nccl_xml", TEXT("<system><cpu host_hash='1' rack_id='r' vendor='AuthenticAMD'>"
                      "<pci class='0x0604'><pci class='0x0302' link_speed='32 GT/s' "
                      "link_width='16'><gpu sm='90'><nvlink count='18' tclass='0x06'/></gpu></pci>"
                      "<pci class='0x0207'><nic><net speed='400000'/></nic></pci></pci></cpu>"
                      "</system>")},
    {"nccl_xml", TEXT("<system><cpu arch='arm64'><pci busid='1'><gpu dev='1' sm='304' gcn='gfx942'>"
                      "<xgmi target='2' count='1'/><c2c bw='4000' count='2'/></gpu></pci>"
                      "<pci busid='2'><gpu gcn='gfx942'><xgmi target='1' count='2'/></gpu></pci>"
                      "<nic><net speed='-1'/></nic></cpu><cpu><pci link_speed='8' link_width='4'>"
                      "<pci><gpu gcn='gfx942'/></pci><pci><nic><net speed='9000'/></nic></pci></pci></cpu></system>")},
    {"nccl_xml", TEXT("<system><cpu><pci><gpu sm='nan'/></pci></cpu></system>"), "out of range"},
    {"nccl_xml", TEXT("<!DOCTYPE system [<!ENTITY a 'b'>]><system/>"), "may not define entities"},
    {"nccl_xml", TEXT("<!DOCTYPE system><system><cpu><pci><gpu/></pci></cpu></system>")},

    {"log", TEXT("# Collective test starting: all_reduce_perf\n" DEVICES HEADING
                 "1000 250 float sum -1 1.0 1.0 1.0 0 1.0 1.0 1.0 N/A\n"
                 "0: 2000 500 half sum -1 2.0n1:7:7 [0] NCCL INFO x\n 1.0 1.0 3 2.0 1.0 1.0 0\n")},
    {"log", TEXT("+ all_gather_perf -b 8\n" DEVICES
                 "[1,0]<stdout>:\033[1m# size count type time algbw busbw error time algbw busbw "
                 "error\n1000 125 float 1.0 1.0 0.5 1e-07 1.0 1.0 0.5 0e+00\n")},
    {"log", TEXT("+ export NCCL_ALGO='ring;allreduce:^tree'; srun --export=ALL,NCCL_PROTO=LL\n"
                 DEVICES "n1:7:7 [0] NCCL INFO NCCL_BUFFSIZE set by environment to 65536.\n"
                 "a: # in-place\na: # size count type redop root time algbw busbw #wrong\n"
                 "[1,0]<stdout>:1000 1000 fp8_e4m3 sum -1[1,0]<stdout>: 1.0 1.0 1.0 0\n")},
    {"log", TEXT(DEVICES "...\n" HEADING "1000 250 float sum -1 1.00 1.00 1.50 0\n"), "another"},
    {"log", TEXT(DEVICES HEADING "1000 250 float sum -1 1 1 1 -3 1 1 1 0\n"), "no rows"},
    {"log", TEXT("# warmup iters: 5 iters: -20\n# Rank 0 Pid 7 on n1 device 0\n" HEADING
                 "1000 250 float sum -1 1 1 0 0 1 1 0 0\n")},
    {"log", TEXT("# Rank 4294967296 Pid 7 on n1 device 0\n" HEADING
                 "1000 250 float sum -1 1 1 0 0 1 1 0 0\n"), "no rows"},

    {"json", TEXT(RUN("\"ngpus\": 2, \"iterations\": 20, ", "250", "0"))},
    {"json", TEXT(RUN("\"ngpus\": 2147483647, ", "250", "0")), "from 1 to 1048576 ranks"},
    {"json", TEXT(RUN("", "-250", "0")), "count is negative"},
    {"json", TEXT(RUN("", "250", "-1")), "nwrong is negative"},

    {"counts", TEXT("# to 0, to 1\n0; 5;\n\"25\";0\n")},
    {"counts", TEXT("1, 2\r3\t4 # back\r")},
    {"counts", TEXT("137438953472 1\n0 0"), "more than"},

    {"scenario", TEXT("machine: ideal\nnodes: [2, 4]\nsize: 1K..4K\nalgo: all\nseed: 1\n"
                      "fault: node0:down\nset:\n  nic.rate: 1GB/s\n")},
    {"scenario", TEXT("algo: ring\nparam: {radix: 2..4}"), "have none"},
    {"scenario", TEXT("layout: 2+2\ntensor: 2\nstep:\n  forward:\n    a: {compute: 1ms}\n"
                      "    b: {collective: all_reduce, group: data, size: 1M, after: [a], "
                      "overlap: yes}\njobs:\n  j: {nodes: 1}\n"
                      "  k: {nodes: 1, collective: alltoall, repeat: 2, start: 1ms}\n")},
    {"scenario", TEXT("name: &a x\nsize: [*a, *a]"), "aliases are not supported"},
    {"scenario", TEXT("nodes: 2\n# caf\xe9\nsize: 1K\n"), "input:2: not UTF-8"},
    {"scenario", TEXT("step: {forward: {a: {compute: 1ms}}}")},

    {"msccl", TEXT(ALGO("ngpus='2' nchunksperloop='1' minBytes='8' maxBytes='0' outofplace='0'")
                   GPU(0, 1) GPU(1, 0) "</algo>")},
    {"msccl", TEXT(ALGO("ngpus='1048576' nchunksperloop='1'") "</algo>"), "not described"},
    {"msccl", TEXT("\n<!DOCTYPE algo [<!ATTLIST tb chan CDATA '0'>]><algo/>"), "input:2: a DOCTYPE"},

    {"tuning", TEXT("# A table\nall_reduce * * 1M tree simple auto auto\n"
                    "all_reduce 2 16 * ring ll 4 64K\nall_gather * * * auto auto 1 auto\n")},
    {"tuning", TEXT("all_reduce * * * ring auto 1 1K x=1"), "does not set a parameter"},

    {"kineto", TEXT(PROFILE(0, COMMS("allreduce", 20, "\"Group size\":4")) RANK_BREAK
                    PROFILE(2, COMMS("allreduce", 20, "\"Process Group Ranks\":\"[0, 1, 2, ...]\"")))},
    {"kineto", TEXT(PROFILE(1, COMMS("all_to_allv", 20, "\"In split size\":\"[1, 2, 3, 0]\"")))},
    {"kineto", TEXT(PROFILE(0, COMMS("send", 8, "\"Dst Rank\":1") COMMS("recv", 14, "\"Rank\":3")))},
    {"kineto", TEXT(PROFILE(3, COMMS("gather", 20, "\"Rank\":2")
                    EVENT("cuda_sync", "", 7, 40, 1, "\"stream\":7,\"correlation\":3,"
                          "\"wait_on_stream\":9,\"wait_on_cuda_event_record_corr_id\":2")))},
    {"kineto", TEXT(PROFILE(0, EVENT("user_annotation", "nccl:all_gather", 1, 20, 5,
                                     "\"Input Dims\":[[4,8]],\"Input type\":[\"c10::Half\"]")))},
    {"kineto", TEXT(PROFILE(0, COMMS("send", 20, "\"Dst Rank\":1"))), "each pipeline stage"},
    {"kineto", TEXT(PROFILE(4, "")), "rank 4 of 4"},

    {"chakra", TEXT(COMPUTING COLLECTIVE("\x00") RANK_BREAK COMPUTING COLLECTIVE("\x00"))},
    {"chakra", TEXT(COMPUTING COLLECTIVE("\x04") RANK_BREAK COMPUTING COLLECTIVE("\x06")), "meets"},
    {"chakra", TEXT("\x00" NODE("\x21", "\x01", "\x05", COMM_SIZE NUMBER("\x0c", "\x08", "comm_dst", "\x01"))
                    RANK_BREAK "\x00" NODE("\x13", "\x01", "\x06", COMM_SIZE))},
    {"chakra", TEXT("\x00" NODE("\x41", "\x01", "\x01", "\x12\x12process_group:init"
                                "\x42\x27\x0a\x25['[{\"pg_name\":\"0\",\"ranks\":[0,1,2]}]']"))},
    {"chakra", TEXT("\x00\xff\xff\xff\xff\xff\x01"), "longer than 64 MiB"},

    {"id", TEXT("tutti,127.0.0.1,4000,3,0123456789abcdef0123456789abcdef")},
    {"id", TEXT("tutti,::1,4000,-1,0123456789abcdef0123456789abcdef")},
    {"id", TEXT("tutti,1,4000,3,0123456789abcdef0123456789abcdef"), "the id is not one"},
    {"id", TEXT("tutti,::1,65536,3,0123456789abcdef0123456789abcdef"), "the id is not one"},
    {"id", TEXT("tutti,::1,4000,3,0123456789abcdef0123456789abcde"), "the id is not one"},

    {"host", WORDS(CHECKED_IN, FRAME(GATHER_UP, 1, 0, USUAL(1)), FRAME(GATHER_UP, 2, 0, USUAL(2))),
     "the options of ranks 1-2 differ"},
    {"host", WORDS(CHECKED_IN), "ranks 1-2 do not answer"},
    {"host", WORDS(GREETING, FRAME(CHECK_IN, 1, 0, ADDRESS(2), 4)), "says that there are 4 ranks"},
    {"host", WORDS(GREETING, FRAME(OVERDUE, 1, 0, 0, 0)), "after 0 s: ranks 1-2 never arrived"},
    {"host", WORDS((uint32_t)WIRE_VERSION, WIRE_VERSION >> 32, 1, 2, 3, 4,
                   FRAME(CHECK_IN, 1, 0, ADDRESS(2), 3)), "ranks 1-2 never arrived"},
    {"host", WORDS(GREETING, HEADER(CHECK_IN, 1, 0, MAX_FRAME_BYTES + 1)), "never arrived"},

    {"guest", WORDS(READY_RANK, FRAME(OFFER, 0, 0, OFFER(END_INFO(SENDS_1K))),
                    FRAME(JOINED, 0, 0, OFFER(END_INFO(SENDS_1K ^ 1))), FRAME(DATA, 0, 1, 7),
                    FRAME(SIGNATURE_CHECK, 0, 0, 0, 0), FRAME(LEFT, 0, 0, 0))},
    {"guest", WORDS(READY_RANK, FRAME(OFFER, 0, 0, OFFER(END_INFO(SENDS_1K ^ 1))),
                    HEADER(CREDIT, 0, 1, 0))},
    {"guest", WORDS(READY_RANK, FRAME(LEFT, 0, 0, 0, 0, 0, 0, 7, 0, CALL_SIGNATURE)), "disagree on call #0"},
    {"guest", WORDS(READY_RANK, FRAME(CLOSING, 0, 0, 0, 0, 1, 0, 7, 0, CALL_SIGNATURE), HEADER(AGREED, 0, 1, 0),
                    HEADER(SENT, 0, 1, 0), HEADER(VOTE, 0, 1, 0))},
    {"guest", WORDS(READY_RANK, FRAME(RANK_STATE, 0, 1, 1, 0, CALL_SIGNATURE, ZEROS, 0, 1, ZEROS, CALL_SIGNATURE)),
     "disagree on call #1"},
    {"guest", WORDS(IN_ROSTER, FRAME(FAILURE, 0, 0, FAILURE_OF(LETTERS))), "aaaa"},
    {"guest", WORDS(IN_ROSTER, FRAME(FAILURE, 0, 0, FAILURE_OF(0))), "did not say why"},
    {"guest", WORDS(IN_ROSTER, FRAME(FAILURE, 0, 0, FAILURE_OF(0xff611b61))), "a?a?"},
    {"guest", WORDS(IN_ROSTER, FRAME(GATHER_DOWN, 0, 0, PEER_INFO(0, LETTERS), PEER_INFO(1, LETTERS))),
     "what rank 0 said of itself is malformed"},
    {"guest", WORDS(READY_RANK, FRAME(OFFER, 1, 0, OFFER(END_INFO(SENDS_1K))))},
    {"guest", WORDS(READY_RANK, FRAME(OFFER, 0, 0, OFFER(END_INFO(ON_MULTICAST | 30 << 1 | 1))),
                    FRAME(DATA, 0, 1, 7), FRAME(DATA, 0, 2, 7)), "cannot exist"},
    {0},
};
/* clang-format on */
