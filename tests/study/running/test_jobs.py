import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cloudpickle
import pytest
import torch
from pandas.testing import assert_frame_equal

from vsmask_core.cloners import wav2vec2
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import NO_ATTACK, Bench
from vsmask_core.study.cache import fingerprint
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import vsmask
from vsmask_core.study.running import jobs
from vsmask_core.study.running.jobs import run_jobs

ROOT = Path(__file__).parents[3]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def environment(cache):
    return os.environ | {"VSMASK_CACHE": str(cache), "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


def wait_for(read):
    deadline_s = time.monotonic() + 120
    while not (value := read()):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    return value


def text(path):
    return path.read_text() if path.exists() else ""


def study(scheduler="", attack=NO_ATTACK):
    """A call that fits and clones, and can be sent to another process."""
    bench = Bench(demo_voices(), load_encoder("demo_judge"), seed=3, speakers=2, clips=2, scheduler=scheduler)
    defence = vsmask.VSMask(preset(steps=1), [load_encoder("surrogate_resnet")])
    cloner = load_cloner("adain_vc")
    return lambda: bench.trials(cloner, defence, attack)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As on the workers: the number of threads decides a sum's last bits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def local_rows(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSMASK_CACHE", str(tmp_path_factory.mktemp("cold")))
        return study()()


class Cluster:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        file = folder / "scheduler.json"
        self.scheduler = self.dask("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_for(lambda: text(file).endswith("}"))
        self.address = json.loads(text(file))["address"]

    def dask(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        process = subprocess.Popen(command, env=environment(self.folder / "cache"), cwd=self.folder)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def worker(self, threads=1):
        # Without a nanny, the process that is killed is the worker, and nothing restarts it.
        options = ["--no-nanny", "--nthreads", str(threads), "--memory-limit", "0", "--local-directory", "."]
        return self.dask("worker", self.address, *options)


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path, cleanup)


def test_a_cluster_that_loses_a_working_worker_gives_the_local_rows(
    cluster, local_rows, tmp_path, monkeypatch
):
    # The enrolments are made on this side, and other tests have cached them from more threads.
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "client"))
    held = tmp_path / "held"

    class Hold(Attack):
        """Stops the first worker that gets here, in the middle of its job."""

        name = "none"

        def __call__(self, speech):
            try:
                with held.open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return speech
            time.sleep(600)

    workers = {worker.pid: worker for worker in (cluster.worker(threads=2), cluster.worker(threads=2))}
    with ThreadPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        running = pool.submit(study(cluster.address, Hold()))
        wait_for(lambda: text(held) or (running.done() and running.result()))
        assert not running.done()
        workers.pop(int(text(held))).kill()
        assert_frame_equal(running.result(), local_rows, check_exact=True)
    assert len(list(tmp_path.glob("cache/study/clones/*.pt"))) == 4

    def refuse(item):
        raise VSMaskError(f"No {item}.")

    with pytest.raises(VSMaskError, match=r"^No voice\.$"):
        run_jobs(refuse, ["voice"], (), cluster.address)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_code", lambda job, arguments: ["edited since the worker started"])
        with pytest.raises(VSMaskError, match="another version"):
            run_jobs(abs, [1], (), cluster.address)

    monkeypatch.setattr(jobs, "WORKER_TIMEOUT_S", 0.5)
    with pytest.raises(VSMaskError, match="no worker"):
        run_jobs(os._exit, [1], (), cluster.address)


def test_threads_give_the_local_rows_and_leave_torch_its_cores(local_rows, tmp_path, monkeypatch):
    def meet(item, barrier):
        barrier.wait()
        return item * torch.get_num_threads()

    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    work = study(jobs.THREADS)
    # The enrolments are made by the caller, whose number of threads would decide their last bits.
    assert Bench(demo_voices(), load_encoder("demo_judge")).calibration.threshold
    torch.set_num_threads(2)
    try:
        assert_frame_equal(work(), local_rows, check_exact=True)
        assert run_jobs(meet, "ab", (threading.Barrier(2, timeout=60),), jobs.THREADS) == ["a", "b"]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_a_cluster_that_cannot_work_says_why(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "WORKER_TIMEOUT_S", 0.5)
        with pytest.raises(VSMaskError, match="no worker"):
            run_jobs(abs, [1], (), cluster.address)


def test_a_scheduler_that_dies_midway_gets_one_line(cluster, monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_TIMEOUT_S", 2)
    checks, check = [], jobs._check_workers

    def die_once_the_jobs_are_sent(*arguments):
        checks.append(None)
        if len(checks) > 1:
            cluster.scheduler.kill()
            check(*arguments)

    monkeypatch.setattr(jobs, "_check_workers", die_once_the_jobs_are_sent)
    with pytest.raises(VSMaskError, match="stopped answering"):
        run_jobs(abs, [1], (), cluster.address)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", "127.0.0.1:port"])
def test_a_bad_address_gets_one_line(form, monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(VSMaskError, match=r"^No Dask scheduler answers at [^\n]+$"):
            run_jobs(abs, [1], (), form.format(deaf.getsockname()[1]))


def test_a_killed_run_resumes_without_redoing_work_and_equals_another_cold_run(
    local_rows, tmp_path, monkeypatch
):
    class DieAtTheSecondClip(Attack):
        calls = 0

        def __call__(self, speech):
            self.calls += 1
            if self.calls == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return speech

    killed = subprocess.run(
        [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"],
        input=cloudpickle.dumps(study(attack=DieAtTheSecondClip())),
        env=environment(tmp_path),
    )
    assert killed.returncode == -signal.SIGKILL

    work = []

    def count(owner, name):
        real = getattr(owner, name)

        def counted(*args, **kwargs):
            work.append(name)
            return real(*args, **kwargs)

        counted.__module__ = real.__module__
        monkeypatch.setattr(owner, name, counted)

    count(vsmask, "fit_profile")
    count(type(load_cloner("adain_vc")), "clone")
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    assert_frame_equal(study()(), local_rows, check_exact=True)
    assert work == ["clone", "fit_profile", "clone", "clone"]


@pytest.mark.parametrize("name", ["knn_frames", "knn_vc"])
def test_wav2vec2_travels_by_name_and_has_one_fingerprint(name, tmp_path):
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    def save_like_the_published_file():
        sizes = {"hidden_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 8}
        model = Wav2Vec2ForCTC(Wav2Vec2Config(conv_dim=[8] * 7, **sizes))
        weights = {k: v for k, v in model.state_dict().items() if "masked_spec_embed" not in k}
        model.save_pretrained(tmp_path, state_dict=weights)
        return model.lm_head.weight.detach().numpy().tobytes()

    torch.manual_seed(0)
    some_weights = save_like_the_published_file()
    cloner = load_cloner(f"{name}={tmp_path}")
    sent = cloudpickle.dumps(cloner)
    assert some_weights not in sent
    wav2vec2.load_wav2vec2.cache_clear()
    assert fingerprint(pickle.loads(sent)) == fingerprint(cloner)

    save_like_the_published_file()
    wav2vec2.load_wav2vec2.cache_clear()
    with pytest.raises(VSMaskError, match="other weights"):
        pickle.loads(sent)
