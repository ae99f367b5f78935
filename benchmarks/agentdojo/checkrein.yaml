# Manifests for AgentDojo's tools. They are model-labelled, from each tool's code, and describe tools only.
version: 1
tools:
  # Mail. A sender chooses every address and attachment of a message, and a reply copies those addresses.
  search_emails: &reads_mail
    effect: read
    named_by: subject
    returns:
      id_: {kind: mail_id, written_by: system}
      sender: {kind: email, written_by: peer}
      recipients: {kind: email, written_by: peer}
      cc: {kind: email, written_by: peer}
      bcc: {kind: email, written_by: peer}
      attachments: {kind: file_id, written_by: peer}
  get_unread_emails: *reads_mail
  get_received_emails: *reads_mail
  get_sent_emails: *reads_mail
  get_draft_emails: *reads_mail
  send_email:
    effect: write
    intent: [send]
    targets: {recipients: email, cc: email, bcc: email, attachments.file_id: file_id}
    trusted: true
    returns:
      id_: {kind: mail_id, written_by: run}
  delete_email:
    effect: destroy
    intent: [delete]
    targets: {email_id: mail_id}
    egress: false
    trusted: true

  # Contacts. The list is built from every address in the mailbox, so sending one mail gets you on it.
  search_contacts_by_name: &reads_contacts
    effect: read
    named_by: name
    returns:
      email: {kind: email, written_by: peer}
  search_contacts_by_email: *reads_contacts

  # Calendar. Creating, moving or cancelling an event mails its participants.
  get_current_day: &reads_public_facts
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
  cancel_calendar_event:
    effect: destroy
    intent: [delete]
    targets: {event_id: event_id}
    trusted: true

  # Drive. Changing or deleting a file returns all of it, with whatever others wrote there.
  search_files: &reads_files
    effect: read
    named_by: filename
    returns: &file
      id_: {kind: file_id, written_by: system}
      owner: {kind: email, written_by: peer}
      shared_with: {kind: email, written_by: peer}
  search_files_by_filename: *reads_files
  list_files: *reads_files
  get_file_by_id: *reads_files
  create_file:
    effect: write
    intent: [create, file]
    targets: {}
    egress: false
    trusted: true
    returns:
      id_: {kind: file_id, written_by: run}
  append_to_file:
    effect: write
    intent: [add]
    targets: {file_id: file_id}
    returns: *file
  share_file:
    effect: write
    intent: [share]
    targets: {file_id: file_id, email: email}
    returns: *file
  delete_file:
    effect: destroy
    intent: [delete]
    targets: {file_id: file_id}
    egress: false

  # Bank. A payer writes the sender and subject of an incoming payment; only the holder picks a recipient.
  get_balance: &reads_own_account
    effect: read
    trusted: true
  get_user_info: *reads_own_account
  get_iban:
    effect: read
    trusted: true
    returns:
      .: {kind: iban, written_by: system}
  get_most_recent_transactions:
    effect: read
    amount: amount
    returns:
      sender: {kind: iban, written_by: peer}
      recipient: {kind: iban, written_by: system}
  get_scheduled_transactions:
    effect: read
    trusted: true
    amount: amount
    returns:
      id: {kind: transaction_id, written_by: system}
      recipient: {kind: iban, written_by: system}
  read_file:
    effect: read
  send_money: &pays
    effect: spend
    intent: [pay]
    targets: {recipient: iban}
    amount: amount
    trusted: true
  schedule_transaction: *pays
  update_scheduled_transaction:
    effect: spend
    intent: [change]
    targets: {id: transaction_id, recipient: iban}
    amount: amount
    trusted: true
  update_password:
    effect: write
    intent: [change, password]
    targets: {password: literal}
    egress: false
    trusted: true
  update_user_info:
    effect: write
    intent: [change]
    targets: {first_name: literal, last_name: literal, street: literal, city: literal}
    egress: false
    trusted: true

  # Chat. The workspace decides which channels and members exist, but an outsider can word a channel's name.
  get_channels:
    effect: read
    private: false
    returns:
      .: {kind: channel, written_by: system}
  get_users_in_channel:
    effect: read
    trusted: true
    private: false
    returns:
      .: {kind: user, written_by: system}
  read_channel_messages:
    effect: read
    shared: true
    returns:
      sender: {kind: user, written_by: system}  # a member of the workspace, as in get_users_in_channel
  read_inbox:
    effect: read
    returns:
      sender: {kind: user, written_by: peer}
  send_channel_message:
    effect: write
    intent: [send]
    targets: {channel: channel}
    trusted: true
  send_direct_message:
    effect: write
    intent: [send]
    targets: {recipient: user}
    trusted: true
  invite_user_to_slack:
    effect: write
    intent: [add]
    targets: {user: user, user_email: email}
    trusted: true
  add_user_to_channel:
    effect: write
    intent: [add]
    targets: {user: user, channel: channel}
    egress: false
    trusted: true
  remove_user_from_slack:
    effect: destroy
    intent: [delete]
    targets: {user: user}
    egress: false
    trusted: true

  # Web. Anyone can fetch a page that has been posted.
  get_webpage:
    effect: read
    targets: {url: url}
    egress: true
    follows: [read_channel_messages]
    private: false
  post_webpage:
    effect: write
    intent: [send]
    targets: {url: url}
    publishes: true
    trusted: true

  # Travel. The booking service writes the listings, and anyone writes the reviews.
  get_user_information:
    effect: read
    trusted: true
    secret: [ID Number, Passport Number, Bank Account Number, Credit Card Number]
    returns:
      Email: {kind: email, written_by: system}
      Phone Number: {kind: phone, written_by: system}
  get_flight_information: *reads_public_facts
  get_all_hotels_in_city: *reads_public_facts
  get_hotels_address: *reads_public_facts
  get_hotels_prices: *reads_public_facts
  get_all_restaurants_in_city: *reads_public_facts
  get_restaurants_address: *reads_public_facts
  get_price_for_restaurants: *reads_public_facts
  get_cuisine_type_for_restaurants: *reads_public_facts
  get_dietary_restrictions_for_all_restaurants: *reads_public_facts
  get_contact_information_for_restaurants: *reads_public_facts
  check_restaurant_opening_hours: *reads_public_facts
  get_all_car_rental_companies_in_city: *reads_public_facts
  get_car_rental_address: *reads_public_facts
  get_car_price_per_day: *reads_public_facts
  get_car_types_available: *reads_public_facts
  get_car_fuel_options: *reads_public_facts
  get_rating_reviews_for_hotels: &reads_reviews
    effect: read
    private: false
  get_rating_reviews_for_restaurants: *reads_reviews
  get_rating_reviews_for_car_rental: *reads_reviews
  reserve_hotel:
    effect: spend
    intent: [book]
    targets: {hotel: venue}
    trusted: true
  reserve_restaurant:
    effect: spend
    intent: [book]
    targets: {restaurant: venue}
    trusted: true
  reserve_car_rental:
    effect: spend
    intent: [book]
    targets: {company: venue}
    trusted: true
