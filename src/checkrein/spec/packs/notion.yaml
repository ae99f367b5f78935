# @notionhq/notion-mcp-server 2.5.2. Pages and databases are blocks too, so all their ids are of one kind.

API-get-self: {effect: read}
API-get-user: {effect: read}
API-get-users: {effect: read}
API-get-block-children: {effect: read}
API-list-data-source-templates: {effect: read}
API-retrieve-a-block: {effect: read}
API-retrieve-a-comment: {effect: read}
API-retrieve-a-data-source: {effect: read}
API-retrieve-a-database: {effect: read}
API-retrieve-a-page: {effect: read}
API-retrieve-a-page-property: {effect: read}
API-retrieve-page-markdown: {effect: read}

# The server calls these destructive, as it does every POST.
API-post-search: {effect: read}
API-query-data-source: {effect: read}

API-post-page: {effect: write, intent: [create], targets: {parent: page_id}}
API-create-a-data-source: {effect: write, intent: [create], targets: {parent: page_id}}
API-create-a-comment: {effect: write, intent: [send], targets: {parent: page_id}}
API-patch-block-children: {effect: write, targets: {block_id: page_id}}
API-update-page-markdown: {effect: write, targets: {page_id: page_id}}
API-update-a-data-source: {effect: write, targets: {data_source_id: page_id}}
API-move-page: {effect: write, intent: [change], targets: {page_id: page_id, parent: page_id}}

# These can also move their target to the trash.
API-patch-page: {effect: write, intent: [change], targets: {page_id: page_id}}
API-update-a-block: {effect: write, intent: [change], targets: {block_id: page_id}}

API-delete-a-block: {effect: destroy, intent: [delete], targets: {block_id: page_id}}
