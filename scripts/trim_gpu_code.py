#!/usr/bin/env python3
"""trim_gpu_code.py TARGET LIBRARY: removes the GPU code that a simulated GPU never reads.

RCCL has the code of nine GPUs in one compressed bundle of 1.2 GB. HIP unpacks that in every
process, and copies 120 MB of it several times, which is nearly all the time of a test. This keeps
one GPU's kernels, with their names, descriptors and metadata, and drops their instructions. The
host's code is not changed.
"""

import mmap
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

PAGE = 4096
MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
# A compressed bundle of version 3 begins with this, for zstd, and then has its own size, the size
# of its content and a checksum.
COMPRESSED = b"CCOB\x03\x00\x01\x00"
COMPRESSED_HEADER = struct.Struct("<8sQQQ")
# An entry has an offset, a size and the length of the name that follows.
ENTRY = struct.Struct("<QQQ")
SYMBOL_TABLES, RELOCATIONS, NO_BITS = (2, 11), 4, 8


def without_instructions(code: bytearray) -> bytes:
    """Cuts most of `.text`, and the debug information, out of an ELF code object."""
    segments, sections = struct.unpack_from("<QQ", code, 32)
    segment_count, _, section_count, names = struct.unpack_from("<HHHH", code, 56)
    places = range(sections, sections + 64 * section_count, 64)
    # Each has a name, a type, flags, an address, an offset and a size.
    headers = [struct.unpack_from("<IIQQQQ", code, place) for place in places]

    def named(prefix: bytes) -> list[tuple[int, ...]]:
        return [it for it in headers if code.startswith(prefix, headers[names][4] + it[0])]

    def pages_within(start: int, end: int) -> range:
        return range(start + PAGE, start + (end - start) // PAGE * PAGE)

    ((*_, address, offset, size),), debug = named(b".text\0"), named(b".debug_")
    address_cuts = [pages_within(address, address + size)]
    file_cuts = [pages_within(offset, offset + size)]
    file_cuts += [pages_within(it[4], it[4] + it[5]) for it in debug]

    def move(place: int, cuts: list[range], size_at: int | None = None) -> None:
        """Corrects the position that is stored at `place`, and the size that goes with it."""

        def moved(old: int) -> int:
            return old - sum(len(range(cut.start, min(cut.stop, old))) for cut in cuts)

        (start,) = struct.unpack_from("<Q", code, place)
        if size_at is not None:
            (size,) = struct.unpack_from("<Q", code, size_at)
            struct.pack_into("<Q", code, size_at, moved(start + size) - moved(start))
        struct.pack_into("<Q", code, place, moved(start))

    for place in range(segments, segments + 56 * segment_count, 56):
        move(place + 8, file_cuts, place + 32)
        move(place + 16, address_cuts, place + 40)
        move(place + 24, address_cuts)
    for place, (_, kind, _, _, offset, size) in zip(places, headers, strict=True):
        move(place + 16, address_cuts)
        move(place + 24, file_cuts, None if kind == NO_BITS else place + 32)
        for entry in range(offset, offset + size, 24) if kind in SYMBOL_TABLES else []:
            move(entry + 8, address_cuts, entry + 16)
        for entry in range(offset, offset + size, 24) if kind == RELOCATIONS else []:
            move(entry, address_cuts)
            move(entry + 16, address_cuts)
    move(40, file_cuts)
    for cut in reversed(file_cuts):
        del code[cut.start : cut.stop]
    return bytes(code)


def bundle_for(gpu: str, whole: IO[bytes]) -> bytes:
    """Returns a bundle with the entries that `whole` has for the host and for one GPU."""
    whole.seek(len(MAGIC))
    entries = []
    for _ in range(int.from_bytes(whole.read(8), "little")):
        offset, size, length = ENTRY.unpack(whole.read(ENTRY.size))
        entries.append((whole.read(length), offset, size))
    (host,) = (name for name, _, _ in entries if name.startswith(b"host-"))
    ((name, offset, size),) = (entry for entry in entries if entry[0].endswith(gpu.encode()))
    whole.seek(offset)
    code = without_instructions(bytearray(whole.read(size)))
    header = MAGIC + struct.pack("<Q", 2)
    header += ENTRY.pack(PAGE, 0, len(host)) + host + ENTRY.pack(PAGE, len(code), len(name)) + name
    return header.ljust(PAGE, b"\0") + code


def main() -> None:
    gpu, library = sys.argv[1], Path(sys.argv[2])
    trimmed = library.with_suffix(".trimmed")
    with library.open("rb") as file, tempfile.TemporaryFile(dir=library.parent) as whole:
        old = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = old.find(COMPRESSED)
        if start < 0:
            sys.exit(f"{library} has no compressed bundle of a version that this script knows")
        end = start + COMPRESSED_HEADER.unpack_from(old, start)[1]
        packed = old[start + COMPRESSED_HEADER.size : end]
        subprocess.run(["zstd", "-dc", "--long=31"], input=packed, stdout=whole, check=True)
        bundle = bundle_for(gpu, whole)
        if len(bundle) > end - start:
            sys.exit(f"the code for {gpu} does not fit where the compressed bundle was")
        with trimmed.open("wb") as new:
            new.write(old[:start] + bundle)
            # Every address stays as it was, and the space between becomes a hole in the file.
            new.seek(end)
            new.write(old[end:])
    shutil.copymode(library, trimmed)
    trimmed.replace(library)


if __name__ == "__main__":
    main()
