-- The summaries that figures and tables are made from: medians, best settings, winners and jobs.
--
-- `described`, which temp_tables.c makes, has the current rows that are ok.
-- Their `conditions` are the words that differ within their experiment and collective, and
-- `constants` the others.

CREATE TEMP TABLE named AS
SELECT *,
    coalesce(chosen_by, algo, '') || iif(proof IS 'unproved', ' (unproved)', '')
        || iif(backend = 'nccl', coalesce(' with ' || params, ''), '') AS name,
    size_asked_for(bytes, count) AS size,
    backend = 'sim' AND error_percent IS NULL AS has_unknown_error,
    printf('%,d rank%s on %,d node%s', ranks, iif(ranks = 1, '', 's'), nodes, iif(nodes = 1, '', 's'))
        AS cluster
FROM described WHERE job IS NULL;

-- Conditions go into a line's label, unless that would crowd the figure. Then they `split` it.
-- A lone algorithm's name goes into the `caption` with the constants.
CREATE TEMP TABLE label_rules AS
SELECT experiment, collective,
    count(DISTINCT backend) > 1 AS is_mixed,
    count(DISTINCT name) > 1 AS has_several_algorithms,
    count(DISTINCT coalesce(fabric, topology) || routing || nodes_per_rack || oversubscription) > 1
        AS varies_in_fabric,
    count(DISTINCT name) > 1 AND count(DISTINCT name || conditions) > 8 AS is_crowded
FROM named GROUP BY 1, 2;

-- A row for each point: of repeated measurements, the median, and of simulations, the most precise.
CREATE TEMP TABLE medians AS
SELECT *,
    colour || CASE WHEN NOT is_mixed THEN '' WHEN backend = 'sim' THEN ', simulated'
        WHEN backend = 'nccl' THEN ', measured' ELSE ', on ' || backend END AS series
FROM (
    SELECT *,
        iif(is_crowded, conditions, '') AS split,
        iif(has_several_algorithms OR conditions = '', name || iif(is_crowded, '', conditions),
            substr(conditions, 3)) AS colour,
        iif(has_several_algorithms, '', ', ' || name) || constants AS caption,
        is_mixed AND backend = 'sim' AS is_dashed,
        row_number() OVER (point ORDER BY has_unknown_error, error_percent, time_us) AS place_in_point,
        count(*) OVER point AS rows_of_point
    FROM named JOIN label_rules USING (experiment, collective)
    WINDOW point AS (PARTITION BY experiment, collective, nodes, ranks, bytes, backend, name,
        conditions, algo, params, proto, chunk_bytes, channels))
WHERE place_in_point = iif(backend = 'sim', 1, (rows_of_point + 1) / 2);
CREATE INDEX temp.medians_by_call ON medians (experiment, collective, nodes, ranks, bytes, backend, conditions);

-- Among the medians, the fastest settings, and the fastest with each chunk size.
CREATE TEMP TABLE best AS
SELECT *, min(time_us) FROM medians
GROUP BY experiment, collective, nodes, ranks, bytes, backend, name, conditions;

CREATE TEMP TABLE best_by_chunk AS
SELECT *, min(time_us) FROM medians WHERE chunk_bytes > 0 AND busbw_gbs > 0
GROUP BY experiment, collective, nodes, ranks, bytes, backend, name, conditions, proto, chunk_bytes;

-- A measured point, and the simulated one of the same call and settings.
CREATE TEMP TABLE matched_points AS
SELECT experiment, collective, m.size, m.time_us AS measured_us, s.time_us AS simulated_us,
    iif(m.has_several_algorithms, m.name, m.cluster) AS series,
    iif(m.has_several_algorithms, 0, ranks) AS series_rank,
    m.backend || ' against ' || s.machine || coalesce(' with ' || s.overrides, '')
        || coalesce(', ' || s.faults, '') || iif(nodes > 1 AND s.varies_in_fabric, printf(', %s, %s routing, racks of %d at %g:1',
            coalesce(s.fabric, s.topology), s.routing, s.nodes_per_rack, s.oversubscription), '') AS model
FROM medians AS m JOIN medians AS s USING (experiment, collective, nodes, ranks, bytes)
WHERE m.backend <> 'sim' AND s.backend = 'sim' AND m.registered IS NOT 1
    AND (m.in_place, m.dtype, m.op, m.root) IS (s.in_place, s.dtype, s.op, s.root)
    AND (m.placement IS NULL OR (m.placement, m.racks, m.layout) IS (s.placement, s.racks, s.layout))
    -- A real run records these only if it was given them.
    AND coalesce(m.fabric = s.fabric, true) AND coalesce(m.routing = s.routing, true)
    AND coalesce(m.oversubscription = s.oversubscription, true)
    AND (m.faults IS NULL OR m.faults IS s.faults)
    AND (m.overrides IS NULL OR m.overrides IS s.overrides OR NOT EXISTS (SELECT * FROM medians
        WHERE (experiment, collective, nodes, ranks, bytes, backend, machine, overrides)
            = (s.experiment, s.collective, s.nodes, s.ranks, s.bytes, 'sim', s.machine, m.overrides)))
    AND CASE
        -- An imported row's params are NCCL's variables, and then its simulation is pinned within them.
        WHEN m.backend = 'nccl' AND m.params IS NOT NULL THEN s.chosen_by LIKE 'nccl:%'
            AND coalesce(m.proto = s.proto, true)
            AND (m.chosen_by = 'nccl' OR instr(replace(m.chosen_by, ':', ',') || ',', ',' || s.algo || ','))
        WHEN m.algo IS NULL THEN s.chosen_by = 'nccl'
        ELSE (m.algo, m.params, m.proto, m.chunk_bytes, m.channels)
            IS (s.algo, s.params, s.proto, s.chunk_bytes, s.channels) END;

-- The winner at each size, for the collectives in which some size has a choice.
-- An unproved plan takes no part. `tied_with` is the fastest other algorithm that the winner does not
-- clearly beat, with any of its settings.
CREATE TEMP VIEW contenders AS SELECT * FROM medians WHERE proof IS NOT 'unproved';

CREATE TEMP TABLE winners AS
SELECT *,
    (SELECT algo FROM contenders AS rival
        WHERE (experiment, collective, nodes, ranks, bytes, backend, conditions)
            IS (won.experiment, won.collective, won.nodes, won.ranks, won.bytes, won.backend, won.conditions)
            AND algo IS NOT won.algo
            AND NOT is_clearly_faster(won.time_us, won.error_percent, time_us, error_percent)
        ORDER BY time_us LIMIT 1) AS tied_with
FROM (
    SELECT *,
        -- Conditions go into a column where they would make tables of one row.
        iif(is_one_point, substr(conditions, 3), '') AS setting,
        collective || iif(is_one_point, '', conditions)
            || iif(backend = 'sim', ', simulated', ', measured on ' || backend) AS title,
        row_number() OVER same_size AS place,
        lead(algo) OVER same_size AS second,
        lead(time_us) OVER same_size AS second_us,
        max(has_unknown_error) OVER (same_size ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
            AS is_unconfirmed
    FROM (SELECT *, min(time_us),
            (min(bytes) OVER alike, min(ranks) OVER alike) = (max(bytes) OVER alike, max(ranks) OVER alike) AS is_one_point
        FROM best WHERE proof IS NOT 'unproved'
        GROUP BY experiment, collective, backend, nodes, ranks, conditions, bytes, algo
        WINDOW alike AS (PARTITION BY experiment, collective))
    WHERE (experiment, collective, backend) IN (
        SELECT experiment, collective, backend FROM contenders
        GROUP BY experiment, collective, backend, nodes, ranks, conditions, bytes
        HAVING count(*) > 1)
    WINDOW same_size AS (PARTITION BY experiment, collective, backend, nodes, ranks, conditions, bytes
        ORDER BY time_us, chosen_by, length(name))) AS won
WHERE place = 1;
CREATE INDEX temp.winners_by_experiment ON winners (experiment);

-- A row for each job of a workload: its newest. comparisons.c starts its `setting` with what sets it
-- apart from the job's other rows, and its `curve` with the part of that which is neither the number
-- of GPUs nor the layout on them.
CREATE TEMP TABLE job_rows AS
SELECT *,
    iif(proof IS 'unproved', ', unproved', '')
        || iif(fits_memory IS 0, ', does not fit in memory', '') AS setting,
    '' AS curve,
    proof IS NOT 'unproved' AND fits_memory IS NOT 0 AS is_usable,
    iif(job = 'main', '', ', ' || job) AS job_label,
    count(*) OVER (PARTITION BY experiment, command) > 1 AS has_neighbours
FROM (SELECT *, max(id) FROM described WHERE job IS NOT NULL AND operation IS NULL
    GROUP BY experiment, command, job);
CREATE INDEX temp.job_rows_by_id ON job_rows (id);
CREATE INDEX temp.current_by_experiment ON current (experiment);

-- A step counts as one row, and its error already allows for those of its operations.
CREATE TEMP TABLE experiments AS
SELECT experiment,
    sum(status = 'ok' AND backend = 'sim') AS simulated,
    sum(status = 'ok' AND backend <> 'sim') AS measured,
    sum(status = 'unsupported') AS unsupported,
    sum(status = 'failed') AS failed,
    max(error_percent) AS largest_error,
    sum(error_percent > 5) AS past_five_percent,
    -- These two are of the fast engine of Tutti 1.0.0.
    sum(status = 'ok' AND backend = 'sim' AND error_percent IS NULL) AS unknown_errors,
    sum(status = 'ok' AND error_percent IS NULL AND detail LIKE 'rough%') AS rough,
    sum(status = 'ok' AND proof IS 'unproved') AS unproved,
    min(detail) FILTER (WHERE status = 'failed') AS failure
FROM current WHERE operation IS NULL GROUP BY experiment ORDER BY min(id);
