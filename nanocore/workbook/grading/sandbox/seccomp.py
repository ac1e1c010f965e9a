"""A filter on system calls, for what Landlock does not cover: sockets, processes and metadata."""

import errno
import platform
import socket
import struct
import sys

# The kernel's name for each architecture, and its column in the tables below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_REFUSED = {
    "socket": (41, 198),
    "connect": (42, 203),
    "bind": (49, 200),
    "io_uring_setup": (425, 425),  # It can open sockets.
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "setpriority": (141, 140),
    "sched_setaffinity": (203, 122),
    "sched_setscheduler": (144, 119),
    "sched_setattr": (314, 274),
    # What these make would outlive the process, and could carry a message to a later one.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "msgget": (68, 186),
    "semget": (64, 190),
    "mq_open": (240, 180),
}

# These report success and do nothing, because honest code calls them through libraries.
_IGNORED = {
    "setsid": (112, 157),  # So every process stays in the group that is killed at the end.
    "setpgid": (109, 154),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "setxattrat": (463, 463),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}

_SIGNALS = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
}
_SOCKETPAIR, _PRLIMIT, _FCNTL, _IOCTL = (53, 199), (302, 261), (72, 25), (16, 29)
_PIDFD_SEND_SIGNAL = (424, 424)

Instruction = tuple[int, int, int, int]  # Operation, skip if true, skip if false, operand.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_IGNORE = (_RETURN, 0, 0, 0x50000)
_REFUSE = (_RETURN, 0, 0, 0x50000 | errno.EPERM)


def knows_this_machine() -> bool:
    return platform.machine() in _MACHINES and sys.maxsize > 2**32


def program(only_signal: int | None) -> bytes:
    """The filter, as classic BPF. With `only_signal`, no other process can be signalled."""
    architecture, column = _MACHINES[platform.machine()]
    rules: list[tuple[tuple[int, int | None], list[Instruction]]] = [
        *((numbers, [_REFUSE]) for numbers in _REFUSED.values()),
        *((numbers, [_IGNORE]) for numbers in _IGNORED.values()),
        # asyncio needs a pair of streams. One of a pair of datagram sockets could send anywhere.
        (_SOCKETPAIR, _when(1, [socket.SOCK_STREAM], _ALLOW, _REFUSE, mask=0xF)),
        (_PRLIMIT, _when(0, [0], _ALLOW, _REFUSE)),
    ]
    if only_signal is not None:
        rules += [
            *((call, _when(0, [0, only_signal], _ALLOW, _REFUSE)) for call in _SIGNALS.values()),
            (_PIDFD_SEND_SIGNAL, [_REFUSE]),
            # The owner of a file is signalled: F_SETOWN, F_SETOWN_EX, FIOSETOWN and SIOCSPGRP.
            (_FCNTL, _when(1, [8, 15], _REFUSE, _ALLOW)),
            (_IOCTL, _when(1, [0x8901, 0x8902], _REFUSE, _ALLOW)),
        ]
    # The 32-bit conventions number the calls differently, so they are refused outright.
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _REFUSE]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 0x40000000), _REFUSE]
    for numbers, body in rules:
        if (number := numbers[column]) is not None:
            code += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, _ALLOW])


def _when(
    argument: int, values: list[int], then: Instruction, other: Instruction, mask: int = 0xFFFFFFFF
) -> list[Instruction]:
    tests = [(_IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
    return [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask), *tests, other, then]
