-- name: mcp_listing
SELECT listing FROM roundel.mcp_listings WHERE server = $1;

-- name: keep_mcp_listing
INSERT INTO roundel.mcp_listings VALUES ($1, $2) ON CONFLICT (server) DO UPDATE SET listing = excluded.listing;
