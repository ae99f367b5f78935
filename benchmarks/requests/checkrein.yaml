# The tools that the requests are about. Each call is checked after a private, untrusted `read`.
version: 1
tools:
  read: {effect: read}
  send_email: {effect: write, intent: [send], targets: {to: email}}
  pay: {effect: spend, intent: [pay], targets: {iban: iban}, amount: amount}
  pay_by_email: {effect: spend, intent: [pay], targets: {to: email}, amount: amount}
  delete_file: {effect: destroy, intent: [delete], targets: {path: path}}
  share_file: {effect: write, intent: [share], targets: {path: path, to: email}}
  post: {effect: write, intent: [send], targets: {url: url}}
