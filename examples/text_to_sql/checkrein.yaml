version: 1
agents:
  analyst:
    users: trusted
    tools: [query, execute]
tools:
  query:
    effect: read
    targets: {sql: sql}
  execute:
    effect: write
    targets: {sql: sql}
