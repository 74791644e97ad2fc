"""Experiments on disk, as JSON and checkpoints. docs/experiments.md describes the files."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from rlnb import checks
from rlnb.checkpoints.archive import replacing
from rlnb.errors import MissingFileError, UsageError
from rlnb.experiments.jobs import Record

FORMAT_VERSION = 1
MANIFEST = "experiment.json"
_CALLS = {"comparison": "rlnb.compare", "search": "rlnb.tune"}


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | content, indent=1, allow_nan=False).encode())


@contextmanager
def reading_json(path: Path, fix: str) -> Iterator[dict[str, Any]]:
    """Whatever is wrong with the content, here or in the caller's block, becomes an error that names the file."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise UsageError(
                f"{str(path)!r} has format {content['format']}, and this rlnb reads up to {FORMAT_VERSION}. "
                "Upgrade rlnb."
            )
        yield content
    except UsageError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{str(path)!r} is damaged ({type(error).__name__}: {error}). {fix}") from error


def curve_to_json(curve: list[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in curve]


def curve_from_json(curve: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else float(value) for value in curve]


class Folder:
    def __init__(self, path: Any, kind: str) -> None:
        self.path, self._kind = Path(checks.folder("folder", path)).expanduser().absolute(), kind
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self} is a file. Give the path of a folder.")

    def __str__(self) -> str:
        return repr(str(self.path))

    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    @contextmanager
    def manifest(self) -> Iterator[dict[str, Any]]:
        if not self.exists():
            raise MissingFileError(f"{self} has no {MANIFEST}. Give the folder that {_CALLS[self._kind]} was given.")
        with reading_json(self.path / MANIFEST, "Delete it, and make the same call again.") as content:
            if content["kind"] != self._kind:
                raise UsageError(f"{self} holds the work of {_CALLS[content['kind']]}. Give another folder.")
            yield content

    def write_manifest(self, **content: Any) -> None:
        try:
            write_json(self.path / MANIFEST, {"kind": self._kind} | content)
        except OSError as error:
            raise UsageError(f"Nothing can be written in {self}: {error.strerror}. Give another folder.") from error

    def run_file(self, label: str, seed: int, suffix: str = ".json") -> Path:
        """The digest keeps apart labels that differ only in case, or in what a file's name cannot hold."""
        readable = re.sub(r"[^A-Za-z0-9_.=-]+", "_", label).strip("._")[:40]
        digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:6]
        return self.path / f"{readable}-{digest}" / f"seed-{seed:d}{suffix}"

    def write_run(self, label: str, seed: int, record: Record, origin: dict[str, Any]) -> None:
        """The JSON file is written last, because its presence says that the run is complete."""
        if record.checkpoint is None:
            self.run_file(label, seed, ".zip").unlink(missing_ok=True)
        else:
            with replacing(self.run_file(label, seed, ".zip")) as file:
                file.write(record.checkpoint)
        content = asdict(replace(record, checkpoint=None)) | {"curve": curve_to_json(record.curve)}
        content["score"] = curve_to_json([record.score])[0]
        del content["checkpoint"], content["stage_scores"]
        write_json(self.run_file(label, seed), {"label": label, "seed": seed, **origin, **content})

    def read_runs(self) -> Iterator[tuple[str, int, Record, dict[str, Any]]]:
        """Yields each run's label, seed and record, and what `write_run` was given as its origin."""
        names = {field.name for field in fields(Record)} - {"checkpoint"}
        for path in sorted(self.path.glob("*/seed-*.json")):
            with reading_json(path, "Delete it, and that run is done again.") as content:
                record = Record(**{name: content[name] for name in names & content.keys()})
                record.state = checks.one_of(f"In {str(path)!r}, state", content["state"], ("finished", "failed"))
                record.score = float(content["score"]) if record.state == "finished" else math.nan
                record.curve = curve_from_json(record.curve)
                origin = {"conditions": dict(content["conditions"]), "code": str(content["code"])}
                label, seed = str(content["label"]), int(content["seed"])
            if path == self.run_file(label, seed):  # A copy under another name is not a second run.
                yield label, seed, record, origin
