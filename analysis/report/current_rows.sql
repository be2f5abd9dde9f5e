-- Each list of overrides in an experiment, but for its imported rows, in two parts: the parameters that are the
-- same in all those lists, and the others.
CREATE TEMP TABLE override_parts AS
SELECT experiment, overrides, group_concat(part, ', ') FILTER (WHERE is_shared) AS shared,
    group_concat(part, ', ') FILTER (WHERE NOT is_shared) AS own
FROM (SELECT experiment, overrides, each.key || '=' || each.value AS part,
        count(*) OVER (PARTITION BY experiment, each.key, each.value) = lists AS is_shared
    FROM (SELECT experiment, overrides, count(*) OVER (PARTITION BY experiment) AS lists
            FROM chosen WHERE backend <> 'nccl' GROUP BY 1, 2),
        json_each(list_as_json(overrides)) AS each
    ORDER BY experiment, overrides, each.id)
GROUP BY 1, 2;

-- The chosen rows, but for simulated ones that are out of date: whose point has been simulated again
-- since, or whose machine's file has been used since in another form, or whose plugin has since
-- failed its proof for the same call.
CREATE TEMP TABLE current AS
SELECT * FROM (
    SELECT *,
        recency = max(recency) OVER (PARTITION BY experiment, command, chosen_by, job, operation)
        AND machine_parameters IS first_value(machine_parameters)
            OVER (PARTITION BY experiment, backend, machine, overrides ORDER BY recency DESC)
        AND point IS first_value(point)
            OVER (PARTITION BY experiment, command, job IS NULL ORDER BY recency DESC)
        AND (status <> 'ok' OR recency > max(iif(proof IS 'fault', recency, 0)) OVER (
            PARTITION BY experiment, backend, machine, nodes, ranks, racks, collective, root, in_place,
                op, bytes, algo, params, channels)) AS is_latest,

        -- The words for what may differ between two rows of one algorithm and size. Each is NULL
        -- where it says nothing of a row.
        model AS with_model,
        iif(backend = 'sim', machine, NULL) AS with_machine,
        iif(backend <> 'nccl', coalesce(shared, ''), NULL) AS with_shared_overrides,
        iif(backend <> 'nccl', coalesce(own, ''), NULL) AS with_own_overrides,
        iif(backend <> 'nccl' AND max(faults) OVER (PARTITION BY experiment) IS NOT NULL,
            coalesce(faults, 'no fault'), NULL) AS with_faults,
        hardware AS with_hardware,
        layout AS with_layout,
        iif(nodes > 1 OR varies_in_network, coalesce(fabric, topology), NULL) AS with_fabric,
        iif(nodes > 1 OR varies_in_network, routing || ' routing', NULL) AS with_routing,
        iif(has_racks OR varies_in_racks, 'racks of ' || nodes_per_rack, NULL) AS with_racks,
        iif(backend = 'sim' AND (has_racks OR varies_in_uplinks OR oversubscription <> 1),
            printf('%s at %g:1', iif(fabric LIKE 'torus%', 'links', 'uplinks'), oversubscription), NULL)
            AS with_uplinks,
        iif(has_racks OR varies_in_placement, placement || ' placement', NULL) AS with_placement,
        iif(routing = 'ecmp' OR placement = 'random' OR collective = 'alltoallv', 'seed ' || seed, NULL)
            AS with_seed,
        nullif(net, 'shm') AS with_net,
        iif(collective = 'alltoallv', value_in(command, '--counts'), NULL) AS with_counts,
        dtype AS with_dtype,
        op AS with_op,
        'root ' || root AS with_root,
        iif(in_place, 'in place', '') AS with_place,
        iif(registered, 'registered', '') AS with_registration
    FROM (SELECT chosen.*, coalesce(recency, id) AS recency, shared, own,
            -- The rows of a workload have one fingerprint, but for what follows a dot.
            iif(job IS NULL, NULL, substr(fingerprint, 1, instr(fingerprint || '.', '.') - 1)) AS point,
            -- A setting that seldom matters on one node or in one rack is still named if it was swept.
            max(racks) OVER (PARTITION BY experiment, collective, nodes) > 1 AS has_racks,
            min(coalesce(fabric, topology) || routing) OVER sweep
                <> max(coalesce(fabric, topology) || routing) OVER sweep AS varies_in_network,
            min(nodes_per_rack) OVER sweep <> max(nodes_per_rack) OVER sweep AS varies_in_racks,
            min(oversubscription) OVER sweep <> max(oversubscription) OVER sweep AS varies_in_uplinks,
            min(placement) OVER sweep <> max(placement) OVER sweep AS varies_in_placement
        FROM chosen LEFT JOIN recalls USING (id) LEFT JOIN override_parts USING (experiment, overrides)
        WINDOW sweep AS (PARTITION BY experiment, collective, machine)))
WHERE is_latest OR backend <> 'sim';
