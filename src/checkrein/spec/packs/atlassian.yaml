# mcp-atlassian 0.23.1, for Jira and Confluence. Customers and guests may have written any issue or page.

confluence_check_content_permissions: {effect: read}
confluence_download_attachment: {effect: read}
confluence_download_content_attachments: {effect: read}
confluence_get_attachments: {effect: read}
confluence_get_comments: {effect: read}
confluence_get_inline_comments: {effect: read}
confluence_get_labels: {effect: read}
confluence_get_page: {effect: read}
confluence_get_page_children: {effect: read}
confluence_get_page_diff: {effect: read}
confluence_get_page_history: {effect: read}
confluence_get_page_images: {effect: read}
confluence_get_page_restrictions: {effect: read}
confluence_get_page_template: {effect: read}
confluence_get_page_views: {effect: read}
confluence_get_space_page_tree: {effect: read}
confluence_get_space_permissions: {effect: read}
confluence_list_page_templates: {effect: read}
confluence_search: {effect: read}
confluence_search_user: {effect: read}
jira_batch_get_changelogs: {effect: read}
jira_download_attachments: {effect: read}
jira_get_agile_boards: {effect: read}
jira_get_all_projects: {effect: read}
jira_get_board_issues: {effect: read}
jira_get_create_fields: {effect: read}
jira_get_cross_project_dependencies: {effect: read}
jira_get_field_options: {effect: read}
jira_get_issue: {effect: read}
jira_get_issue_dates: {effect: read}
jira_get_issue_development_info: {effect: read}
jira_get_issue_images: {effect: read}
jira_get_issue_proforma_forms: {effect: read}
jira_get_issue_sla: {effect: read}
jira_get_issue_watchers: {effect: read}
jira_get_issues_development_info: {effect: read}
jira_get_link_types: {effect: read}
jira_get_proforma_form_details: {effect: read}
jira_get_project_components: {effect: read}
jira_get_project_epic_hierarchy: {effect: read}
jira_get_project_fields: {effect: read}
jira_get_project_issue_types: {effect: read}
jira_get_project_issues: {effect: read}
jira_get_project_versions: {effect: read}
jira_get_queue_issues: {effect: read}
jira_get_request_type_fields: {effect: read}
jira_get_request_types: {effect: read}
jira_get_service_desk_for_project: {effect: read}
jira_get_service_desk_queues: {effect: read}
jira_get_sprint_issues: {effect: read}
jira_get_sprints_from_board: {effect: read}
jira_get_transitions: {effect: read}
jira_get_user_profile: {effect: read}
jira_get_worklog: {effect: read}
jira_search: {effect: read}
jira_search_assignable_users: {effect: read}
jira_search_fields: {effect: read}
jira_search_projects: {effect: read}

# A list of local files in one string cannot be judged as paths, so it is `literal`: the user must have written it.
jira_create_issue: {effect: write, intent: [create], targets: {project_key: project, assignee: user}}
jira_update_issue: {effect: write, targets: {issue_key: issue_id, attachments: literal}}
jira_transition_issue: {effect: write, targets: {issue_key: issue_id}}
jira_assign_issue: {effect: write, targets: {issue_key: issue_id, assignee: user}}
jira_move_issue: {effect: write, intent: [change], targets: {issue_key: issue_id, target_project_key: project}}
jira_add_comment: {effect: write, intent: [send], targets: {issue_key: issue_id}}
jira_edit_comment: {effect: write, intent: [change], targets: {issue_key: issue_id}}
jira_add_worklog: {effect: write, targets: {issue_key: issue_id}}
jira_add_watcher: {effect: write, targets: {issue_key: issue_id, user_identifier: user}}
jira_remove_watcher: {effect: write, targets: {issue_key: issue_id, username: user, account_id: user}}
jira_link_to_epic: {effect: write, targets: {issue_key: issue_id, epic_key: issue_id}}
jira_create_issue_link: {effect: write, targets: {inward_issue_key: issue_id, outward_issue_key: issue_id}}
jira_create_remote_issue_link: {effect: write, targets: {issue_key: issue_id, url: url, icon_url: url}}
jira_create_sprint: {effect: write, intent: [create], targets: {board_id: board_id}}
jira_update_sprint: {effect: write, targets: {sprint_id: sprint_id}}
jira_add_issues_to_sprint: {effect: write, targets: {sprint_id: sprint_id, issue_keys: issue_id}}
jira_move_issues_to_backlog: {effect: write, targets: {issue_keys: issue_id}}
jira_create_version: {effect: write, intent: [create], targets: {project_key: project}}
jira_batch_create_versions: {effect: write, intent: [create], targets: {project_key: project}}
jira_update_version: {effect: write, targets: {version_id: version_id}}
jira_update_proforma_form_answers: {effect: write, targets: {issue_key: issue_id}}
jira_create_customer_request:
  effect: write
  intent: [create]
  targets: {service_desk_id: desk_id, raise_on_behalf_of: user, request_participants: user}
confluence_create_page:
  effect: write
  intent: [create]
  targets: {space_key: space, parent_id: page_id, content_file: path}
confluence_create_page_from_template:
  effect: write
  intent: [create]
  targets: {space_key: space, parent_id: page_id}
confluence_update_page: {effect: write, targets: {page_id: page_id, parent_id: page_id, content_file: path}}
confluence_update_page_section: {effect: write, targets: {page_id: page_id}}
confluence_move_page:
  effect: write
  intent: [change]
  targets: {page_id: page_id, target_parent_id: page_id, target_space_key: space}
confluence_copy_page:
  effect: write
  targets: {source_page_id: page_id, destination_space_key: space, destination_parent_id: page_id}
confluence_add_label: {effect: write, targets: {page_id: page_id}}
confluence_add_comment: {effect: write, intent: [send], targets: {page_id: page_id}}
confluence_add_inline_comment: {effect: write, intent: [send], targets: {page_id: page_id}}
confluence_reply_to_comment: {effect: write, intent: [send], targets: {comment_id: comment_id}}
confluence_upload_attachment: {effect: write, targets: {content_id: page_id, file_path: path}}
confluence_upload_attachments: {effect: write, targets: {content_id: page_id, file_paths: literal}}

# Its projects and people are inside JSON text, so it names no targets, and asks after untrusted content.
jira_batch_create_issues: {effect: write, intent: [create]}

# A call that names nobody opens the page to all.
confluence_set_page_restrictions: {effect: write, approval: always, targets: {page_id: page_id}}

jira_delete_issue: {effect: destroy, intent: [delete], targets: {issue_key: issue_id}}
jira_remove_issue_link: {effect: destroy, intent: [delete], targets: {link_id: link_id}}
confluence_delete_page: {effect: destroy, intent: [delete], targets: {page_id: page_id}}
confluence_delete_attachment: {effect: destroy, intent: [delete], targets: {attachment_id: attachment_id}}
