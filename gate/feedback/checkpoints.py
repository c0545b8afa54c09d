"""A run's progress on disk. It is resumed only by a run that would have reached the same place."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from gate.feedback.cases import Exercise, FeedbackError
from gate.feedback.settings import Recipe
from gate.feedback.training import Snapshot

_ORDER = "/order"


class TrainingCheckpoint:
    def __init__(self, folder: Path, settings: Recipe, cases: list[Exercise]) -> None:
        self._path, self._unfinished = folder / "checkpoint.safetensors", folder / "checkpoint.partial"
        digest = hashlib.sha256()
        for case in cases:
            digest.update(json.dumps([case.prompt, case.answers, case.logged]).encode())
        self._identity = {f"--{name.replace('_', '-')}": str(it) for name, it in asdict(settings).items()}
        self._cases = digest.hexdigest()

    def read(self) -> Snapshot | None:
        """None where the folder is new or empty."""
        folder = self._path.parent
        if not self._path.exists():
            if folder.exists() and any(it != self._unfinished for it in folder.iterdir()):
                raise FeedbackError(f"{folder} is not empty, and has no checkpoint to resume from")
            return None
        try:
            with safe_open(self._path, "pt") as file:
                notes, names = file.metadata() or {}, file.keys()
                tensors = {name: file.get_tensor(name).clone() for name in names}
            snapshot = Snapshot(int(notes["step"]), tensors.pop(_ORDER).tolist(), tensors)
        except (SafetensorError, KeyError, ValueError) as error:
            raise FeedbackError(f"{self._path} is damaged ({error}); remove it to start again") from None
        changes = [
            f"{name} {notes.get(name)}" for name, it in self._identity.items() if notes.get(name) != it
        ]
        if notes.get("cases") != self._cases:
            changes.append("other cases")
        if changes:
            raise FeedbackError(
                f"{self._path} was made with {', '.join(changes)}; match it, or use a new --out"
            )
        return snapshot

    def write(self, snapshot: Snapshot) -> None:
        notes = self._identity | {"cases": self._cases, "step": str(snapshot.step)}
        self._unfinished.write_bytes(save(snapshot.tensors | {_ORDER: torch.tensor(snapshot.order)}, notes))
        self._unfinished.replace(self._path)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
