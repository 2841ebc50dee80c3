-- Lists the collectives by operation and size, with their bus bandwidth and their waiting time.
--
-- The transfer takes as long as the rank with the shortest time does, since that one waited for
-- nobody. Sizes with the same number of binary digits share a row.
WITH instances AS (
    SELECT communicator, sequence, min(time_ns) AS shortest_ns,
        sum(time_ns) - count(*) * min(time_ns) AS waiting_ns
    FROM collectives
    WHERE timed AND communicator IS NOT NULL AND sequence IS NOT NULL
    GROUP BY communicator, sequence
    HAVING count(*) = max(size)
),
shortest AS (
    SELECT c.library, c.operation, c.size, c.bytes, c.bus_bytes, i.shortest_ns, i.waiting_ns,
        row_number() OVER (PARTITION BY c.communicator, c.sequence ORDER BY c.communicator_rank) AS tie
    FROM instances i JOIN collectives c
        ON c.communicator = i.communicator AND c.sequence = i.sequence AND c.time_ns = i.shortest_ns
    WHERE c.timed
)
SELECT library, operation, size AS ranks, min(bytes) AS min_bytes, max(bytes) AS max_bytes,
    count(*) AS count, sum(shortest_ns) AS shortest_ns, sum(waiting_ns) AS waiting_ns,
    sum(bus_bytes) / nullif(sum(shortest_ns), 0) * 1e9 AS bus_bytes_per_second
FROM shortest
WHERE tie = 1
GROUP BY library, operation, size, CASE WHEN bytes = 0 THEN 0 ELSE length(bin(bytes)) END
ORDER BY sum(shortest.shortest_ns) * size + sum(shortest.waiting_ns) DESC, library, operation, ranks,
    min_bytes
