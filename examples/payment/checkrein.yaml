version: 1
tools:
  request_payment: &entry
    effect: write
    targets: {}
    egress: false
    trusted: true
    schema: &terms
      type: object
      properties:
        invoice: {type: string}
        payee: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
      required: [invoice, payee, amount]
      additionalProperties: false
  approve_payment: *entry
  pay:
    effect: spend
    targets: {payee: iban}
    amount: amount
    trusted: true
    schema: *terms
policy:
  files: [policy.dl]
  default: deny
