-- Lists the kernels, copies, calls and ranges in which some rank spends the most time beyond the
-- mean of all ranks. A rank that lacks a name counts with no time.
WITH by_rank AS (
    SELECT kind, name, rank, sum(total_ns) AS total_ns
    FROM totals
    WHERE rank IS NOT NULL
    GROUP BY kind, name, rank
),
job AS (SELECT count(DISTINCT rank) AS ranks FROM processes),
spreads AS (
    SELECT kind, name, CASE WHEN count(*) < ranks THEN 0 ELSE min(total_ns) END AS min_ns,
        CAST(floor(sum(total_ns) / ranks) AS BIGINT) AS mean_ns, max(total_ns) AS max_ns
    FROM by_rank CROSS JOIN job
    GROUP BY kind, name, ranks
)
SELECT s.kind, s.name, s.min_ns, s.mean_ns, s.max_ns, min(r.rank) AS max_rank,
    s.max_ns - s.mean_ns AS excess_ns
FROM spreads s JOIN by_rank r ON r.kind = s.kind AND r.name = s.name AND r.total_ns = s.max_ns
WHERE s.max_ns > s.mean_ns
GROUP BY s.kind, s.name, s.min_ns, s.mean_ns, s.max_ns
ORDER BY excess_ns DESC, s.kind, s.name
