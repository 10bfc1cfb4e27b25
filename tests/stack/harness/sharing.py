"""Materialized views on a log: a pipeline's own two, and an application's."""

import re


def share(pipeline, *tables):
    """Subscribe the pipeline to the tables' logs, and return the names of its views."""
    script = pipeline.command("setup", "--share").succeeds().stdout
    views = re.findall(r'^CREATE MATERIALIZED VIEW \S+\."?(HIGHWATER_\w+)"? ([^;]*);', script, re.M)
    assert len(views) == 2 * len(tables), script
    for view, definition in views:
        tables[0].db.create("MATERIALIZED VIEW", view, definition)
    pipeline.config["oracle"]["refresh_interval"] = "1s"
    return [view for view, _ in views]


def refresh(session, view, method="F"):
    session.commit(f"BEGIN DBMS_MVIEW.REFRESH('{view}', '{method}'); END;")


def drain(publisher, table, *views):
    """Refresh the application's views until every subscriber has let go of every log row."""

    def is_empty():
        for view in views:
            refresh(table.db, view)
        return table.log_size() == 0

    publisher.wait_until(is_empty, "the log to drain")
