-- name: join_queues
-- A run that has ended within the same page of the log takes no place.
INSERT INTO roundel.run_queues
SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::integer[], $5::smallint[]) new (run)
WHERE (SELECT status FROM roundel.runs WHERE id = new.run) NOT IN ('succeeded', 'failed', 'cancelled');

-- name: mark_admitted
UPDATE roundel.run_queues SET state = 'admitted' WHERE run = ANY ($1);

-- name: hand_out_slots
-- A run is due once fewer open runs are ahead of it than its limit, and none of those still waits. No limit is over $2.
UPDATE roundel.run_queues SET state = 'due' WHERE run = ANY (ARRAY(
    SELECT run FROM unnest($1::bytea[]) changed (queue), LATERAL (
        SELECT run, state, bool_and(state <> 'waiting' OR nth <= slots) OVER (ORDER BY nth) AS has_a_slot FROM (
            SELECT run, state, slots, row_number() OVER (ORDER BY position) AS nth FROM roundel.run_queues
            WHERE queue = changed.queue ORDER BY position LIMIT $2) front) judged
    WHERE state = 'waiting' AND has_a_slot));

-- name: due_runs
SELECT queue, run, shard FROM roundel.run_queues WHERE state = 'due' ORDER BY shard <> ALL ($1), position LIMIT $2;

-- name: place_of
SELECT state FROM roundel.run_queues WHERE run = $1;

-- name: is_full
SELECT EXISTS (SELECT FROM roundel.run_queues WHERE queue = $1 OFFSET $2 - 1);

-- name: reserve_run
SELECT roundel.reserve_run($1, $2, $3, $4);

-- name: drop_reservation
DELETE FROM roundel.run_reservations WHERE run = $1 AND NOT EXISTS (SELECT FROM roundel.events WHERE stream = $1);
