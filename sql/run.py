#!/usr/bin/env python3
"""Runs SQL on a data set from `rocprof-rs export --format dataset`, with DuckDB or Spark.

Each directory of the data set is a table. DuckDB needs `pip install duckdb`. For Spark, start this
script with `spark-submit`, and give it --spark.
"""

from __future__ import annotations

import argparse
import glob
import importlib
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

SHIPPED = Path(__file__).resolve().parent

# A result has the names of its columns, and its rows.
Result = tuple[list[str], list[Sequence[object]]]
# An engine takes a query and the most rows to return, or None for all.
Engine = Callable[[str, "int | None"], Result]


def imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SystemExit(f"{error}; run: pip install {name.split('.')[0]}") from error


def duckdb_with(tables: list[Path]) -> Engine:
    connection = imported("duckdb").connect(config={"autoinstall_known_extensions": False})
    for table in tables:
        files = f"{glob.escape(str(table))}/host=*/*.parquet"
        # A host's name stays text, even if it looks like a number.
        options = "hive_partitioning = true, hive_types_autocast = false"
        quoted = files.replace("'", "''")
        connection.sql(f"FROM read_parquet('{quoted}', {options})").create_view(table.name)

    def run(query: str, top: int | None) -> Result:
        result = connection.execute(query)
        rows = result.fetchall() if top is None else result.fetchmany(top)
        return [column[0] for column in result.description], rows

    return run


def spark_with(tables: list[Path]) -> Engine:
    session = imported("pyspark.sql").SparkSession.builder.appName("rocprof-rs").getOrCreate()
    session.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")
    for table in tables:
        # Spark takes a path as a pattern.
        path = re.sub(r"([\\*?\[\]{}])", r"\\\1", str(table))
        session.read.parquet(f"file://{path}").createOrReplaceTempView(table.name)

    def run(query: str, top: int | None) -> Result:
        result = session.sql(query)
        return result.columns, result.collect() if top is None else result.take(top)

    return run


def read_query(name: str) -> str:
    for path in Path(name), SHIPPED / f"{name}.sql":
        if path.is_file():
            return path.read_text()
    raise SystemExit(f"{name}: no such file; the shipped queries are {shipped_names()}")


def shipped_names() -> str:
    return ", ".join(sorted(path.stem for path in SHIPPED.glob("*.sql")))


def as_text(value: object) -> str:
    """Formats a cell. Control characters in a name must not reach the terminal."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)


def print_table(columns: list[str], rows: list[Sequence[object]]) -> None:
    lines = [columns, *([as_text(value) for value in row] for row in rows)]
    widths = [max(len(line[index]) for line in lines) for index in range(len(columns))]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the directory of the data set")
    parser.add_argument("queries", nargs="+", help=f"a file of SQL, or one of {shipped_names()}")
    parser.add_argument("--spark", action="store_true", help="use Spark, and not DuckDB")
    parser.add_argument("--top", type=int, default=20, help="the most rows to print, or 0 for all")
    parser.add_argument("--json", action="store_true", help="print each result as a line of JSON")
    arguments = parser.parse_args()

    queries = [read_query(name) for name in arguments.queries]
    dataset = arguments.dataset.resolve()
    if not (dataset / "processes").is_dir():
        raise SystemExit(f"{dataset} is no data set: it has no table of processes")
    # Listing the files of a large table takes time, so only those that may be used are opened.
    words = set(re.findall(r"\w+", " ".join(queries).lower()))
    tables = [table for table in dataset.iterdir() if table.name in words and table.is_dir()]
    run = (spark_with if arguments.spark else duckdb_with)(tables)
    for query in queries:
        columns, rows = run(query, arguments.top if arguments.top > 0 else None)
        if arguments.json:
            objects = [dict(zip(columns, row)) for row in rows]
            print(json.dumps(objects, default=str))
        else:
            print_table(columns, rows)


if __name__ == "__main__":
    main()
