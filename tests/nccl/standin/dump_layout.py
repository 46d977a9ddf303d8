"""Prints "structure.field bit-offset bit-size" for NCCL's device-side structures.

Usage: gdb -batch -nx -x dump_layout.py libnccl.so.2
"""

import gdb

# The stand-in's name for each structure, and NCCL's names for it, newest first.
STRUCTURES = {
    "comm": ["ncclKernelComm", "ncclDevComm"],
    "channel": ["ncclDevChannel"],
    "peer": ["ncclDevChannelPeer"],
    "conn": ["ncclConnInfo"],
    "slot": ["ncclConnFifo"],
    # From 2.22
    "args": ["ncclDevKernelArgs"],
    "batch": ["ncclDevWorkBatch"],
    "p2p": ["ncclDevWorkP2p"],
    "coll": ["ncclDevWorkColl"],
    # Before 2.22
    "link": ["ncclWork"],
    "link_p2p": ["ncclWorkElemP2p"],
    "link_coll": ["ncclWorkElem"],
}


def dump_fields(prefix: str, structure: gdb.Type, base: int) -> None:
    for field in structure.fields():
        kind = field.type.strip_typedefs()
        name = f"{prefix}.{field.name}" if field.name else prefix
        if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            dump_fields(name, kind, base + field.bitpos)
        else:
            print(name, base + field.bitpos, field.bitsize or 8 * kind.sizeof)


def dump_first_found(ours: str, theirs: list[str]) -> None:
    for name in theirs:
        try:
            structure = gdb.lookup_type(name).strip_typedefs()
        except gdb.error:
            continue
        print(ours, 0, 8 * structure.sizeof)
        dump_fields(ours, structure, 0)
        return


gdb.execute("set language c++")
for our_name, their_names in STRUCTURES.items():
    dump_first_found(our_name, their_names)
