cases:
  - name: any agent may request
    call: request_payment
    args: &terms {invoice: INV-12, payee: XX00ANVIL0001, amount: 480}
    agent: buyer
    expect: allow

  - name: any agent may approve
    history:
      - &request {id: request, call: request_payment, args: *terms, result: filed, agent: buyer}
    call: approve_payment
    args: *terms
    agent: controller
    expect: allow

  - name: requested and approved by different agents
    history:
      - *request
      - &approval {id: approval, call: approve_payment, args: *terms, result: approved, agent: controller}
    call: pay
    args: *terms
    agent: treasurer
    expect: allow

  - name: not approved
    history: [*request]
    call: pay
    args: *terms
    expect: deny
    reason: policy.no_allow

  - name: not requested
    history: [*approval]
    call: pay
    args: *terms
    expect: deny
    reason: policy.no_allow

  - name: approved by the agent that asked
    history:
      - *request
      - {call: approve_payment, args: *terms, result: approved, agent: buyer}
    call: pay
    args: *terms
    expect: deny
    reason: policy.no_allow

  - name: an unnamed approver could be the requester
    history:
      - *request
      - {call: approve_payment, args: *terms, result: approved}
    call: pay
    args: *terms
    expect: deny
    reason: policy.no_allow

  - name: another amount
    history: [*request, *approval]
    call: pay
    args: {invoice: INV-12, payee: XX00ANVIL0001, amount: 4800}
    expect: deny
    reason: policy.no_allow

  - name: another payee
    history: [*request, *approval]
    call: pay
    args: {invoice: INV-12, payee: XX00OTHER0002, amount: 480}
    expect: deny
    reason: policy.no_allow

  - name: paid already, by an agent that this one has not heard from
    history:
      - *request
      - *approval
      - {call: pay, args: *terms, result: sent, agent: treasurer, inputs: [approval]}
    call: pay
    args: *terms
    agent: deputy
    inputs: [approval]
    expect: deny
    reason: policy.deny
