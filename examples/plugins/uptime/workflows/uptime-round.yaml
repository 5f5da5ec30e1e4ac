description: Watches each of `urls`. Give it a schedule.
steps:
  - {plugin: uptime, action: watch, for_each: "${input.urls}", concurrency: 4, args: {url: "${item}"}}
