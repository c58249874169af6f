"""Variants of a model's folder, which share its large files."""

import json
import os
import shutil
from pathlib import Path


def linked_copy(model: Path, folder: Path) -> Path:
    return shutil.copytree(model, folder, copy_function=os.symlink)


def edit_json(path: Path, **changes: object) -> None:
    content = json.loads(path.read_bytes()) if path.exists() else {}
    path.unlink(missing_ok=True)  # It may be a link into a cache.
    path.write_text(json.dumps({**content, **changes}), encoding="utf-8")
