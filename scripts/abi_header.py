"""Spells the ABI's types in C99, with no need for the headers of HIP, OpenMP or the like."""

import re
from itertools import groupby

from abi_facts import Facts, Field, Record, is_sdk_name

BUILT_IN = re.compile(r"(unsigned |signed )?(void|char|short|int|long|long long|unsigned)")
STANDARD = re.compile(r"u?int(8|16|32|64)_t|size_t|float|double|bool")
SCALARS = {"f32": "float", "f64": "double", "bool": "bool"}
SCALARS |= {
    f"{sign}{bits}": f"{'u' * (sign == 'u')}int{bits}_t"
    for sign in "iu"
    for bits in (8, 16, 32, 64)
}
# Types that only pointers refer to, by the tags that their own headers give them.
TAGS = {
    "ompt_data_t": "union ompt_data_t",
    "ompt_frame_t": "struct ompt_frame_t",
    "ompt_dependence_t": "struct ompt_dependence_t",
    "hsa_queue_t": "struct hsa_queue_s",
}
# <rocprofiler-sdk-roctx/roctx.h> has these.
ROCTX_TYPES = {"roctx_range_id_t", "roctx_thread_id_t"}
HSA_HEADER = "hsa/hsa.h"
HSA_PREAMBLE = """\
/* HSA's handles are its own types where its header is installed. */
#if defined(__has_include) && !defined(ROCPROF_RS_NO_HSA_HEADER)
#if __has_include(<hsa/hsa.h>)
#include <hsa/hsa.h>
#define ROCPROF_RS_HAS_HSA_HEADER
#endif
#endif
"""


def declare(c_type: str, name: str) -> str:
    if "(*)" in c_type:
        return c_type.replace("(*)", f"(*{name})", 1)
    return f"{c_type}{'' if c_type.endswith('*') else ' '}{name}"


def owner_of(field: Field) -> str:
    """Returns the member of unnamed type that a field is in, or an empty string."""
    return field.name.rpartition(".")[0]


def indent(lines: list[str]) -> list[str]:
    return [f"\t{line}" for line in lines]


def block(opening: str, lines: list[str], closing: str = "") -> list[str]:
    return [f"{opening} {{", *indent(lines), f"}}{' ' * bool(closing)}{closing};"]


class Header:
    """Builds the text of the header, with each type defined before its first use."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.definitions: list[str] = []
        self.defined = set(ROCTX_TYPES)
        self.tags: set[str] = set()

    def text(self) -> str:
        for name in [*self.facts.enums, *self.facts.records, *self.facts.typedefs]:
            if is_sdk_name(name):
                self.define(name)
        tags = "".join(f"{tag};\n" for tag in sorted(self.tags))
        return "\n".join([HSA_PREAMBLE, tags, *self.definitions])

    def define(self, name: str) -> None:
        if name in self.defined:
            return
        self.defined.add(name)
        if name in self.facts.enums:
            values = [f"{key} = {value}," for key, value in self.facts.enums[name].items()]
            lines = block(f"typedef enum {name}", values, name)
        elif record := self.facts.records.get(name):
            lines = self.record(record)
        else:
            lines = [f"typedef {declare(self.spell(*self.facts.typedefs[name]), name)};"]
        self.definitions.append("\n".join(lines) + "\n")

    def name_of(self, record: Record) -> str:
        if record.header == HSA_HEADER:
            return f"struct {record.name}"
        return record.name if is_sdk_name(record.name) else f"rocprof_rs_{record.name}"

    def record(self, record: Record) -> list[str]:
        name = self.name_of(record)
        if operations := self.facts.arguments.get(record.name):
            structs = [
                block("struct", self.members(fields), op) for op, fields in operations.items()
            ]
            body = [line for struct in structs for line in struct]
        elif record.keyword == "union":
            body = self.alternatives(record.fields)
        else:
            body = self.members(record.fields)
        if record.header == HSA_HEADER:
            return ["#ifndef ROCPROF_RS_HAS_HSA_HEADER", *block(name, body), "#endif"]
        return block(f"typedef {record.keyword} {name}", body, name)

    def members(self, fields: list[Field]) -> list[str]:
        """Declares a structure's members. Fields that overlap were an anonymous union."""
        clusters: list[list[Field]] = []
        for field in fields:
            cluster = [field]
            while clusters and max(other.end_bit for other in clusters[-1]) > field.first_bit:
                cluster = clusters.pop() + cluster
            clusters.append(cluster)
        lines = []
        for owner, group in groupby(clusters, lambda it: "" if it[1:] else owner_of(it[0])):
            body = []
            for cluster in group:
                if len(cluster) == 1:
                    body.append(self.member(cluster[0]))
                else:
                    body += block("__extension__ union", self.alternatives(cluster))
            lines += block("struct", body, owner) if owner else body
        return lines

    def alternatives(self, fields: list[Field]) -> list[str]:
        runs: list[list[Field]] = []
        for field in fields:
            if field.first_bit == fields[0].first_bit:
                runs.append([])
            runs[-1].append(field)
        lines = []
        for run in runs:
            for name, group in groupby(run, owner_of):
                body = [self.member(field) for field in group]
                opening = "struct" if name else "__extension__ struct"
                lines += block(opening, body, name) if len(run) > 1 else body
        return lines

    def member(self, field: Field) -> str:
        name = field.name.rpartition(".")[2]
        if array := re.fullmatch(r"(.+)(\[\d+\])", field.c_type):
            return f"{declare(array[1], name)}{array[2]};"
        declaration = declare(self.spell(field.c_type, field.abi), name)
        return f"__extension__ {declaration} : {field.bits};" if field.bits else f"{declaration};"

    def spell(self, c_type: str, abi: str = "") -> str:
        """Returns a type of the same layout that this header defines, or that is built in."""
        if function := re.fullmatch(r"([^(]+?) ?\(\*\)\((.*)\)", c_type):
            if "(" in function[2]:
                return "void (*)(void)"
            parameters = ", ".join(map(self.spell, function[2].split(", ")))
            return declare(self.spell(function[1]), f"(*)({parameters})")
        if pointer := re.fullmatch(r"(.+?) ?\*(const)?", c_type):
            return declare(self.pointee(pointer[1]), "*")
        if c_type.startswith("const "):
            inner = self.spell(c_type.removeprefix("const "), abi)
            is_read_only = inner.startswith("const ") or "*" in inner
            return inner if is_read_only else f"const {inner}"
        name = re.sub(r"^(struct|union|enum) ", "", c_type)
        if BUILT_IN.fullmatch(name) or STANDARD.fullmatch(name):
            return name
        if is_sdk_name(name):
            self.define(name)
            return name
        if record := self.facts.records.get(name):
            self.define(name)
            return self.name_of(record)
        if name in self.facts.typedefs:
            return self.spell(*self.facts.typedefs[name])
        return SCALARS[self.facts.enum_classes.get(name, abi)]

    def pointee(self, c_type: str) -> str:
        const, name = ("const ", c_type[6:]) if c_type.startswith("const ") else ("", c_type)
        target = TAGS.get(name) or self.facts.typedefs.get(name, (name,))[0]
        if re.fullmatch(r"(struct|union) \w+", target) and not is_sdk_name(target.split()[1]):
            self.tags.add(target)
            return const + target
        is_known = name in self.facts.typedefs or is_sdk_name(name) or name.endswith("*")
        if is_known or BUILT_IN.fullmatch(name) or STANDARD.fullmatch(name):
            spelled = self.spell(c_type)
            return spelled if "(" not in spelled else const + "void"
        return const + "void"
