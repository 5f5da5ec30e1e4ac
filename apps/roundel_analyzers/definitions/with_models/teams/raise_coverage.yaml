name: raise_coverage
description: >-
  Has a model write tests for a Python repository's uncovered lines, and keeps them only if they pass and raise
  coverage. The input is its folder, by default ".".
strategy: sequential
members:
  - id: repository
    tool: find_repository
    args: {input: "${input}", for_new_tests: true}
  - id: coverage
    tool: analyze_coverage
    args: {path: "${steps.repository.output.path}"}
  - id: write
    agent: coverage_test_writer
    input: {repository: "${steps.repository.output.path}", coverage: "${steps.coverage.output}"}
  - id: check  # Whatever the writer says of its own trials.
    tool: try_new_tests
    args:
      path: "${steps.repository.output.path}"
      file: "${steps.write.output.file}"
      content: "${steps.write.output.content}"
  - id: keep
    tool: write_file
    args:
      path: "${steps.repository.output.path}/${steps.write.output.file}"
      content: "${steps.write.output.content}"
