-- Lists the ranks that came last to collectives, and the time that the others lost to each.
--
-- No rank can leave a synchronizing collective before the last has entered it. So the rank with
-- the shortest time came last, and all time beyond that is waiting. No common clock is needed.
WITH instances AS (
    SELECT communicator, sequence, min(time_ns) AS shortest_ns,
        sum(time_ns) - count(*) * min(time_ns) AS waiting_ns
    FROM collectives
    WHERE timed AND communicator IS NOT NULL AND sequence IS NOT NULL
    GROUP BY communicator, sequence
    HAVING count(*) = max(size)
),
last_ranks AS (
    SELECT min_by(c.process, c.communicator_rank) AS process, max(i.waiting_ns) AS waiting_ns
    FROM instances i JOIN collectives c
        ON c.communicator = i.communicator AND c.sequence = i.sequence AND c.time_ns = i.shortest_ns
    WHERE c.timed AND c.synchronizing AND i.waiting_ns > 0
    GROUP BY i.communicator, i.sequence
)
SELECT p.rank, p.host, p.pid, count(*) AS last_in, sum(l.waiting_ns) AS lost_ns
FROM last_ranks l JOIN processes p ON p.process = l.process
GROUP BY p.process, p.rank, p.host, p.pid
ORDER BY lost_ns DESC, p.rank, p.host, p.pid
