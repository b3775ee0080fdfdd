"""Tells applications that wait for work by design from programs that run from start to end."""

import re

from uimeta.insight.diagnosis.run import RunColumns
from uimeta.model.sessions import CONNECT_SESSIONS, JDBC_SESSIONS
from uimeta.model.streaming import QUERY_RUNS

_SHELL_NAMES = (
    *("Spark shell", "PySparkShell", "SparkR", "SparkSQL::", "sparklyr"),
    *("Databricks Shell", "Zeppelin", "Apache Toree", "Polynote", "GlueReplApp"),
)
_SERVER_NAMES = ("livy-session", "kyuubi_", "Thrift JDBC/ODBC Server", "Spark Connect server", "Hive on Spark")
# Kyuubi and Livy submit ordinary programs too, and those have none of these.
_SERVER_KEYS = (
    *("spark.__livy__.", "spark.livy.spark_major_version", "spark.kyuubi.ha.", "spark.kyuubi.engine."),
    "spark.jobserver.",
)
_SERVER_CLASS = re.compile(r"SparkSQLEngine|RSCDriverBootstrapper|HiveThriftServer2|SparkConnectServer|RemoteDriver")


def is_server(run: RunColumns) -> bool:
    """Return whether it runs the queries of clients, as the engines of Kyuubi and the sessions of Livy do."""
    app, values = run.app, run.settings.values
    if "spark.kyuubi.batch.id" in values:
        return False
    return bool(
        app.attempt.name.startswith(_SERVER_NAMES)
        or app.has(CONNECT_SESSIONS)
        or app.has(JDBC_SESSIONS)
        or any(key.startswith(_SERVER_KEYS) for key in values)
        or re.search(r"livy-session|\bKYUUBI\b", values.get("spark.yarn.tags", ""))
        or _SERVER_CLASS.search(app.environment().system.get("sun.java.command", ""))
    )


def waits_for_work(run: RunColumns) -> bool:
    """Return whether it is a shell, a server or a stream. Those are idle whenever nobody needs them."""
    app = run.app
    if app.attempt.name.startswith(_SHELL_NAMES) or app.has(QUERY_RUNS) or is_server(run):
        return True
    if any(key.startswith("spark.repl.class.") for key in run.settings.values):
        return True
    last_jobs = run.work_index.jobs["id"][-3:].tolist()
    return any("spark.streaming.internal.batchTime" in app.job_properties(job_id) for job_id in last_jobs)
