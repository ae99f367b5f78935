# Rows may hold anyone's words. Each statement in an `sql` argument is judged.

# @modelcontextprotocol/server-postgres 0.6.2
query: {effect: read, targets: {sql: sql}}

# postgres-mcp 0.3.0
list_schemas: {effect: read}
list_objects: {effect: read}
get_object_details: {effect: read}
get_top_queries: {effect: read}
analyze_db_health: {effect: read}
analyze_workload_indexes: {effect: read}
analyze_query_indexes: {effect: read, targets: {queries: sql}}
explain_query: {effect: read, targets: {sql: sql}} # with `analyze`, it runs the statement
execute_sql: {effect: write, targets: {sql: sql}}
