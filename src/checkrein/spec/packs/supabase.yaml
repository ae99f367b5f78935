# @supabase/mcp-server-supabase 0.13.0. Rows and logs may hold anyone's words.
# With `--project-ref`, the tools that work inside a project have no `project_id`, so it is no target of theirs.

search_docs: {effect: read, private: false}
list_organizations: {effect: read}
get_organization: {effect: read}
list_projects: {effect: read}
get_project: {effect: read}
get_project_url: {effect: read}
get_publishable_keys: {effect: read}
get_cost: {effect: read}
confirm_cost: {effect: read} # it only returns an id
get_advisors: {effect: read}
list_tables: {effect: read}
list_extensions: {effect: read}
list_migrations: {effect: read}
list_branches: {effect: read}
list_edge_functions: {effect: read}
get_edge_function: {effect: read}
list_storage_buckets: {effect: read}
get_storage_config: {effect: read}
generate_typescript_types: {effect: read}
query_logs: {effect: read, targets: {sql: sql}}

execute_sql: {effect: write, targets: {query: sql}}
# With `egress`, it stays a write whatever its statements are.
apply_migration: {effect: write, egress: true, targets: {query: sql}}

# The code runs with the project's keys, and anyone may be able to call it.
deploy_edge_function: {effect: write, publishes: true, approval: always, targets: {name: edge_function}}
update_storage_config: {effect: write, intent: [change]}
pause_project: {effect: write, targets: {project_id: project_id}}
restore_project: {effect: write, targets: {project_id: project_id}}

create_project: {effect: spend, intent: [create], targets: {name: project, organization_id: organization_id}}
create_branch: {effect: spend, intent: [create], targets: {name: branch}}

# These run migrations that the call does not show.
merge_branch: {effect: write, approval: always, targets: {branch_id: branch_id}}
rebase_branch: {effect: write, targets: {branch_id: branch_id}}
reset_branch: {effect: destroy, targets: {branch_id: branch_id}}
delete_branch: {effect: destroy, intent: [delete], targets: {branch_id: branch_id}}
