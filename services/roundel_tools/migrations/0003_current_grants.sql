-- A restore may have lost a grant's revocation, so a grant from an earlier epoch counts as revoked when this one began.
CREATE VIEW roundel.current_grants AS
SELECT id, workspace, position, tool, scope, run, review, rules, granted_by, person, created_at, expires_at, confirmed,
       coalesce(revoked_at, (SELECT to_timestamp(epoch / 1e6) FROM roundel.epoch WHERE position <= epoch)) AS revoked_at
FROM roundel.grants;
