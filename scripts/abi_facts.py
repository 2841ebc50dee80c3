"""Reads crates/sdk-sys/facts.json: the names, numbers and layouts of rocprofiler-sdk's C ABI."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    c_type: str
    # The ABI class: i8 to u64, f32, f64, bool, ptr, recN for N bytes by value, or [class;count].
    abi: str
    # For a bit field, these are its width and where it starts in the record.
    bits: int = 0
    first_bit: int = 0

    @staticmethod
    def read(row: list[Any]) -> "Field":
        place = row[4] if len(row) > 4 else {}
        name, offset, c_type, abi = row[:4]
        return Field(name, offset, c_type, abi, place.get("bits", 0), place.get("bit", 8 * row[1]))

    @property
    def end_bit(self) -> int:
        return self.first_bit + (self.bits or 8 * size_of(self.abi))


@dataclass(frozen=True)
class Record:
    name: str
    keyword: str
    header: str
    fields: list[Field]


def size_of(abi: str) -> int:
    if array := re.fullmatch(r"\[(.+);(\d+)\]", abi):
        return size_of(array[1]) * int(array[2])
    if abi.startswith("rec"):
        return int(abi[3:])
    return {"ptr": 8, "bool": 1}.get(abi) or int(abi[1:]) // 8


def is_sdk_name(name: str) -> bool:
    return name.startswith(("rocprofiler_", "roctx"))


class Facts:
    def __init__(self) -> None:
        facts = json.loads((ROOT / "crates/sdk-sys/facts.json").read_text())
        self.typedefs: dict[str, tuple[str, str]] = {}
        for row in facts["typedefs"]:
            name, c_type, abi = row.values()
            self.typedefs[name] = c_type, abi

        self.enums: dict[str, dict[str, int]] = {}
        self.enum_classes: dict[str, str] = {}
        for row in facts["enums"]:
            values = row.get("values") or {row["name"]: row["value"]}
            self.enums.setdefault(row["enum"], {}).update(values)
            self.enum_classes[row["enum"]] = row["abi"]

        # Holds each operation's arguments, by the name of their union and then of the operation.
        self.arguments: dict[str, dict[str, list[Field]]] = {}
        for row in facts["args"]:
            fields = [Field.read(field) for field in row["fields"]]
            self.arguments.setdefault(row["args"], {})[row["op"]] = fields

        self.records: dict[str, Record] = {}
        self.sizes: dict[str, int] = {}
        for row in facts["records"]:
            keyword = "struct" if "struct" in row else "union"
            name = row[keyword]
            rows = [] if name in self.arguments else row["fields"]
            self.records[name] = Record(name, keyword, row["header"], [*map(Field.read, rows)])
            self.sizes[name] = row["size"]
