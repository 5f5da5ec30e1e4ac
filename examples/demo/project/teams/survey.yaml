name: survey
description: Surveys a folder, and saves a report once a person agrees.
strategy: sequential
members:
  - id: look
    strategy: parallel
    members:
      - id: files
        tool: glob
        args: {pattern: "**/*", limit: 20000}
      - id: markers
        tool: grep
        args: {pattern: '(#|//|--|<!--|/\*)\s*(TODO|FIXME|XXX|HACK)\b', limit: 15}
  - id: sizes
    tool: measure
    args: {files: "${steps.look.output.files}"}
  - id: draft
    tool: draft_report
    args: {folder: "${input.folder}", sizes: "${steps.sizes.output}", markers: "${steps.look.output.markers}"}
  - id: save
    tool: save_report  # A write, so it asks first.
    args: {path: "${input.report}", report: "${steps.draft.output}"}
