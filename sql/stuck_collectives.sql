-- Lists, for a job that hung or was killed, the ranks that never entered a collective in which
-- others were waiting. Only the first such collective of each communicator is listed.
WITH open_collectives AS (
    SELECT communicator, sequence, min(operation) AS operation, count(*) AS waiting_ranks,
        row_number() OVER (PARTITION BY communicator ORDER BY sequence) AS place
    FROM collectives
    WHERE unfinished AND communicator IS NOT NULL AND sequence IS NOT NULL
    GROUP BY communicator, sequence
),
progress AS (
    SELECT process, communicator, communicator_rank, max(sequence) AS last_sequence
    FROM collectives
    GROUP BY process, communicator, communicator_rank
)
SELECT m.rank, m.host, m.library, m.name AS communicator_name, o.communicator, o.sequence,
    o.operation, o.waiting_ranks, g.last_sequence
FROM open_collectives o
    JOIN communicators m ON m.communicator = o.communicator
    JOIN processes p ON p.process = m.process
    LEFT JOIN progress g ON g.process = m.process AND g.communicator = m.communicator
        AND g.communicator_rank = m.communicator_rank
-- A trace that lacks records may lack the very one that is looked for.
WHERE o.place = 1 AND p.dropped = 0
    AND (g.last_sequence < o.sequence OR g.last_sequence IS NULL AND p.keeps = 'all')
ORDER BY o.waiting_ranks DESC, o.communicator, m.rank
