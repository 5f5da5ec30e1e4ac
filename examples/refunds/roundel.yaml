models:
  # Needs no key. With a real model's key in .env, delete this section.
  default:
    provider: rules
    rules:
      - when: {replies: 0}
        tool_calls: [{name: lookup_order, arguments: {order: "1042"}}]
      - when: {replies: 1}
        tool_calls: [{name: refund, arguments: {order: "1042", cents: 24900}}]
      - when: {last.is_error: true}
        text: I am sorry, the refund was not made.
      - text: Order 1042 is refunded.

permissions:
  tools: {refund: allow}
  rules:
    - tool: refund
      when: {arguments.cents: {$gt: 10000}}
      action: ask
      review: {quorum: 2, exclude_requester: true, timeout_seconds: 86400}
