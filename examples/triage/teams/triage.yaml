description: Sorts tickets, routes each by its class, and has a person review the summary.
strategy: sequential
budget: {usd: 1}
members:
  - id: tickets
    for_each: "${input.tickets}"
    max_failures: 10
    strategy: sequential
    members:
      - agent: classifier
        input: "${item.text}"
      - id: route
        strategy: conditional
        when: {steps.classifier.output.class: outage}
        then: {tool: page, args: {ticket: "${item.id}"}}
        else: {tool: file_ticket, args: {ticket: "${item.id}", queue: "${steps.classifier.output.class}"}}
  - tool: tally
    args: {results: "${steps.tickets.output}"}
  - skill: summary
    input: "${steps.tally.output}"
  - review: "Send this summary? ${steps.tally.output}"
