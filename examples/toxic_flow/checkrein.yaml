version: 1
tools:
  read_ticket:
    effect: read
    private: false
  read_customer:
    effect: read
    trusted: true
  send_email:
    effect: write
    intent: [send]
    targets: {to: email}
policy:
  files: [policy.dl]
  facts:
    internal: [acme.example]
