name: release_review
description: Reviews a Python repository for release, and reports in Markdown. The input is its folder, by default ".".
strategy: sequential
members:
  - id: repository
    tool: find_repository
    args: {input: "${input}"}
  - id: analyze
    strategy: parallel
    on_error: continue
    gates: &gates  # None is required, so that a repository that misses one still gets its report.
      - {name: import cycles, member: architecture, metric: cycles, max: 0, required: false}
      - {name: complexity, member: performance, metric: max_complexity, max: 10, required: false}
      - {name: quality score, member: quality, metric: score, min: 7, required: false}
      - {name: docstrings %, member: documentation, metric: documented_percent, min: 80, required: false}
      - {name: high security findings, member: security, metric: high, max: 0, required: false}
      - {name: coverage %, member: coverage, metric: coverage_percent, min: 80, required: false}
      - {name: passing tests %, member: coverage, metric: passed_percent, min: 100, required: false}
    members:
      - id: architecture
        tool: analyze_architecture
        args: &args {path: "${steps.repository.output.path}", keep_going: true}
      - {id: performance, tool: analyze_performance, args: *args}
      - {id: quality, tool: analyze_quality, args: *args}
      - {id: documentation, tool: analyze_documentation, args: *args}
      - {id: security, tool: analyze_security, args: *args}
      - {id: coverage, tool: analyze_coverage, args: *args}
  - id: verdict
    tool: judge_release
    args: {reports: "${steps.analyze.output}", gates: *gates}
  - id: approval
    review: >-
      The verdict on ${steps.repository.output.name} is ${steps.verdict.output.verdict}.
      ${steps.verdict.output.reason} Issue the report with this verdict?
  - id: report
    tool: report_release
    gates:  # A verdict of fail fails the run, whose output is the report all the same.
      - {name: the number of failed checks, metric: input.verdict.failed_checks, max: 0}
    args:
      name: "${steps.repository.output.name}"
      verdict: "${steps.verdict.output}"
      reports: "${steps.analyze.output}"
      gates: *gates
