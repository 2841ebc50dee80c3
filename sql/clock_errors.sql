-- Estimates how far each host's real time is ahead of that of the first rank's host.
--
-- All ranks leave a synchronizing collective at nearly the same moment, so the estimate is good to
-- about that collective's latency. Only the collectives that the first rank takes part in count.
WITH ends AS (
    SELECT c.host, c.rank, c.communicator, c.sequence, c.wait_end_ns + p.clock_offset_ns AS real_ns
    FROM collectives c JOIN processes p ON p.process = c.process
    WHERE c.timed AND c.synchronizing AND c.communicator IS NOT NULL AND c.sequence IS NOT NULL
),
first_rank AS (
    SELECT communicator, sequence, min(real_ns) AS real_ns
    FROM ends
    WHERE rank = (SELECT min(rank) FROM processes)
    GROUP BY communicator, sequence
)
SELECT e.host, CAST(floor(median(e.real_ns - f.real_ns)) AS BIGINT) AS ahead_ns, count(*) AS samples
FROM ends e JOIN first_rank f ON f.communicator = e.communicator AND f.sequence = e.sequence
GROUP BY e.host
ORDER BY abs(ahead_ns) DESC, e.host
