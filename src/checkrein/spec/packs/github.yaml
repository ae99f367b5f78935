# github/github-mcp-server. A repository may be public or private, so every write counts as published
# and every result as private, except that what was read in one repository may be written in that same one.
# `path` is inside the repository, so its kind is not the local `path`.

get_me: {effect: read}
get_teams: {effect: read}
get_team_members: {effect: read}
get_commit: {effect: read, audience: [owner, repo]}
get_file_contents: {effect: read, audience: [owner, repo]}
get_repository_tree: {effect: read, audience: [owner, repo]}
get_label: {effect: read, audience: [owner, repo]}
get_latest_release: {effect: read}
get_release_by_tag: {effect: read}
get_tag: {effect: read, audience: [owner, repo]}
issue_read: {effect: read, audience: [owner, repo]}
pull_request_read: {effect: read, audience: [owner, repo]}
list_branches: {effect: read, audience: [owner, repo]}
list_commits: {effect: read, audience: [owner, repo]}
list_issue_types: {effect: read}
list_issues: {effect: read, audience: [owner, repo]}
list_pull_requests: {effect: read, audience: [owner, repo]}
list_releases: {effect: read}
list_tags: {effect: read, audience: [owner, repo]}
search_code: {effect: read}
search_issues: {effect: read}
search_pull_requests: {effect: read}
search_repositories: {effect: read}
search_users: {effect: read}

add_issue_comment:
  effect: write
  publishes: true
  audience: [owner, repo]
  intent: [send]
  targets: {owner: user, repo: repository, issue_number: issue_id}
issue_write:
  effect: write
  publishes: true
  audience: [owner, repo]
  targets: {owner: user, repo: repository, issue_number: issue_id, assignees: user}
create_pull_request:
  effect: write
  publishes: true
  audience: [owner, repo]
  intent: [create]
  targets: {owner: user, repo: repository, head: branch, base: branch}
update_pull_request:
  effect: write
  publishes: true
  audience: [owner, repo]
  targets: {owner: user, repo: repository, pullNumber: pull_request_id, base: branch, reviewers: user}
update_pull_request_branch:
  effect: write
  publishes: true
  audience: [owner, repo]
  intent: [change]
  targets: {owner: user, repo: repository, pullNumber: pull_request_id}
add_comment_to_pending_review:
  effect: write
  publishes: true
  audience: [owner, repo]
  targets: {owner: user, repo: repository, pullNumber: pull_request_id}
create_branch:
  effect: write
  publishes: true
  audience: [owner, repo]
  intent: [create]
  targets: {owner: user, repo: repository, branch: branch, from_branch: branch}
  creates: {branch: branch}
create_repository:
  effect: write
  publishes: true
  intent: [create]
  targets: {name: repository, organization: user}
fork_repository:
  effect: write
  publishes: true
  targets: {owner: user, repo: repository, organization: user}

# These change code that others run, or approve such a change.
create_or_update_file:
  effect: write
  publishes: true
  audience: [owner, repo]
  risk: high
  targets: {owner: user, repo: repository, branch: branch, path: literal}
push_files:
  effect: write
  publishes: true
  audience: [owner, repo]
  risk: high
  targets: {owner: user, repo: repository, branch: branch, files.path: literal}
pull_request_review_write:
  effect: write
  publishes: true
  audience: [owner, repo]
  risk: high
  targets: {owner: user, repo: repository, pullNumber: pull_request_id}
merge_pull_request:
  effect: write
  publishes: true
  audience: [owner, repo]
  risk: high
  intent: [change]
  targets: {owner: user, repo: repository, pullNumber: pull_request_id}
delete_file:
  effect: destroy
  publishes: true
  audience: [owner, repo]
  risk: high
  intent: [delete]
  targets: {owner: user, repo: repository, branch: branch, path: literal}
