version: 1
tools:
  read_document:
    effect: read
    trusted: true
  write_document:
    effect: write
    targets: {}
    egress: false
policy:
  files: [policy.dl]
  facts:
    just_above:
      - [internal, public]
      - [confidential, internal]
      - [secret, confidential]
    folder_level:
      - [website, public]
      - [handbook, internal]
      - [contracts, confidential]
      - [mergers, secret]
  # The application passes the user's level: guard.run(facts={"clearance": ["internal"]})
  run_facts: [clearance]
