"""Stand-ins for arecord and aplay."""

import os


def sound_card(folder, recording=b""):
    """The variables with which the microphone gives these bytes, and the speakers write to folder/played."""
    (folder / "recording").write_bytes(recording)
    for name, body in {"arecord": "cat recording", "aplay": 'echo "$@" >flags; cat >played'}.items():
        (folder / name).write_text(f'#!/bin/sh\n[ "$1" != --version ] || exit 0\ncd "$(dirname "$0")"\n{body}\n')
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
