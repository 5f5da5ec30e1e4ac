name: quote
description: Answers with the handbook's own words, and needs no language model.
strategy: sequential
members:
  - tool: search_documents
    args: {query: "${input}", collection: handbook, limit: 1}
  - tool: cite
    args: {passages: "${steps.search_documents.output.passages}"}
