"""query.py SQL: prints the rows that DuckDB gives, as JSON objects."""

import json
import sys

import duckdb


def main() -> None:
    offline = {"autoinstall_known_extensions": False, "threads": 1}
    result = duckdb.connect(config=offline).execute(sys.argv[1])
    columns = [column[0] for column in result.description]
    json.dump([dict(zip(columns, row, strict=True)) for row in result.fetchall()], sys.stdout)


if __name__ == "__main__":
    main()
