-- A store of schema version 4.
PRAGMA application_id = 1416983668;
PRAGMA user_version = 4;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE points (
  id INTEGER PRIMARY KEY,
  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  experiment TEXT NOT NULL, backend TEXT NOT NULL, machine TEXT,
  nodes INTEGER, gpus_per_node INTEGER, ranks INTEGER, racks INTEGER,
  nodes_per_rack INTEGER, layout TEXT, topology TEXT,
  fabric TEXT, placement TEXT, routing TEXT, oversubscription REAL, seed INTEGER,
  overrides TEXT, net TEXT,
  collective TEXT NOT NULL, root INTEGER, in_place INTEGER, registered INTEGER,
  algo TEXT, chosen_by TEXT, params TEXT, proto TEXT, dtype TEXT, op TEXT,
  bytes INTEGER NOT NULL, count INTEGER, chunk_bytes INTEGER, channels INTEGER,
  iters INTEGER,
  time_us REAL, time_min_us REAL, time_median_us REAL, time_max_us REAL,
  algbw_gbs REAL, busbw_gbs REAL, bound_us REAL, cross_rack_bytes INTEGER,
  engine TEXT, wrong INTEGER, status TEXT NOT NULL, detail TEXT,
  hosts TEXT, hardware TEXT, gpus INTEGER, driver TEXT, nics TEXT,
  machine_parameters TEXT, command TEXT, version TEXT NOT NULL
, fingerprint TEXT, faults TEXT, job TEXT, operation TEXT, communicator TEXT, calls INTEGER, exposed_us REAL, alone_us REAL, slowdown REAL, proof TEXT, error_percent REAL, model TEXT, compute_us REAL, bubble_us REAL, tokens_per_s REAL, mfu REAL, memory_bytes INTEGER, optimum_us REAL, optimum_cut TEXT, switches INTEGER, cables INTEGER, network_nics INTEGER, fits_memory INTEGER);
INSERT INTO points VALUES(1,'2026-12-29T10:16:50Z','kept','sim','ideal',2,1,2,1,1048576,NULL,NULL,'leaf-spine','block','adaptive',1.0,1,NULL,NULL,'all_reduce',NULL,0,0,'good',NULL,'radix=2','simple','float32','sum',1024,256,524288,1,NULL,2.0409600000000001074,NULL,NULL,NULL,0.50172467858262770334,0.50172467858262770334,0.020480000000000001675,0,'exact',NULL,'ok',NULL,NULL,NULL,NULL,NULL,NULL,'{"node.gpus": "1", "node.rate": "unlimited", "gpu.channels": "2", "gpu.multiprocessors": "unlimited", "gpu.launch": "0us", "gpu.step": "0us", "gpu.lane_rate": "unlimited", "gpu.reduce_rate": "unlimited", "ll.step": "0us", "ll.lane_rate": "unlimited", "ll128.step": "0us", "ll128.lane_rate": "unlimited", "nvlink.rate": "unlimited", "nvlink.latency": "0us", "nvlink.mesh": "false", "nvlink.pairs": "all", "nvlink.scales": "equal", "nvlink.nodes": "1", "nvswitch.reduces": "false", "nvswitch.efficiency": "1", "nvswitch.latency": "0us", "pci.rate": "unlimited", "pci.scales": "equal", "pci.shared": "none", "nic.rate": "50GB/s", "nic.gpus": "1", "nic.count": "auto", "nic.scales": "equal", "nic.channels": "2", "nic.latency": "1us", "nic.flush": "0us", "nic.scan_rate": "unlimited", "nic.message_cost": "0us", "fabric.kind": "leaf-spine", "fabric.hop": "0us", "rack.nodes": "1048576", "pod.racks": "8", "pod.oversubscription": "1", "nccl.generation": "hopper", "nccl.nvlink_rate": "unlimited", "nccl.nic_latency": "0us", "nccl.amd_host": "false"}','tutti sim --machine=ideal --nodes=2 --gpus-per-node=1 --nodes-per-rack=1048576 --fabric=leaf-spine --routing=adaptive --oversubscription=1 --placement=block --seed=1 --collective=all_reduce --in-place=false --proto=simple --dtype=float32 --op=sum --algo=./good.c --engine=exact --channels=1 --chunk=512K --size=1K --param=radix=2','1.0.0+b07089f-dirty','808a6dfa7ad27634-27964834517dc501',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'real shape',0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO points VALUES(2,'2026-12-29T10:16:50Z','kept','sim','ideal',2,1,2,1,1048576,NULL,NULL,'leaf-spine','block','adaptive',1.0,1,NULL,NULL,'all_reduce',NULL,0,0,'ring',NULL,NULL,'simple','float32','sum',1024,256,524288,1,NULL,2.0204800000000000537,NULL,NULL,NULL,0.50681026290782382748,0.50681026290782382748,0.020480000000000001675,0,'exact',NULL,'ok',NULL,NULL,NULL,NULL,NULL,NULL,'{"node.gpus": "1", "node.rate": "unlimited", "gpu.channels": "2", "gpu.multiprocessors": "unlimited", "gpu.launch": "0us", "gpu.step": "0us", "gpu.lane_rate": "unlimited", "gpu.reduce_rate": "unlimited", "ll.step": "0us", "ll.lane_rate": "unlimited", "ll128.step": "0us", "ll128.lane_rate": "unlimited", "nvlink.rate": "unlimited", "nvlink.latency": "0us", "nvlink.mesh": "false", "nvlink.pairs": "all", "nvlink.scales": "equal", "nvlink.nodes": "1", "nvswitch.reduces": "false", "nvswitch.efficiency": "1", "nvswitch.latency": "0us", "pci.rate": "unlimited", "pci.scales": "equal", "pci.shared": "none", "nic.rate": "50GB/s", "nic.gpus": "1", "nic.count": "auto", "nic.scales": "equal", "nic.channels": "2", "nic.latency": "1us", "nic.flush": "0us", "nic.scan_rate": "unlimited", "nic.message_cost": "0us", "fabric.kind": "leaf-spine", "fabric.hop": "0us", "rack.nodes": "1048576", "pod.racks": "8", "pod.oversubscription": "1", "nccl.generation": "hopper", "nccl.nvlink_rate": "unlimited", "nccl.nic_latency": "0us", "nccl.amd_host": "false"}','tutti sim --machine=ideal --nodes=2 --gpus-per-node=1 --nodes-per-rack=1048576 --fabric=leaf-spine --routing=adaptive --oversubscription=1 --placement=block --seed=1 --collective=all_reduce --in-place=false --proto=simple --dtype=float32 --op=sum --algo=ring --engine=exact --channels=1 --chunk=512K --size=1K','1.0.0+b07089f-dirty','cc7e4a25399583e6',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE recalls (id INTEGER PRIMARY KEY, recency REAL NOT NULL);
CREATE TABLE loads (fingerprint TEXT PRIMARY KEY, map TEXT NOT NULL);
INSERT INTO loads VALUES('808a6dfa7ad27634-27964834517dc501','{"time_us":2.04096,"groups":[[[0,1],[["nic","nic0","fabric",null,1024,0.02048],["nic","fabric","nic0",null,1024,0.02048]]]],"sketch":{}}');
INSERT INTO loads VALUES('cc7e4a25399583e6','{"time_us":2.02048,"groups":[[[0,1],[["nic","nic0","fabric",null,1024,0.02048],["nic","fabric","nic0",null,1024,0.02048]]]],"sketch":{}}');
CREATE VIEW results AS SELECT * FROM points;
CREATE UNIQUE INDEX known_points ON points (experiment, fingerprint);
CREATE VIEW link_loads AS SELECT points.id, experiment, node.value AS node,
  json_extract(link.value, '$[0]') AS kind, json_extract(link.value, '$[1]') AS source,
  json_extract(link.value, '$[2]') AS target, json_extract(link.value, '$[3]') AS cable,
  json_extract(link.value, '$[4]') AS bytes, json_extract(link.value, '$[5]') AS busy_us,
  json_extract(link.value, '$[5]') / whole.value AS utilisation
FROM points JOIN loads USING (fingerprint) CROSS JOIN json_each(map, '$.time_us') AS whole
  CROSS JOIN json_each(map, '$.groups') AS alike,
  json_each(alike.value, '$[0]') AS node, json_each(alike.value, '$[1]') AS link;
COMMIT;
