models:
  # Needs no key: it sorts by keywords. With a real model's key in .env, delete this section.
  default:
    provider: rules
    price: {input: 1.0, output: 4.0}
    max_output_tokens: 100
    concurrency: 50
    rules:
      - when: {system: {$contains: Sum up}}
        text: The tickets are sorted. Outages were paged, and the rest were filed.
      - when: {first.text: {$regex: "(?i)down|outage"}}
        text: '{"class": "outage", "confidence": 0.9}'
      - when: {first.text: {$regex: "(?i)invoice|charged"}}
        text: '{"class": "billing", "confidence": 0.8}'
      - when: {first.text: {$regex: "(?i)how do"}}
        text: '{"class": "question", "confidence": 0.7}'
      - text: I cannot tell.

permissions:
  tools: {page: allow, file_ticket: allow}
