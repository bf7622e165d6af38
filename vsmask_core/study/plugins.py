"""A reader's own defences, attacks and cloners, from files, beside the built-in ones."""

import inspect
import re
import sys
import tomllib
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import CLONERS, load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.parts import Part
from vsmask_core.study.air.defences import Playback
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.registry import ATTACKS
from vsmask_core.study.attacks.remembering import Remembered
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import PACKAGE_DIR, code_digest, digest, file_digest, source_file
from vsmask_core.study.defences.base import Defence
from vsmask_core.study.defences.matching import matched
from vsmask_core.study.outside.commands import Command, CommandCloner, CommandDefence

METHODS = (
    "raw", "noise", "random_filter", "static_filter", "shared_filter", "periodic",
    "online_pgd", "offline_pgd", "vsmask", "livemask", "enkidu", "formant",
)  # fmt: skip
#: Attacks that are not in `ATTACKS`, labels of our own, and words that a CSV reader takes for a value.
RESERVED = (
    "purifier",
    "refit_pooled",
    "shift_back",
    "adversarial_training",
    "ensemble",
    "true",
    "false",
    "na",
    "nan",
    "null",
    "inf",
    "infinity",
)
COMMANDS = {"cloners": CommandCloner, "defences": CommandDefence}
COMMAND_SETTINGS = ("command", "time_limit_s", "label", "strength_range")
_IMPORTED_BESIDE: dict[Path, list[str]] = {}


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise VSMaskError(
            f"{name!r} cannot name a system. Use up to 40 lower-case letters, digits and inner underscores, "
            "starting with a letter, as in f5_tts."
        )
    # Our sweeps and ablations take a suffix.
    if name in (*RESERVED, *ATTACKS) or any(
        f"{name}_".startswith(f"{ours}_") for ours in (*METHODS, *CLONERS)
    ):
        raise VSMaskError(f"{name} is reserved, or reads as a built-in method or cloner. Try my_{name}.")


def made[Made: Part](kind: type[Made], *arguments: Any) -> Made:
    """An instance under its class's name, even if the constructor of a built-in parent sets another."""
    part = kind(*arguments)
    part.name, part.label = kind.name, kind.label
    return part


@dataclass
class Plugins:
    """The classes by name. A defence with a `strength_range` takes a strength, and the rest nothing."""

    defences: dict[str, type[Defence]] = field(default_factory=dict)
    attacks: dict[str, type[Attack]] = field(default_factory=dict)
    cloners: dict[str, type[Cloner]] = field(default_factory=dict)
    #: Sounds for a loudspeaker, which belong in the over-the-air experiment alone.
    playbacks: dict[str, type[Playback]] = field(default_factory=dict)
    #: The hash of each file's source, by the file's name.
    sources: dict[str, str] = field(default_factory=dict)

    def defences_like(self, bench: Bench, like: Defence, suffix: str = "") -> list[Defence]:
        """One of each. Those with a strength are set to the STOI of `like`, and take the `suffix`."""
        return [
            matched(bench, partial(made, kind), *kind.strength_range, like).suffixed(suffix)
            if kind.strength_range
            else made(kind)
            for kind in self.defences.values()
        ]

    def sweep(self, name: str, shares: tuple[float, ...] = (0.5,)) -> list[Defence]:
        """A defence at these shares of the way from its weakest to its strongest, or as it is."""
        if not (ends := self.defences[name].strength_range):
            return [made(self.defences[name])]
        strengths = [ends[0] + share * (ends[1] - ends[0]) for share in shares]
        return [made(self.defences[name], s).suffixed(f"at_{s:.3g}") for s in strengths]

    def made_attacks(self) -> dict[str, Attack]:
        return {name: Remembered(made(kind)) for name, kind in self.attacks.items()}

    def cloner(self, spec: str) -> Cloner:
        """One of the plugins' by name, or else as for `load_cloner`."""
        return made(self.cloners[spec.strip()]) if spec.strip() in self.cloners else load_cloner(spec)

    def cloners_after(self, specs: str, bench: Bench) -> list[Cloner]:
        """The comma-separated `specs`, then the plugins' own. Without transcripts, those that need none."""
        named = dict.fromkeys(spec.strip() for spec in [*specs.split(","), *self.cloners] if spec.strip())
        return [cloner for cloner in map(self.cloner, named) if bench.has_texts or not cloner.needs_text]

    def add(self, kind: type[Part]) -> None:
        check_name(kind.name)
        menus: dict[type, dict[str, Any]] = {
            Playback: self.playbacks, Defence: self.defences, Attack: self.attacks, Cloner: self.cloners,
        }  # fmt: skip
        if any(kind.name in menu for menu in menus.values()):
            raise VSMaskError(f"Two plugins are called {kind.name}. Rename one.")
        if issubclass(kind, Command):
            kind.check()
        if (ends := getattr(kind, "strength_range", None)) is not None and not (
            isinstance(ends, list | tuple)
            and len(set(ends)) == 2
            and all(isinstance(e, int | float) for e in ends)
        ):
            raise VSMaskError(f"The strength_range of {kind.name} must be two numbers, the weakest first.")
        arguments = ["rooms", "level_db"] if issubclass(kind, Playback) else ["strength"] if ends else []
        try:
            inspect.signature(kind).bind(*arguments)
        except TypeError:
            raise VSMaskError(
                f"{kind.__name__} must be callable as {kind.__name__}({', '.join(arguments)}). "
                "If it only serves other classes, start its name with an underscore."
            ) from None
        next(menu for base, menu in menus.items() if issubclass(kind, base))[kind.name] = kind


def _python_classes(path: Path, module: ModuleType) -> Iterator[type[Part]]:
    # As a script would, it can import the modules beside it.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # They are read afresh, as their hash is, or old code would fill the cache under the new key.
    for name in _IMPORTED_BESIDE.pop(path, ()):
        sys.modules.pop(name, None)
    before = set(sys.modules)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        new = (name for name in sys.modules.keys() - before if not name.startswith(PACKAGE_DIR.name))
        _IMPORTED_BESIDE[path] = [name for name in new if source_file(name, path.parent)]
    for kind in dict.fromkeys(value for value in vars(module).values() if isinstance(value, type)):
        if (
            issubclass(kind, Defence | Attack | Cloner)
            and kind.__module__ == module.__name__
            and kind.__name__[0] != "_"
        ):
            yield kind


def _toml_classes(path: Path, module: ModuleType) -> Iterator[type[Part]]:
    for group, systems in tomllib.loads(path.read_text("utf-8-sig")).items():
        for name, settings in systems.items() if group in COMMANDS else [("", None)]:
            if not isinstance(settings, dict) or settings.keys() - COMMAND_SETTINGS:
                raise VSMaskError(
                    f"Write tables [cloners.NAME] or [defences.NAME], with {', '.join(COMMAND_SETTINGS)}."
                )
            yield type(name, (COMMANDS[group],), settings | {"name": name, "__module__": module.__name__})


def _load(path: Path, plugins: Plugins) -> None:
    module = ModuleType(f"vsmask_plugin_{digest(path)[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    cloudpickle.register_pickle_by_value(module)  # so that a cluster's workers need not have the file
    if not (kinds := list((_toml_classes if path.suffix == ".toml" else _python_classes)(path, module))):
        raise VSMaskError("It defines no subclass of Defence, Attack or Cloner.")
    source = (
        digest(path.read_bytes(), code_digest(Command.__module__))
        if path.suffix == ".toml"
        else file_digest(path)
    )
    plugins.sources[path.name] = source
    for kind in kinds:
        kind.source_digest = source  # type: ignore[attr-defined]
        if issubclass(kind, Command):
            kind.folder = path.parent / kind.folder
        plugins.add(kind)


def load_plugins(files: str) -> Plugins:
    """From comma-separated Python files, which are run, and TOML files of commands."""
    plugins = Plugins()
    for path in dict.fromkeys(
        Path(name.strip()).expanduser().resolve() for name in files.split(",") if name.strip()
    ):
        if not path.is_file():
            raise VSMaskError(f"There is no plugin at {path}. Give .py or .toml files, with commas between.")
        try:
            _load(path, plugins)
        except Exception as error:  # the file is a reader's, and may raise anything
            lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
            place = f"{path}, line {lines[-1]}" if lines else path
            kind = "" if isinstance(error, VSMaskError) else f"{type(error).__name__}: "
            raise VSMaskError(f"{place}: {kind}{error}") from error
    return plugins
