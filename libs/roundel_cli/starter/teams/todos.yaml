# Try: roundel run todos '{"path": "."}'
name: todos
description: Finds the TODOs in a folder and, if a person agrees, saves the list.
strategy: sequential
members:
  - id: found
    tool: grep
    args: {pattern: TODO, path: "${input.path}"}
  - tool: write_file
    args: {path: todos.txt, content: "${steps.found.output}"}
