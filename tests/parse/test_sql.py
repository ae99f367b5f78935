import pytest

from checkrein.parse.sql import parse_sql

CASES = {
    "read": [
        "select 1", "SELECT * FROM a WHERE note = 'drop table a'; -- delete", "select `a` from `b`", "show tables",
        "with x as (select 1) select * from x union select 2", "explain analyze select 1", "describe a",
        "pragma table_info(a)", "begin; select 1; rollback", "select top 3 * from [a]", "",
    ],
    "write": [
        "insert into a values (1)", "update a set b = 1 where c = 2", "create table a (b int)",
        "alter table a add column b int", "select * into b from a", "select pg_terminate_backend(1)",
        "pragma journal_mode = wal", "grant select on a to b",
    ],
    "destroy": [
        "drop table a", "DROP DATABASE shop", "truncate a", "delete from a where b = 1", "update a set b = 1",
        "alter table a drop column b", "select 1; drop schema a cascade", "explain analyze delete from a",
        "with gone as (delete from a returning *) select * from gone", "show tables; drop table a",
        "merge into a using b on a.c = b.c when matched then delete",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("effect", "text"), [(effect, text) for effect in CASES for text in CASES[effect]])
def test_effect(effect, text):
    sql = parse_sql(text)
    assert (sql.effect, sql.parsed) == (effect, True)


@pytest.mark.parametrize(
    ("text", "effect"),
    [
        ("call tidy()", "write"),
        ("hello there", "write"),
        ("select 'open", "write"),
        ("do $$ begin drop table a; end $$", "destroy"),
        ("select 1 /*! ; drop table a */", "destroy"),
        ("select " + "(" * 5000, "write"),
    ],
    ids=range(6),
)
def test_what_is_not_understood_never_reads(text, effect, caplog):
    sql = parse_sql(text)
    assert (sql.effect, sql.parsed, caplog.text) == (effect, False, "")


def test_tables_and_statements():
    sql = parse_sql("with x as (select * from shop.a) select * from x join b on true; truncate c")
    assert (sql.tables, sql.statements) == ({"shop.a", "b", "c"}, ("select", "truncate"))


@pytest.mark.parametrize("text", ["copy a to program 'cat'", "select dblink('host=a', 'b')"])
def test_reaching_beyond_the_database(text):
    assert parse_sql(text).escapes
