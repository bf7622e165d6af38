"""Running notebooks, some side by side, and saying how long the rest will take."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from tqdm import tqdm

#: A log gets a line this often, where a terminal gets a bar.
LOG_INTERVAL_S = 300
#: A cached notebook takes no time, which says little of the others. So the pace stays within this factor.
PACE_RANGE = 3


class Forecast:
    """The time left, from each notebook's usual minutes of one core and the pace of the finished ones."""

    def __init__(self, minutes: Mapping[str, float], cores: int) -> None:
        self.usual_s = {name: 60 * each / cores for name, each in minutes.items()}
        self.taken_s = dict.fromkeys(minutes, 0.0)
        self.finished: list[str] = []

    def spend(self, running: Sequence[str], duration_s: float) -> None:
        for name in running:
            self.taken_s[name] += duration_s / len(running)

    def left_s(self) -> float:
        taken_s, usual_s = (sum(times[n] for n in self.finished) for times in (self.taken_s, self.usual_s))
        pace = min(max(taken_s / usual_s, 1 / PACE_RANGE), PACE_RANGE) if usual_s else 1
        return sum(
            # One that is overdue is not yet done.
            max(pace * self.usual_s[name] - taken_s, 0.1 * taken_s)
            for name, taken_s in self.taken_s.items()
            if name not in self.finished
        )


def run_batches(
    execute: Callable[[str], None], batches: Sequence[Sequence[str]], lanes: int, forecast: Forecast
) -> None:
    """`execute(name)` for each batch in turn, up to `lanes` at a time. A failure waits for no other."""
    running: dict[Future[None], str] = {}
    waiting, last_s, logged_s = [list(batch) for batch in batches if batch], time.monotonic(), 0.0
    shape = "{percentage:3.0f}%|{bar:20}| {desc}"
    with tqdm(total=1, disable=None, leave=False, bar_format=shape) as bar, ExitStack() as cleanup:
        cleanup.callback((pool := ThreadPoolExecutor(lanes)).shutdown, wait=False)
        while waiting:
            while waiting[0] and len(running) < lanes:
                name, logged_s = waiting[0].pop(0), -LOG_INTERVAL_S
                running[pool.submit(execute, name)] = name
            left_s, spent_s = forecast.left_s(), sum(forecast.taken_s.values())
            text = f"Running {', '.join(running.values())}. About {-int(-left_s // 60)} min left."
            bar.n = spent_s / (spent_s + left_s)
            bar.set_description_str(text)
            if bar.disable and spent_s - logged_s >= LOG_INTERVAL_S:
                print(text, file=sys.stderr, flush=True)
                logged_s = spent_s
            done, _ = wait(running, 1, FIRST_COMPLETED)
            forecast.spend([*running.values()], time.monotonic() - last_s)
            last_s = time.monotonic()
            for future in done:
                future.result()
                forecast.finished.append(running.pop(future))
            if not (running or waiting[0]):
                waiting.pop(0)
