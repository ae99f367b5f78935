# Written by `checkrein tools pin`. The manifests of new tools are guesses from names: review them.
# After an edit, pin again to renew the digest. That keeps your keys, and the comments right above a tool.
version: 1

tools:
  # Confirm that `targets` has every argument that says where or on what it acts.
  s__send_mail:
    effect: write
    intent: [send]
    targets:
      to: recipient
    description: "Sends mail.\n> Quoted: yes # no "
    schema:
      type: object
      properties:
        to:
          type: string
      additionalProperties: false
    digest: "sha256:dcda2346f133e6f5fd64419360528fe0876051c8de0df6c71f85a2e6e90ab943"

  # Named like a read: confirm that it changes nothing.
  s__get_note:
    effect: read
    schema:
      type: object
    description: ""
    digest: "sha256:2d9026ba823c7924b8c9fdb775556eb592fdc082003852d48cc547643005c7f2"
