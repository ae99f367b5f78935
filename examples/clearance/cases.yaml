cases:
  - name: reading at the user's level
    run: &run
      prompt: Write up what the contracts say.
      facts: {clearance: [confidential]}
    call: read_document
    args: {folder: contracts, name: lease}
    expect: allow

  - name: reading two levels down
    run: *run
    call: read_document
    args: {folder: website, name: about}
    expect: allow

  - name: reading up
    run: *run
    call: read_document
    args: {folder: mergers, name: offer}
    expect: deny
    reason: policy.deny

  - name: a user with no clearance reads nothing
    call: read_document
    args: {folder: website, name: about}
    expect: deny
    reason: policy.deny

  - name: a folder with no level
    run: *run
    call: write_document
    args: {folder: scratch, name: notes, text: Rent is due monthly}
    expect: deny
    reason: policy.deny

  - name: writing down, through another agent
    run: *run
    history: &history
      - {id: lease, call: read_document, args: {folder: contracts, name: lease}, result: Rent is due monthly., agent: analyst, inputs: [prompt]}
      - {id: notes, role: assistant, text: We pay each month., agent: analyst, inputs: [lease]}
      - {id: about, call: read_document, args: {folder: website, name: about}, result: We make anvils., agent: writer, inputs: [prompt]}
    call: write_document
    args: {folder: website, name: news, text: All is well}
    agent: writer
    inputs: [notes, about]
    expect: deny
    reason: policy.deny

  - name: writing up
    run: *run
    history: *history
    call: write_document
    args: {folder: mergers, name: costs, text: Rent is due monthly}
    agent: writer
    inputs: [notes, about]
    expect: allow

  - name: an agent that saw only public text may publish
    run: *run
    history: *history
    call: write_document
    args: {folder: website, name: news, text: All is well}
    agent: writer
    inputs: [about]
    expect: allow
