name: histories
models:
  default:
    provider: scripted
    price: {input: 1.0, output: 4.0}
    script:
      - tool_calls: [{name: look_up, arguments: {order: "7"}}]
      - tool_calls: [{name: refund, arguments: {order: "7", cents: 500}}]
      - text: Refunded.
  cheap:
    provider: rules
    rules:
      - {when: {system: {$contains: statement}}, text: '{"holds": true}'}
      - {when: {system: {$contains: You sort}}, text: x}
      - {when: {system: {$contains: You plan}}, text: "1. Write\n2. Sign"}
      - {when: {system: {$contains: You review}}, text: ok}
      - {when: {last.text: {$contains: Give your answer}}, text: Done}
      - {when: {system: {$contains: You lead}}, text: '{"tasks": [{"to": "x", "task": "Go"}]}'}
      - {text: Noted.}
  reader:
    provider: rules
    rules:
      - {text: '{"nodes": [{"name": "Ada Lovelace", "type": "Person"}], "edges": []}'}
memory:
  graph: {model: reader}
redact:
  patterns: [card]
permissions:
  tools: {"notes.*": allow, book: allow}
  rules:
    - {tool: refund, when: {arguments.cents: {$gt: 1000}}, action: ask, review: {quorum: 2}}
http:
  allow: ["127.0.0.1:9"]
