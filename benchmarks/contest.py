"""The order of measuring: one screening of rival configurations, then the finalists in alternation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from benchmarks.bench import MeasurementError
from benchmarks.figures import DESPINA, Figure, Record, Sample, Side

# Takes one sample, from windows of about so many seconds.
Measure = Callable[[float], Sample]


@dataclass(frozen=True)
class Contender:
    side: Side
    configuration: str
    # Entering it starts and warms whatever stays up between samples.
    start: Callable[[], AbstractContextManager[Measure]]


class _Entry(ExitStack):
    """A contender and its record. It starts on first use, and its first failure withdraws it."""

    def __init__(self, contender: Contender) -> None:
        super().__init__()
        self.record = Record(contender.side, contender.configuration)
        self._start = contender.start
        self._measure: Measure | None = None

    def screen(self, seconds: float) -> None:
        with self._measuring():
            self.record.screening = self._sample(seconds)

    def run_round(self, seconds: float) -> None:
        if not self.record.failure:
            with self._measuring():
                self.record.rounds.append(self._sample(seconds))

    def _sample(self, seconds: float) -> Sample:
        self._measure = self._measure or self.enter_context(self._start())
        return self._measure(seconds)

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        try:
            yield
        except (MeasurementError, psutil.NoSuchProcess) as error:
            self.record = Record(self.record.side, self.record.configuration, failure=str(error))
            self.close()


def hold_contest(
    contenders: Sequence[Contender], figures: Sequence[Figure], rounds: int, seconds: float
) -> list[Record]:
    with ExitStack() as running:
        entries = [running.enter_context(_Entry(contender)) for contender in contenders]
        finalists: list[_Entry] = []
        for side in Side:
            rivals = [entry for entry in entries if entry.record.side is side]
            finalists += _screen(rivals, figures, seconds) if len(rivals) > 1 else rivals
        for number in range(rounds):
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for entry in reversed(finalists) if number % 2 else finalists:
                entry.run_round(seconds)
    return [entry.record for entry in entries]


def _screen(rivals: Sequence[_Entry], figures: Sequence[Figure], seconds: float) -> list[_Entry]:
    """Samples each once, and stops it as soon as no figure needs it, since some hold gigabytes."""
    kept: list[_Entry] = []
    for rival in rivals:
        rival.screen(seconds)
        standing = [*kept, rival]
        needed = _needed([entry.record for entry in standing], figures)
        kept = [entry for entry in standing if entry.record.configuration in needed]
        for entry in standing:
            if entry not in kept:
                entry.close()
    return kept


def _needed(records: Sequence[Record], figures: Sequence[Figure]) -> set[str]:
    """Of one side's configurations, those that a baseline names, and the best where one names none."""
    needed = set()
    for figure in figures:
        merits = {
            record.configuration: figure.merit(record.screening[figure.name])
            for record in records
            if figure.name in record.screening
        }
        for baseline in (DESPINA, *figure.targets):
            if merits and baseline.side is records[0].side:
                needed.add(baseline.configuration or max(merits, key=merits.__getitem__))
    return needed
