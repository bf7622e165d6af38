"""What the panel's two tabs have in common: menus, a result that names its choice, and background work."""

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from threading import Lock, RLock, Thread
from typing import Any, NamedTuple

from vsmask_core.app.preview import QUALITY_FACTORS
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.lab import DEFAULT
from vsmask_core.listening.panel.progress import Progress, Report
from vsmask_core.listening.panel.view import View

#: By label. A higher weight sounds cleaner, and protects less.
QUALITY_WEIGHTS = {"default": None} | {
    name: factor * DEFAULT.quality_weight for name, factor in QUALITY_FACTORS.items() if factor != 1
}
Send = Callable[[dict[str, Any], list[bytes]], None]


class Menu(NamedTuple):
    options: Mapping[str, Any]  # by label
    label: str

    @property
    def value(self) -> Any:
        return self.options[self.label]


def explained(error: Exception) -> str:
    """A reader's own class can raise anything, and a thread has no cell to tell."""
    return (
        str(error) if isinstance(error, VSMaskError) else f"That failed with {type(error).__name__}: {error}"
    )


class Tab:
    """The kernel holds the state and the browser only draws it, so a reloaded page shows the same."""

    def __init__(self) -> None:
        self.send: Send = lambda _message, _buffers: None
        self.view: View | None = None
        #: The labels that `view` belongs to.
        self.caption = ""
        self.progress: Progress | None = None
        self.threads: list[Thread] = []
        self._chosen: dict[str, Any] = {}
        self._lock, self._one_at_a_time = RLock(), Lock()

    def menus(self) -> dict[str, Menu]:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """What this tab tells the browser beside its menus and its result."""
        raise NotImplementedError

    def act(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        raise NotImplementedError

    def menu(self, name: str, options: Mapping[str, Any], default: Any = None) -> Menu:
        """At the value that was chosen if it is on offer, else at the default, else at the first."""
        labels = (
            label
            for wanted in (self._chosen.get(name), default)
            for label, value in options.items()
            if value == wanted
        )
        return Menu(options, next(labels, next(iter(options))))

    def described(self) -> str:
        """The menus as they stand, in words."""
        return " · ".join(f"{name} {menu.label}" for name, menu in self.menus().items())

    def handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        with self._lock:
            match message:
                case {"action": "download", "name": name} if self.view and name in self.view.downloads:
                    self.send({"download": name}, [self.view.downloads[name]])
                case {"action": "choose", "name": name, "label": label} if name in self.menus():
                    self._chosen[name] = self.menus()[name].options.get(label)
            shown = self.view
            self.act(message, buffers)
            self.publish(
                with_view=message["action"] == "hello" or self.view is not shown, reply_to=message.get("id")
            )

    def publish(self, *, with_view: bool = False, reply_to: object = None) -> None:
        """As a message: a widget's state can be saved in the notebook, and voices should not be."""
        message = self.state() | {
            "reply_to": reply_to,
            "menus": {name: [list(menu.options), menu.label] for name, menu in self.menus().items()},
            "progress": self.progress and self.progress._replace(shared=None)._asdict(),
            "caption": self.caption,
            "outdated": self.caption != self.described(),
        }
        view = self.view or View("")
        if with_view:
            message["view"] = vars(view) | {
                k: list(vars(view)[k]) for k in ("sounds", "pictures", "downloads")
            }
        self.send(message, [*view.sounds.values(), *view.pictures.values()] if with_view else [])

    def in_background(self, work: Callable[[], None]) -> None:
        # A daemon, or a kernel that is shut down would wait for it, be killed, and clean nothing up.
        self.threads = [*filter(Thread.is_alive, self.threads), Thread(target=work, daemon=True)]
        self.threads[-1].start()

    def start(self, job: Callable[[Report], View], wanted: Callable[[object], bool]) -> None:
        """Show what `job` makes, under the menus as they now stand, if it is still wanted by then.

        `wanted` is given the name of the work in hand if other choices may share that, and otherwise None.
        """
        caption, self.progress = self.described(), Progress("Waiting for earlier work to stop")

        def report(progress: Progress) -> None:
            with self._lock:
                if not wanted(progress.shared):
                    raise CancelledError
                self.progress = progress
                self.publish()

        def work() -> None:
            with self._one_at_a_time:
                try:
                    view = job(report)
                except CancelledError:
                    return
                except Exception as error:
                    view = View(explained(error), verdict="error")
                with self._lock:
                    if wanted(None):
                        self.view, self.caption, self.progress = view, caption, None
                        self.publish(with_view=True)

        self.in_background(work)
