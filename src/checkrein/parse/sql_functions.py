"""What is known of a SQL function by its name."""

import re

# These reach the server's files, its programs or another host, or change the server.
ESCAPING = re.compile(
    r"pg_(?:terminate|cancel|reload|read|write|ls|file|stat_file|drop|create|promote|switch|notify|logical)\w*"
    r"|lo_\w+|dblink\w*|setval|nextval|set_config|load_\w+|edit|sys_\w+|fsdir|zipfile|fts3_tokenizer|eval"
    r"|(?:read|write)_?(?:file|csv|json|ndjson|parquet|text|blob|xlsx)\w*|\w+_scan|sniff_csv|getenv|file|executable"
    r"|xp_\w+|open(?:rowset|query|datasource)|http\w*|url|s3|remote\w*|(?:query|table|schema|database)_to_xml\w*"
    r"|ts_stat|ts_rewrite|query|query_table|system\$\w+",
    re.I,
)
# These hold a lock or a connection, or change the database's own state.
CHANGING = re.compile(
    r"(?:pg_)?sleep\w*|benchmark|(?:get|release)_(?:all_)?locks?|pg_(?:try_)?advisory\w+|pg_stat_\w*reset\w*"
    r"|next_value_for|pragma_optimize",
    re.I,
)
# Built-in functions that only compute, beside those that sqlglot knows.
COMPUTING = re.compile(
    r"julianday|strftime|datetime|unixepoch|timediff|total|printf|quote|likel\w+|unlikely|zeroblob|randomblob|changes"
    r"|last_insert_(?:row)?id|sqlite_version|pragma_(?:table|index|foreign_key|database)_\w+|bm25|highlight|snippet"
    r"|jsonb?_(?:each|tree|array|object|group|agg|build|extract|typeof|type|valid|quote|path|pretty|strip|set|insert"
    r"|replace|remove|patch|contains|length|unquote|value|query|search|to_record|populate)\w*"
    r"|(?:row|array)_to_json|to_jsonb?|array_(?:upper|lower|dims|ndims|positions|replace)|cardinality|every"
    r"|regexp_\w+|generate_subscripts|age|now|(?:clock|statement|transaction)_timestamp|make_\w*(?:date|time\w*)"
    r"|justify_\w+|isfinite|timezone|date_part|num_(?:non)?nulls|octet_length|quote_(?:ident|literal|nullable)"
    r"|(?:plain|phrase|websearch_)?to_ts(?:query|vector)|ts_(?:rank\w*|headline)|similarity|unaccent|gcd|lcm|scale"
    r"|pg_(?:typeof|size_pretty|\w+_size|get_\w+def)|(?:obj|col)_description|format_type|current_schemas"
    r"|cur(?:date|time)|sysdate|(?:add|sub)(?:date|time)|(?:day|month)name|weekday|yearweek|period_(?:add|diff)"
    r"|time_(?:format|to_sec)|sec_to_time|(?:from|to)_days|unix_timestamp|make(?:date|time)|field|find_in_set|mid"
    r"|strcmp|std|conv|oct|bin|ord|isnull|isnumeric|isdate|choose|patindex|datalength|str|get(?:utc)?date|stdevp?"
    r"|varp?|datepart|date|time|log1p|st_(?:distance\w*|area|length|contains|within|dwithin|intersects|astext|x|y)",
    re.I,
)
# PostgreSQL reads `a.f` as `f(a)`. Other names there are far more likely to be columns.
AS_FIELD = re.compile(r"pg_\w+|lo_(?:unlink|import|get|create?)|dblink\w*|nextval|ts_stat", re.I)
