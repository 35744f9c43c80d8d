import io
import threading
from concurrent.futures import CancelledError

import pytest
import torch

import toobert
from ehrcommon.terminal import Terminal
from tests.toobert.cohorts import write_cohort
from tests.toobert.test_cross_validation import QUICK
from toobert import progress
from toobert.spare_cores import on_spare_cores, stop_if_unwanted

pytestmark = pytest.mark.usefixtures("few_resamples")


def test_one_bar_runs_from_start_to_end_of_a_cross_validated_run(tmp_path, monkeypatch, capsys):
    shown = []
    monkeypatch.setattr(progress._Bar, "show", lambda bar, title, done: shown.append((bar, title, done)))
    toobert.train(write_cohort(tmp_path / "cohort", 100), tmp_path / "run", QUICK.changed(terms=False))
    bars, titles, done = zip(*shown, strict=True)
    assert len(set(bars)) == 1 and {"Pretraining", "Fine-tuning", "Writing the report"} <= set(titles)
    steps = torch.tensor(done, dtype=torch.float64).diff()
    assert done[0] == 0 and done[-1] == pytest.approx(0.9) and steps.min() > -1e-9 and steps.max() < 0.1
    assert "epoch" not in capsys.readouterr().err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_time_left_follows_from_the_time_so_far(is_terminal, monkeypatch):
    screen, clock = io.StringIO(), [0.0]
    monkeypatch.setattr(progress, "console", Terminal(file=screen, force_terminal=is_terminal, width=120))
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.part(), progress.part(0.5, "Pretraining"):
        clock[0] = 60
        progress.reach(0.5)
    assert "25%" in screen.getvalue() and "about 3 minutes left" in screen.getvalue()


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("four_threads")
def test_work_on_spare_cores_gets_half_of_them_and_stops_with_the_block():
    with on_spare_cores(lambda: (torch.get_num_threads(), threading.current_thread())) as result:
        threads, thread = result()
        assert (threads, torch.get_num_threads()) == (2, 2) and thread is not threading.current_thread()
    assert torch.get_num_threads() == 4

    def endless():
        while True:
            stop_if_unwanted()

    with pytest.raises(KeyboardInterrupt), on_spare_cores(endless) as result:
        raise KeyboardInterrupt
    with pytest.raises(CancelledError):
        result()
