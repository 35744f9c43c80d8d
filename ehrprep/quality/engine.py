"""Has Great Expectations evaluate a suite on small frames: in this process, or in one started early."""

import gc
import importlib.util
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyarrow import Table

# Each job is a frame and its expectations. Each answer holds `success`, `numerator` and `denominator`,
# or else an `error`; they come back in the same order.
Jobs = list[tuple["Table", list[dict[str, Any]]]]
Answers = list[list[dict[str, Any]]]
Engine = Callable[[Jobs], Answers]


def evaluate(jobs: Jobs) -> Answers:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    # An ephemeral context ignores any project folder or cloud account that the user has set up.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("cohort").add_dataframe_asset("frame")
    whole_frame = asset.add_batch_definition_whole_dataframe("whole")
    return [
        _evaluate_batch(whole_frame.get_batch({"dataframe": frame.to_pandas()}), frame.column_names, entries)
        for frame, entries in jobs
    ]


def _evaluate_batch(batch: Any, columns: list[str], entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    from great_expectations import ExpectationSuite
    from great_expectations.exceptions import GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    answers: list[dict[str, Any]] = [{"error": "Great Expectations gave no result"} for _ in entries]
    expectations = []
    # Given a dictionary that it cannot read, a suite logs it and goes on without it.
    for position, entry in enumerate(entries):
        try:
            configuration = ExpectationConfiguration(
                entry["type"],
                entry["kwargs"],
                meta={"position": position},
                severity=entry.get("severity", "critical"),
            )
            expectations.append(configuration.to_domain_obj())
        except (GreatExpectationsError, KeyError, TypeError, ValueError) as error:
            answers[position] = {"error": f"the expectation is not valid ({' '.join(str(error).split())})"}
    for result in batch.validate(ExpectationSuite("cohort", expectations)).results:
        position = result.expectation_config.meta["position"]
        # An exception comes back as an ordinary failure, and its text can quote a cell.
        if result.exception_info.get("raised_exception", True):
            answers[position] = {"error": f"it does not fit its frame, which holds {', '.join(columns)}"}
        else:
            answers[position] = {
                "success": bool(result.success),
                "numerator": result.result.get("unexpected_count"),
                "denominator": result.result.get("element_count"),
            }
    return answers


@contextmanager
def started_early() -> Iterator[Engine]:
    """An engine for one validation. It imports Great Expectations while the caller does other work."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:

        def ask(jobs: Jobs) -> Answers:
            reply, _ = child.communicate(pickle.dumps(jobs))
            if child.returncode:
                stopped = {"error": f"Great Expectations stopped with status {child.returncode}"}
                return [[stopped] * len(entries) for _, entries in jobs]
            return pickle.loads(reply)

        try:
            yield ask
        finally:
            child.kill()


def _defer_statistics() -> None:
    """`scipy.stats` is a quarter of the import, and only three rare expectations use it."""
    spec = importlib.util.find_spec("scipy.stats")
    assert spec
    assert spec.loader
    spec.loader = importlib.util.LazyLoader(spec.loader)
    vars(sys.modules["scipy"])["stats"] = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def _serve() -> None:
    # Collecting garbage during the import and tidying up at exit would be a third of this process's work.
    gc.disable()
    _defer_statistics()
    reply, sys.stdout = sys.stdout.buffer, sys.stderr
    evaluate([])
    reply.write(pickle.dumps(evaluate(pickle.load(sys.stdin.buffer))))
    reply.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
