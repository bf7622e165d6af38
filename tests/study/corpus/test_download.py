import hashlib
import io
import random
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_scripts.download import main
from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus import download as module
from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.corpus.download import Archive, download

FILES = {"corpus/a/one.flac": random.Random(0).randbytes(300_000), "corpus/two.txt": b"two"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if site.has_ranges else 0
        site.starts.append(start)
        if len(site.starts) > site.requests_before_outage:
            return self.send_error(503)
        if start >= len(site.body):
            return self.send_error(416)
        self.send_response(206 if site.has_ranges else 200)
        self.send_header("Content-Length", str(len(site.body) - start))
        self.end_headers()
        self.wfile.write(site.body[start:][: site.cuts_bytes.pop(0) if site.cuts_bytes else None])


def pack(files, suffix="tar.gz"):
    """An archive of these contents. In a tar file, a string is the target of a link."""
    buffer = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.mkdir("corpus")
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server that stands in for every archive's publisher."""
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(module, "RETRY_PAUSE_S", 0)
    with HTTPServer(("127.0.0.1", 0), Handler) as site:

        def publish(files, suffix="tar.gz"):
            site.body = pack(files, suffix)
            url = f"http://127.0.0.1:{site.server_port}/corpus.{suffix}"
            for name, real in list(module.ARCHIVES.items()):
                archive = Archive(real.corpus, url, f"sha256:{hashlib.sha256(site.body).hexdigest()}")
                monkeypatch.setitem(module.ARCHIVES, name, archive)

        site.publish, site.starts, site.cuts_bytes = publish, [], []
        site.has_ranges, site.requests_before_outage = True, 100
        publish(FILES)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize("suffix", ["tar.gz", "zip"])
def test_downloads_once_and_keeps_no_archive(site, suffix):
    site.publish(FILES, suffix)
    root = download("vctk")
    assert download("vctk") == root
    assert site.starts == [0]
    kept = {name: content for name, content in contents(root).items() if content}
    assert kept == {f"vctk/{name}": content for name, content in FILES.items()}


@pytest.mark.parametrize("has_ranges", [True, False])
def test_reconnects_after_a_dropped_connection(site, has_ranges):
    site.has_ranges, site.cuts_bytes = has_ranges, [100_000, 100_000]
    assert contents(download("vctk") / "vctk") == FILES
    assert len(set(site.starts)) == (3 if has_ranges else 1)


def test_a_second_run_resumes_after_an_outage(site, tmp_path):
    site.cuts_bytes, site.requests_before_outage = [200_000], 1
    with pytest.raises(VSMaskError, match=r"HTTP 503.*Run again to resume"):
        download("vctk", tmp_path)
    site.requests_before_outage = 100
    assert contents(download("vctk", tmp_path) / "vctk") == FILES
    assert site.starts[-1] > 100_000


def test_a_wrong_checksum_is_discarded(site, tmp_path):
    right, site.body = site.body, b"<html>Sign in</html>"
    with pytest.raises(VSMaskError, match="wrong checksum"):
        download("vctk", tmp_path)
    site.body = right
    assert contents(download("vctk", tmp_path) / "vctk") == FILES


def test_half_an_extraction_is_never_taken_for_the_corpus(site, tmp_path, monkeypatch):
    site.publish({"LibriSpeech/1580-141083-0000.flac": b"speech"})

    def interrupt(source, target):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(module.shutil, "copyfileobj", interrupt)
        with pytest.raises(SystemExit, match="resume"):
            main(["test-clean", "--into", str(tmp_path)])
    with pytest.raises(VSMaskError, match="holds none"):
        load_corpus("librispeech", tmp_path)

    main(["test-clean", "--into", str(tmp_path)])
    assert [clip.path.read_bytes() for clip in load_corpus("librispeech", tmp_path).clips] == [b"speech"]
    assert site.starts == [0, len(site.body)]


@pytest.mark.parametrize("suffix", ["tar.gz", "zip"])
@pytest.mark.parametrize("absolute", [False, True])
def test_nothing_is_written_outside_the_folder(site, tmp_path, suffix, absolute):
    site.publish({(tmp_path / "outside").as_posix() if absolute else "../../outside": b"x"}, suffix)
    with pytest.raises(VSMaskError, match="outside its folder"):
        download("vctk", tmp_path / "root")
    assert not (tmp_path / "outside").exists()
    assert not (tmp_path / "root" / "vctk").exists()


def test_links_are_not_reproduced(site):
    site.publish({"link": "..", "link/file": b"x"})
    folder = download("vctk") / "vctk"
    assert not (folder / "link").is_symlink()
    assert contents(folder) == {"link/file": b"x"}


def test_librispeech_without_a_folder_is_downloaded_into_the_cache(site, tmp_path):
    site.publish({"LibriSpeech/1580-141083-0000.flac": b"speech"})
    (clip,) = load_corpus("librispeech").clips
    assert clip.path.is_relative_to(tmp_path / "cache" / "corpora" / "librispeech" / "test-clean")


def test_the_command_fails_with_one_line(site):
    site.requests_before_outage = 0
    with pytest.raises(SystemExit, match=r"^Cannot download .*$"):
        main(["vctk"])
