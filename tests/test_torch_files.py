import pickle
from pathlib import Path

import pytest
import torch

from vsmask_core.torch_files import read_tensors


def saved(content, folder):
    torch.save(content, path := folder / "old.pt", _use_new_zipfile_serialization=False)
    return path


def test_a_file_from_before_the_zip_format_gives_what_was_saved(tmp_path):
    shared = torch.arange(24.0).view(4, 6)
    content = {
        "views": [shared, shared.T, shared[1:, 2]],
        "types": [shared.to(kind) for kind in (torch.half, torch.double, torch.int, torch.long)],
        "parameter": torch.nn.Parameter(shared),
        "step": 3,
    }
    torch.testing.assert_close(read_tensors(saved(content, tmp_path)), content)


def test_such_a_file_is_refused_wherever_it_is_cut(tmp_path):
    whole = (path := saved({"a": torch.ones(9), "b": torch.ones(2)}, tmp_path)).read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            read_tensors(path)


def test_such_a_file_runs_no_code(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(pickle.UnpicklingError, match="no part of a tensor"):
        read_tensors(saved({"a": Touches()}, tmp_path))
    assert not (tmp_path / "ran").exists()
