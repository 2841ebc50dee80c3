-- Lists the kernels that take the most time, summed over all ranks.
SELECT name, sum(count) AS count, sum(total_ns) AS total_ns, max(max_ns) AS max_ns,
    count(DISTINCT process) AS processes
FROM totals
WHERE kind = 'kernel'
GROUP BY name
ORDER BY total_ns DESC, name
