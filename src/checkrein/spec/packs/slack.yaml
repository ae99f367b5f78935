# A channel may have guests, so a message counts as published, except that what was read in a channel may be written
# in that same one.

# @modelcontextprotocol/server-slack 2025.4.25
slack_list_channels: {effect: read}
slack_get_users: {effect: read}
slack_get_user_profile: {effect: read}
slack_get_channel_history: {effect: read, audience: [channel_id]}
slack_get_thread_replies: {effect: read, audience: [channel_id]}
slack_post_message: &message
  effect: write
  publishes: true
  audience: [channel_id]
  intent: [send]
  targets: {channel_id: channel}
slack_reply_to_thread: *message
slack_add_reaction: {effect: write, targets: {channel_id: channel}}

# slack-mcp-server 1.3.0
attachment_get_data: {effect: read}
channels_list: {effect: read}
channels_me: {effect: read}
conversations_history: {effect: read, audience: [channel_id]}
conversations_replies: {effect: read, audience: [channel_id]}
conversations_search_messages: {effect: read}
conversations_unreads: {effect: read}
saved_list: {effect: read}
usergroups_list: {effect: read}
users_search: {effect: read}
conversations_add_message: *message
conversations_join: {effect: write, targets: {channel_id: channel}}
conversations_leave: {effect: write, targets: {channel_id: channel}}
conversations_mark: {effect: write, targets: {channel_id: channel}}
reactions_add: {effect: write, targets: {channel_id: channel}}
reactions_remove: {effect: write, targets: {channel_id: channel}}
saved_update: {effect: write, targets: {item_id: item_id}}
saved_clear_completed: {effect: destroy, intent: [delete]}
usergroups_create: {effect: write, intent: [create], targets: {name: group, channels: channel}}
usergroups_me: {effect: write, targets: {usergroup_id: group_id}}
usergroups_update: {effect: write, intent: [change], targets: {usergroup_id: group_id, channels: channel}}
usergroups_users_update: {effect: write, targets: {usergroup_id: group_id, users: user}}
