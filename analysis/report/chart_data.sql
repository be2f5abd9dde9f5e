-- The data of each chart in charts.c: a row for each point, bar or cell. A panel is one figure, and
-- panels are sorted by `rank`. A line's measured and simulated halves have one colour. A workload's
-- figures have no collective. figure.h says what x, y and z are.
CREATE TEMP TABLE chart_data (chart, experiment, collective, panel, rank, constants,
    series, colour, is_dashed, series_rank, x, y, z);

CREATE TEMP VIEW labelled AS
SELECT *,
    cluster || split AS by_cluster,
    size_in_words(size) || ', ' || cluster || split AS by_cluster_and_size,
    iif(size, size_in_words(size) || ', ', '') || gpus_per_node || ' per node' || split AS by_size,
    -- Bars have room for more than lines have.
    size_in_words(size) || ', ' || cluster || iif(count(*) OVER bars > max_series(), split, '') AS by_bars,
    series || iif(count(*) OVER bars > max_series(), '', split) AS bar,
    iif(split = '' OR count(*) OVER bars > max_series(), colour, split) AS bar_colour,
    busbw_gbs * time_us / nullif(optimum_us, 0) AS optimum_gbs,
    max(size) OVER whole AS largest,
    min(size) OVER whole AS smallest,
    min(nodes) OVER experiment < max(nodes) OVER experiment AS scales
FROM best
WINDOW whole AS (PARTITION BY experiment, collective, nodes, ranks),
    bars AS (PARTITION BY experiment, collective, nodes, ranks, size),
    experiment AS (PARTITION BY experiment, collective);

INSERT INTO chart_data
SELECT 'bandwidth', experiment, collective, by_cluster, ranks, caption,
    series, colour, is_dashed, 0, bytes, busbw_gbs, optimum_gbs
FROM labelled WHERE busbw_gbs > 0 AND bytes > 0
UNION ALL
SELECT 'latency', experiment, collective, by_cluster, ranks, caption,
    series, colour, is_dashed, 0, bytes, time_us, NULL
FROM labelled WHERE bytes > 0
UNION ALL
SELECT 'bars', experiment, collective, by_bars, ranks, caption,
    bar, bar_colour, is_dashed, 0, busbw_gbs, NULL, optimum_gbs
FROM labelled WHERE busbw_gbs > 0 AND smallest = largest AND NOT scales
UNION ALL
SELECT 'racks', experiment, collective, by_bars, ranks, caption,
    bar, bar_colour, is_dashed, 0, 1.0 * cross_rack_bytes / bytes, NULL, NULL
FROM labelled WHERE cross_rack_bytes > 0 AND bytes > 0 AND size = largest
UNION ALL
SELECT 'scaling-time', experiment, collective, by_size, size, caption,
    series, colour, is_dashed, 0, nodes, time_us, NULL
FROM labelled WHERE size < 16 << 20 AND nodes > 0
UNION ALL
SELECT 'scaling', experiment, collective, by_size, size, caption,
    series, colour, is_dashed, 0, nodes, busbw_gbs, optimum_gbs
FROM labelled WHERE size >= 16 << 20 AND nodes > 0 AND busbw_gbs > 0
UNION ALL
SELECT 'chunk', experiment, collective, size_in_words(size) || ', ' || cluster || split, ranks, caption,
    series || ', ' || proto, colour || proto, is_dashed, 0, chunk_bytes, busbw_gbs, NULL
FROM best_by_chunk
WHERE (experiment, collective, ranks) IN (
    SELECT experiment, collective, ranks FROM labelled WHERE smallest = largest)
UNION ALL
SELECT 'chunks', experiment, collective, series || ', ' || proto || ', ' || cluster || split, ranks, caption,
    '', '', 0, 0, size, chunk_bytes,
    100 * min(time_us) OVER (PARTITION BY experiment, collective, series, proto, cluster, split, size)
        / time_us
FROM best_by_chunk WHERE size > 0
UNION ALL
SELECT 'accuracy', experiment, collective, model, 0, '',
    series, series, 0, series_rank, measured_us, simulated_us, NULL
FROM matched_points
UNION ALL
SELECT 'error', experiment, collective, model, 0, '',
    series, series, 0, series_rank, size, simulated_us / measured_us, NULL
FROM matched_points WHERE size > 0;

-- The points whose links are worth drawing: where there are racks or faults, or the fabric is under
-- study. A workload's loads go with its first row.
CREATE TEMP TABLE sketches AS
SELECT experiment, collective, panel, rank, constants, json_extract(map, '$.sketch') AS sketch
FROM (SELECT experiment, collective, fingerprint, caption AS constants, ranks AS rank,
        colour || ', ' || by_cluster_and_size AS panel
    FROM labelled WHERE size = largest
        AND (racks > 1 OR varies_in_fabric OR coalesce(faults, topology) IS NOT NULL OR fabric LIKE 'torus%')
    UNION ALL
    SELECT experiment, '', fingerprint, constants, id,
        substr(iif(has_neighbours, ', all the jobs', job_label) || setting, 3) FROM job_rows)
    JOIN loads USING (fingerprint);

INSERT INTO chart_data
SELECT chart, experiment, collective, panel, rank, constants, '', '', 0, 0, 0, 0, sketch
FROM sketches, (SELECT 'fabric' AS chart UNION SELECT 'torus' UNION SELECT 'hops')
WHERE json_type(sketch, '$.' || chart) IS NOT NULL
    AND (chart <> 'fabric' OR json_array_length(sketch, '$.fabric.links') <= max_drawn_links())
-- Points with the same hops get one figure between them.
GROUP BY chart, experiment, collective, iif(chart = 'hops',
    json_extract(sketch, '$.hops', '$.racks'), sketches.rowid)
HAVING min(length(panel)) >= 0; -- this picks the point with the shortest label

INSERT INTO chart_data
SELECT 'tiers', experiment, collective, panel, rank, constants,
    printf('%s: %,d of %,d links in use', json_extract(value, '$.name'), json_extract(value, '$.used'),
        json_extract(value, '$.links'))
        || iif(json_extract(value, '$.down'), printf(', %,d down', json_extract(value, '$.down')), ''),
    '', 0, key, 100 * json_extract(value, '$.most'), 100 * json_extract(value, '$.mean'), NULL
FROM sketches, json_each(sketch, '$.tiers')
UNION ALL
SELECT 'busiest', experiment, collective, panel, rank, constants,
    json_extract(value, '$.name') || iif(json_extract(value, '$.others'),
        printf(', and %,d more like it', json_extract(value, '$.others')), ''),
    '', 0, key, 100 * json_extract(value, '$.utilisation'), NULL, NULL
FROM sketches, json_each(sketch, '$.busiest');

-- A job has one figure with a bar for each of its rows, and each row has a figure of its own. If there
-- is no room for all the bars, the fastest come first. A row that could not be used has a pale bar.
CREATE TEMP TABLE job_bars AS
SELECT *, substr(job_label, 3) AS job_panel, substr(job_label || setting, 3) AS row_panel,
    iif(setting = '', job, substr(setting, 3)) AS bar,
    row_number() OVER by_speed AS speed_rank,
    iif(count(*) OVER job > max_series(), row_number() OVER by_speed,
        row_number() OVER (job ORDER BY ranks, sort_key(command), id)) AS bar_rank,
    iif(min(time_us) OVER job < 1e6, 1e3, 1e6) AS unit_us,
    iif(min(time_us) OVER job < 1e6, 'Time (ms)', 'Time (s)') AS time_axis
FROM job_rows
WINDOW job AS (PARTITION BY experiment, job), by_speed AS (job ORDER BY NOT is_usable, time_us);

INSERT INTO chart_data
SELECT 'steps', experiment, '', job_panel, 0, constants,
    bar, '', NOT is_usable, bar_rank, time_us / unit_us, NULL, time_axis
FROM job_bars WHERE collective = 'step'
UNION ALL
SELECT 'mfu', experiment, '', job_panel, 0, constants,
    bar, '', NOT is_usable, bar_rank, 100 * mfu, NULL, NULL
FROM job_bars WHERE mfu > 0
UNION ALL
SELECT 'slowdown', experiment, '', job_panel, 0, constants,
    bar, '', NOT is_usable, bar_rank, slowdown, NULL, NULL
FROM job_bars WHERE slowdown > 0
UNION ALL
SELECT 'exposed', experiment, '', row_panel, speed_rank, constants,
    'computing', 'computing', 0, -time_us, coalesce(compute_us, time_us - exposed_us) / 1000, NULL, NULL
FROM job_bars WHERE collective = 'step'
UNION ALL
SELECT 'exposed', experiment, '', row_panel, speed_rank, constants,
    iif(params LIKE '%pipeline=%', 'pipeline bubble', 'idle'), '', 0, -bubble_us, bubble_us / 1000, NULL, NULL
FROM job_bars WHERE bubble_us > 0
UNION ALL
SELECT 'exposed', experiment, '', row_panel, speed_rank, constants,
    'recorded communication', '', 0, -exposed_us, exposed_us / 1000, NULL, NULL
FROM job_bars WHERE exposed_us > 0 AND params LIKE '%,times=recorded%'
UNION ALL
SELECT 'exposed', experiment, '', row_panel, speed_rank, step.constants,
    part.operation, '', 0, -avg(part.exposed_us), avg(part.exposed_us) / 1000, NULL, NULL
FROM job_bars AS step JOIN described AS part USING (experiment, command, job)
WHERE part.operation IS NOT NULL AND part.exposed_us > 0 GROUP BY step.id, part.operation;

-- A model's fastest layout that could be used, on each cluster.
CREATE TEMP TABLE best_layouts AS
SELECT *, max(tokens_per_s) FROM job_bars WHERE is_usable AND tokens_per_s > 0
GROUP BY experiment, job, curve, ranks, switches, cables, network_nics;

INSERT INTO chart_data
SELECT 'throughput', experiment, '', job_panel, 0, constants,
    iif(curve = '', model, substr(curve, 3)), curve, 0, 0, ranks, max(tokens_per_s) / 1000, NULL
FROM best_layouts GROUP BY experiment, job, curve, ranks;

-- The speed of each cluster, to set against its counts. Tokens a second can be compared on any number
-- of GPUs. Other speeds need the same ranks, and a collective's is that of its best algorithm.
CREATE TEMP VIEW speeds AS
SELECT experiment, '' AS collective, job_panel AS panel, 0 AS rank, constants, bar AS label,
    tokens_per_s / 1000 AS speed, 'Thousands of tokens a second' AS speed_axis,
    switches, cables, network_nics
FROM best_layouts
UNION ALL
SELECT experiment, '', substr(job_label || printf(', %,d ranks', ranks), 3), ranks, constants, bar,
    1e6 / time_us, iif(collective = 'step', 'Steps a second', 'Calls a second'),
    switches, cables, network_nics
FROM job_bars WHERE is_usable AND model IS NULL
UNION ALL
SELECT experiment, collective, size_in_words(size) || ', ' || cluster, ranks, caption,
    substr(iif(has_several_algorithms, ', ' || name, '') || conditions, 3),
    max(busbw_gbs), 'Bus bandwidth (GB/s)', switches, cables, network_nics
FROM labelled WHERE size = largest AND busbw_gbs > 0 AND proof IS NOT 'unproved'
GROUP BY experiment, collective, nodes, ranks, backend, conditions;

-- A label ends with its point's count, since one point may hide another.
INSERT INTO chart_data
SELECT chart, experiment, collective, panel, rank, constants,
    printf('%s (%,d)', label, parts), label, 0, -speed, parts, speed, speed_axis
FROM (SELECT *, CASE chart WHEN 'switches' THEN switches WHEN 'cables' THEN cables ELSE network_nics END AS parts
    FROM speeds, (SELECT 'switches' AS chart UNION SELECT 'cables' UNION SELECT 'nics')
    WHERE cables > 0);

-- Drops the figures that have too few points to show anything.
DELETE FROM chart_data WHERE (chart, experiment, collective, panel) IN (
    SELECT chart, experiment, collective, panel FROM chart_data GROUP BY 1, 2, 3, 4
    HAVING CASE
        WHEN chart IN ('accuracy', 'racks', 'fabric', 'torus', 'hops', 'tiers', 'busiest', 'exposed',
            'slowdown') THEN false
        WHEN chart IN ('bars', 'mfu', 'steps') THEN count(*) = 1
        WHEN chart IN ('throughput', 'switches', 'cables', 'nics') THEN count(DISTINCT x) = 1
        -- Settings that a search or `auto` chose leave a map mostly empty.
        WHEN chart = 'chunks' THEN count(DISTINCT x) = 1 OR count(*) = count(DISTINCT x)
            OR count(*) < 0.9 * count(DISTINCT x) * count(DISTINCT y)
        ELSE count(*) = count(DISTINCT series) OR count(DISTINCT x) = 1 END);

-- A chart of bandwidth has each point's optimum in `z`. That is drawn too, where all of a figure's
-- rows agree on it, and it would not flatten them: where the best has a fifth of it or more.
INSERT INTO chart_data
SELECT chart, experiment, collective, panel, rank, '', 'optimum', 'optimum', 0, 1,
    iif(chart = 'bars', gbs, x), iif(chart = 'bars', NULL, gbs), NULL
FROM (SELECT chart, experiment, collective, panel, max(rank) AS rank, x, max(z) AS gbs,
        min(max(z) < 1.001 * min(z)) OVER figure AS is_agreed,
        max(max(coalesce(y, x) / z)) OVER figure AS best_share
    FROM chart_data WHERE chart IN ('bandwidth', 'bars', 'scaling') AND z > 0
    GROUP BY 1, 2, 3, 4, iif(chart = 'bars', 0, x)
    WINDOW figure AS (PARTITION BY chart, experiment, collective, panel))
WHERE is_agreed AND best_share >= 0.2;

CREATE INDEX temp.chart_data_by_experiment ON chart_data (experiment, chart);
