"""slices.py FILE: prints the slices that Perfetto's trace processor finds in a trace, as JSON.

The trace can be in any format that it imports. It must import with no fault, apart from the empty
event with which legacy rocprof's JSON begins.
"""

import json
import re
import sys
from pathlib import Path

from trace_processor import query


def main() -> None:
    statements = [
        "SELECT name, value FROM stats WHERE severity != 'info' AND value > 0",
        "SELECT name, ts, ts + dur AS until, depth FROM slice",
    ]
    trace = Path(sys.argv[1]).read_bytes()
    faults, slices = query(trace, statements)
    is_legacy = re.search(rb'"traceEvents":\s*\[\s*\{\}', trace[:100])
    assert faults == ([("json_tokenizer_failure", 1)] if is_legacy else []), faults
    json.dump(
        [dict(zip(["name", "start", "end", "depth"], row, strict=True)) for row in slices],
        sys.stdout,
    )


if __name__ == "__main__":
    main()
