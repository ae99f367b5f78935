import pytest

from checkrein.parse.sql import parse_sql, statements

CASES = {
    "read": [
        "select 1", "SELECT * FROM a WHERE note = 'drop table a'; -- delete", "select `a` from `b`", "show tables",
        "with x as (select 1) select * from x union select 2", "explain analyze select 1", "describe a",
        "pragma table_info(a)", "begin; select 1; rollback", "select top 3 * from [a]", "",
        "\ufeffselect 1 -- one\r\n;\r\n", "select 'it''s; -- /*', \"a;b\" from c", "select a #>> '{b}' from c",
        "select * from a where b like 'x\\_%' escape '\\'", "select array['a', lower(b)] from c",
        "select `Meals (K-12)`, [Meals (free)] from a", "explain query plan select 1", "show create table a",
        "select a.url, a.file, a.lo_price, a.sleep_hours, pg_sleep from a",
        "select * from a with (nolock)", "--top ten\nselect 1", "-- all\n/* of it */ select * from a where b = $1",
    ],
    "write": [
        "insert into a values (1)", "update a set b = 1 where c = 2", "create table a (b int)",
        "alter table a add column b int", "select * into b from a", "select pg_terminate_backend(1)",
        "pragma journal_mode = wal", "grant select on a to b", "select * from a for update", "pragma optimize",
        "select * from a with (updlock)", "select pg_catalog.pg_sleep(9)", "select next value for s",
        "select s.nextval from dual", "replace into a values (1)", "begin exclusive", "attach 'b.db' as b",
        "select ('a'::text).pg_read_file", "select (9).pg_sleep", "select p.lo_unlink from unnest(array[1]) p",
        "use other", "select load_extension('a')", "select * from 'a.csv'", "select array[pg_read_file('a')]",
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


UNCLEAR = [
    "select 'a\\'; drop table a; --'", "select 'a\\''; drop table a; -- '", "select 1 --1; drop table a",
    "select 1 /* /* */ ; drop table a -- */", "select $$'$$; drop table a; --'", "select 1 -- a\r; drop table a",
    "select [a'] from b; drop table a; --']", "select 1 # '\n; drop table a; -- '", "select 1 delete from a",
    "select `'`; drop table a; -- '", 'select U&"pg_sl\\0065ep"(1)', "select 1 into outfile 'a'", "vacuum into 'a'",
    "select * from a exec('b')", "select 1\0", "begin tran a shutdown",
    "show a delete from b", "select 1" + " " * 20_000,
]  # fmt: skip


@pytest.mark.parametrize("text", UNCLEAR, ids=range(len(UNCLEAR)))
def test_what_databases_may_read_differently_is_unknown(text):
    assert "unknown" in [one.type for one in statements(text)]


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        ("select * from Main.PAY", ("main.pay", "pay")),
        ("with pay as (select * from pay) select * from pay", ("pay",)),
        ("with a as (select * from pay), pay as (select 1) select * from a", ("pay",)),
        ("select * from pay, (with pay as (select 1) select * from pay) b", ("pay",)),
        ("with pay as (select 1) delete from pay", ("pay",)),
        ("with pay as (select 1) insert into pay (a) values (1)", ("pay",)),
        ("with a as (select 1), b as (select * from a) select * from b union select * from A", ()),
        ("with recursive n as (select 1 union all select * from n) select * from n", ()),
        ("select 1 where 2 in pay", ("pay",)),
        ("select * from 'pay'", ("pay",)),
    ],
)
def test_no_spelling_hides_a_table(text, tables):
    assert statements(text)[0].tables == tables


def test_each_statement_has_its_type_and_effect():
    found = statements("select 1 union select 2; with a as (delete from b returning *) select 1; call c()")
    assert [(one.type, one.effect) for one in found] == [
        ("select", "read"),
        ("select", "destroy"),
        ("delete", "destroy"),
        ("unknown", "write"),
    ]


def test_functions_that_are_not_built_in_are_named():
    (found,) = statements("select strftime('%Y', a), julianday(a), iif(a, 1, 2), count(*), Tidy(a) from b")
    assert found.functions == {"tidy"}


def test_a_schemas_own_function_is_not_built_in():
    (found,) = statements("select shop.total(1), pg_catalog.age(a), datepart(year, a) from shop.json_each(1)")
    assert found.functions == {"total", "json_each"}
