"""A cloner or a defence in another environment, run as a command once for each clip."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pooch
import psutil
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.parts import Part
from vsmask_core.study.defences.base import Defence, Protection
from vsmask_core.study.outside.exchange import in_step, read_return, write_input

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Command(Part):
    #: The program and its arguments. No shell reads them, so a text stays one argument whatever it holds.
    command: Sequence[str]
    time_limit_s: float = 600
    #: Where it runs. A plugin's command runs in the plugin's folder.
    folder = Path()
    placeholders: tuple[str, ...]

    @classmethod
    def uses(cls, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in argument for argument in cls.command)

    @classmethod
    def check(cls) -> None:
        command = getattr(cls, "command", None)
        if not isinstance(command, list | tuple) or not all(isinstance(part, str) for part in command):
            raise VSMaskError(f'Give the command of {cls.name} as a list, such as ["python", "clone.py"].')
        used = {name for argument in command for name in PLACEHOLDER.findall(argument)}
        if not {"reference", "output"} <= used <= set(cls.placeholders):
            allowed = ", ".join(f"{{{name}}}" for name in cls.placeholders)
            raise VSMaskError(
                f"The command of {cls.name} needs {{reference}} and {{output}}, and may hold {allowed}."
            )
        if not isinstance(cls.time_limit_s, int | float) or not cls.time_limit_s > 0:
            raise VSMaskError(f"The time_limit_s of {cls.name} must be a number of seconds.")

    def declared(self) -> dict[str, Any]:
        """With the files that the command names, so that an edit of its script is seen."""
        files = (self.folder / argument for argument in self.command)
        return super().declared() | {"files": [pooch.file_hash(str(f)) for f in files if os.path.isfile(f)]}  # noqa: PTH113, as pathlib's raises on a long argument

    def seeded[Result](self, seed: int, work: Callable[[], Result]) -> Result:
        return work()

    def run(self, **inputs: str | Tensor | Sequence[Tensor]) -> Tensor:
        """Fill in the placeholders, with a file for audio and a folder for several, and read the output."""
        with tempfile.TemporaryDirectory() as scratch:
            values = {"output": str(Path(scratch, "output.wav"))}
            for name, value in inputs.items():
                if isinstance(value, str):
                    values[name] = value
                elif isinstance(value, Tensor):
                    values[name] = str(Path(scratch, write_input(Path(scratch), f"{name}.wav", value)))
                elif self.uses(name):
                    values[name] = str(Path(scratch, name))
                    for number, recording in enumerate(value, 1):
                        write_input(Path(scratch, name), f"{number:03}.wav", recording)
            arguments = [PLACEHOLDER.sub(lambda found: values[found[1]], part) for part in self.command]
            self._execute(arguments, Path(scratch, "log.txt"))
            output = Path(values["output"])
            status, audio = read_return(output if output.exists() else None)
        if audio is None:
            raise VSMaskError(f"{self.name} gave no usable audio in {{output}}: {status}.")
        return audio

    def _execute(self, arguments: list[str], log: Path) -> None:
        try:
            with log.open("wb") as file:
                process = psutil.Popen(
                    arguments, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=self.folder
                )
        except OSError as error:
            raise VSMaskError(f"Cannot run {arguments[0]} for {self.name}: {error.strerror}.") from error
        try:
            status = process.wait(self.time_limit_s)
        except psutil.TimeoutExpired:
            raise VSMaskError(
                f"{self.name} took over {self.time_limit_s:g} s for one clip. Raise its time_limit_s."
            ) from None
        finally:
            # A launcher such as `conda run` does its work in a child.
            for each in (*process.children(recursive=True), process) if process.is_running() else ():
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        if status:
            last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise VSMaskError(f"{self.name} ended with status {int(status)}: {last_line}")


class CommandCloner(Command, Cloner):
    placeholders = ("reference", "output", "source", "text")

    @property
    def needs_text(self) -> bool:  # type: ignore[override]
        return self.uses("text")

    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        return self.run(reference=reference, source=source, text=text)


class CommandDefence(Command, Defence):
    placeholders = ("reference", "output", "defender", "seed", "strength")
    trained_on = "unknown"

    def __init__(self, strength: float = 0) -> None:
        self.strength = strength

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        def protect(clip: Tensor, seed: int) -> Tensor:
            audio = self.run(
                reference=clip, defender=recordings, seed=str(seed), strength=f"{self.strength:g}"
            )
            if not in_step(clip, audio):
                raise VSMaskError(
                    f"{self.name} moves the speech in time, so its quality cannot be measured. Take out its "
                    "delay and padding, or score it with `vsmask score --protected`."
                )
            return F.pad(audio, (0, len(clip) - len(audio)))

        return protect
