"""Packs the nanocore that is running as a wheel, around a handout's files and no others."""

import base64
import hashlib
import io
import re
import time
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from packaging.version import Version

_PACKAGE = Path(__file__).resolve().parents[3]
_WHEEL = "Wheel-Version: 1.0\nGenerator: nanocore\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def stamped(version: str) -> str:
    """A version that is later than any stamped before, so that pip takes it as an upgrade."""
    return f"{Version(version).base_version}.post{time.strftime('%Y%m%d%H%M%S', time.gmtime())}"


def package_files() -> dict[str, bytes]:
    """nanocore itself, without the copy of the workbook that a wheel carries."""
    return {
        f"nanocore/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file()
        if {"__pycache__", "template", ".DS_Store"}.isdisjoint(path.relative_to(_PACKAGE).parts)
    }


def build_wheel(version: str, handout: dict[str, bytes]) -> tuple[str, bytes]:
    """The wheel's name and content."""
    files = package_files()
    files |= {f"nanocore/workbook/template/{name}": content for name, content in handout.items()}
    installed, info = distribution("nanocore"), f"nanocore-{version}.dist-info"
    texts = {
        name: installed.read_text(name) or ""
        for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")
    }
    texts["METADATA"] = re.sub("(?m)^Version:.*", f"Version: {version}", texts["METADATA"], count=1)
    files |= {f"{info}/{name}": text.encode() for name, text in (texts | {"WHEEL": _WHEEL}).items()}
    record = "".join(_record(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"nanocore-{version}-py3-none-any.whl", packed.getvalue()


def _record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f'"{name}",sha256={digest},{len(content)}\n'
