-- Lists the steps of the job, slowest first. A step takes as long as its slowest rank does.
--
-- Ranks that wait for each other are all slow in the same step. The one that held them up is the
-- one that spent the least of that step in collectives.
WITH by_step AS (
    SELECT name, step, max(time_ns) AS time_ns
    FROM steps
    GROUP BY name, step
),
typical AS (SELECT name, median(time_ns) AS median_ns FROM by_step GROUP BY name),
-- Each collective belongs to the last step that its process began before it.
in_order AS (
    SELECT process, rank, start_ns, 0 AS is_collective, step, 0 AS time_ns FROM steps
    UNION ALL
    SELECT process, rank, start_ns, 1, NULL, time_ns FROM collectives WHERE timed
),
in_steps AS (
    SELECT rank, time_ns, max(step) OVER (
        PARTITION BY process ORDER BY start_ns, is_collective
        ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
    ) AS step
    FROM in_order
),
by_rank AS (
    SELECT step, rank, row_number() OVER (PARTITION BY step ORDER BY sum(time_ns), rank) AS place
    FROM in_steps
    GROUP BY step, rank
    HAVING sum(time_ns) > 0
)
SELECT s.name, s.step, s.time_ns, s.time_ns - CAST(floor(t.median_ns) AS BIGINT) AS extra_ns,
    r.rank AS late_rank
FROM by_step s
    JOIN typical t ON t.name = s.name
    LEFT JOIN by_rank r ON r.step = s.step AND r.place = 1
ORDER BY extra_ns DESC, s.name, s.step
