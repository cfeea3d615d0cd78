"""Checkpoint files. They are outside the database, so a checkpoint neither locks it nor waits for its lock.

Each is an uncompressed zip archive, whose CRCs detect corruption. The previous checkpoint is retained as a fallback.
"""

import json
import os
import zipfile
import zlib
from pathlib import Path

from pinnspec_storage.errors import translate_errors
from pinnspec_storage.records import CheckpointRecord

RETAINED_CHECKPOINT_COUNT = 2


def write_checkpoint(path: Path, checkpoint: CheckpointRecord) -> None:
    """Writes `checkpoint` to `path` atomically."""
    temporary_path = path.with_suffix(".partial")
    try:
        with temporary_path.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("position.json", json.dumps({"step": checkpoint.step, "seconds": checkpoint.seconds}))
                archive.writestr("state.safetensors", checkpoint.state)
                archive.writestr("weights.safetensors", checkpoint.weights)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_checkpoint(path: Path) -> CheckpointRecord | None:
    """Returns the checkpoint at `path`, or None if the file is missing or corrupt."""
    try:
        with zipfile.ZipFile(path) as archive:
            position = json.loads(archive.read("position.json"))
            state = archive.read("state.safetensors")
            weights = archive.read("weights.safetensors")
            return CheckpointRecord(position["step"], position["seconds"], state, weights)
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None


class CheckpointDirectory:
    """The checkpoint files of one run."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_paths(self) -> list[Path]:
        """Returns the checkpoint paths, newest first."""
        return sorted(self.directory.glob("step-*.zip"), reverse=True)

    def save_checkpoint(self, checkpoint: CheckpointRecord) -> None:
        """Writes `checkpoint` and prunes the rest. Files at later steps are corrupt ones that a resume skipped."""
        path = self.directory / f"step-{checkpoint.step:012d}.zip"
        with translate_errors(self.directory):
            write_checkpoint(path, checkpoint)
            paths = self.list_paths()
            retained = [other for other in paths if other <= path][:RETAINED_CHECKPOINT_COUNT]
            for obsolete_path in {*paths, *self.directory.glob("*.partial")}.difference(retained):
                obsolete_path.unlink(missing_ok=True)

    def load_latest(self) -> tuple[CheckpointRecord | None, list[Path]]:
        """Returns the newest valid checkpoint (or None), and the paths of newer files that are corrupt."""
        damaged: list[Path] = []
        for path in self.list_paths():
            if checkpoint := read_checkpoint(path):
                return checkpoint, damaged
            damaged.append(path)
        return None, damaged
