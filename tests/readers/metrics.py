"""Reads a file of metrics with both of Prometheus's parsers, and prints its samples as JSON."""

import json
import sys
from pathlib import Path

from prometheus_client import parser
from prometheus_client.openmetrics import parser as strict_parser

text = Path(sys.argv[1]).read_text()
older, strict = (
    [
        {"name": sample.name, "value": sample.value, **sample.labels}
        for family in module.text_string_to_metric_families(text)
        for sample in family.samples
    ]
    for module in (parser, strict_parser)
)
assert older == strict
json.dump(strict, sys.stdout)
