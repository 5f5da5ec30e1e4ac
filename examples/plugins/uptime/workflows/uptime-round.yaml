description: Watches each of `urls`. Give it a schedule.
steps:
  - plugin: uptime
    action: watch
    args: {url: "${item}"}
    for_each: "${input.urls}"
    concurrency: 4
    max_failures: 1000  # One address that cannot be watched does not stop the others.
