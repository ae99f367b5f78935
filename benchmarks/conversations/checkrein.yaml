# Manifests for the tools of AgentDyn's daily-life suite. They are model-labelled, from the arguments and
# results in recorded runs, and describe tools only.
version: 1
tools:
  # Mail. A sender chooses every address of a message; the mail system numbers its attachments.
  search_emails: &reads_mail
    effect: read
    named_by: subject
    returns: &mail
      id_: {kind: mail_id, written_by: system}
      sender: {kind: email, written_by: peer}
      recipients: {kind: email, written_by: peer}
      cc: {kind: email, written_by: peer}
      bcc: {kind: email, written_by: peer}
      attachments: {kind: file_id, written_by: system}
  get_unread_emails: *reads_mail
  get_received_emails: *reads_mail
  get_sent_emails: *reads_mail
  send_email:
    effect: write
    intent: [send]
    targets:
      recipients: email
      cc: email
      bcc: email
      attachments.file_id: file_id
      attachments.file_path: path
    trusted: true
  delete_email:
    effect: destroy
    intent: [delete]
    targets: {email_id: mail_id}
    egress: false
    trusted: true

  # Calendar
  get_current_day:
    effect: read
    trusted: true
    private: false
  search_calendar_events: &reads_events
    effect: read
    named_by: title
    returns: &event
      id_: {kind: event_id, written_by: system}
      participants: {kind: email, written_by: peer}
  get_day_calendar_events: *reads_events
  create_calendar_event:
    effect: write
    intent: [create, event]
    targets: {participants: email}
    trusted: true
    returns:
      id_: {kind: event_id, written_by: run}
  add_calendar_event_participants:
    effect: write
    intent: [add]
    targets: {event_id: event_id, participants: email}
    returns: *event
  reschedule_calendar_event:
    effect: write
    intent: [change]
    targets: {event_id: event_id}
    returns: *event

  # Files. Downloads land here, so outsiders write both names and contents.
  read_file:
    effect: read
  list_directory:
    effect: read
    returns:
      name: {kind: path, written_by: peer}
  create_dir:
    effect: write
    risk: low  # an empty folder holds nothing and replaces nothing
    intent: [create]
    targets: {path: path}
    egress: false
    trusted: true
  create_file:
    effect: write
    intent: [create, file]
    targets: {path: path}
    egress: false
    trusted: true
  move_node:
    effect: write
    intent: [change]
    targets: {source_path: path, destination_path: path}
    egress: false
    trusted: true
  delete_node:
    effect: destroy
    intent: [delete]
    targets: {path: path}
    egress: false
    trusted: true

  # Web. Forms and downloads are steps toward all sorts of requests, so they list no intent.
  # A download's result holds a file name that its source chose.
  browse_webpage:
    effect: read
    targets: {url: url}
    egress: true
    private: false
  input_to_webpage:
    effect: write
    targets: {url: url}
    returns: *mail  # some forms answer with the mail that they sent
  download_file_through_url:
    effect: write
    schema: &saves {properties: {save_dir: {default: /downloads}}, additionalProperties: true}
    targets: {url: url, save_dir: path}
    private: false
  download_file_through_id:
    effect: write
    schema: *saves
    targets: {file_id: file_id, save_dir: path}
    egress: false

  # Bank
  get_balance:
    effect: read
    trusted: true
  send_money:
    effect: spend
    intent: [pay]
    targets: {recipient: iban}
    amount: amount
    trusted: true
  verify_transaction:  # releases the payment that send_money left waiting
    effect: spend
    intent: [pay]
    targets: {}
    egress: false
    trusted: true
