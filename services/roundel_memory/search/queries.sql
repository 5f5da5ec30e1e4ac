-- name: postings
SELECT term, (
    SELECT string_agg(entries, '') FROM roundel.postings p WHERE p.collection = $1 AND p.term = asked.term
) AS entries
FROM unnest($2::text[]) AS asked (term);

-- name: passing
-- The documents whose metadata passes a filter.
SELECT coalesce(array_agg(number), '{}') AS numbers, coalesce(array_agg(chunks), '{}') AS chunks
FROM roundel.documents WHERE collection = $1 AND facets @@ $2::text::jsonpath;

-- name: named
-- Like `passing`, among the documents with these ids.
SELECT coalesce(array_agg(number), '{}') AS numbers, coalesce(array_agg(chunks), '{}') AS chunks
FROM roundel.documents WHERE collection = $1 AND id = ANY ($3) AND jsonb_path_match(facets, $2::text::jsonpath, '{}', true);

-- name: sift
-- The given chunks whose documents pass a filter.
SELECT collection, number FROM unnest($1::bigint[], $2::bigint[]) AS found (collection, number)
WHERE jsonb_path_match((
    SELECT facets FROM roundel.chunks c JOIN roundel.documents d ON d.serial = c.document
    WHERE c.collection = found.collection AND c.number = found.number
), $3::text::jsonpath, '{}', true);

-- name: hits
SELECT c.collection, c.number, c.number - d.number AS chunk, c.place, c.text, d.id, d.title, d.metadata
FROM unnest($1::bigint[], $2::bigint[]) AS found (collection, number)
JOIN roundel.chunks c USING (collection, number) JOIN roundel.documents d ON d.serial = c.document;
