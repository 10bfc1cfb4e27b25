"""DDL for tables: the clauses that seerdb lacks, and the bookkeeping around the rest."""

from standin import names, statement
from standin.database import Database
from standin.errors import ora
from standin.syntax import (
    Kind,
    Node,
    Nodes,
    at,
    find,
    has,
    parse,
    relation,
    render,
    split,
    starts,
    translated,
    walk,
)

_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK")
_NATIVE_DIGITS = 6

# A column's name in PostgreSQL, and the type to show for it in the dictionary.
Declared = dict[str, tuple[str, int]]


def create(database: Database, nodes: Nodes) -> None:
    table, end = relation(nodes, 2)
    query = find(nodes, "AS SELECT", "AS WITH", start=end)
    if query == len(nodes) and at(nodes, len(nodes) - 2).key == "AS":
        query -= 2
    declared: Declared = {}
    if at(nodes, end).is_group:
        nodes[end].children = _definitions(nodes[end].children, declared)
        end += 1
    physical = nodes[end:query]
    if has(physical, "PARTITION BY"):
        raise ora(439, "Partitioning")
    _delegate(database, nodes[:end] + nodes[query:])
    database.run(
        "SELECT standin.created(standin.relation(%s), %s, %s)",
        table,
        has(physical, "ROWDEPENDENCIES"),
        has(physical, "ORGANIZATION INDEX"),
    )
    _finish(database, table, declared)


def alter(database: Database, nodes: Nodes) -> None:
    name, end = relation(nodes, 2)
    # By number, since the statement may rename it.
    table = database.run("SELECT standin.relation(%s)::oid::text", name)
    action = nodes[end:]
    declared: Declared = {}
    if starts(action, "SET UNUSED"):
        for column in split(at(action, 2).children) or [action[3:]]:
            database.run("SELECT standin.set_unused(%s, %s)", table, names.swap(column[0].name))
    elif starts(action, "DROP UNUSED"):
        database.run("DELETE FROM standin.unused_columns WHERE relid = %s::oid", table)
    elif at(action, 0).key in ("MOVE", "SHRINK"):
        database.run("SELECT standin.move(%s)", table)
    elif starts(action, "DISABLE") and not has(action, "ROW MOVEMENT"):
        raise ora(3001, "disabled constraints and triggers")
    elif starts(action, "DROP PRIMARY KEY"):
        database.run("SELECT standin.drop_primary_key(%s)", table)
    elif not has(action, "ROW MOVEMENT", "LOGGING", "NOLOGGING"):
        if at(action, 0).key in ("ADD", "MODIFY") and at(action, 1).is_group:
            action[1].children = _definitions(action[1].children, declared)
        elif at(action, 0).key in ("ADD", "MODIFY"):
            action = action[:1] + _definitions(action[1:], declared)
        elif starts(action, "DROP COLUMN") or (starts(action, "DROP") and at(action, 1).is_group):
            database.run("DELETE FROM standin.unused_columns WHERE relid = %s::oid", table)
        _delegate(database, nodes[:end] + action)
        redefined = "UPDATE standin.tables SET defined = standin.system_date() WHERE relid = %s"
        database.run(f"{redefined}::oid", table)
    _finish(database, table, declared)


def rename(database: Database, nodes: Nodes) -> None:
    alter(database, [*parse("ALTER TABLE"), *nodes[1:2], *parse(" RENAME"), *nodes[2:]])


def drop(database: Database, nodes: Nodes) -> None:
    guarded = starts(nodes, "IF EXISTS", 2)
    table, end = relation(nodes, 4 if guarded else 2)
    if guarded and not database.run("SELECT to_regclass(%s)", table):
        return
    database.run("SELECT standin.dropping(standin.relation(%s))", table)
    database.delegate(render(nodes[:end]) + (" CASCADE" if has(nodes, "CASCADE") else ""))


def truncate(database: Database, nodes: Nodes) -> None:
    table, end = relation(nodes, 2)
    purge = has(nodes[end:], "PURGE")
    database.run("SELECT standin.truncate(standin.relation(%s), %s)", table, purge)


def create_index(database: Database, nodes: Nodes) -> None:
    table, end = relation(nodes, find(nodes, "ON") + 1)
    database.delegate(statement.translate(nodes[: end + 1]))
    _finish(database, table, {})


def _delegate(database: Database, nodes: Nodes) -> None:
    flat = list(walk(nodes))
    parents = {relation(flat, n + 1)[0] for n, node in enumerate(flat) if node.key == "REFERENCES"}
    referable = "SELECT standin.make_keys_referable(to_regclass(%s), %s)"
    for parent in parents:
        database.run(referable, parent, True)
    database.delegate(statement.translate(nodes))
    for parent in parents:
        database.run(referable, parent, False)


def _finish(database: Database, table: str, declared: Declared) -> None:
    for column, (spelling, digits) in declared.items():
        database.run("SELECT standin.declare_time(%s, %s, %s, %s)", table, column, spelling, digits)
    database.run("SELECT standin.altered(%s)", table)


def _definitions(nodes: Nodes, declared: Declared) -> Nodes:
    result: Nodes = []
    for item in split(nodes):
        item = [node for node in item if node.key not in ("ENABLE", "VALIDATE", "RELY")]
        item = item[: find(item, "USING INDEX")]
        if item and find(item, *_CONSTRAINTS) > 0:
            item = _identity(_virtual(_fine_timestamp(item, declared)))
        result += [Node(Kind.SYMBOL, ",", spaced=False), *item]
    if len(result) > 1:
        result[1].spaced = True
    return result[1:]


def _fine_timestamp(item: Nodes, declared: Declared) -> Nodes:
    """Gives TIMESTAMP(7) to TIMESTAMP(9) a type that holds nanoseconds."""
    precision = render(at(item, 2).children)
    if at(item, 1).key != "TIMESTAMP" or int(precision or 0) <= _NATIVE_DIGITS:
        return item
    end = find(item, "ZONE") + 1 if at(item, 3).key == "WITH" else 3
    spelling = f"TIMESTAMP({precision}) {render(item[3:end]).upper()}".strip()
    declared[names.swap(item[0].name)] = (spelling, int(precision))
    return [item[0], translated("standin.nanotime"), *item[end:]]


def _virtual(item: Nodes) -> Nodes:
    start, word = find(item, "GENERATED ALWAYS AS", "AS"), find(item, "AS")
    if not at(item, word + 1).is_group:
        return item
    kind = item[1:start] or parse(" NUMBER")
    rest = [node for node in item[word + 2 :] if node.key != "VIRTUAL"]
    stored = [translated("GENERATED ALWAYS AS"), item[word + 1], translated("STORED")]
    return [item[0], *kind, *stored, *rest]


def _identity(item: Nodes) -> Nodes:
    """PostgreSQL's identity columns must be integers, where Oracle's are any NUMBER."""
    start, word = find(item, "GENERATED"), find(item, "IDENTITY")
    if start == len(item) or word == len(item):
        return item
    end = word + 1 + at(item, word + 1).is_group
    return [*item[:start], translated("DEFAULT standin.next_identity() NOT NULL"), *item[end:]]
